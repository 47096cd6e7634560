//! Tells how much of the time that was sampled in counters is their cost.
//!
//! An interrupt comes a few instructions after the one that the processor was waiting for. In a
//! tight loop nearly every sample may therefore land in a counter that runs in the shadow of the
//! real work. There the cost is at most what a counter adds to an empty function. Where calls go to
//! many functions, counters miss the caches, and their samples are their cost.

use std::collections::BTreeMap;

/// So many functions that are called equally often still make a tight loop.
const TIGHT_FUNCTIONS: f64 = 4.0;

/// The most that a counter can have added to each of a thread's `calls`, which are by label.
pub fn most_ns(calls: &BTreeMap<u32, u64>, tight_call_ps: u64) -> f64 {
    if tight_call_ps == 0 {
        return f64::MAX;
    }
    let calls = || calls.values().map(|&it| it as f64);
    // This is the inverse Simpson index.
    let functions = calls().sum::<f64>().powi(2) / calls().map(|it| it * it).sum::<f64>().max(1.0);
    tight_call_ps as f64 / 1e3 * (functions / TIGHT_FUNCTIONS).max(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_grows_with_the_functions_that_share_the_calls() {
        let most = |calls: &[u64]| most_ns(&(0..).zip(calls.iter().copied()).collect(), 500);
        assert_eq!([most(&[9]), most(&[9; 4]), most(&[9; 40]), most(&[0])], [0.5, 0.5, 5.0, 0.5]);
        assert_eq!(most(&[[1_000_000].as_slice(), &[10; 100]].concat()), 0.5);
    }
}
