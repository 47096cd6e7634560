//! The words with which one rocsys starts another, in front of a rank's program or for a causal run.

use std::ffi::OsString;
use std::path::PathBuf;

use regex::Regex;
use rocsys_config::Settings;
use rocsys_record::Program;
use rocsys_record::job::Rank;

use crate::error::Error;

/// The hidden flag of a rocsys that another has started.
pub const RELAUNCHED: &str = "relaunched";
/// The hidden flag of a causal run after which another shows the results.
pub const HAS_SEQUEL: &str = "has-sequel";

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
/// outputs would switch the other.
pub fn last_flags(settings: &Settings) -> Vec<OsString> {
    let outputs =
        [flag("trace", settings.trace.to_string()), flag("profile", settings.profile.to_string())];
    let files =
        (!settings.config.files.is_empty()).then(|| flag("config_file", &settings.config.files));
    outputs
        .into_iter()
        .filter(|_| settings.defaults.are_upstreams())
        .chain(files)
        .chain([format!("--{RELAUNCHED}").into()])
        .collect()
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
