//! Hot loops that are not vectorised, or are narrower than the machine.

use rocsys_format::recording::VECTOR_BITS;

use super::evidence::Evidence;
use super::finding::Finding;
use super::loops::{self, Saving};
use super::memory_bound;
use crate::analysis::loops::rows::{Amounts, Body, Scope};
use crate::analysis::loops::width_name;

const ADVICE: &str = "If its iterations are independent, try -O3 -march=native and `omp simd`; -fopt-info-vec-missed or -Rpass-missed=loop-vectorize tells what is in the way.";
/// With n times the lanes, a loop that walks arrays in a near cache is taken to be n to this power as
/// fast. Any other gains less, since it must gather or waits for its data.
const POWER_IF_NEAR: f64 = 2.0 / 3.0;
const POWER_OTHERWISE: f64 = 1.0 / 3.0;
/// A loop with fewer FLOPs for each instruction mostly does something else.
const MIN_FLOPS_PER_INSTRUCTION: f64 = 0.15;
/// Compilers stop at 256 bits for good reasons, so only a loop at this part of its peak needs more.
const NEAR_PEAK: f64 = 0.5;
const MIN_PART_OF_PEAK: f64 = 0.1;

/// How many times the lanes that they have these FLOPs could have.
fn missing_lanes(work: &Amounts, vector_bits: u32) -> f64 {
    let element_bits = if work.flops_single > work.flops_double { 32 } else { 64 };
    let bits = [element_bits].into_iter().chain(VECTOR_BITS);
    let slots = bits.zip(work.flops_by_width).map(|(bits, flops)| flops as f64 / f64::from(bits));
    slots.sum::<f64>() * f64::from(vector_bits) / work.flops as f64
}

fn saving(scope: &Scope, body: &Body, vector_bits: u32) -> Option<Saving> {
    let (work, ns) = (scope.work.unwrap_or(body.work), scope.ns as f64);
    let width = work.main_width()?;
    let is_near_peak = scope.limits.as_ref().is_some_and(|it| it.compute_ns >= NEAR_PEAK * ns);
    let walks_arrays = body.is_streaming && body.array_bytes > 0;
    // Any other loop may be waiting for its gathers or its branches, unless its counts say otherwise.
    let computes = scope.limits.as_ref().is_some_and(|it| it.compute_ns >= MIN_PART_OF_PEAK * ns);
    let is_candidate = (walks_arrays || computes)
        && !body.has_recurrence
        && (width < 2 || is_near_peak)
        && work.flops as f64 >= MIN_FLOPS_PER_INSTRUCTION * work.instructions as f64
        && memory_bound::saving(scope, body).is_none();
    let lanes =
        Some(missing_lanes(&work, vector_bits)).filter(|&lanes| is_candidate && lanes > 1.5)?;

    let is_near = walks_arrays && body.traffic.iter().skip(2).all(|&bytes| bytes == 0);
    let power = if is_near || is_near_peak { POWER_IF_NEAR } else { POWER_OTHERWISE };
    let floor_ns = scope.limits.as_ref().and_then(|it| it.slowest_level(ns)).map_or(0.0, |it| it.1);
    let gain = lanes.powf(power).min(ns / floor_ns.max(1.0));
    let text = format!(
        "the loop's arithmetic is {}, and this machine has {vector_bits}-bit vectors, which might make it {gain:.1} times as fast",
        width_name(width)
    );
    (gain > 1.1).then(|| (1.0 - 1.0 / gain, text))
}

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    loops::find(evidence, ("scalar", ADVICE), |scope, body| {
        saving(scope, body, evidence.code.vector_bits)
    })
}
