//! One causal run, and what all runs say so far.

use std::path::{Path, PathBuf};

use regex::Regex;
use rocsys_causal::{Ranking, Results, Run, patterns};
use rocsys_core::Settings;
use rocsys_patch::Selector;
use rocsys_record::{Choice, Findings, Held, Instrumentation, Program};

use crate::{Error, record, terminal};

/// The functions of `CAUSAL_PROGRESS`, if there are any.
fn progress_functions(settings: &Settings) -> Option<Choice> {
    let whole = |name: &str| Regex::new(&format!("^{}$", regex::escape(name))).ok();
    let function_restrict = Vec::from_iter(patterns(&settings.causal_progress).filter_map(whole));
    (!function_restrict.is_empty()).then(|| Choice {
        selector: Selector { function_restrict, ..Selector::default() },
        is_only_coverage: false,
    })
}

/// The first of those names that no patched function has.
fn unpatched(functions: &Instrumentation, settings: &Settings) -> Option<String> {
    let mut names = Vec::new();
    for module in functions.analysed() {
        let patched =
            module.verdicts().iter().enumerate().filter(|(_, verdict)| verdict.is_patched());
        names.extend(patched.flat_map(|(index, _)| module.selector.names(&module.binary, index)));
    }
    patterns(&settings.causal_progress)
        .find(|wanted| names.iter().all(|name| name != wanted))
        .map(str::to_owned)
}

/// Writes the ranking and the curves beside the results at `path`, then the page, and shows them if that is wanted.
pub fn present(
    runs: &[Run],
    path: &Path,
    page: Option<PathBuf>,
    notes: &[String],
    is_shown: bool,
) -> Result<(), Error> {
    let ranking = Ranking::of(runs);
    if is_shown && ranking.experiments > 0 {
        terminal::say(format_args!("\n{ranking}\n"));
    }
    let written = ranking.write_beside(path).map_err(rocsys_record::Error::from)?;
    let stored = [path.into(), path.with_extension("coz")].into_iter().filter(|it| it.exists());
    let page = page.map(|page| rocsys_report::write_causal_page(page, runs, notes)).transpose()?;
    stored
        .chain(written)
        .chain(page)
        .filter(|_| is_shown)
        .for_each(|path| terminal::announce(&path));
    Ok(())
}

/// Ends this process as the program ended, or fails before it runs. With `has_sequel`, the table is
/// left to a later run.
pub fn run(program: &Program, settings: &Settings, has_sequel: bool) -> Result<(), Error> {
    let mut held = Held::launch(program, settings)?;
    held.warnings().iter().for_each(terminal::warn);
    let names = record::output_names(held.name(), held.pid(), settings)?;
    let path = names.below("causal").file(&settings.causal_file, "json");
    let results = Results::open(path, settings).map_err(rocsys_record::Error::from)?;

    let functions =
        Instrumentation::plan(held.modules(), progress_functions(settings), settings, &())?;
    held.install(functions, &())?;
    if let Some(name) = unpatched(functions, settings).filter(|_| !functions.may_load_more()) {
        return Err(Error::NoProgressFunction(name));
    }
    let speaks = settings.verbose >= 0;
    // Upstream's words, which scripts look for.
    let announce = move || _ = speaks.then(|| terminal::warn("Starting causal experiment #1"));
    let (Findings { path, runs, notes }, farewell) =
        held.experiment(functions, results, announce)?;
    notes.iter().for_each(terminal::warn);
    unpatched(functions, settings)
        .map(Error::NoProgressFunction)
        .into_iter()
        .for_each(terminal::warn);
    present(
        &runs,
        &path,
        settings.html_output.then(|| names.page(settings)),
        &notes,
        speaks && !(has_sequel && farewell.has_succeeded()),
    )
    .unwrap_or_else(terminal::warn);
    farewell.warning().inspect(|it| terminal::warn(it));
    farewell.exit()
}
