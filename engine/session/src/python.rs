//! Runs a Python script under the interpreter's hook.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rocsys_config::Settings;
use rocsys_record::job::Rank;
use rocsys_record::{Program, StoppedProcess};

use crate::error::Error;
use crate::outcome::Outcome;
use crate::rank::silence_rank;
use crate::relaunch::find_program;
use crate::selection::Selection;
use crate::session::{Session, settings_for_command};

/// The name of the script or module, after any flags of Python's own. Refuses what cannot be traced.
fn title(words: &[OsString]) -> Result<Option<PathBuf>, Error> {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let Some(letters) = text.strip_prefix('-') else {
            let script = Path::new(word);
            script.metadata().map_err(|error| Error::NoScript(script.into(), error))?;
            return Ok(script.file_stem().map(PathBuf::from));
        };
        let (switches, rest) =
            letters.split_at(letters.find(['c', 'm', 'W', 'X', '-']).unwrap_or(letters.len()));
        if let Some(flag) = switches.matches(['E', 'I', 'S']).next() {
            return Err(Error::IsolatedPython(format!("-{flag}")));
        }
        match rest.split_at_checked(1) {
            Some(("m", "")) => return Ok(words.next().map(PathBuf::from)),
            Some(("m", module)) => return Ok(Some(module.into())),
            Some(("W" | "X", "")) => _ = words.next(),
            Some(("W" | "X", _)) => {}
            None if !letters.is_empty() => {}
            _ => break,
        }
    }
    Ok(None)
}

/// `pip` puts the command beside the interpreter of its environment. A system's directory has one too,
/// which must not win over the user's choice.
fn interpreter(named: &str) -> OsString {
    let is_of_environment = |python: &PathBuf| {
        python.is_file()
            && ["../pyvenv.cfg", "../conda-meta"]
                .iter()
                .any(|it| python.with_file_name(it).exists())
    };
    let own = env::current_exe()
        .ok()
        .map(|rocsys| rocsys.with_file_name("python3"))
        .filter(is_of_environment);
    if named.is_empty() { own.map_or("python3".into(), OsString::from) } else { named.into() }
}

impl Session {
    /// The interpreter with a script or `-m MODULE` and its arguments, and the settings for that.
    pub fn find_python(&self, script: Vec<OsString>) -> Result<(Program, Settings), Error> {
        let title = title(&script)?;
        let all = self.settings_over(&settings_for_command(&script), &[])?;
        let command = [interpreter(&all.settings.python.interpreter)].into_iter().chain(script);
        let mut program = find_program(command.collect())?;
        (program.title, program.variables) = (title, all.exports);
        Ok((program, all.settings))
    }

    /// Records what [`Session::find_python`] has found, with these native functions too.
    pub fn record_python(
        &self,
        mut program: Program,
        native: Option<&Selection>,
        mut settings: Settings,
    ) -> Result<Outcome, Error> {
        if settings.causal.enabled && settings.enabled {
            return self.run_experiments(&program, &settings, false);
        }
        if let Some(ending) = self.delegate(&mut program, &settings)? {
            return Ok(ending.into());
        }
        // This command's own words would start another interpreter in front of each spawned rank.
        let own = Rank::find(&settings).and_then(|_| env::current_exe().ok());
        program.relaunch =
            own.map_or(Vec::new(), |own| vec![own.into(), "sample".into(), "--".into()]);
        silence_rank(&mut settings);
        program.wants_python_lines =
            native.is_none() && !settings.defaults.are_upstreams() && !settings.is_sampling_given();
        match native {
            Some(selection) => self.patch_and_record(&program, selection, &settings),
            None => self.record_regions(StoppedProcess::launch(&program, &settings)?, &settings),
        }
    }
}
