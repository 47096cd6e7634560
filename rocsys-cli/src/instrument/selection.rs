//! Tells what was selected: in lists, in a log, and as an error if it is nothing.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io::{self, BufWriter};

use rocsys_core::Settings;
use rocsys_core::settings::{Mode, OutputNames};
use rocsys_core::text::printable;
use rocsys_patch::Verdict;
use rocsys_record::listing::{self, Reports};
use rocsys_record::{Instrumentation, Module};
use rocsys_report::Counts;

use super::choice::Arguments;
use crate::Error;
use crate::terminal::{self, Progress};

/// Prints the lists and the log that are asked for.
pub fn show(instrumentation: &Instrumentation, arguments: &Arguments, settings: &Settings) {
    for (list, style) in arguments.printed_lists() {
        // A reader that has gone away is not a fault.
        let _ =
            listing::print(instrumentation, list, style, &mut BufWriter::new(io::stdout().lock()));
    }
    let ignored = arguments.dyninst.given();
    if !ignored.is_empty() && settings.verbose >= 0 {
        terminal::warn(format_args!(
            "ignoring {}: they steer Dyninst, which rocsys does without",
            ignored.join(", ")
        ));
    }
    let has_main = |module: &Module| {
        (0..module.verdicts().len()).any(|index| {
            module.selector.names(&module.binary, index).contains(&arguments.main_function)
        })
    };
    if arguments.main_function != "main" && !instrumentation.analysed().any(has_main) {
        terminal::warn(format_args!(
            "ignoring --main-function: no function is called '{}'",
            arguments.main_function
        ));
    }
    if settings.verbose >= 1 {
        terminal::say(log(instrumentation, settings.verbose >= 2));
    }
}

/// With `may_wait`, functions that come later are worth a run.
pub fn require_some(
    instrumentation: &Instrumentation,
    arguments: &Arguments,
    settings: &Settings,
    may_wait: bool,
) -> Result<(), Error> {
    let reasons = || {
        let verdicts = instrumentation.analysed().flat_map(|module| module.verdicts());
        let skipped = verdicts.filter(|verdict| matches!(verdict, Verdict::Skipped(_)));
        Vec::from_iter(BTreeSet::from_iter(skipped.map(|verdict| verdict.reason().name())))
            .join(", ")
    };
    if arguments.error == Some(true) && !reasons().is_empty() {
        return Err(Error::SomeUnpatched(reasons()));
    }
    if arguments.simulate
        || settings.mode == Mode::Sampling
        || Counts::of(&instrumentation.records()).patched() > 0
    {
        return Ok(());
    }
    // Upstream's floors leave most small programs with nothing but their root.
    if settings.defaults.are_upstreams() {
        if settings.verbose >= 0 {
            terminal::warn(
                "no function is selected; lower the floor with -i, or name some with -I",
            );
        }
        return Ok(());
    }
    if !reasons().is_empty() {
        return Err(Error::NothingPatched(reasons()));
    }
    (may_wait && instrumentation.may_load_more()).then_some(()).ok_or(Error::NothingSelected)?;
    terminal::warn(
        "no function matches the selection yet; going on, since the program may open libraries or run others",
    );
    Ok(())
}

/// Begins the files in `instrumentation/`, if they are wanted.
pub fn create_lists(
    instrumentation: &'static Instrumentation,
    arguments: &Arguments,
    names: &OutputNames,
    settings: &Settings,
) -> Result<Option<Reports>, Error> {
    if !arguments.wants_lists(settings) {
        return Ok(None);
    }
    let directory = arguments.print_dir.as_deref().unwrap_or(names.directory());
    let lists = Reports::create(
        instrumentation,
        directory,
        &arguments.print_format,
        arguments.print_instructions,
    )?;
    if let Some(path) = arguments.log_file.as_ref().map(|name| lists.directory().join(name)) {
        std::fs::write(&path, log(instrumentation, true))
            .map_err(|error| Error::Unwritable(path, error))?;
    }
    Ok(Some(lists))
}

/// For when no program runs.
pub fn finish_lists(
    instrumentation: &Instrumentation,
    lists: Option<Reports>,
    settings: &Settings,
) -> Result<(), Error> {
    let directory = lists.map(|lists| lists.finish(&Progress::new(settings))).transpose()?;
    if settings.verbose >= 0 {
        terminal::say(Counts::of(&instrumentation.records()));
        directory.inspect(|directory| terminal::announce(directory));
    }
    Ok(())
}

fn log(instrumentation: &Instrumentation, has_functions: bool) -> String {
    let mut text = String::new();
    let mut line =
        |line: std::fmt::Arguments<'_>| _ = writeln!(text, "{}", printable(&line.to_string()));
    for module in instrumentation.analysed() {
        let (binary, verdicts) = (&module.binary, module.verdicts());
        let patched = verdicts.iter().filter(|verdict| verdict.is_patched()).count();
        line(format_args!("rocsys: {}: {patched} of {} functions", binary.path(), verdicts.len()));
        for (index, verdict) in verdicts.iter().enumerate().filter(|_| has_functions) {
            let action = match verdict {
                Verdict::Patched(rocsys_patch::Reason::Default) => "Selecting",
                Verdict::Patched(_) => "Forcing",
                Verdict::Skipped(_) => "Skipping",
                Verdict::Excluded(_) => "Excluding",
            };
            let (reason, label) = (verdict.reason().name(), module.selector.label(binary, index));
            line(format_args!("[function][{action}] {reason} :: '{label}'"));
        }
    }
    for (path, reason) in instrumentation.left_out() {
        line(format_args!("rocsys: {}: left out, as {reason}", path.display()));
    }
    text
}
