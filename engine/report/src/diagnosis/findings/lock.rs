//! A lock that threads wait for, and the code that holds it meanwhile.

use super::evidence::{Evidence, Spot, time};
use super::finding::Finding;
use super::waiting::{Waiting, is_own_doing};
use crate::analysis::history::{Activity, is_lock_call};
use crate::diagnosis::costs::Row;

const ADVICE: &str = "Hold the lock for less of this code, or give each thread data of its own.";
/// Where the holder was seen for less of the saving, the waiters' place says more.
const MIN_PART_SEEN: f64 = 0.25;

pub fn find(evidence: &Evidence<'_>, waiting: &Waiting) -> Vec<Finding> {
    let waited = |row: &Row| if row.activity == Activity::Lock { row.cost.all } else { 0.0 };
    let held = |row: &Row| if is_own_doing(row) { row.cost.locked } else { 0.0 };
    let Some(first) = &evidence.share_out(waiting.lock_ns, waited).into_iter().next() else {
        return Vec::new();
    };
    let (place, sites) = (evidence.place(first), &evidence.costs.sites);
    // The C library leaves its calls of mutexes by jumps to inner functions.
    let call = evidence
        .call(first)
        .map_or("a lock", |it| if it.contains("lll_") { "a mutex" } else { it });
    // Taking a lock is slow if other threads keep fetching its cache line.
    let is_taking = |row: &Row| {
        row.activity == Activity::Compute && is_lock_call(sites.label(sites[row.site].path))
    };
    let saved_ns =
        waiting.lock_ns + evidence.costs.sum(|it| if is_taking(it) { it.cost.path } else { 0.0 });
    let line = place
        .file
        .zip(place.line)
        .map(|(file, line)| format!(" at {}:{line}", file.rsplit('/').next().unwrap_or_default()));
    let lock = match place.function.filter(|_| !call.contains(" [")) {
        Some(function) => format!("{call} in {function}{}", line.unwrap_or_default()),
        None => call.into(),
    };
    let text = format!("threads waited {} together for {lock}", time(evidence.costs.sum(waited)));
    match evidence.costs.sum(held) >= MIN_PART_SEEN * waiting.lock_ns {
        true => {
            let finding = |spot: &Spot<'_>| {
                evidence.finding("lock", spot, format!("{text}, while this code held it"), ADVICE)
            };
            evidence.share_out(saved_ns, held).iter().map(finding).collect()
        }
        false => evidence
            .share_out(saved_ns, waited)
            .iter()
            .map(|spot| evidence.finding("lock", spot, text.clone(), ADVICE))
            .collect(),
    }
}
