//! Takes a sample.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::timer::{MAX_STACK_WORDS, Mailbox, SLOT_WORDS, Slot, kind, outgrown};

use super::libc::{self, Context, SignalInfo};
use super::pacing::Alarm;
use super::thread::{Thread, was_in_kernel};
use super::{MARK, causal, mailbox, signals};

const SI_TIMER: c_int = -2;
const PAGE: u64 = 4096;
/// What is copied of a stack whose top is not known.
const FIBER_WORDS: usize = 4 * SLOT_WORDS;

/// # Safety
/// `address` must be mapped.
unsafe fn read_word(address: u64) -> u64 {
    // SAFETY: passed on to the caller. This is no `memcpy`, which a sanitizer would check.
    unsafe { ptr::read_volatile(address as *const u64) }
}

/// Posts the stack from `low` upwards. Without its `top`, as on a fiber, the copy may end early.
fn post_stack(mailbox: &Mailbox, low: u64, top: Option<u64>, describe: impl FnOnce(&Slot)) -> bool {
    let words = top.map_or(FIBER_WORDS, |top| (top - low) as usize / 8);
    let fill = |slot: &Slot, copy: &[AtomicU64]| {
        describe(slot);
        if top.is_some() {
            for (word, address) in copy.iter().zip((low..).step_by(8)) {
                // SAFETY: a thread's own stack is mapped above its stack pointer.
                word.store(unsafe { read_word(address) }, Relaxed);
            }
        } else {
            let copied = libc::read_own_memory(low, copy);
            // An earlier sample's return addresses must not pass for this one's.
            copy[copied..].iter().for_each(|word| word.store(0, Relaxed));
        }
    };
    words <= MAX_STACK_WORDS && mailbox.post(words, fill)
}

fn sample(mailbox: &Mailbox, thread: &Thread, context: &Context, periods: u32) {
    let (registers, is_in_kernel) = (context.registers(), was_in_kernel(context, thread));
    let low = registers[Context::STACK_POINTER] & !7;
    let top = thread.stack.contains(&low).then_some(thread.stack.end);
    let outgrown = if top.is_none() { mailbox.outgrown_copies.load(Relaxed) } else { 0 };
    thread.wait_budget.earn(u64::from(periods) * mailbox.period_ns.load(Relaxed));

    if let perf_bytes @ 1.. = u64::from(mailbox.perf_stack_bytes.load(Relaxed)) {
        // perf's copy ends at the first page that has never been touched.
        for address in (low..top.unwrap_or(low).min(low + perf_bytes)).step_by(PAGE as usize) {
            // SAFETY: a thread's own stack is mapped above its stack pointer.
            unsafe { read_word(address) };
        }
        let is_seen = !is_in_kernel || mailbox.perf_sees_kernel.load(Relaxed) != 0;
        // perf takes no sample of a thread that ends within its first period.
        let is_first = !thread.has_expired.replace(true);
        if is_seen && !is_first && top.map_or(outgrown == 0, |top| top - low <= perf_bytes) {
            return;
        }
    }

    super::HAS_SAMPLES.store(true, Relaxed);
    let describe = |slot: &Slot, periods| {
        let kind = if is_in_kernel { kind::KERNEL_SAMPLE } else { kind::SAMPLE };
        thread.describe(slot, kind, periods, registers);
    };
    let may_be_large = outgrown & outgrown::TIMER != 0;
    if !may_be_large && post_stack(mailbox, low, top, |slot| describe(slot, periods)) {
        return;
    }
    if !may_be_large && top.is_none_or(|top| top - low <= 8 * SLOT_WORDS as u64) {
        mailbox.lost.fetch_add(periods.into(), Relaxed);
        return;
    }
    // A sample for which the thread cannot afford to wait adds its weight to the next.
    let periods = periods.saturating_add(thread.skipped_periods.get());
    let answer = thread.wait_budget.request(mailbox, |slot| describe(slot, periods), |_| ());
    thread.skipped_periods.set(if answer.is_some() { 0 } else { periods });
}

/// # Safety
/// For the kernel to call.
pub unsafe extern "C" fn handle(number: c_int, info: &SignalInfo, context: &Context) {
    let is_alarm =
        causal::IS_BUILT && Alarm::has_sent(Thread::current().and_then(|it| it.alarm.get()), info);
    if !is_alarm && (info.code, info.value) != (SI_TIMER, MARK) {
        // SAFETY: these are the kernel's arguments.
        return unsafe { signals::pass_on(number, info, context) };
    }
    let (Some(mailbox), _errno) = (mailbox(), libc::KeptErrno::new()) else { return };
    if is_alarm {
        if let Some(thread) = Thread::current() {
            causal::take_perf_sample(thread, context, mailbox.period_ns.load(Relaxed));
        }
        return;
    }
    if mailbox.closed.load(Relaxed) != 0 {
        // SAFETY: a time of zeros stops the timer.
        unsafe {
            libc::syscall(libc::TIMER_SETTIME, info.timer as usize, 0_usize, &[0_u64; 4], 0_usize)
        };
        return;
    }
    // The kernel looks at these timers only at its own ticks, so one signal may stand for several.
    let periods = info.overruns.saturating_add(1);
    let Some(thread) = Thread::current() else { return };
    if causal::IS_BUILT {
        causal::take_timer_sample(thread, context, periods, mailbox.period_ns.load(Relaxed));
    } else {
        sample(mailbox, thread, context, periods);
    }
}
