//! Measures what one sample costs the thread that it interrupts, on a thread of the collector.

use std::hint::black_box;
use std::thread;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use perf_event::events::Software;
use perf_event::{Builder, SampleFlag};

use crate::output::Output;
use crate::sys;

const SAMPLES: usize = 12;
const PERIOD_NS: u64 = 250_000;
/// About what a sample copies of a stack.
const STACK_BYTES: usize = 8 << 10;
const RING_BYTES: usize = 128 << 10;
/// A longer gap between two readings of the clock is another thread's turn.
const MAX_GAP_NS: u64 = PERIOD_NS / 2;

fn median(mut times_ns: Vec<u64>) -> Option<u64> {
    times_ns.sort_unstable();
    times_ns.get(times_ns.len() / 2).copied()
}

/// Samples this thread while it reads the clock. The longest gaps between readings are the samples.
fn of_perf() -> Option<u64> {
    let mut builder = Builder::new(Software::CPU_CLOCK);
    builder.sample_period(PERIOD_NS).sample(SampleFlag::STACK_USER).exclude_kernel(true);
    builder.sample_stack_user(STACK_BYTES as u32).enabled(true);
    let _ring = builder.build().ok()?.sampled(RING_BYTES).ok()?;
    let (mut longest_ns, mut last_ns, mut ran_ns) = ([0; SAMPLES], sys::monotonic_ns(), 0);
    while ran_ns < SAMPLES as u64 * PERIOD_NS {
        let now_ns = sys::monotonic_ns();
        let gap_ns = now_ns - std::mem::replace(&mut last_ns, now_ns);
        if gap_ns < MAX_GAP_NS {
            // Each period has one sample.
            let longest_ns = &mut longest_ns[(ran_ns / PERIOD_NS) as usize];
            (*longest_ns, ran_ns) = (gap_ns.max(*longest_ns), ran_ns + gap_ns);
        }
    }
    median(longest_ns.into())
}

/// The timer rides on the kernel's tick, and adds a signal and a copy of the stack.
fn of_timer() -> Option<u64> {
    extern "C" fn ignore(_: libc::c_int) {}
    // rocsys ignores this signal, and never passes it on.
    let signal = Signal::SIGXFSZ;
    let action = SigAction::new(SigHandler::Handler(ignore), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler does nothing.
    let before = unsafe { sigaction(signal, &action) }.ok()?;
    let (stack, mut ring) = ([0_u8; STACK_BYTES], vec![1; SAMPLES * STACK_BYTES]);
    let sample = |slot: &mut [u8]| {
        let start_ns = sys::monotonic_ns();
        raise(signal).ok()?;
        black_box(slot).copy_from_slice(black_box(&stack));
        Some(sys::monotonic_ns() - start_ns)
    };
    let times_ns = ring.chunks_mut(STACK_BYTES).map(sample).collect::<Option<_>>();
    // SAFETY: that is the action which was there.
    unsafe { sigaction(signal, &before) }.ok()?;
    median(times_ns?)
}

/// Begins the measurement, which takes a few milliseconds. Nothing waits for it.
pub fn measure_sample(uses_perf: bool, output: &Output) {
    let output = output.clone();
    let measure = move || {
        if let Some(ns) = if uses_perf { of_perf() } else { of_timer() } {
            output.set_sample_ns(ns);
        }
    };
    let _ = thread::Builder::new().name("sample cost".into()).spawn(measure);
}
