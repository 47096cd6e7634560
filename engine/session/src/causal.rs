//! Causal profiling: a series of runs, each of them, and what all runs say so far.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use regex::Regex;
use rocsys_causal::{Ranking, Results, Run, patterns};
use rocsys_config::Settings;
use rocsys_patch::Selector;
use rocsys_record::{Choice, Findings, Instrumentation, Program, Series, StoppedProcess};

use crate::error::Error;
use crate::outcome::{Ending, Outcome};
use crate::record;
use crate::relaunch::{HAS_SEQUEL, find_program, flag, insert_before, last_flags};
use crate::session::Session;

/// The functions of `CAUSAL_PROGRESS`, if there are any.
fn progress_functions(settings: &Settings) -> Option<Choice> {
    let whole = |name: &str| Regex::new(&format!("^{}$", regex::escape(name))).ok();
    let function_restrict = Vec::from_iter(patterns(&settings.causal.progress).filter_map(whole));
    (!function_restrict.is_empty()).then(|| Choice {
        selector: Selector { function_restrict, ..Selector::default() },
        is_untimed: false,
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
    patterns(&settings.causal.progress)
        .find(|wanted| names.iter().all(|name| name != wanted))
        .map(str::to_owned)
}

const MAX_RUNS: usize = 100_000;

/// The runs that `rocsys causal` makes, each of which is a `rocsys run --use-causal`.
pub struct CausalSeries<'a> {
    /// The program and its arguments.
    pub command: &'a [OsString],
    /// Settings with several values. Each combination of those gets runs of its own.
    pub variants: Vec<(&'static str, Vec<String>)>,
    /// How often all runs are repeated.
    pub iterations: u32,
    /// Matches the word in front of which rocsys goes, if that is not the first.
    pub launcher: Option<&'a Regex>,
    /// Where the settings of each run are written, if they are.
    pub config_directory: Option<PathBuf>,
}

impl CausalSeries<'_> {
    /// The settings of each run of one iteration.
    fn combinations(&self, settings: &Settings) -> Result<Vec<Settings>, Error> {
        let counts = self.variants.iter().map(|(_, words)| words.len().max(1));
        if counts.fold(self.iterations as usize, usize::saturating_mul) > MAX_RUNS {
            return Err(Error::TooManyRuns(MAX_RUNS));
        }
        let mut all = vec![settings.clone()];
        for (name, words) in self.variants.iter().filter(|(_, words)| !words.is_empty()) {
            let with = |(mut settings, word): (Settings, &String)| {
                settings.set(name, word).map(|()| settings)
            };
            let pairs = all.iter().flat_map(|it| words.iter().map(|word| (it.clone(), word)));
            all = pairs.map(with).collect::<Result<_, _>>()?;
        }
        for settings in &all {
            rocsys_causal::Scope::new(settings).map_err(rocsys_record::Error::from)?;
        }
        Ok(all)
    }

    fn program(&self, settings: &Settings, has_sequel: bool) -> Result<Program, Error> {
        let own = [env::current_exe().unwrap_or("rocsys".into()).into(), "run".into()]
            .into_iter()
            .chain(settings.given().iter().map(|(name, value)| flag(name, value)))
            .chain(last_flags(settings))
            .chain(has_sequel.then(|| format!("--{HAS_SEQUEL}").into()))
            .chain(["--".into()]);
        Ok(Program::find(insert_before(self.launcher, own.collect(), self.command)?)?)
    }
}

fn write_config(directory: &Path, number: usize, settings: &Settings) -> Result<(), Error> {
    let path = directory.join(format!("causal-{number}.cfg"));
    let text = rocsys_config::files::write::text(settings.given_settings(), settings, false);
    let written = fs::create_dir_all(directory).and_then(|()| fs::write(&path, text));
    written.map_err(|error| Error::Unwritable(path, error))
}

impl Session {
    /// Writes the ranking and the curves beside the results at `path`, then the page, and shows them if that is wanted.
    pub(crate) fn show_ranking(
        &self,
        runs: &[Run],
        path: &Path,
        page: Option<PathBuf>,
        notes: &[String],
        is_shown: bool,
    ) -> Result<(), Error> {
        let ranking = Ranking::of(runs);
        if is_shown && ranking.experiments > 0 {
            self.print(format_args!("\n{ranking}\n"));
        }
        let written = ranking.write_beside(path).map_err(rocsys_record::Error::from)?;
        let stored = [path.into(), path.with_extension("coz")].into_iter().filter(|it| it.exists());
        let page =
            page.map(|page| rocsys_report::write_causal_page(page, runs, notes)).transpose()?;
        stored
            .chain(written)
            .chain(page)
            .filter(|_| is_shown)
            .for_each(|path| self.frontend.output(&path));
        Ok(())
    }

    /// Makes one run. With `has_sequel`, the table is left to a later one.
    pub(crate) fn run_experiments(
        &self,
        program: &Program,
        settings: &Settings,
        has_sequel: bool,
    ) -> Result<Outcome, Error> {
        let mut stopped = StoppedProcess::launch(program, settings)?;
        stopped.warnings().iter().for_each(|it| self.warn(it));
        let names = record::output_names(stopped.name(), stopped.pid(), settings)?;
        let path = names.below("causal").file(&settings.causal.file, "json");
        let results = Results::open(path, settings).map_err(rocsys_record::Error::from)?;

        let functions =
            Instrumentation::plan(stopped.modules(), progress_functions(settings), settings, &())?;
        stopped.install(functions, &())?;
        if let Some(name) = unpatched(functions, settings).filter(|_| !functions.may_load_more()) {
            return Err(Error::NoProgressFunction(name));
        }
        let is_verbose = settings.diagnostics.verbosity >= 0;
        // Upstream's words, which scripts look for.
        let session = self.clone();
        let announce =
            move || _ = is_verbose.then(|| session.warn("Starting causal experiment #1"));
        let (Findings { path, runs, notes }, disposition) =
            stopped.experiment(functions, results, announce)?;
        notes.iter().for_each(|it| self.warn(it));
        if let Some(name) = unpatched(functions, settings) {
            self.warn(Error::NoProgressFunction(name));
        }
        self.show_ranking(
            &runs,
            &path,
            settings.output.html.then(|| names.page(settings)),
            &notes,
            is_verbose && !(has_sequel && disposition.has_succeeded()),
        )
        .unwrap_or_else(|it| self.warn(it));
        if let Some(warning) = disposition.warning() {
            self.warn(warning);
        }
        Ok(Ending::Recorded(disposition).into())
    }

    /// Makes the runs of a series, until one fails.
    pub fn run_causal_series(
        &self,
        runs: &CausalSeries<'_>,
        settings: &Settings,
    ) -> Result<Outcome, Error> {
        find_program(runs.command.into())?;
        let combinations = runs.combinations(settings)?;
        let (count, series) = (combinations.len() * runs.iterations as usize, Series::begin()?);
        for (number, mut settings) in (1..=count).zip(combinations.into_iter().cycle()) {
            if number > 1 && settings.causal.file_reset {
                settings.set("causal_file_reset", "off")?;
            }
            if let Some(directory) = &runs.config_directory {
                write_config(directory, number - 1, &settings)?;
            }
            if count > 1 && settings.diagnostics.verbosity >= 0 {
                self.warn(format_args!("run {number} of {count}"));
            }
            let status = series.run(&runs.program(&settings, number < count)?)?;
            if !status.success() {
                if number < count {
                    self.warn(format_args!(
                    "the series ends at run {number} of {count} ({status}); finished experiments are kept"
                ));
                }
                return Ok(Ending::Like(status).into());
            }
        }
        Ok(Outcome::default())
    }
}
