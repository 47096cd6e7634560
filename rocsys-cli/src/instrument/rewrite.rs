//! `rocsys instrument -o`

use std::path::Path;

use rocsys_core::settings::TABLE;
use rocsys_record::{Instrumentation, Kind, LoadedModule, Program, Rewriting, find_input};

use super::{Arguments, selection};
use crate::settings::SettingFlags;
use crate::terminal::{self, Progress};
use crate::{Error, record};

/// These flags are about the rewriting itself. All others become defaults of the copy.
const OWN_SETTINGS: [&str; 9] = [
    "mode",
    "defaults",
    "debug",
    "output_path",
    "output_prefix",
    "time_output",
    "time_format",
    "plan_cache",
    "verbose",
];

pub fn run(
    arguments: &Arguments,
    output: Option<&Path>,
    flags: &SettingFlags,
) -> Result<(), Error> {
    let mut defaults = arguments.defaults()?;
    let mut settings = flags.apply_over(&defaults, None)?;
    let word = &arguments.command[0];
    let program = Program::find(vec![find_input(word).map_or_else(|| word.clone(), Into::into)])?;
    let rewriting = Rewriting::new(&program, output)?;
    if arguments.command.len() > 1 {
        terminal::warn("ignoring the program's arguments, since it is only rewritten");
    }

    let (choice, progress) = (arguments.choice.choice(&settings)?, Progress::new(&settings));
    let instrumentation = Instrumentation::plan(
        &[LoadedModule::unloaded(&program.path)],
        Some(choice),
        &settings,
        &progress,
    )?;
    drop(progress);
    rewriting.check(instrumentation)?;
    selection::show(instrumentation, &arguments.choice, &settings);
    selection::require_some(instrumentation, &arguments.choice, &settings, false)?;
    for (name, value) in flags.values().iter().filter(|(name, _)| !OWN_SETTINGS.contains(name)) {
        defaults.extend(
            TABLE.iter().find(|it| it.name == *name).map(|it| (it.variable(), value.clone())),
        );
    }
    if !arguments.choice.simulate {
        rewriting.write(instrumentation, &defaults)?;
    }

    // The embedded place of the outputs is for the runs.
    let own = flags.apply_quietly_over(Default::default())?;
    (settings.output_path, settings.output_prefix) = (own.output_path, own.output_prefix);
    let name = rewriting.output.file_name().unwrap_or_default().to_string_lossy();
    let create = || {
        let names = record::output_names(&name, std::process::id(), &settings)?;
        selection::create_lists(instrumentation, &arguments.choice, &names, &settings)
    };
    let lists = if arguments.choice.wants_lists(&settings) { create()? } else { None };
    selection::finish_lists(instrumentation, lists, &settings)?;
    if settings.verbose >= 0 && !arguments.choice.simulate {
        terminal::announce(&rewriting.output);
        terminal::warn(match program.kind {
            Kind::Library => "have a program load it, as through LD_LIBRARY_PATH, and start that with `rocsys run`".into(),
            _ => format!("record it with `rocsys run -- {}`", Path::new(".").join(&rewriting.output).components().as_path().display()),
        });
    }
    Ok(())
}
