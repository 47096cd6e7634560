//! Records the regions of a program, with samples if the settings ask for them.

use std::ffi::OsString;
use std::fs;

use rocsys_config::Settings;
use rocsys_record::{Instrumentation, Program, StoppedProcess};

use crate::error::Error;
use crate::outcome::Outcome;
use crate::rank::silence_rank;
use crate::record::Destination;
use crate::relaunch::find_program;
use crate::session::{Session, settings_for_command};

impl Session {
    /// The settings for a run of this program. Its own defaults and then `defaults` stand below the
    /// environment, and the program gets those variables that are no settings.
    pub fn settings_for_program(
        &self,
        program: &mut Program,
        defaults: &[(String, String)],
    ) -> Result<Settings, Error> {
        let embedded = [&program.defaults()?[..], defaults].concat();
        let mut all = self.settings_over(&settings_for_command(&program.command), &embedded)?;
        program.variables.append(&mut all.exports);
        Ok(all.settings)
    }

    /// Finds the program of a command and its settings, and records it.
    pub fn record_command(&self, command: Vec<OsString>) -> Result<Outcome, Error> {
        let mut program = find_program(command)?;
        let settings = self.settings_for_program(&mut program, &[])?;
        self.record(program, settings, false)
    }

    /// Records a program, or each rank if it is a launcher. With `has_sequel`, a causal run leaves
    /// its table to a later one.
    pub fn record(
        &self,
        mut program: Program,
        mut settings: Settings,
        has_sequel: bool,
    ) -> Result<Outcome, Error> {
        if settings.causal.enabled && settings.enabled {
            // The ranks that a launcher starts on this host all take part in the same experiments.
            silence_rank(&mut settings);
            return self.run_experiments(&program, &settings, has_sequel);
        }
        if let Some(ending) = self.delegate(&mut program, &settings)? {
            return Ok(ending.into());
        }
        silence_rank(&mut settings);
        self.record_regions(StoppedProcess::launch(&program, &settings)?, &settings)
    }

    /// Records the process that has started this one through `librocsys.so`.
    pub fn collect(&self, pid: u32) -> Result<Outcome, Error> {
        let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let words = Vec::from_iter(
            String::from_utf8_lossy(&line).split_terminator('\0').map(OsString::from),
        );
        let settings = self.settings(&settings_for_command(&words))?;
        settings.enabled.then_some(()).ok_or(Error::Disabled)?;
        self.record_regions(StoppedProcess::join(pid, &settings)?, &settings)
    }

    pub(crate) fn record_regions(
        &self,
        mut stopped: StoppedProcess,
        settings: &Settings,
    ) -> Result<Outcome, Error> {
        let destination = Destination::create(&mut stopped, settings)?;
        let instrumentation = Instrumentation::plan(stopped.modules(), None, settings, &())?;
        stopped.install(instrumentation, &())?;
        self.record_and_report(stopped, instrumentation, None, &destination, settings, |_| {})
    }
}
