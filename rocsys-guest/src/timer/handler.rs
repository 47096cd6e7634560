//! Takes a sample.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_format::timer::{STACK_WORDS, Slot, kind};

use super::causal::{self, Alarm};
use super::libc::{self, Context, SignalInfo};
use super::threads::{MARK, Thread};
use super::{board, post, signals};

const SI_TIMER: c_int = -2;
const PAGE: u64 = 4096;

/// Copies as much as is sure to be there: the thread's own stack up to its top, but of a fiber's or
/// a signal handler's only the rest of the page.
fn copy_stack(stack_pointer: u64, slot: &Slot) {
    let own = Thread::current().filter(|thread| thread.stack.contains(&stack_pointer));
    let top = own.map_or(stack_pointer.next_multiple_of(PAGE), |thread| thread.stack.end);
    let words = ((top - stack_pointer) as usize / 8).min(STACK_WORDS);
    for (index, word) in slot.stack.iter().take(words).enumerate() {
        // SAFETY: the memory is mapped. This is no `memcpy`, which a sanitizer would check.
        word.store(
            unsafe { ptr::read_volatile((stack_pointer as *const u64).add(index)) },
            Relaxed,
        );
    }
    slot.stack_bytes.store(8 * words as u32, Relaxed);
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
    let (Some(board), _errno) = (board(), libc::KeptErrno::new()) else { return };
    if is_alarm {
        return causal::take_sample(context, 1, board.period_ns.load(Relaxed));
    }
    if board.closed.load(Relaxed) != 0 {
        // SAFETY: a time of zeros stops the timer.
        unsafe {
            libc::syscall(libc::TIMER_SETTIME, info.timer as usize, 0_usize, &[0_u64; 4], 0_usize)
        };
        return;
    }
    // The kernel looks at these timers only at its own ticks, so one signal may stand for several.
    let (periods, registers) = (info.overruns.saturating_add(1), context.registers());
    if causal::IS_BUILT {
        return causal::take_sample(context, periods, board.period_ns.load(Relaxed));
    }
    let is_posted = post(kind::SAMPLE, periods, |slot| {
        slot.registers.iter().zip(registers).for_each(|(place, value)| place.store(value, Relaxed));
        copy_stack(registers[Context::STACK_POINTER] & !7, slot);
    });
    board.lost.fetch_add(if is_posted { 0 } else { periods.into() }, Relaxed);
}
