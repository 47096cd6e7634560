//! What differs between two sets of runs.

mod change;
mod files;

use std::collections::BTreeMap;
use std::sync::Arc;

use regex::Regex;
use rocsys_core::component::Unit;
use rocsys_core::text::printable;
use serde_json::{Map, json};

use self::change::{Change, standard_errors};
use crate::sheet::Cell;
use crate::study::{Amount, Measure};
use crate::summary::{amount, counted};
use crate::{Error, Sheet, Study};

/// A function with less than this share of its component, on both sides, fails no gate.
const MIN_SHARE: f64 = 0.01;
const WHOLE: &str = "[all]";

/// The own amounts and the calls of one function, or of all.
#[derive(Default)]
struct Row {
    own: Change,
    calls: Change,
}

/// One component, with its rows from the worst change to the best.
struct Changes {
    name: String,
    unit: Unit,
    whole: Row,
    functions: Vec<(Arc<str>, Row)>,
    standard_errors: f64,
}

impl Changes {
    fn matters(&self, row: &Row) -> bool {
        row.own
            .means()
            .into_iter()
            .zip(self.whole.own.means())
            .any(|(own, whole)| own != 0.0 && own.abs() >= MIN_SHARE * whole.abs())
    }

    fn is_real(&self, row: &Row) -> bool {
        row.own.size().abs() > row.own.noise(self.standard_errors).unwrap_or(0.0)
    }

    fn cells(&self, name: &str, row: &Row) -> Vec<Cell> {
        let ([before, after], noise) = (row.own.means(), row.own.noise(self.standard_errors));
        let verdict = match (self.is_real(row), after > before, self.unit == Unit::Nanoseconds) {
            (false, ..) if after == before => "same",
            (false, ..) => "noise",
            (true, true, true) => "slower",
            (true, false, true) => "faster",
            (true, true, false) => "more",
            (true, false, false) => "less",
        };
        let [calls_before, calls_after] =
            row.calls.means().map(|it| Cell::Count(it.round() as u64));
        vec![
            Cell::Text(self.name.clone()),
            Cell::Amount(before, self.unit),
            Cell::Amount(after, self.unit),
            Cell::Change(row.own.size(), self.unit),
            row.own.percent().map_or(Cell::Blank, |it| Cell::Change(it, Unit::Percent)),
            noise.map_or(Cell::Blank, |it| Cell::Amount(it, self.unit)),
            Cell::Text(verdict.into()),
            calls_before,
            calls_after,
            Cell::Name(name.into(), 0, false),
        ]
    }
}

/// The runs of one side, which come one by one.
#[derive(Default)]
pub struct Side {
    /// All of them added up.
    sum: Study,
    /// For each run, by component and function.
    runs: Vec<BTreeMap<String, BTreeMap<Arc<str>, Amount>>>,
    /// For each run, the number of samples of each sampled component. A stack counts once.
    samples: Vec<BTreeMap<String, u64>>,
    missing_ranks: std::collections::BTreeSet<usize>,
}

impl Side {
    /// Adds a run.
    pub fn add(&mut self, study: Study) {
        let flat = |measure: &Measure| {
            measure
                .flat()
                .into_iter()
                .map(|(label, it)| (study.labels.all()[label as usize].clone(), it))
                .collect()
        };
        self.runs.push(study.measures.iter().map(|it| (it.name.clone(), flat(it))).collect());
        let samples = |it: &Measure| {
            (
                it.name.clone(),
                it.paths().filter(|path| path.1 == 0).map(|path| it.tree[path.0].all_calls()).sum(),
            )
        };
        self.samples.push(study.measures.iter().filter(|it| it.is_sampled).map(samples).collect());
        self.missing_ranks.insert(study.missing_ranks);
        self.sum.add(study.into());
    }
}

/// Two sets of runs.
pub struct Comparison {
    sides: [Side; 2],
    components: Vec<Changes>,
}

fn changes(sides: &[Side; 2], Measure { name, unit, .. }: &Measure) -> Changes {
    let runs = || {
        sides
            .iter()
            .enumerate()
            .flat_map(|(side, it)| it.runs.iter().map(move |run| (side, run.get(name))))
    };
    let names = runs().filter_map(|it| it.1).flat_map(BTreeMap::keys);
    let (mut functions, mut whole) =
        (BTreeMap::from_iter(names.map(|it| (it.clone(), Row::default()))), Row::default());
    let samples = sides.iter().flat_map(|side| &side.samples).map(|run| run.get(name).copied());
    for ((side, run), samples) in runs().zip(samples) {
        let (mut sum, add) =
            (Amount::default(), |row: &mut Row, amount: Amount, calls: Option<u64>| {
                row.own.0[side].add(amount.own);
                row.calls.0[side].add(calls.unwrap_or(amount.all_calls()) as f64);
            });
        for (name, row) in &mut functions {
            let amount = run.and_then(|run| run.get(name)).copied().unwrap_or_default();
            add(row, amount, None);
            sum += amount;
        }
        add(&mut whole, sum, samples);
    }
    let mut changes = Changes {
        name: name.clone(),
        unit: *unit,
        whole,
        functions: Vec::new(),
        standard_errors: 0.0,
    };
    let mut functions = Vec::from_iter(functions);
    let tests = 1 + functions.iter().filter(|it| changes.matters(&it.1)).count();
    changes.standard_errors = standard_errors(sides.each_ref().map(|it| it.runs.len()), tests);
    let key = |row: &Row| (changes.is_real(row) && changes.matters(row), row.own.size().abs());
    functions
        .sort_by(|a, b| key(&b.1).0.cmp(&key(&a.1).0).then(key(&b.1).1.total_cmp(&key(&a.1).1)));
    Changes { functions, ..changes }
}

impl Comparison {
    /// Of the component with this name, or else of all that both sides have.
    pub fn new(before: Side, after: Side, component: Option<&str>) -> Result<Self, Error> {
        let sides = [before, after];
        sides.iter().try_for_each(|side| side.sum.measure(component).map(drop))?;
        let is_wanted = |it: &&Measure| {
            component.is_none_or(|name| name.eq_ignore_ascii_case(&it.name))
                && sides[0].sum.measure(Some(&it.name)).is_ok()
        };
        let components = Vec::from_iter(
            sides[1].sum.measures.iter().filter(is_wanted).map(|it| changes(&sides, it)),
        );
        if components.is_empty() {
            Err(Error::NothingInCommon)
        } else {
            Ok(Self { sides, components })
        }
    }

    /// What a reader must know.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        let is_blind = self.sides.iter().all(|side| side.runs.len() == 1);
        let notes = self.sides[0].sum.notes.union(&self.sides[1].sum.notes).map(String::as_str);
        notes.chain(
            is_blind.then_some(
                "one run on each side cannot tell a change from noise; give three or more",
            ),
        )
    }

    fn sheet_of(&self, components: &[Changes], limit: usize, filter: Option<&Regex>) -> Sheet {
        let (mut rows, mut omitted) = (Vec::new(), 0);
        for changes in components {
            let mut wanted = changes
                .functions
                .iter()
                .filter(|it| filter.is_none_or(|filter| filter.is_match(&it.0)));
            rows.push(changes.cells(WHOLE, &changes.whole));
            rows.extend(wanted.by_ref().take(limit).map(|(name, row)| changes.cells(name, row)));
            omitted += wanted.count();
        }
        let runs = self.sides.each_ref().map(|it| it.runs.len());
        let [before, after] = runs.map(|it| counted(it as u64, "run", "runs"));
        let units =
            Map::from_iter(components.iter().map(|it| (it.name.clone(), json!(it.unit.name()))));
        Sheet {
            title: format!(
                "The own amount of each function, as the mean of {before} before and {after} after"
            ),
            about: Map::from_iter([
                ("runs".into(), json!(runs)),
                ("units".into(), units.into()),
                ("notes".into(), self.notes().collect()),
            ]),
            columns: vec![
                ("component", "Component"),
                ("before", "Before"),
                ("after", "After"),
                ("change", "Change"),
                ("percent", "%"),
                ("noise", "Noise"),
                ("verdict", "Verdict"),
                ("calls_before", "Calls"),
                ("calls_after", "Now"),
                ("name", "Name"),
            ],
            rows,
            omitted,
        }
    }

    /// With at most `limit` functions of each component, the largest real changes first.
    pub fn sheet(&self, limit: usize, filter: Option<&Regex>) -> Sheet {
        self.sheet_of(&self.components, limit, filter)
    }

    /// Why [`Comparison::regressions`] could miss one, if it could.
    pub fn blind_spot(&self, filter: Option<&Regex>) -> Option<&'static str> {
        let mut names = self.components[0].functions.iter().map(|it| &*it.0).chain([WHOLE]);
        if self.notes().any(|note| note.contains(crate::study::INCOMPLETE)) {
            Some("a recording is incomplete; record that run again")
        } else if self.sides[0].missing_ranks.union(&self.sides[1].missing_ranks).count() > 1 {
            Some("some runs lack ranks that others have; give whole runs")
        } else {
            filter
                .filter(|filter| !names.any(|name| filter.is_match(name)))
                .map(|_| "--filter matches no function; correct it")
        }
    }

    /// What has grown by more than this percentage and by more than noise, in the first component.
    pub fn regressions(&self, percent: f64, filter: Option<&Regex>) -> Vec<String> {
        let changes = &self.components[0];
        let functions = changes.functions.iter().map(|(name, row)| (&**name, row));
        let rows = functions
            .chain([(WHOLE, &changes.whole)])
            .filter(|it| filter.is_none_or(|filter| filter.is_match(it.0)));
        // A function that is new has most likely been renamed, or is no longer inlined. The whole tells.
        let is_worse = |row: &Row| {
            changes.matters(row)
                && changes.is_real(row)
                && row.own.percent().is_some_and(|it| it > percent)
        };
        let describe = |(name, row): (&str, &Row)| {
            let [before, after] = row.own.means().map(|it| amount(it, changes.unit));
            format!(
                "{} of {} has grown by {:.1}%, from {before} to {after}",
                changes.name,
                printable(name),
                row.own.percent().unwrap_or(0.0)
            )
        };
        rows.filter(|it| is_worse(it.1)).map(describe).collect()
    }
}
