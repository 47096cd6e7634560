//! `rocsys run -- mpirun ...`

use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::time::Duration;
use std::{env, fs};

use regex::Regex;
use rocsys_core::Settings;
use rocsys_core::settings::TABLE;
use rocsys_record::Program;
use rocsys_record::job::{Launcher, Meeting, Rank};

use super::merge;
use crate::settings::{RELAUNCHED, SettingFlags};
use crate::{Error, arguments, terminal};

/// How long to wait for the collectors of ranks that the launcher has killed.
const PATIENCE: Duration = Duration::from_secs(10);

/// The word that gives a setting this value.
pub fn flag(name: &str, value: impl Into<OsString>) -> OsString {
    let mut word = OsString::from(format!("--{}=", name.replace('_', "-")));
    word.push(value.into());
    word
}

/// Puts `own` in front of the first word that matches, or without a pattern in front of all.
pub fn insert_before(
    pattern: Option<&Regex>,
    own: Vec<OsString>,
    command: &[OsString],
) -> Result<Vec<OsString>, Error> {
    let find = |pattern: &Regex| {
        command
            .iter()
            .position(|word| pattern.is_match(&word.to_string_lossy()))
            .ok_or_else(|| Error::NoLaunched(pattern.to_string()))
    };
    let (before, after) = command.split_at(pattern.map_or(Ok(0), find)?);
    Ok([before, &own, after].concat())
}

/// What ends the flags of a rocsys that this one starts. Under upstream's defaults, giving one of these
/// outputs would turn the other round.
pub fn last_flags(settings: &Settings) -> Vec<OsString> {
    let outputs =
        [flag("trace", settings.trace.to_string()), flag("profile", settings.profile.to_string())];
    let files =
        (!settings.config_file.is_empty()).then(|| flag("config_file", &settings.config_file));
    outputs
        .into_iter()
        .filter(|_| settings.defaults.are_upstreams())
        .chain(files)
        .chain([format!("--{RELAUNCHED}").into()])
        .collect()
}

/// The words that start rocsys again as it was started, up to the `--`. They have the settings from
/// the environment too, which a launcher may not pass on.
fn own_words(settings: &Settings, flags: &SettingFlags) -> Option<Vec<OsString>> {
    let mut given = arguments::words().into_iter().skip(1);
    let verb = given.next()?;
    // That verb gives the flag a meaning of its own.
    let is_passed = |name: &str| {
        flags.names().all(|it| it != name) && (verb != "instrument" || name != "log_file")
    };
    let inherited = TABLE
        .iter()
        .filter(|setting| is_passed(setting.name))
        .filter_map(|setting| Some(flag(setting.name, settings.given().get(setting.name)?)));
    let output =
        flag("output_path", path::absolute(PathBuf::from(".").join(&settings.output_path)).ok()?);
    let given = given.take_while(|word| word != "--");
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

/// For a rank whose own words cannot stand before the programs that it spawns.
pub fn words_to_sample(settings: &Settings) -> Vec<OsString> {
    let own = Rank::find(settings).and_then(|_| env::current_exe().ok());
    own.map_or(Vec::new(), |own| vec![own.into(), "sample".into(), "--".into()])
}

/// Becomes the launcher that `program` is, with rocsys in front of the first word that matches.
pub fn through(
    pattern: &Regex,
    mut program: Program,
    settings: &Settings,
    flags: &SettingFlags,
) -> Result<(), Error> {
    let own = own_words(settings, flags).into_iter().flatten().chain(["--".into()]);
    terminal::release_warnings();
    let mut launcher =
        Program::find(insert_before(Some(pattern), own.collect(), &program.command)?)?;
    launcher.variables.append(&mut program.variables);
    Err(launcher.replace_rocsys().into())
}

/// Runs the launcher with rocsys in front of each rank's program, and merges when it has ended.
fn run_job(
    program: &Program,
    launcher: &Launcher<'_>,
    own: &[OsString],
    settings: &Settings,
) -> Error {
    // The tasks of an array run on different hosts, where they may have the same process id.
    let place = Meeting::place(settings).join(format!(".rocsys-launch-{:016x}", fastrand::u64(..)));
    let place = path::absolute(&place).unwrap_or(place);
    let Some(command) =
        launcher.with_prefix(&[own, &[flag("job_directory", &place), "--".into()]].concat())
    else {
        if !launcher.has_rocsys() {
            terminal::warn(format_args!(
                "found no program among the words of {0}, so nothing is recorded; put rocsys in front of \
                 the program yourself, as in `{0} -n 4 rocsys run -- ./app`",
                program.name()
            ));
        }
        return program.replace_rocsys().into();
    };
    let mut program = program.clone();
    program.command = command;
    let status = match program.run_untraced() {
        Ok(status) => status,
        Err(error) => return error.into(),
    };
    for meeting in Meeting::all_in(&place) {
        meeting.await_attendance(usize::MAX, PATIENCE, |(came, done)| done >= came);
        merge::at_exit(&meeting);
    }
    if fs::remove_dir_all(&place).is_err() && status.success() {
        terminal::warn(
            "no rank has left a recording here; check RANK_FILTER_OUTPUT, and that all hosts share OUTPUT_PATH",
        );
    }
    rocsys_record::exit_like(status)
}

/// As launchers do, a rank looks for its program in the working directory too.
pub fn find_program(command: Vec<OsString>) -> Result<Program, Error> {
    let mut nearby = command.clone();
    nearby.iter_mut().take(1).for_each(|word| *word = PathBuf::from(".").join(&word).into());
    let error = match Program::find(command.clone()) {
        Err(error @ rocsys_record::Error::NotFound(_))
            if Rank::find(&Settings::default()).is_some() =>
        {
            error
        }
        found => return Ok(found?),
    };
    let mut program = Program::find(nearby).map_err(|_| error)?;
    program.command = command;
    Ok(program)
}

/// Returns only if this process is to record the program itself.
pub fn divert(
    program: &mut Program,
    settings: &Settings,
    flags: &SettingFlags,
) -> Result<(), Error> {
    let launcher = Launcher::of(&program.command);
    // Whatever launcher has started this process, one that it is to run starts a job of its own.
    let rank = Rank::find(settings).filter(|_| launcher.is_none());
    if rank.is_none() || !settings.enabled {
        terminal::release_warnings();
    }
    if !settings.enabled || rank.is_some_and(|it| !settings.rank_filter_output.contains(it.number))
    {
        return Err(program.replace_rocsys().into());
    }
    let Some(own) = own_words(settings, flags) else { return Ok(()) };
    if let Some(launcher) = launcher {
        return Err(run_job(program, &launcher, &own, settings));
    }
    program.relaunch = [own, vec!["--".into()]].concat();
    Ok(())
}
