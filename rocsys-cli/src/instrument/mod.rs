//! `rocsys instrument`

pub mod choice;
mod dyninst;
mod loaded;
mod rewrite;
pub mod selection;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;
use rocsys_core::Settings;
use rocsys_core::settings::read_config;
use rocsys_record::{Held, Instrumentation, Kind, LoadedModule, Module, Program};

use crate::record::{self, Destination};
use crate::settings::SettingFlags;
use crate::terminal::{self, Progress};
use crate::{Error, attach, job};

#[derive(Args)]
pub struct Arguments {
    /// Write a copy of the program or library with the probes in it, for `rocsys run` [default: its name, or NAME.inst]
    #[arg(short, long, num_args = 0..=1, value_name = "FILE", conflicts_with = "pid")]
    output: Option<Option<PathBuf>>,
    /// Attach to these running processes, until they end or Ctrl-C
    #[arg(short, long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Detach after this time
    #[arg(short, long, value_name = "SECONDS", requires = "pid", value_parser = attach::seconds)]
    detach_after: Option<Duration>,
    /// Defaults for settings and other environment variables, which -o embeds
    #[arg(long, num_args = 0.., value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// The same for the settings in these config files
    #[arg(short = 'C', long, num_args = 1.., value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Run a file that looks like a library
    #[arg(short, long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    force: Option<bool>,
    /// The program and its arguments as one word, in place of those after --
    #[arg(short = 'c', long = "command", value_name = "COMMAND", value_parser = some_words)]
    command_in_one: Option<String>,

    #[command(flatten)]
    choice: choice::Arguments,

    /// The program and its arguments
    #[arg(last = true, required_unless_present_any = ["pid", "command_in_one"])]
    command: Vec<OsString>,
}

fn some_words(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty()).then(|| text.into()).ok_or("name a program")
}

fn variable(word: &str) -> Result<(String, String), &'static str> {
    let parts = word.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

impl Arguments {
    /// Later ones win.
    fn defaults(&self) -> Result<Vec<(String, String)>, Error> {
        let configs =
            self.config.iter().map(|path| read_config(path)).collect::<Result<Vec<_>, _>>()?;
        Ok([configs.concat(), self.env.clone()].concat())
    }
}

/// If it runs a program, this ends the process as that ended, or fails before it runs.
pub fn run(mut arguments: Arguments, flags: SettingFlags) -> Result<(), Error> {
    if let Some(text) = arguments.command_in_one.as_ref().filter(|_| arguments.command.is_empty()) {
        arguments.command = text.split_whitespace().map(OsString::from).collect();
    }
    let flags = flags.over(arguments.choice.implied_settings());
    if let Some(output) = &arguments.output {
        return rewrite::run(&arguments, output.as_deref(), &flags);
    }
    if !arguments.pid.is_empty() {
        let settings = flags.apply_over(&arguments.defaults()?, None)?;
        return attach::record(
            &arguments.pid,
            arguments.detach_after,
            false,
            &arguments.choice,
            &settings,
        );
    }
    let library = |error| {
        let found = rocsys_record::find_input(&arguments.command[0])
            .and_then(|path| Program::find(vec![path.into()]).ok());
        let is_missing = matches!(error, Error::Record(rocsys_record::Error::NotFound(_)));
        found.filter(|it| is_missing && it.kind == Kind::Library).ok_or(error)
    };
    let mut program = job::launch::find_program(arguments.command.clone()).or_else(library)?;
    if arguments.force == Some(true) && program.kind == Kind::Library {
        program.kind = Kind::Dynamic;
    }
    let mut settings = flags
        .apply_over(&[program.defaults()?, arguments.defaults()?].concat(), Some(&mut program))?;
    job::launch::divert(&mut program, &settings, &flags)?;
    job::rank::hush(&mut settings);
    launch(&program, &arguments.choice, &settings)
}

/// Ends this process as the program ended, unless it only simulates or fails before the program runs.
pub fn launch(
    program: &Program,
    arguments: &choice::Arguments,
    settings: &Settings,
) -> Result<(), Error> {
    if settings.use_causal {
        return Err(rocsys_record::Error::NotLaunched.into());
    }
    let choice = arguments.choice(settings)?;
    let simulates = arguments.simulate || program.kind == Kind::Library;
    match &program.kind {
        _ if settings.verbose < 0 || settings.use_python => {}
        Kind::Library if !arguments.simulate => {
            terminal::warn("this is a library, so switching to simulation")
        }
        Kind::Script(interpreter) => {
            terminal::warn(format_args!(
                "this is a script, so its interpreter '{}' is traced",
                interpreter.display()
            ));
        }
        _ => {}
    }

    // Only the loader knows which libraries a program gets, so even a simulation starts it.
    let is_alone = simulates && matches!(program.kind, Kind::Library | Kind::Static);
    let launch =
        || program.check_preloadable().and_then(|()| Held::launch_to_patch(program, settings));
    let mut held = (!is_alone).then(launch).transpose()?;
    let alone = [LoadedModule::unloaded(&program.path)];
    let progress = Progress::new(settings);
    let modules = held.as_ref().map_or(&alone[..], Held::modules);
    let instrumentation = Instrumentation::plan(modules, Some(choice), settings, &progress)?;
    let pid = held.as_ref().map_or_else(std::process::id, Held::pid);
    held.take_if(|_| simulates);
    if let Some(held) = &mut held {
        held.install(instrumentation, &progress)?;
    }
    drop(progress);

    selection::show(instrumentation, arguments, settings);
    // An interpreter has nothing to patch until it imports an extension.
    if !simulates && !settings.use_python {
        selection::require_some(instrumentation, arguments, settings, true)?;
    }
    let Some(mut held) = held else {
        let names = record::output_names(&program.name(), pid, settings)?;
        // The lists are all that a run without a program gives.
        let mut settings = settings.clone();
        settings.function_lists = true;
        let lists = selection::create_lists(instrumentation, arguments, &names, &settings)?;
        instrumentation.analysed().for_each(Module::remember_plan);
        return selection::finish_lists(instrumentation, lists, &settings);
    };
    let destination = Destination::create(&mut held, settings)?;
    let lists = destination
        .is_first()
        .then(|| selection::create_lists(instrumentation, arguments, &destination.names, settings));
    record::to_the_end(
        held,
        instrumentation,
        lists.transpose()?.flatten(),
        &destination,
        settings,
        || {},
    )
}
