//! Runs work of a known amount, to show which metrics are right on this machine.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod cpu;
mod kernels;

use std::cell::LazyCell;
use std::ops::RangeInclusive;

use rocsys_config::Settings;
use rocsys_core::Stopwatch;
use rocsys_core::component::Unavailable;

use self::kernels::{chase, fresh_pages, page_bytes, stream, toss, touch};
use crate::choose::choose;
use crate::error::Error;
use crate::events::Names;

const ROUNDS: u64 = 20_000_000;
const LOADS: u64 = 2_000_000;
/// Each is well beyond one level of every cache that has a file, and within the next.
const IN_L2: usize = 256 << 10;
const IN_L3: usize = 12 << 20;
const IN_MEMORY: usize = 1 << 30;
const MEASURED: &str = "verified";

/// What a formula came to for work of a known amount.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// A metric, an event, or a formula of some.
    pub formula: String,
    /// What ran.
    pub work: String,
    /// The values that are right.
    pub expected: RangeInclusive<f64>,
    /// The value, or why there is none.
    pub measured: Result<f64, Unavailable>,
}

impl Verdict {
    /// `None` if it could not be measured.
    pub fn is_right(&self) -> Option<bool> {
        self.measured.as_ref().ok().map(|value| self.expected.contains(value))
    }
}

struct Verifier {
    settings: Settings,
    /// The metrics that this processor has.
    metrics: Vec<String>,
    verdicts: Vec<Verdict>,
}

fn about(value: f64, tolerance: f64) -> RangeInclusive<f64> {
    value * (1.0 - tolerance)..=value * (1.0 + tolerance)
}

impl Verifier {
    /// `prepare` gives the work. It runs only if there is something to count.
    fn measure<F: FnOnce()>(
        &mut self,
        formula: &str,
        prepare: impl FnOnce() -> F,
    ) -> Result<f64, Error> {
        self.settings.metrics.formulas.0 = vec![format!("{MEASURED} = {formula}")];
        let chosen = choose(&self.settings)?;
        if let Some((name, reason)) = chosen.lacking_events.into_iter().next() {
            return Err(Error::Unavailable { name, reason });
        }
        let (mut stopwatch, work) = (Stopwatch::start(&chosen.selection)?, prepare());
        stopwatch.restart();
        work();
        let value = stopwatch.read_named()?.find(|it| it.0 == MEASURED).map(|it| it.1);
        let reason = Unavailable::Failed("it divides by zero, or an event had no counter".into());
        value.ok_or(Error::Unavailable { name: formula.into(), reason })
    }

    fn check<F: FnOnce()>(
        &mut self,
        formula: &str,
        work: &str,
        expected: RangeInclusive<f64>,
        prepare: impl FnOnce() -> F,
    ) {
        let measured = self.measure(formula, prepare).map_err(|error| match error {
            Error::Unavailable { reason, .. } => reason,
            error => Unavailable::Failed(error.to_string()),
        });
        self.verdicts.push(Verdict {
            formula: formula.into(),
            work: work.into(),
            expected,
            measured,
        });
    }

    /// Does nothing unless the processor has the metric with which the formula starts.
    fn check_metric<F: FnOnce()>(
        &mut self,
        formula: &str,
        work: &str,
        expected: RangeInclusive<f64>,
        prepare: impl FnOnce() -> F,
    ) {
        if self.metrics.iter().any(|it| formula.split(' ').next() == Some(it)) {
            self.check(formula, work, expected, prepare);
        }
    }

    fn check_instructions(&mut self) {
        let (rounds, (chain, cycles)) = (ROUNDS as f64, cpu::CHAIN);
        let (plain, tosses) = (|| || cpu::LOOP(ROUNDS), || || toss(ROUNDS));
        self.check("instructions", "a loop", about(3.0 * rounds, 0.01), plain);
        self.check_metric("ipc", "a chain of dependencies", about(3.0 / cycles, 0.1), || {
            || chain(ROUNDS)
        });
        self.check_metric("clock", "a loop", 4e8..=7e9, plain);
        self.check_metric("branch_rate", "a loop", about(1.0 / 3.0, 0.01), plain);
        self.check_metric("branch_misprediction_ratio", "a loop", 0.0..=0.1, plain);
        let mispredictions = "branch_misprediction_rate * instructions";
        self.check_metric(mispredictions, "random branches", about(rounds / 2.0, 0.15), tosses);
        self.check_metric(
            "bad_speculation + frontend_bound",
            "random branches",
            30.0..=100.0,
            tosses,
        );
        self.check_metric("bad_speculation", "a loop", -3.0..=5.0, plain);
        self.check_metric("package_power", "a loop", 2.0..=5000.0, || || cpu::LOOP(20 * ROUNDS));
    }

    fn check_arithmetic(&mut self) {
        for kernel in cpu::arithmetic() {
            let (own, other) =
                if kernel.is_double { ("dp_flops", "sp_flops") } else { ("sp_flops", "dp_flops") };
            let work =
                format!("{}, {}", kernel.name, if kernel.is_double { "double" } else { "single" });
            let (operations, run) =
                (ROUNDS as f64 * f64::from(kernel.operations), || || (kernel.run)(ROUNDS));
            for metric in [own, "flops"] {
                self.check_metric(metric, &work, about(operations, 0.02), run);
            }
            if kernel.operations == 1 {
                self.check_metric(other, &work, 0.0..=operations / 1000.0, run);
            }
        }
    }

    fn check_memory(&mut self) {
        let pages = (64 << 20) / page_bytes();
        self.check("page-faults", "touching fresh pages", about(pages as f64, 0.01), || {
            let mut buffer = fresh_pages(64 << 20);
            move || touch(&mut buffer)
        });
        let filled = |bytes| {
            let mut buffer = fresh_pages(bytes);
            touch(&mut buffer);
            buffer
        };
        for (metric, work, bytes) in [
            ("l2_load_bytes", "a stream from level 2", IN_L2),
            ("l3_load_bytes", "a stream from level 3", IN_L3),
        ] {
            let passes = IN_MEMORY / bytes;
            self.check_metric(metric, work, about((passes * bytes) as f64, 0.25), || {
                let buffer = filled(bytes);
                move || stream(&buffer, passes)
            });
        }
        let large = LazyCell::new(|| filled(IN_MEMORY));
        let (bytes, loads) = (IN_MEMORY as f64, LOADS as f64);
        let streamed = || {
            let buffer = &*large;
            move || stream(buffer, 1)
        };
        let chased = || {
            let buffer = &*large;
            move || chase(buffer, LOADS)
        };
        // Other programs add to a socket's traffic, and page walks to that of random loads.
        self.check_metric(
            "socket_bytes",
            "a stream from memory",
            0.5 * bytes..=2.0 * bytes,
            streamed,
        );
        self.check_metric("mem_load_bytes", "random loads", 32.0 * loads..=160.0 * loads, chased);
        self.check_metric("dtlb_misses", "random loads", about(loads, 0.25), chased);
        self.check_metric("backend_bound", "random loads", 70.0..=100.5, chased);
        self.check_metric("memory_bound", "random loads", 60.0..=100.5, chased);
        self.check_metric("retiring", "random loads", 0.0..=10.0, chased);
        self.check_metric("backend_stalled_cycles", "random loads", 70.0..=100.5, chased);
    }
}

/// Checks the metrics of the processor that the settings mean. It takes a few seconds and 1 GiB.
pub fn verify(given: &Settings) -> Result<Vec<Verdict>, Error> {
    let mut settings = Settings::default();
    settings.metrics.cpu_model.clone_from(&given.metrics.cpu_model);
    settings.metrics.processor_directory.clone_from(&given.metrics.processor_directory);
    let names = Names::new(&settings)?;
    let metrics = names.processor.groups().flat_map(|it| it.1).map(|it| it.definition.name.clone());
    let mut verifier = Verifier { metrics: metrics.collect(), settings, verdicts: Vec::new() };
    verifier.check_instructions();
    verifier.check_arithmetic();
    verifier.check_memory();
    Ok(verifier.verdicts)
}
