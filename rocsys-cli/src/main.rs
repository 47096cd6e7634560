//! The `rocsys` command. It parses its arguments, has a session do the work, and prints.

mod annotate;
mod arguments;
mod attach;
mod avail;
mod causal;
mod diff;
mod dry_run;
mod error;
mod install;
mod instrument;
mod logger;
mod merge;
mod presets;
mod python;
mod report;
mod roofline;
mod run;
mod sampling;
mod scale;
mod stat;
mod terminal;
mod view;
mod words;

use std::ffi::OsString;
use std::process::ExitCode;

use arguments::{Parsed, Verb};
use error::Error;
use rocsys_session::{Ending, Outcome, Session};

fn run(verb: Verb, session: Session, words: &[OsString]) -> Result<Outcome, Error> {
    match verb {
        Verb::Run(arguments) => return run::run(*arguments, session, Vec::new()),
        Verb::Sample(arguments) => {
            return run::run(*arguments, session, vec![("use_sampling", true.to_string())]);
        }
        Verb::Stat(arguments) => return stat::run(arguments, session),
        Verb::Roofline(arguments) => return roofline::run(arguments, session),
        Verb::Collect { pid } => return Ok(session.collect(pid)?),
        Verb::Instrument(arguments) => return instrument::run(*arguments, session),
        Verb::Attach(arguments) => return attach::run(*arguments, session),
        Verb::Python(arguments) => return python::run(*arguments, session),
        Verb::Causal(arguments) => return causal::run(*arguments, session),
        Verb::Avail(arguments) => {
            let is_bare = words.len() == 2 + usize::from(session.has_flag("defaults"));
            avail::run(&arguments, &session, is_bare)?;
        }
        Verb::Annotate(arguments) => annotate::run(&arguments, &session)?,
        Verb::Diff(arguments) => diff::run(&arguments, &session)?,
        Verb::Scale(arguments) => scale::run(arguments, &session)?,
        Verb::Install(arguments) => install::run(&arguments, arguments::command())?,
        Verb::Merge(arguments) => session.merge(&arguments.path, arguments.output.as_deref())?,
        Verb::Report(arguments) => report::run(&arguments, &session)?,
    }
    Ok(Outcome::default())
}

fn main() -> ExitCode {
    let Parsed { verb, flags, is_relaunched, is_dry_run, words } = arguments::parse();
    let own_words = words.iter().skip(1).take_while(|word| *word != "--").cloned().collect();
    let session =
        Session::new(terminal::Terminal).with_settings(flags).as_command(own_words, is_relaunched);
    let result = match is_dry_run {
        true => dry_run::show(&session, &words).map(|()| Outcome::default()),
        false => run(verb, session.clone(), &words),
    };
    session.flush_warnings();
    let error = match result {
        Ok(Outcome { ending: Ending::Success, .. }) => return ExitCode::SUCCESS,
        Ok(Outcome { ending: Ending::Recorded(disposition), .. }) => disposition.exit(),
        Ok(Outcome { ending: Ending::Like(status), .. }) => rocsys_record::exit_like(status),
        Ok(Outcome { ending: Ending::Exec(program), .. }) => program.replace_rocsys().into(),
        Err(error) => error,
    };
    terminal::warn(&error);
    match error {
        Error::Session(rocsys_session::Error::Record(rocsys_record::Error::EndedEarly(status))) => {
            rocsys_record::exit_like(status)
        }
        error => error.status().into(),
    }
}
