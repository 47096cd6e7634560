//! Finds the candidate that a thread is running, and speeds it up if it is the selected one.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::causal::{ExperimentState, Verdict};
use rocsys_abi::timer::kind;

use super::super::libc::{self, Context};
use super::super::pacing::Payment;
use super::super::post;
use super::super::thread::{Thread, was_in_kernel};

const MAX_FRAMES: usize = 256;
const RED_ZONE: u64 = 128;

fn candidate(experiments: &ExperimentState, context: &Context, stack: &Range<u64>) -> Option<u32> {
    let (registers, space) = (context.registers(), super::SPACE.load(Relaxed));
    let [mut address, mut sp, mut bp] =
        [Context::NEXT_INSTRUCTION, Context::STACK_POINTER, Context::FRAME_POINTER]
            .map(|it| registers[it]);
    // On a fiber's stack, whose bounds are not known, only the innermost frame counts. An epilogue
    // may have popped what the tables still describe.
    let readable = if stack.contains(&sp) { sp - RED_ZONE..stack.end - 7 } else { 0..0 };
    let read = |place: u64| {
        // SAFETY: that part of the thread's stack is mapped, and the place is aligned.
        (readable.contains(&place) && place.is_multiple_of(8))
            .then(|| unsafe { (place as *const u64).read_volatile() })
    };
    for _ in 0..MAX_FRAMES {
        match experiments.map.find(space, address) {
            Verdict::Candidate(number) => return Some(number),
            Verdict::End => break,
            Verdict::Unknown => {
                experiments.misses.fetch_add(1, Relaxed);
                post(kind::QUESTION, space, |slot| slot.registers[0].store(address, Relaxed));
                break;
            }
            Verdict::Frame { is_from_bp, offset, saved_bp } => {
                sp = (if is_from_bp { bp } else { sp }).wrapping_add(offset.into());
                bp = if saved_bp == 0 { bp } else { read(sp.wrapping_sub(saved_bp.into()))? };
                address = read(sp.wrapping_sub(8))?.wrapping_sub(1);
            }
        }
    }
    None
}

/// For the signal of perf, which comes for each period that ends in user mode.
pub fn take_perf_sample(thread: &Thread, context: &Context, period_ns: u64) {
    thread.pace.kernel_time.note_user_sample(libc::thread_cpu_ns(), period_ns.max(1));
    take_sample(thread, context, 1, period_ns);
}

/// For the signal of the timer, when the thread has run for so many periods. Beside perf, it only
/// stands for those that perf has dropped.
pub fn take_timer_sample(thread: &Thread, context: &Context, periods: u32, period_ns: u64) {
    if thread.alarm.get().is_none() {
        take_sample(thread, context, periods, period_ns);
    } else if was_in_kernel(context, thread)
        && let dropped @ 1.. = thread.pace.kernel_time.take(libc::thread_cpu_ns(), period_ns.max(1))
    {
        take_sample(thread, context, dropped, period_ns);
    }
}

fn take_sample(
    Thread { pace, stack, .. }: &Thread,
    context: &Context,
    periods: u32,
    period_ns: u64,
) {
    let Some(experiments) = super::experiments() else { return };
    pace.alone(|| {
        experiments.samples.fetch_add(1, Relaxed);
        let ran_ns =
            period_ns.saturating_mul(periods.into()).saturating_sub(pace.last_pause_ns.get());
        if let Some(number) = candidate(experiments, context, stack) {
            experiments
                .hits
                .get(number as usize)
                .map(|hits| hits.fetch_add(periods.into(), Relaxed));
            let experiment = experiments.experiment.load(Relaxed);
            if let (true, percent @ 1..=100) =
                (experiment >> 32 == number.into(), experiment & 0xff)
                && libc::fast_monotonic_ns() < experiments.lease_ns.load(Relaxed)
            {
                pace.account.save(&experiments.delays, ran_ns / 100 * percent);
            }
        }
        pace.last_pause_ns.set(pace.settle(experiments, Payment::BySleeping));
    });
}
