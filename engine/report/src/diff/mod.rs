//! What differs between two sets of runs.

mod change;
mod changes;
mod files;
mod matching;
mod side;

use regex::Regex;
use rocsys_text::printable;
use serde_json::{Map, json};

use self::changes::{COLUMNS, Changes, ELAPSED, Row};
pub use self::side::Runs;
use self::side::Side;
use crate::Sheet;
use crate::error::Error;
use crate::run_profile::Measure;
use crate::units::{amount, counted};

const WHOLE: &str = "[all]";
const OF_THE_RUN: &str = "[elapsed]";
/// With one run on each side, a time that changes by less than this part of it is taken for noise.
const ASSUMED_NOISE: f64 = 0.1;

/// Which rows a table of changes has.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The most functions of each component.
    pub limit: usize,
    /// For their names. Those that match are shown whether or not they have changed.
    pub filter: Option<&'a Regex>,
    /// Whether those that have not changed by more than noise are wanted too.
    pub has_noise: bool,
}

/// Two sets of runs.
pub struct Comparison {
    sides: [Side; 2],
    elapsed: Changes,
    components: Vec<Changes>,
    /// Whether the elapsed time is among what was asked for.
    is_of_elapsed: bool,
    assumed_noise: f64,
}

impl Comparison {
    /// Of the component with this name, or else of the elapsed time and all that both sides have.
    /// A change of `gate_percent` is never merely assumed to be noise.
    pub fn new(
        before: Runs,
        after: Runs,
        component: Option<&str>,
        gate_percent: Option<f64>,
    ) -> Result<Self, Error> {
        let mut sides = Runs::comparable([before, after]);
        let renames = matching::renames(&sides.each_ref().map(Side::labels));
        for (side, renames) in sides.iter_mut().zip(renames) {
            side.rename(renames);
        }
        let is_of_elapsed = component.is_none_or(|name| name.eq_ignore_ascii_case(ELAPSED));
        let [before, after] = sides.each_ref().map(|side| &side.sum);
        let mut measures = match component {
            Some(_) if is_of_elapsed => Vec::new(),
            Some(name) => {
                before.measure(component).and(after.measure(component))?;
                after.measures_called(name)
            }
            None => after.measures.iter().filter(|it| it.adds_up || after.mode.is_stat).collect(),
        };
        let is_in_both = |it: &&Measure| before.measures.iter().any(|old| old.name() == it.name());
        measures.retain(is_in_both);
        if measures.is_empty() && !is_of_elapsed {
            return Err(Error::NothingInCommon);
        }
        let assumed_noise = ASSUMED_NOISE.min(gate_percent.map_or(1.0, |it| it / 100.0));
        let components = measures.iter().map(|it| Changes::of(&sides, it, assumed_noise)).collect();
        let elapsed = Changes::of_elapsed(&sides, assumed_noise);
        Ok(Self { sides, elapsed, components, is_of_elapsed, assumed_noise })
    }

    /// What a reader must know.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let [before, after] = self.sides.each_ref().map(|side| &side.sum);
        let blind = self.sides.iter().all(|side| side.runs.len() == 1).then(|| {
            format!(
                "one run on each side cannot tell a change from noise, so {}% of a time and the error of \
                 sampling are taken for noise; give three or more",
                (1e4 * self.assumed_noise).round() / 100.0
            )
        });
        let is_shared = |it: &Measure| before.measures.iter().any(|old| old.name() == it.name());
        let apart =
            (!after.measures.iter().any(is_shared)).then(|| Error::NothingInCommon.to_string());
        before.notes.union(&after.notes).cloned().chain(blind).chain(apart)
    }

    /// The elapsed time, and which runs are compared.
    fn preface(&self) -> Vec<String> {
        let is_single = self.sides.iter().all(|side| side.runs.len() == 1);
        let doubt = if is_single { "from one run each, " } else { "" };
        vec![
            format!("Elapsed  {doubt}{}", self.elapsed.sentence()),
            format!("Before   {}", self.sides[0].description()),
            format!("After    {}", self.sides[1].description()),
            String::new(),
            "The own amount of each function, as the mean of the runs".into(),
        ]
    }

    fn sheet_of(&self, components: &[Changes], wanted: Rows<'_>) -> Sheet {
        let (mut rows, mut omitted, mut unchanged) = (Vec::new(), 0, 0);
        for changes in components {
            let matches = |name: &str| wanted.filter.is_none_or(|filter| filter.is_match(name));
            let (shown, noise): (Vec<_>, Vec<_>) =
                changes.functions.iter().filter(|it| matches(&it.0)).partition(|it| {
                    wanted.has_noise || wanted.filter.is_some() || changes.is_telling(&it.1)
                });
            // A run of `rocsys stat` has only one row.
            let has_sum = changes.adds_up && !self.sides[1].sum.mode.is_stat;
            rows.extend(has_sum.then(|| changes.cells(WHOLE, &changes.whole)));
            rows.extend(
                shown.iter().take(wanted.limit).map(|(name, row)| changes.cells(name, row)),
            );
            omitted += shown.len().saturating_sub(wanted.limit);
            unchanged += noise.len() as u64;
        }
        let remark = (unchanged > 0).then(|| {
            let rows = counted(unchanged, "row has", "rows have");
            format!("  {rows} changed too little to tell from noise; --limit 0 shows them")
        });
        Sheet {
            columns: COLUMNS.into(),
            rows,
            omitted,
            remarks: remark.into_iter().collect(),
            ..Sheet::default()
        }
    }

    /// The elapsed time, and then for each component the largest real changes first.
    pub fn sheet(&self, wanted: Rows<'_>) -> Sheet {
        let mut sheet = self.sheet_of(&self.components, wanted);
        let elapsed = self.elapsed.cells(OF_THE_RUN, &self.elapsed.whole);
        let units = self.components.iter().chain([&self.elapsed]);
        let units = Map::from_iter(units.map(|it| (it.name.clone(), json!(it.unit.name()))));
        sheet.about = Map::from_iter([
            ("elapsed".into(), sheet.row_json(&elapsed)),
            ("before".into(), self.sides[0].json()),
            ("after".into(), self.sides[1].json()),
            ("runs".into(), json!(self.sides.each_ref().map(|it| it.runs.len()))),
            ("units".into(), units.into()),
            ("notes".into(), self.notes().collect()),
        ]);
        if self.is_of_elapsed {
            sheet.rows.insert(0, elapsed);
        }
        Sheet { preface: self.preface(), ..sheet }
    }

    /// The rows that a gate looks at, each with its component.
    fn gated(&self, filter: Option<&Regex>) -> Vec<(&Changes, &str, &Row)> {
        let elapsed =
            self.is_of_elapsed.then_some((&self.elapsed, OF_THE_RUN, &self.elapsed.whole));
        let of_first = self.components.first().into_iter().flat_map(|changes| {
            let functions = changes.functions.iter().map(|(name, row)| (&**name, row));
            let whole = changes.adds_up.then_some((WHOLE, &changes.whole));
            functions.chain(whole).map(move |(name, row)| (changes, name, row))
        });
        let mut rows =
            Vec::from_iter(of_first.filter(|it| filter.is_none_or(|filter| filter.is_match(it.1))));
        rows.splice(..0, elapsed.filter(|_| filter.is_none()));
        rows
    }

    /// Why [`Comparison::regressions`] could miss one, if it could.
    pub fn blind_spot(&self, filter: Option<&Regex>) -> Option<&'static str> {
        if self.notes().any(|note| note.contains(crate::run_profile::INCOMPLETE)) {
            Some("a recording is incomplete; record that run again")
        } else if self.sides[0].missing_ranks.union(&self.sides[1].missing_ranks).count() > 1 {
            Some("some runs lack ranks that others have; give whole runs")
        } else {
            self.gated(filter).is_empty().then_some("--filter matches no function; correct it")
        }
    }

    /// What has grown by more than this percentage and by more than noise: the elapsed time, or a
    /// row of the first component.
    pub fn regressions(&self, percent: f64, filter: Option<&Regex>) -> Vec<String> {
        let has_changed = |changes: &Changes, row: &Row, sign: f64| {
            changes.is_real(row) && row.own.percent().is_some_and(|it| sign * it > percent)
        };
        // More threads spend more time in all, and still the run is faster.
        if self.is_of_elapsed
            && filter.is_none()
            && has_changed(&self.elapsed, &self.elapsed.whole, -1.0)
        {
            return Vec::new();
        }
        // A function that is new has most likely been renamed, or is no longer inlined. The whole tells.
        let mut rows = self.gated(filter);
        rows.retain(|&(changes, _, row)| changes.matters(row) && has_changed(changes, row, 1.0));
        let describe = |(changes, name, row): (&Changes, &str, &Row)| {
            let [before, after] = row.own.means().map(|it| amount(it, changes.unit));
            let what = match changes.name.as_str() {
                ELAPSED => "the elapsed time".into(),
                component => format!("{component} of {}", printable(name)),
            };
            let percent = row.own.percent().unwrap_or(0.0);
            format!("{what} has grown by {percent:.1}%, from {before} to {after}")
        };
        rows.into_iter().map(describe).collect()
    }
}
