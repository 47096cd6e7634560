//! Hot loops that wait for the memory, and would be faster with their data in a cache.

use rocsys_profile::description::Unit;

use super::evidence::Evidence;
use super::finding::Finding;
use super::loops::{self, Saving};
use crate::analysis::loops::roofline::MEMORY;
use crate::analysis::loops::rows::{Body, Scope};
use crate::units::amount;

const ADVICE: &str = "Use the data while it is in the cache, by fusing or tiling loops, or make it smaller; wider vectors will not help.";
/// A loop is bound by the memory if it is within this factor of that roof.
const MAX_GAIN: f64 = 2.0;
/// Without a roofline, a core is taken to get so many bytes from memory in the time of an instruction.
const BYTES_PER_INSTRUCTION: f64 = 1.7;
/// Less would be within the error of that, and no cache is so fast that it saves more.
const MIN_PART: f64 = 0.25;
const MAX_PART: f64 = 0.7;

pub fn saving(scope: &Scope, body: &Body) -> Option<Saving> {
    let arrays = amount(body.array_bytes as f64, Unit::Bytes);
    if let Some((point, limits)) = scope.roofline.as_ref().zip(scope.limits.as_ref()) {
        let bytes = limits
            .levels_bytes
            .last()
            .filter(|_| point.roof == MEMORY && point.gain <= MAX_GAIN)?;
        let in_caches = limits.levels_ns.iter().rev().skip(1).copied();
        let text = format!(
            "the loop moves about {} through memory, {:.0}% of what the cores can, for {:.2} FLOPs a byte of that",
            amount(1e9 * bytes / scope.busiest_ns as f64, Unit::BytesPerSecond),
            100.0 / point.gain,
            point.intensity_at_roof.unwrap_or(0.0),
        );
        return Some((1.0 - in_caches.fold(limits.compute_ns, f64::max) / scope.ns as f64, text));
    }
    let is_plain =
        body.is_streaming && !body.has_divide && !body.has_recurrence && body.traffic.len() > 1;
    let bytes = body.traffic.last().filter(|&&bytes| is_plain && bytes > 0)?;
    let part = 1.0 - BYTES_PER_INSTRUCTION * body.work.instructions as f64 / *bytes as f64;
    let text = format!(
        "the loop walks about {arrays} on a thread with {} instructions for {bytes} bytes, so unless it is tiled it waits for memory; `rocsys roofline` measures that",
        body.work.instructions
    );
    (part >= MIN_PART).then(|| (part.min(MAX_PART), text))
}

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    loops::find(evidence, ("memory-bound", ADVICE), saving)
}
