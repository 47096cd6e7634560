//! The columns of a set of events.

use rocsys_core::component::{Column, Formula, Quantity, Unit};
use rocsys_profile::formula::ELAPSED;

use super::plan::Plan;
use crate::events::ratios;
use crate::perf::PerfEvent;

pub const MULTIPLEXED: &str = "multiplexed";
pub const CAVEAT: &str = "there were too few counters, so the events were multiplexed; where `multiplexed` is \
                      above 0, their counts are scaled estimates";
const ENABLED: &str = "time_enabled";

/// An event with a column.
#[derive(Clone)]
pub struct Counted {
    pub name: String,
    /// What all spellings of the name share.
    pub key: String,
    /// That of its reading.
    pub place: usize,
    /// Unless PAPI counts it: the event, and the index of its group.
    pub perf: Option<(PerfEvent, usize)>,
    pub is_level: bool,
    /// Whether it was asked for itself, and not only for a metric.
    pub is_named: bool,
}

fn derived(name: &str, unit: Unit, text: &str) -> Option<Column> {
    Some(Column::derived(name, unit, Formula::from_stored(text)?))
}

fn running(group: usize) -> String {
    format!("time_running_{}", group + 1)
}

/// The events, the ratios and rates of those that were named, and what formulas need beside them.
pub fn of(events: &[Counted], plan: &Plan, has_metrics: bool) -> Vec<Column> {
    let (elapsed, missed, enabled) = (plan.counts, plan.counts + 1, plan.counts + 2);
    let operand =
        |name: String, unit, place| Column::new(name, unit, Quantity::Change(place)).operand();
    let (mut columns, mut operands) = (Vec::new(), Vec::new());
    for Counted { name, place, perf, is_level, .. } in events {
        let quantity = if *is_level { Quantity::AtStop(*place) } else { Quantity::Change(*place) };
        // Scaling the totals of each row, and not the readings, keeps one function's rate out of another.
        columns.extend(match perf.filter(|it| it.1 < plan.scaled) {
            Some((_, group)) => {
                let raw = format!("{name}_unscaled");
                let text = format!("{} * {ENABLED} / {}", Formula::quoted(&raw), running(group));
                operands.push(operand(raw, Unit::Count, *place));
                derived(name, Unit::Count, &text)
            }
            None => Some(Column::new(name, Unit::Count, quantity)),
        });
    }

    let named = Vec::from_iter(events.iter().filter(|it| it.is_named && !it.is_level));
    let ratio = |name: &str, unit: Unit, above: &Counted, (below, place): (&str, usize)| {
        let [above_name, below] = [&above.name, below].map(Formula::quoted);
        match plan.scaled {
            0 => Some(Column::new(name, unit, Quantity::Ratio(above.place, place))),
            _ => derived(name, unit, &format!("{} * {above_name} / {below}", unit.factor())),
        }
    };
    for column in ratios(&Vec::from_iter(named.iter().map(|it| it.key.as_str()))) {
        if let Quantity::Ratio(above, below) = column.quantity {
            let below = (named[below].name.as_str(), named[below].place);
            columns.extend(ratio(&column.name, column.unit, named[above], below));
        }
    }
    for event in named.into_iter().filter(|it| !it.perf.is_some_and(|it| it.0.is_clock())) {
        let name = format!("{}_per_sec", event.name);
        columns.extend(ratio(&name, Unit::PerSecond, event, (ELAPSED, elapsed)));
    }
    // Nothing is counted while a thread waits, so that is no part of the whole. PAPI does not tell it.
    let whole = if plan.scaled > 0 && plan.papi.is_empty() { enabled } else { elapsed };
    columns.push(
        Column::new(MULTIPLEXED, Unit::Percent, Quantity::Ratio(missed, whole)).caveat(CAVEAT),
    );

    if has_metrics || plan.scaled > 0 {
        columns.push(operand(ELAPSED.into(), Unit::Nanoseconds, elapsed));
    }
    let times = (0..plan.scaled).map(running);
    let times = [ENABLED.into()].into_iter().filter(|_| plan.scaled > 0).chain(times);
    columns
        .extend(times.zip(enabled..).map(|(name, place)| operand(name, Unit::Nanoseconds, place)));
    columns.extend(operands);
    columns
}
