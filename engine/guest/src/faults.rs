//! Shows the program's handlers of faults the original address of an instruction that was moved.
//!
//! The kernel gets a trampoline in place of each such handler. If the fault lies in a stub, that
//! changes the signal's context for as long as the handler runs. Unwinders read the same context,
//! so a throw from the handler finds its landing pad.

use core::ffi::c_int;
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use rocsys_abi::patch::{OriginRow, PROBE_BYTES};

use crate::unwind::Region;
use crate::x86_64::{self, HANDLERS, JUMP, SignalContext};
use crate::{process, sys};

/// `SIGILL`, `SIGBUS`, `SIGFPE` and `SIGSEGV`
const FAULTS: [c_int; 4] = [4, 7, 8, 11];
/// `SIG_DFL`, `SIG_IGN` and `SIG_HOLD` are below this, and `SIG_ERR` is the largest word.
const FIRST_HANDLER: usize = 3;

/// The C library's `struct sigaction`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Action {
    handler: usize,
    rest: [u64; 18],
}

/// The start of `siginfo_t`, for a fault.
#[repr(C)]
pub struct SignalInfo {
    numbers: [c_int; 4],
    address: u64,
}

/// What the trampoline keeps while the handler runs.
#[repr(C)]
pub struct Translation {
    in_stub: u64,
    original: u64,
    stack_offset: u64,
}

x86_64::trampolines::define_trampolines!(enter, leave, Translation);

/// What the kernel gets for this handler. Each has a trampoline of its own for good, so one that
/// the program comes to know may be called or installed again at any time.
fn trampoline_for(signal: c_int, handler: usize) -> usize {
    let is_function = (FIRST_HANDLER..usize::MAX).contains(&handler);
    if !FAULTS.contains(&signal) || !is_function || handler_of(handler) != handler {
        return handler;
    }
    let place = HANDLERS.iter().position(|known| {
        let earlier = known.compare_exchange(0, handler, Acquire, Acquire);
        earlier.is_ok() || earlier == Err(handler)
    });
    place.map_or(handler, trampoline)
}

fn handler_of(installed: usize) -> usize {
    let place = (0..HANDLERS.len()).find(|&place| trampoline(place) == installed);
    place.map_or(installed, |place| HANDLERS[place].load(Relaxed))
}

/// Whether a call that sets the handler of this signal must pass through here.
pub fn concerns(signal: usize) -> bool {
    FAULTS.contains(&(signal as c_int)) && process::latest().is_some()
}

/// # Safety
/// `real` must be the address of a `sigaction`, and the rest be valid for that.
pub unsafe fn set_action(
    real: usize,
    signal: c_int,
    new: *const Action,
    old: *mut Action,
) -> c_int {
    type Set = unsafe extern "C" fn(c_int, Option<&Action>, *mut Action) -> c_int;
    // SAFETY: passed on to the caller. The C library reads and writes both structures itself.
    unsafe {
        let new =
            new.as_ref().map(|it| Action { handler: trampoline_for(signal, it.handler), ..*it });
        let result = transmute::<usize, Set>(real)(signal, new.as_ref(), old);
        if let Some(old) = old.as_mut().filter(|_| result == 0) {
            old.handler = handler_of(old.handler);
        }
        result
    }
}

/// # Safety
/// `real` must be the address of a function like `signal`.
pub unsafe fn set_handler(real: usize, signal: c_int, handler: usize) -> usize {
    type Set = unsafe extern "C" fn(c_int, usize) -> usize;
    // SAFETY: passed on to the caller.
    handler_of(unsafe { transmute::<usize, Set>(real)(signal, trampoline_for(signal, handler)) })
}

/// For an attach, which finds the handlers in place.
pub fn adopt_handlers() {
    for signal in FAULTS {
        // SAFETY: a trampoline does what its handler does.
        unsafe { sys::replace_handler(signal, |handler| trampoline_for(signal, handler)) };
    }
}

/// Returns whether the fault is in a stub, and the context has been changed.
pub extern "C" fn enter(
    info: &mut SignalInfo,
    context: &mut SignalContext,
    translation: &mut Translation,
) -> bool {
    let in_stub = context.instruction_pointer;
    let Some((original, stack_offset)) = Region::of(in_stub).and_then(|it| it.original(in_stub))
    else {
        return false;
    };
    *translation = Translation { in_stub, original, stack_offset: stack_offset.into() };
    context.instruction_pointer = original;
    context.stack_pointer += translation.stack_offset;
    if info.address == in_stub {
        info.address = original;
    }
    true
}

/// For when the handler has returned. It may have the instruction tried again, or skip it.
pub extern "C" fn leave(context: &mut SignalContext, translation: &Translation) {
    let &Translation { in_stub, original, stack_offset } = translation;
    if context.instruction_pointer == original {
        context.instruction_pointer = in_stub;
        context.stack_pointer -= stack_offset;
    } else if let Some(region) = Region::of(in_stub)
        && let Ok(wanted) = u32::try_from(context.instruction_pointer.wrapping_sub(region.bias))
        && let Some(offset) =
            later_in_window(region.rows, region.code, (in_stub - region.address()) as u32, wanted)
    {
        context.instruction_pointer = region.address() + u64::from(offset);
    }
}

/// Where the instruction that the file has at `wanted` is, if it has been moved along with the one
/// at `offset` and follows it. In its old place may be a part of a jump.
fn later_in_window(rows: &[OriginRow], code: &[u8], offset: u32, wanted: u32) -> Option<u32> {
    let first = rows.partition_point(|row| row.offset() <= offset).checked_sub(1)?;
    let mut reached = rows[first].origin();
    for (index, row) in rows.iter().enumerate().skip(first) {
        let start = row.offset() + if row.has_probe() { PROBE_BYTES } else { 0 };
        let next = rows.get(index + 1);
        let len = next.map_or(code.len() as u32, |it| it.offset()).saturating_sub(start);
        if row.is_in_call() || !(row.origin()..=reached).contains(&wanted.min(reached)) {
            return None;
        }
        if row.origin() == wanted {
            return Some(row.offset());
        }
        if row.is_added() {
            continue;
        }
        if len > 0 && code.get(start as usize) == Some(&JUMP) {
            return None;
        }
        // A branch is longer in the stub, and ends its row.
        let follower = next.map(|it| it.origin()).filter(|&it| it >= row.origin());
        reached = follower.unwrap_or(u32::MAX).min(row.origin() + len);
        if wanted < reached {
            return Some(start + wanted - row.origin());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handler_that_skips_an_instruction_goes_on_in_the_stub() {
        // An entry probe, 2 + 3 bytes, an exit probe and `ret`. Then another window, with its jump back.
        let rows = [(0, 100, true), (20, 105, true), (36, 200, false), (41, 205, false)]
            .map(|(offset, origin, probe)| OriginRow::new(offset, origin, false, probe));
        let mut code = [0x90; 46];
        code[41] = JUMP;
        let wanted = [102, 105, 106, 200, 99];
        let found = wanted.map(|it| later_in_window(&rows, &code, 15, it));
        assert_eq!(found, [Some(17), Some(20), None, None, None]);
        let found = [203, 205, 207].map(|it| later_in_window(&rows, &code, 36, it));
        assert_eq!(found, [Some(39), Some(41), None]);
    }

    #[test]
    fn each_handler_has_one_trampoline_and_is_found_by_it() {
        let [first, second, again] = [0x1000, 0x2000, 0x1000].map(|it| trampoline_for(11, it));
        assert!(first == again && first != second && trampoline_for(8, first) == first);
        assert_eq!([first, second, 0x3000].map(handler_of), [0x1000, 0x2000, 0x3000]);
        assert_eq!([0, 1, usize::MAX].map(|it| trampoline_for(11, it)), [0, 1, usize::MAX]);
        assert_eq!(trampoline_for(2, 0x1000), 0x1000);
    }
}
