//! The rows of one component, and what each says.

use std::collections::BTreeMap;
use std::sync::Arc;

use rocsys_profile::description::Unit;

use super::Side;
use super::change::{Change, normal_errors, standard_errors};
use crate::run_profile::{Amount, Measure};
use crate::sheet::Cell;

/// A function with less than this share of its component, on both sides, fails no gate.
const MIN_SHARE: f64 = 0.01;
/// A change below this share of its component gets no row in a text.
const MIN_SHOWN: f64 = 0.002;
/// A factor that makes less than this part of a change is not named as its cause.
const MIN_CAUSE: f64 = 0.25;
/// The name of the elapsed time among the components.
pub const ELAPSED: &str = "elapsed";

/// The own amounts and the calls of one function, or of all.
#[derive(Default)]
pub struct Row {
    pub own: Change,
    calls: Change,
    /// For each side, the sum of the variances that sampling gives its runs.
    sampling: [f64; 2],
    /// Whether any run of each side has it.
    is_there: [bool; 2],
    is_estimate: bool,
}

/// One component, with its rows from the worst change to the best.
pub struct Changes {
    pub name: String,
    pub unit: Unit,
    pub adds_up: bool,
    has_calls: bool,
    pub whole: Row,
    pub functions: Vec<(Arc<str>, Row)>,
    /// The factors for the spread between runs, and for the error of sampling.
    standard_errors: f64,
    normal_errors: f64,
    /// The part of a time that is taken for noise where single runs cannot tell.
    assumed_noise: f64,
}

impl Row {
    /// `each` is what one sample stands for, or 0.
    fn add(&mut self, side: usize, amount: Option<&Amount>, calls: u64, each: f64) {
        let own = amount.map_or(0.0, Amount::kept_own);
        self.own.0[side].add(own);
        self.calls.0[side].add(calls as f64);
        // The variance of a count of samples is about that count.
        self.sampling[side] += own.abs() * each;
        self.is_there[side] |= amount.is_some();
        self.is_estimate |= amount.is_some_and(|it| it.is_estimate);
    }
}

impl Changes {
    fn blank(name: &str, unit: Unit, assumed_noise: f64) -> Self {
        Self {
            name: name.into(),
            unit,
            adds_up: true,
            has_calls: false,
            whole: Row::default(),
            functions: Vec::new(),
            standard_errors: 0.0,
            normal_errors: 0.0,
            assumed_noise,
        }
    }

    fn set_bounds(&mut self, sides: &[Side; 2]) {
        let tests = 1 + self.functions.iter().filter(|it| self.matters(&it.1)).count();
        self.standard_errors = standard_errors(sides.each_ref().map(|it| it.runs.len()), tests);
        self.normal_errors = normal_errors(tests);
    }

    pub fn of_elapsed(sides: &[Side; 2], assumed_noise: f64) -> Self {
        let mut changes = Self::blank(ELAPSED, Unit::Nanoseconds, assumed_noise);
        for (place, side) in sides.iter().enumerate() {
            for run in &side.runs {
                let amount = Amount { own: run.elapsed_ns as f64, ..Amount::default() };
                changes.whole.add(place, Some(&amount), 0, 0.0);
            }
        }
        changes.set_bounds(sides);
        changes
    }

    pub fn of(sides: &[Side; 2], measure: &Measure, assumed_noise: f64) -> Self {
        let runs = || {
            sides.iter().enumerate().flat_map(|(side, it)| {
                it.runs.iter().map(move |run| (side, run.components.get(measure.name())))
            })
        };
        let all = runs().filter_map(|it| it.1).flat_map(|flat| &flat.functions);
        let names = all.filter(|it| !it.1.is_left_out()).map(|it| (it.0.clone(), Row::default()));
        let (mut functions, mut whole) = (BTreeMap::from_iter(names), Row::default());
        for (side, flat) in runs() {
            let (mut sum, samples) = (Amount::default(), flat.and_then(|it| it.samples));
            let each = samples.map_or(0.0, |it| it.1);
            for (name, row) in &mut functions {
                let amount = flat.and_then(|flat| flat.functions.get(name));
                row.add(side, amount, amount.map_or(0, Amount::all_calls), each);
                sum += amount.copied().unwrap_or_default();
            }
            whole.add(side, Some(&sum), samples.map_or(sum.all_calls(), |it| it.0), each);
        }
        let mut changes = Self {
            adds_up: measure.adds_up,
            has_calls: !measure.has_stacks() && measure.adds_up,
            whole,
            functions: functions.into_iter().collect(),
            ..Self::blank(measure.name(), measure.unit, assumed_noise)
        };
        changes.set_bounds(sides);
        let mut functions = std::mem::take(&mut changes.functions);
        let key = |row: &Row| (changes.is_telling(row), row.own.size().abs().to_bits());
        functions.sort_by_cached_key(|it| std::cmp::Reverse(key(&it.1)));
        Self { functions, ..changes }
    }

    pub fn matters(&self, row: &Row) -> bool {
        let mut sides = row.own.means().into_iter().zip(self.whole.own.means());
        sides.any(|(own, whole)| {
            own != 0.0 && (own.abs() >= MIN_SHARE * whole.abs() || !self.adds_up)
        })
    }

    /// How large a change chance can make, as far as that is known.
    fn noise(&self, row: &Row) -> Option<f64> {
        let of_mean = |side: usize| row.sampling[side] / (row.own.0[side].count() as f64).powi(2);
        let of_sampling =
            Some(self.normal_errors * (of_mean(0) + of_mean(1)).sqrt()).filter(|&it| it > 0.0);
        let of_runs = row.own.noise(self.standard_errors).or_else(|| {
            (self.unit == Unit::Nanoseconds).then(|| self.assumed_noise * row.own.means()[0].abs())
        });
        of_runs.into_iter().chain(of_sampling).reduce(f64::hypot)
    }

    pub fn is_real(&self, row: &Row) -> bool {
        row.own.size().abs() > self.noise(row).unwrap_or(0.0)
    }

    /// Whether it has changed by more than noise, and by enough to be worth reading.
    pub fn is_telling(&self, row: &Row) -> bool {
        let whole = self.whole.own.means().map(f64::abs);
        let is_large = row.own.size().abs() >= MIN_SHOWN * whole[0].max(whole[1]) || !self.adds_up;
        self.is_real(row) && is_large && (self.matters(row) || row.is_there.contains(&false))
    }

    fn verdict(&self, row: &Row) -> &'static str {
        let is_time = self.unit == Unit::Nanoseconds;
        match (row.is_there, row.own.size() > 0.0) {
            _ if row.own.size() == 0.0 => "same",
            _ if !self.is_real(row) => "noise",
            ([false, _], _) => "new",
            ([_, false], _) => "gone",
            (_, true) if is_time => "slower",
            (_, false) if is_time => "faster",
            (_, true) => "more",
            (_, false) => "less",
        }
    }

    fn per_call(&self, row: &Row) -> Option<[f64; 2]> {
        let (own, calls) = (row.own.means(), row.calls.means());
        (self.has_calls && calls[0] > 0.0 && calls[1] > 0.0)
            .then(|| [0, 1].map(|it| own[it] / calls[it]))
    }

    /// Whether a real change comes from the number of calls, or from what each takes.
    fn cause(&self, row: &Row) -> Option<String> {
        let ([before, after], calls) =
            (self.per_call(row).filter(|_| self.is_real(row))?, row.calls.means());
        let (of_calls, of_each) = ((calls[1] - calls[0]) * before, (after - before) * calls[1]);
        let [dearer, cheaper] = if self.unit == Unit::Nanoseconds {
            ["slower", "faster"]
        } else {
            ["larger", "smaller"]
        };
        let word = |part: f64, [up, down]: [&'static str; 2]| {
            (part.abs() >= MIN_CAUSE * row.own.size().abs()).then_some(if part > 0.0 {
                up
            } else {
                down
            })
        };
        let words = [word(of_calls, ["more", "fewer"]), word(of_each, [dearer, cheaper])];
        Some(format!("{} calls", Vec::from_iter(words.into_iter().flatten()).join(", ")))
    }

    /// In the order of [`COLUMNS`].
    pub fn cells(&self, name: &str, row: &Row) -> Vec<Cell> {
        let amount = |value: f64| Cell::Amount(value, self.unit);
        let cell = if row.is_estimate { Cell::Estimate } else { Cell::Amount };
        let [before, after] = row.own.means().map(|it| cell(it, self.unit));
        let [calls_before, calls_after] =
            row.calls.means().map(|calls| match self.name == ELAPSED {
                true => Cell::Blank,
                false => Cell::Count(calls.round() as u64),
            });
        let [each_before, each_after] =
            self.per_call(row).map_or([Cell::Blank, Cell::Blank], |it| it.map(amount));
        // The calls of different functions have no mean that says anything.
        let cause = self.cause(row).filter(|_| !std::ptr::eq(row, &self.whole));
        vec![
            Cell::Text(self.name.clone()),
            before,
            after,
            Cell::Change(row.own.size(), self.unit),
            row.own.percent().map_or(Cell::Blank, |it| Cell::Change(it, Unit::Percent)),
            self.noise(row).map_or(Cell::Blank, amount),
            Cell::Text(self.verdict(row).into()),
            calls_before,
            calls_after,
            Cell::Name(name.into(), 0, false),
            cause.map_or(Cell::Blank, Cell::Text),
            each_before,
            each_after,
            Cell::Flag(row.is_estimate),
        ]
    }

    /// The change of the whole, in words.
    pub fn sentence(&self) -> String {
        let (row, amount) = (&self.whole, |value| crate::units::amount(value, self.unit));
        let ([before, after], percent) =
            (row.own.means().map(amount), row.own.percent().unwrap_or(0.0));
        let verdict = match self.verdict(row) {
            "same" => "no change".into(),
            "noise" => format!(
                "{percent:+.1}%, within the noise of {}",
                amount(self.noise(row).unwrap_or(0.0))
            ),
            verdict => format!("{percent:+.1}%, {verdict}"),
        };
        format!("{before} before, {after} after: {verdict}")
    }
}

/// The key and the heading of each cell of a row.
pub const COLUMNS: [(&str, &str); 14] = [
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
    ("cause", "Cause"),
    ("per_call_before", ""),
    ("per_call_after", ""),
    ("estimated", ""),
];
