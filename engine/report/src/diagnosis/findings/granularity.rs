//! Parallel regions, tasks and chunks that are too small to pay for what OpenMP does for each.

use super::evidence::{Evidence, Spot, time};
use super::finding::Finding;
use crate::analysis::history::{Activity, ROOT};
use crate::analysis::totals::Totals;
use crate::diagnosis::costs::Row;
use crate::names::Role;
use crate::units::{duration, grouped};

const KIND: &str = "granularity";
const ADVICE: &str =
    "Give each region, task or chunk more work: merge them, or run small ones in one thread.";
/// Fewer regions or tasks cost nothing that counts.
const MIN_CALLS: u64 = 1000;
/// Making a task and handing it over takes a good part of this.
const SMALL_TASK_NS: u64 = 10_000;

/// The region or the task that was run most often.
fn most_frequent<'a>(evidence: &Evidence<'a>) -> Option<(Role, &'a Totals)> {
    let all =
        evidence.functions.iter().filter_map(|it| Some((Role::of(&it.category, &it.name)?, it)));
    all.filter(|it| matches!(it.0, Role::Parallel | Role::Task) && it.1.calls >= MIN_CALLS)
        .max_by_key(|it| it.1.calls)
}

/// As in `; 9,000 tasks took 1.2 us each`.
fn sizes((role, totals): (Role, &Totals)) -> String {
    let place =
        totals.name.rsplit_once(" at ").map(|it| format!(" at {}", it.1.trim_end_matches(']')));
    format!(
        "; {} {}{} took {} each",
        grouped(totals.calls),
        if role == Role::Task { "tasks" } else { "parallel regions" },
        place.unwrap_or_default(),
        duration(totals.total_ns / totals.calls)
    )
}

fn on_path(evidence: &Evidence<'_>, sizes: &str) -> Vec<Finding> {
    let finding = |spot: &Spot<'_>| {
        let text =
            format!("{} of the critical path is in the runtime of OpenMP{sizes}", time(spot.ns));
        evidence.finding(KIND, spot, text, ADVICE)
    };
    let on_path = |row: &Row| if row.activity == Activity::OpenMp { row.cost.path } else { 0.0 };
    // A worker on its way into a region has no call path yet.
    let has_place = |row: &Row| evidence.costs.sites[row.site].code != ROOT && on_path(row) > 0.0;
    let is_any_placed = evidence.costs.rows.iter().any(has_place);
    let saved_ns = evidence.costs.sum(on_path).min(evidence.most_gain_ns(Activity::OpenMp));
    evidence
        .share_out(saved_ns, |row| if has_place(row) == is_any_placed { on_path(row) } else { 0.0 })
        .iter()
        .map(finding)
        .collect()
}

/// A trace does not show the making of tasks, but only that threads are out of work meanwhile.
fn between_tasks(evidence: &Evidence<'_>, sizes: &str) -> Option<Finding> {
    let costs = evidence.costs;
    // The workers of libgomp take tasks after their parts of a region, where they seem to idle.
    let idle_ns = (costs.of(Activity::Idle).mean - costs.sum(|it| it.cost.serial)).max(0.0);
    let ns = costs.of(Activity::OpenMp).mean + idle_ns;
    let in_region = |row: &Row| {
        if row.activity.is_work() && row.cost.idled == 0.0 { row.cost.all } else { 0.0 }
    };
    let maker = evidence.share_out(ns, in_region).into_iter().next()?;
    let text = format!("threads were between tasks for {} in the mean{sizes}", time(ns));
    let finding = evidence.finding(KIND, &Spot { elsewhere_ns: 0.0, ..maker }, text, ADVICE);
    Some(Finding { seconds: ns / 1e9, ..finding })
}

pub fn find(evidence: &Evidence<'_>) -> Vec<Finding> {
    let most = most_frequent(evidence);
    let sizes = most.map(sizes).unwrap_or_default();
    match most {
        _ if evidence.costs.is_sampled => on_path(evidence, &sizes),
        Some((Role::Task, it)) if it.total_ns / it.calls < SMALL_TASK_NS => {
            Vec::from_iter(between_tasks(evidence, &sizes))
        }
        Some(_) => on_path(evidence, &sizes),
        // A trace cannot tell the runtime's work from a thread that has lost its CPU in it.
        None => Vec::new(),
    }
}
