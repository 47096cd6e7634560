//! Finds the candidate that a thread is running, and speeds it up if it is the selected one.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_format::causal::{Lab, Verdict};
use rocsys_format::timer::kind;

use super::super::libc::{self, Context};
use super::super::post;
use super::super::threads::Thread;

const MAX_FRAMES: usize = 256;
const RED_ZONE: u64 = 128;

fn candidate(lab: &Lab, context: &Context, stack: &Range<u64>) -> Option<u32> {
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
        match lab.map.find(space, address) {
            Verdict::Candidate(number) => return Some(number),
            Verdict::End => break,
            Verdict::Unknown => {
                lab.misses.fetch_add(1, Relaxed);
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

/// For the signal handler, when the thread has run for so many periods.
pub fn take_sample(context: &Context, periods: u32, period_ns: u64) {
    let (Some(lab), Some(Thread { pace, stack, .. })) = (super::lab(), Thread::current()) else {
        return;
    };
    pace.alone(|| {
        lab.samples.fetch_add(1, Relaxed);
        let ran_ns = period_ns.saturating_mul(periods.into()).saturating_sub(pace.spun_ns.get());
        if let Some(number) = candidate(lab, context, stack) {
            lab.hits.get(number as usize).map(|hits| hits.fetch_add(periods.into(), Relaxed));
            let experiment = lab.experiment.load(Relaxed);
            if let (true, percent @ 1..=100) =
                (experiment >> 32 == number.into(), experiment & 0xff)
                && libc::fast_monotonic_ns() < lab.lease_ns.load(Relaxed)
            {
                pace.account.save(&lab.delays, ran_ns / 100 * percent);
            }
        }
        pace.spun_ns.set(pace.settle(lab));
    });
}
