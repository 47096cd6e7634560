//! Tells what was selected: in lists, in a log, and as an error if it is nothing.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use rocsys_config::{Mode, OutputNames, Settings};
use rocsys_patch::Verdict;
use rocsys_record::listing::{self, Format, List, Reports, Style};
use rocsys_record::{Choice, Instrumentation, Module};
use rocsys_report::Counts;
use rocsys_text::printable;

use crate::error::Error;
use crate::session::Session;

/// Which functions to trace, and what to tell of them.
#[derive(Clone)]
pub struct Selection {
    /// The functions.
    pub choice: Choice,
    /// The function that stands for the whole program.
    pub main_function: String,
    /// Whether it is an error if one of them cannot be patched.
    pub needs_all: bool,
    /// Whether to write the lists and stop, without running the program.
    pub simulate: bool,
    /// The lists that go to the front-end.
    pub printed_lists: Vec<(List, Style)>,
    /// The formats of the lists in `instrumentation/`, or none for the usual ones.
    pub print_format: Vec<Format>,
    /// Whether those have each function's instructions.
    pub print_instructions: bool,
    /// Where `instrumentation/` goes, if not with the other outputs.
    pub print_dir: Option<PathBuf>,
    /// A file there for the verdict on each function.
    pub log_file: Option<PathBuf>,
}

impl Selection {
    /// These functions, without any list.
    pub(crate) fn of(choice: Choice) -> Self {
        Self {
            choice,
            main_function: "main".into(),
            needs_all: false,
            simulate: false,
            printed_lists: Vec::new(),
            print_format: Vec::new(),
            print_instructions: false,
            print_dir: None,
            log_file: None,
        }
    }

    /// Whether the files in `instrumentation/` are asked for.
    pub(crate) fn wants_lists(&self, settings: &Settings) -> bool {
        settings.output.function_lists
            || self.simulate
            || self.print_instructions
            || !self.print_format.is_empty()
            || self.print_dir.is_some()
            || self.log_file.is_some()
    }
}

/// Begins the files in `instrumentation/`, if they are wanted.
pub fn create_lists(
    instrumentation: &'static Instrumentation,
    selection: &Selection,
    names: &OutputNames,
    settings: &Settings,
) -> Result<Option<Reports>, Error> {
    if !selection.wants_lists(settings) {
        return Ok(None);
    }
    let directory = selection.print_dir.as_deref().unwrap_or(names.directory());
    let lists = Reports::create(
        instrumentation,
        directory,
        &selection.print_format,
        selection.print_instructions,
    )?;
    if let Some(path) = selection.log_file.as_ref().map(|name| lists.directory().join(name)) {
        std::fs::write(&path, verdicts(instrumentation, true))
            .map_err(|error| Error::Unwritable(path, error))?;
    }
    Ok(Some(lists))
}

fn verdicts(instrumentation: &Instrumentation, has_functions: bool) -> String {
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

impl Session {
    /// Prints the lists and the log that are asked for.
    pub(crate) fn show_selection(
        &self,
        instrumentation: &Instrumentation,
        selection: &Selection,
        settings: &Settings,
    ) {
        for &(list, style) in &selection.printed_lists {
            let mut text = Vec::new();
            if listing::print(instrumentation, list, style, &mut text).is_ok() {
                self.frontend.deliver(&text);
            }
        }
        let has_main = |module: &Module| {
            (0..module.verdicts().len()).any(|index| {
                module.selector.names(&module.binary, index).contains(&selection.main_function)
            })
        };
        if selection.main_function != "main" && !instrumentation.analysed().any(has_main) {
            self.warn(format_args!(
                "ignoring --main-function: no function is called '{}'",
                selection.main_function
            ));
        }
        if settings.diagnostics.verbosity >= 1 {
            self.print(verdicts(instrumentation, settings.diagnostics.verbosity >= 2));
        }
    }

    /// With `may_wait`, functions that come later are worth a run.
    pub(crate) fn require_functions(
        &self,
        instrumentation: &Instrumentation,
        selection: &Selection,
        settings: &Settings,
        may_wait: bool,
    ) -> Result<(), Error> {
        let reasons = || {
            let verdicts = instrumentation.analysed().flat_map(|module| module.verdicts());
            let skipped = verdicts.filter(|verdict| matches!(verdict, Verdict::Skipped(_)));
            Vec::from_iter(BTreeSet::from_iter(skipped.map(|verdict| verdict.reason().name())))
                .join(", ")
        };
        if selection.needs_all && !reasons().is_empty() {
            return Err(Error::SomeUnpatched(reasons()));
        }
        if selection.simulate
            || settings.mode == Mode::Sampling
            || Counts::of(&instrumentation.records()).patched() > 0
        {
            return Ok(());
        }
        // Upstream's floors leave most small programs with nothing but their root.
        if settings.defaults.are_upstreams() {
            if settings.diagnostics.verbosity >= 0 {
                self.warn("no function is selected; lower the floor with -i, or name some with -I");
            }
            return Ok(());
        }
        if !reasons().is_empty() {
            return Err(Error::NothingPatched(reasons()));
        }
        (may_wait && instrumentation.may_load_more())
            .then_some(())
            .ok_or(Error::NothingSelected)?;
        self.warn(
            "no function matches the selection yet; going on, since the program may open libraries or run others",
        );
        Ok(())
    }

    /// For when no program runs.
    pub(crate) fn finish_lists(
        &self,
        instrumentation: &Instrumentation,
        lists: Option<Reports>,
        settings: &Settings,
    ) -> Result<(), Error> {
        let directory =
            lists.map(|lists| lists.finish(&*self.frontend.progress(settings))).transpose()?;
        if settings.diagnostics.verbosity >= 0 {
            self.print(Counts::of(&instrumentation.records()));
            if let Some(directory) = directory {
                self.frontend.output(&directory);
            }
        }
        Ok(())
    }
}
