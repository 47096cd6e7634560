//! Runs a job's launcher with rocsys in front of each rank's program, as in `rocsys run -- mpirun`.

use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::time::Duration;
use std::{env, fs};

use regex::Regex;
use rocsys_config::{Settings, TABLE};
use rocsys_record::Program;
use rocsys_record::job::{Launcher, Rank, Rendezvous};

use crate::error::Error;
use crate::outcome::{Ending, Outcome};
use crate::relaunch::{flag, insert_before, last_flags};
use crate::session::Session;

/// How long to wait for the collectors of ranks that the launcher has killed.
const TIMEOUT: Duration = Duration::from_secs(10);

impl Session {
    /// The words that start rocsys again as it was started, up to the `--`. They have the settings from
    /// the environment too, which a launcher may not pass on.
    fn relaunch_words(&self, settings: &Settings) -> Option<Vec<OsString>> {
        let mut given = self.own_words.iter().cloned();
        let verb = given.next()?;
        // That verb gives the flag a meaning of its own.
        let is_passed =
            |name: &str| !self.has_flag(name) && (verb != "instrument" || name != "log_file");
        let inherited = TABLE
            .iter()
            .filter(|setting| is_passed(setting.name))
            .filter_map(|setting| Some(flag(setting.name, settings.given().get(setting.name)?)));
        let output = flag(
            "output_path",
            path::absolute(PathBuf::from(".").join(&settings.output.path)).ok()?,
        );

        Some(
            [env::current_exe().ok()?.into(), verb.clone()]
                .into_iter()
                .chain(given)
                .chain(inherited)
                .chain([output])
                .chain(last_flags(settings))
                .collect(),
        )
    }

    /// Has the caller become the launcher that `program` is, with rocsys in front of the first word that matches.
    pub fn launch_through(
        &self,
        pattern: &Regex,
        mut program: Program,
        settings: &Settings,
    ) -> Result<Outcome, Error> {
        let own = self.relaunch_words(settings).into_iter().flatten().chain(["--".into()]);
        self.flush_warnings();
        let mut launcher =
            Program::find(insert_before(Some(pattern), own.collect(), &program.command)?)?;
        launcher.variables.append(&mut program.variables);
        Ok(Ending::Exec(launcher.into()).into())
    }

    /// Runs the launcher with rocsys in front of each rank's program, and merges when it has ended.
    fn run_job(
        &self,
        program: &Program,
        launcher: &Launcher<'_>,
        own: &[OsString],
        settings: &Settings,
    ) -> Result<Ending, Error> {
        // The tasks of an array run on different hosts, where they may have the same process id.
        let place =
            Rendezvous::place(settings).join(format!(".rocsys-launch-{:016x}", fastrand::u64(..)));
        let place = path::absolute(&place).unwrap_or(place);
        let Some(command) =
            launcher.with_prefix(&[own, &[flag("job_directory", &place), "--".into()]].concat())
        else {
            if !launcher.has_rocsys() {
                self.warn(format_args!(
                "found no program among the words of {0}, so nothing is recorded; put rocsys in front of \
                 the program yourself, as in `{0} -n 4 rocsys run -- ./app`",
                program.name()
            ));
            }
            return Ok(Ending::Exec(program.clone().into()));
        };
        let mut program = program.clone();
        program.command = command;
        log::info!("running the launcher: {}", rocsys_record::masked_words(&program.command));
        let status = program.run_untraced()?;
        log::info!("the launcher has ended ({status})");
        for rendezvous in Rendezvous::all_in(&place) {
            rendezvous.await_arrivals(usize::MAX, TIMEOUT, |(came, done)| done >= came);
            self.merge_at_exit(&rendezvous);
        }
        if fs::remove_dir_all(&place).is_err() && status.success() {
            self.warn(
                "no rank has left a recording here; check RANK_FILTER_OUTPUT, and that all hosts share OUTPUT_PATH",
            );
        }
        Ok(Ending::Like(status))
    }

    /// Runs the job if `program` is a launcher. `None` if this process is to record the program itself.
    pub(crate) fn delegate(
        &self,
        program: &mut Program,
        settings: &Settings,
    ) -> Result<Option<Ending>, Error> {
        let launcher = Launcher::of(&program.command);
        // Whatever launcher has started this process, one that it is to run starts a job of its own.
        let rank = Rank::find(settings).filter(|_| launcher.is_none());
        if rank.is_none() || !settings.enabled {
            self.flush_warnings();
        }
        if !settings.enabled
            || rank.is_some_and(|it| !settings.job.recorded_ranks.contains(it.number))
        {
            log::info!("running the program without rocsys, as ENABLED or RANK_FILTER_OUTPUT asks");
            return Ok(Some(Ending::Exec(program.clone().into())));
        }
        let Some(own) = self.relaunch_words(settings) else { return Ok(None) };
        if let Some(launcher) = launcher {
            return self.run_job(program, &launcher, &own, settings).map(Some);
        }
        program.relaunch = [own, vec!["--".into()]].concat();
        Ok(None)
    }
}
