//! Ranks that wait for a late sender or receiver, and the time that messages themselves take.

use rocsys_profile::description::Unit;
use rocsys_text::shortened;

use super::evidence::{Evidence, Spot, time};
use super::finding::Finding;
use super::waiting::{Waiting, is_own_doing};
use crate::analysis::history::Activity;
use crate::diagnosis::costs::Row;
use crate::units::{NAME_WIDTH, amount, grouped};

const KIND: &str = "communication";
/// Smaller messages take their latency, whatever their size.
const SMALL_BYTES: u64 = 4096;
/// A flood has at least so many messages in each second that a rank spends in MPI.
const FLOOD_PER_SECOND: f64 = 20_000.0;
/// Most programs must communicate, so other messages are a finding only from this many times the usual bound.
const LENIENCY: f64 = 1.5;

fn late(evidence: &Evidence<'_>, waiting: &Waiting) -> Option<Finding> {
    let amount = |row: &Row| if is_own_doing(row) { row.cost.late } else { 0.0 };
    let spots = evidence.share_out(waiting.late_ns, amount);
    let (first, others) = spots.split_first()?;
    let ns = |spot: &Spot<'_>| time(spot.sum(|it| it.cost.late));
    let other = |it: &Spot<'_>| {
        let name = shortened(evidence.costs.sites.label(it.path), NAME_WIDTH / 2);
        format!(", or {name} for {}", ns(it))
    };
    let text = format!(
        "ranks waited for a late sender or receiver, which meanwhile ran this code for {}{}",
        ns(first),
        String::from_iter(others.iter().map(other))
    );
    let advice = "Send and post receives before this code runs, or let the other rank work ahead.";
    // Ranks that no longer take turns save all of it.
    Some(Finding { seconds: waiting.late_ns / 1e9, ..evidence.finding(KIND, first, text, advice) })
}

fn transfers(evidence: &Evidence<'_>) -> Vec<Finding> {
    let (spots, [count, bytes]) = (evidence.spots_in(Activity::Mpi), evidence.costs.messages);
    let (all_ns, size) = (spots.iter().map(|it| it.ns).sum::<f64>(), bytes / count.max(1));
    let is_flood =
        size < SMALL_BYTES && count as f64 / evidence.members > FLOOD_PER_SECOND * all_ns / 1e9;
    let finding = |spot: &Spot<'_>| {
        let messages = (count > 0).then(|| {
            format!(
                "; {} messages of {} on average",
                grouped(count),
                amount(size as f64, Unit::Bytes)
            )
        });
        let advice = match is_flood {
            true => "Pack many small messages into few large ones, since each pays the latency.",
            false => {
                "Communicate less or less often, or overlap it with work by non-blocking calls."
            }
        };
        evidence.finding(
            KIND,
            spot,
            evidence.on_path(spot, "in MPI") + &messages.unwrap_or_default(),
            advice,
        )
    };
    spots
        .iter()
        .filter(|_| is_flood || all_ns >= LENIENCY * evidence.least_ns())
        .map(finding)
        .collect()
}

pub fn find(evidence: &Evidence<'_>, waiting: &Waiting) -> Vec<Finding> {
    late(evidence, waiting).into_iter().chain(transfers(evidence)).collect()
}
