//! The C library functions that the guest stands in front of.
//!
//! A wrapper takes a note and then jumps to the real function, so it leaves no frame behind and
//! needs to know nothing of the arguments. That matters for `vfork` and the variadic ones.

use core::ffi::c_char;
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::event::{Kind, STACK_UNIT, Tag};

use crate::faults::{self, Action};
use crate::linker::{Arguments, wrappers};
use crate::sandbox::{note_prctl, note_system_call};
use crate::sys::{self, SignalsBlocked, Stack};
use crate::x86_64::number;
use crate::{exec, measure, runtimes, stub_tables, thread, tracing, unwind};

wrappers! {
    makecontext => note_fiber_stack,
    sigaltstack => note_signal_stack,
    vfork => note_vfork,
    clone => note_clone,
    execl => note_exec,
    execle => note_exec,
    execlp => note_exec,
    execv => note_exec,
    execve => note_exec,
    execvp => note_exec,
    execvpe => note_exec,
    fexecve => note_fexecve,
    _dl_find_object => answer_for_stub,
    prctl => note_prctl,
    syscall => note_bare_call,
    sigaction => divert_sigaction,
    signal => divert_signal,
    __sysv_signal => divert_sysv_signal,
}

/// For once the runtimes are wrapped, whose wrapper of this function must see the calls too.
pub fn resolve_prctl_again() {
    prctl::REAL.forget();
    prctl::REAL.address();
}

unsafe fn divert_sigaction([signal, ..]: Arguments) -> Option<usize> {
    unsafe extern "C" fn set(signal: i32, new: *const Action, old: *mut Action) -> i32 {
        // SAFETY: these are its caller's arguments.
        unsafe { faults::set_action(sigaction::REAL.address(), signal, new, old) }
    }
    faults::concerns(signal).then_some(set as *const () as usize)
}

unsafe fn divert_signal([signal, ..]: Arguments) -> Option<usize> {
    extern "C" fn set(signal: i32, handler: usize) -> usize {
        // SAFETY: it is such a function.
        unsafe { faults::set_handler(signal::REAL.address(), signal, handler) }
    }
    faults::concerns(signal).then_some(set as *const () as usize)
}

/// That is what `signal` is called in programs that are built as strict C.
unsafe fn divert_sysv_signal([signal, ..]: Arguments) -> Option<usize> {
    extern "C" fn set(signal: i32, handler: usize) -> usize {
        // SAFETY: it is such a function.
        unsafe { faults::set_handler(__sysv_signal::REAL.address(), signal, handler) }
    }
    faults::concerns(signal).then_some(set as *const () as usize)
}

fn note_stack(kind: Kind, stack: &Stack) {
    let units = u32::try_from(stack.size / STACK_UNIT).unwrap_or(u32::MAX);
    measure::event(Tag::new(kind, units), stack.low);
}

unsafe fn note_fiber_stack([context, ..]: Arguments) -> Option<usize> {
    const UC_STACK: usize = 16;
    // SAFETY: `makecontext` is about to read the same field.
    note_stack(Kind::FiberStack, unsafe { &*((context + UC_STACK) as *const Stack) });
    None
}

/// The kernel may refuse the new stack, or the pointer to it, so it is asked afterwards.
unsafe fn note_signal_stack([new, ..]: Arguments) -> Option<usize> {
    type Change = unsafe extern "C" fn(usize, usize) -> i32;
    unsafe extern "C" fn change(new: usize, old: usize) -> i32 {
        // No handler may run on a stack that the collector has not heard of.
        let _blocked = SignalsBlocked::new();
        // SAFETY: that is the real function's type, and these are its caller's arguments.
        let result = unsafe { transmute::<usize, Change>(sigaltstack::REAL.address())(new, old) };
        note_stack(Kind::SignalStack, &sys::signal_stack());
        result
    }
    (new != 0 && tracing::traced().is_some()).then_some(change as *const () as usize)
}

unsafe fn note_bare_call(arguments @ [call, first, ..]: Arguments) -> Option<usize> {
    // libuv closes its files in this way.
    if call == number::CLOSE {
        runtimes::forget_descriptor(first);
    }
    // SAFETY: these are the arguments of `syscall`.
    unsafe { note_system_call(arguments) }
}

unsafe fn note_vfork(_: Arguments) -> Option<usize> {
    thread::current().expect_vfork(tracing::traced()?);
    None
}

unsafe fn note_clone([_, _, flags, _]: Arguments) -> Option<usize> {
    const CLONE_VM: usize = 0x100;
    const CLONE_VFORK: usize = 0x4000;
    const CLONE_THREAD: usize = 0x1_0000;
    const CLONE_SETTLS: usize = 0x8_0000;
    let (process, thread) = (tracing::traced()?, thread::current());
    if flags & (CLONE_VM | CLONE_SETTLS) == CLONE_VM {
        match flags & (CLONE_VFORK | CLONE_THREAD) {
            CLONE_VFORK => thread.expect_vfork(process),
            _ => thread.expect_sharer(process),
        }
    }
    if flags & (CLONE_VM | CLONE_VFORK | CLONE_THREAD) == CLONE_VM {
        process.control.untraced_children.fetch_add(1, Relaxed);
    }
    None
}

unsafe fn note_fexecve(arguments: Arguments) -> Option<usize> {
    type Strings = *const *const c_char;
    type Run = unsafe extern "C" fn(i32, Strings, Strings) -> i32;
    unsafe extern "C" fn run(descriptor: i32, words: Strings, variables: Strings) -> i32 {
        // SAFETY: that is the real function's type, and these are its caller's arguments.
        unsafe {
            let real = transmute::<usize, Run>(fexecve::REAL.address());
            exec::fexecve(&|it| real(descriptor, words, it) as isize, descriptor, words, variables)
                as i32
        }
    }
    // SAFETY: it looks at none of them.
    unsafe { note_exec(arguments) }.or(Some(run as *const () as usize))
}

unsafe fn note_exec(_: Arguments) -> Option<usize> {
    measure::event(Tag::new(Kind::Exec, 0), 0);
    None
}

unsafe fn answer_for_stub([address, ..]: Arguments) -> Option<usize> {
    unwind::is_in_stub(address).then_some(stub_tables::find_object as *const () as usize)
}
