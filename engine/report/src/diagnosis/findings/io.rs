//! Time in I/O, at the code that causes it. With `--io`, the files tell which pattern it has.

use super::evidence::Evidence;
use super::finding::{Finding, Where};
use crate::analysis::files::{Counts, File, OfRank, count_of, sum_of};
use crate::analysis::history::Activity;
use crate::resources::{CallSite, sum};
use crate::shares::percent;
use crate::units::{bytes, counted, duration, grouped};

const KIND: &str = "io";
const ADVICE: &str =
    "Read and write less, in larger pieces and with fewer flushes, or overlap it with work.";
/// These are the thresholds of Drishti, which reads Darshan's logs.
const MIN_CALLS: u64 = 1000;
const MIN_SMALL_PERCENT: f64 = 10.0;
const MIN_RANDOM_PERCENT: f64 = 20.0;
const MIN_STRAGGLER_PERCENT: f64 = 15.0;

/// Its name, its evidence and its advice.
type Pattern = (&'static str, String, &'static str);

/// This percentage of the rank's time must be beyond the others' mean.
fn slow_rank(evidence: &Evidence<'_>, least_percent: f64) -> Option<Pattern> {
    let ranks = &evidence.files.ranks;
    let (slowest, others) = (ranks.iter().max_by_key(|it| it.ns)?, ranks.len() as u64 - 1);
    let mean =
        |of: fn(&OfRank) -> u64| (sum(ranks.iter().map(of)) - of(slowest)).checked_div(others);
    let (mean_ns, mean_bytes) = (mean(|it| it.ns)?, mean(|it| it.bytes)?);
    let excess_ns = (slowest.ns - mean_ns) as f64;
    let is_slow =
        percent(excess_ns, slowest.ns as f64) > least_percent && excess_ns >= evidence.least_ns();
    let text = format!(
        "rank {} spends {} on {}, and the others {} on {} each",
        slowest.rank,
        duration(slowest.ns),
        bytes(slowest.bytes),
        duration(mean_ns),
        bytes(mean_bytes)
    );
    let advice = match slowest.bytes / 2 > mean_bytes {
        true => {
            "Spread the I/O over the ranks, as with collective MPI-IO, or overlap this rank's with work."
        }
        false => {
            "This rank is slow without moving more; look at its files, its node and its storage target."
        }
    };
    is_slow.then_some(("slow-rank", text, advice))
}

fn pattern_of(it: &Counts) -> Option<Pattern> {
    let (small, metadata) = (it.small_requests(), it.metadata_calls());
    let has_most = |ns: u64| ns > it.ns / 2;
    if metadata > MIN_CALLS && has_most(it.metadata_ns) {
        let text = format!(
            "{} calls on metadata, such as open and stat, take {}",
            grouped(metadata),
            duration(it.metadata_ns)
        );
        return Some((
            "metadata",
            text,
            "Keep files open, use fewer and larger ones, and remember what stat has said.",
        ));
    }
    if has_most(it.sync_ns) {
        let text =
            format!("{} {}", counted(it.syncs, "sync takes", "syncs take"), duration(it.sync_ns));
        return Some(("syncs", text, "Sync less often, or on another thread."));
    }
    let are_small =
        small > MIN_CALLS && percent(small as f64, it.requests() as f64) > MIN_SMALL_PERCENT;
    let random = match percent(it.random_requests as f64, it.requests() as f64) {
        ..MIN_RANDOM_PERCENT => String::new(),
        share => format!(", {share:.0}% of them not sequential,"),
    };
    let mean = it.mean_request_bytes().filter(|_| small == it.requests());
    let size = mean.map_or("under 1 MiB".into(), |it| format!("of {} on average", bytes(it)));
    let text = format!(
        "{} requests {size}{random} take {}",
        grouped(small),
        duration(it.small_request_ns)
    );
    let advice = "Gather them into requests of 1 MiB or more, with a larger buffer, fewer flushes or collective MPI-IO.";
    (are_small && it.small_request_ns > it.ns / 3).then_some(("small-requests", text, advice))
}

fn at(site: &CallSite, place: Where) -> Where {
    let CallSite { function, file, line, callers } = site.clone();
    Where { function: Some(function), file, line, callers, ..place }
}

/// Goes by the files that the finding's function has used, or else by all.
fn explained(mut finding: Finding, evidence: &Evidence<'_>) -> Finding {
    let stored = || evidence.files.all().iter().filter(|it| it.is_stored());
    let function = finding.place.function.as_deref().unwrap_or_default();
    let is_used = |file: &&File| file.call_paths.iter().any(|it| it.site.passes_through(function));
    let files = Vec::from_iter(stored().filter(is_used));
    let files = if files.is_empty() { stored().collect() } else { files };
    let counts = sum_of(files.iter().copied());
    // Otherwise the time is in formatting, in pipes or in mapped files, of which the files say nothing.
    let Some(first) = files.first().filter(|_| counts.ns as f64 > 1e9 * finding.seconds / 3.0)
    else {
        return finding;
    };
    if let (None, Some(caller)) = (&finding.place.function, first.call_paths.first()) {
        finding.place = at(&caller.site, finding.place);
    }
    let place = match first.counts.ns > counts.ns / 2 {
        true => first.short_path(),
        false => format!("{}, such as {}", count_of(files.len()), first.short_path()),
    };
    // Ranks that do the same slow thing differ too, and the cause is then that thing.
    let pattern = slow_rank(evidence, 50.0).or_else(|| pattern_of(&counts));
    match pattern.or_else(|| slow_rank(evidence, MIN_STRAGGLER_PERCENT)) {
        Some((name, text, advice)) => Finding {
            pattern: Some(name),
            evidence: format!("{text}, in {place}"),
            advice,
            ..finding
        },
        None => Finding {
            evidence: format!("{}; {} in {place}", finding.evidence, bytes(counts.bytes())),
            ..finding
        },
    }
}

/// Nothing tells whether other threads' calls have held the run up, so only main threads count.
fn without_samples(evidence: &Evidence<'_>) -> Option<Finding> {
    let slowest = evidence.files.ranks.iter().max_by_key(|it| it.main_thread_ns)?;
    let callers =
        evidence.files.all().iter().filter(|it| it.is_stored()).flat_map(|it| &it.call_paths);
    let site = &callers.max_by_key(|it| it.ns)?.site;
    let ranks = Vec::from_iter((evidence.members > 1.0).then_some(slowest.rank));
    Some(Finding {
        kind: KIND,
        pattern: None,
        seconds: slowest.main_thread_ns as f64 / 1e9,
        place: at(site, Where { ranks, ..Where::default() }),
        evidence: format!(
            "the main thread spends {} in calls on files",
            duration(slowest.main_thread_ns)
        ),
        advice: ADVICE,
    })
}

pub fn find(evidence: &Evidence<'_>) -> Vec<Finding> {
    let spots = evidence.spots_in(Activity::Io);
    let findings = spots
        .iter()
        .map(|spot| evidence.finding(KIND, spot, evidence.on_path(spot, "in I/O"), ADVICE));
    let unsampled =
        (spots.is_empty() && !evidence.costs.is_sampled).then(|| without_samples(evidence));
    findings.chain(unsampled.flatten()).map(|it| explained(it, evidence)).collect()
}
