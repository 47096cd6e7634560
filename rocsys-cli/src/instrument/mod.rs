//! `rocsys instrument`

pub mod choice;
mod dyninst;
mod loaded;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;
use rocsys_config::{Settings, read_config};
use rocsys_record::{Kind, Program};
use rocsys_session::{Outcome, Session, find_program};

use crate::{Error, terminal, words};

#[derive(Args)]
pub struct Arguments {
    /// Write a copy of the program or library with the probes in it, for `rocsys run` [default: its name, or NAME.inst]
    #[arg(short, long, num_args = 0..=1, value_name = "FILE", conflicts_with = "pid")]
    output: Option<Option<PathBuf>>,
    /// Attach to these running processes, until they end or Ctrl-C
    #[arg(short, long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Detach after this time
    #[arg(short, long, value_name = "SECONDS", requires = "pid", value_parser = words::seconds)]
    detach_after: Option<Duration>,
    /// Defaults for settings and other environment variables, which -o embeds
    #[arg(long, num_args = 0.., value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Embed the settings in these config files as defaults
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
    let (name, value) = parts.ok_or("write it as NAME=VALUE")?;
    // Quotes that no shell has taken off, as in upstream's tests, are no part of the value.
    let bare = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    Ok((name.into(), bare.filter(|it| !it.contains('"')).unwrap_or(value).into()))
}

impl Arguments {
    /// Later ones win.
    fn defaults(&self) -> Result<Vec<(String, String)>, Error> {
        let configs =
            self.config.iter().map(|path| read_config(path)).collect::<Result<Vec<_>, _>>()?;
        Ok([configs.concat(), self.env.clone()].concat())
    }
}

/// The program of a command, or a library that the loader would find by that name.
fn find_program_or_library(command: &[OsString]) -> Result<Program, Error> {
    let library = |error| {
        let found = rocsys_record::find_input(&command[0])
            .and_then(|path| Program::find(vec![path.into()]).ok());
        let is_missing =
            matches!(error, rocsys_session::Error::Record(rocsys_record::Error::NotFound(_)));
        found.filter(|it| is_missing && it.kind == Kind::Library).ok_or(error)
    };
    Ok(find_program(command.into()).or_else(library)?)
}

pub fn run(mut arguments: Arguments, session: Session) -> Result<Outcome, Error> {
    if let Some(text) = arguments.command_in_one.as_ref().filter(|_| arguments.command.is_empty()) {
        arguments.command = text.split_whitespace().map(OsString::from).collect();
    }
    let session = session.with_settings(arguments.choice.implied_settings());
    if arguments.output.is_some() || !arguments.pid.is_empty() {
        let defaults = arguments.defaults()?;
        let settings = session.settings_over(&Settings::default(), &defaults)?.settings;
        if settings.selection.counts_work {
            return Err(rocsys_record::Error::NoCounters.into());
        }
        let selection = arguments.choice.selection(&session, &settings)?;
        let Some(output) = &arguments.output else {
            return Ok(session.attach(
                &arguments.pid,
                arguments.detach_after,
                None,
                selection,
                &settings,
            )?);
        };
        if arguments.command.len() > 1 {
            terminal::warn("ignoring the program's arguments, since it is only rewritten");
        }
        session.rewrite(
            &arguments.command[0],
            output.as_deref(),
            defaults,
            &selection,
            settings,
        )?;
        return Ok(Outcome::default());
    }
    let mut program = find_program_or_library(&arguments.command)?;
    if arguments.force == Some(true) && program.kind == Kind::Library {
        program.kind = Kind::Dynamic;
    }
    let settings = session.settings_for_program(&mut program, &arguments.defaults()?)?;
    Ok(session.instrument(program, &arguments.choice.selection(&session, &settings)?, settings)?)
}
