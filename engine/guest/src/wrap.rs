//! The C library functions that the guest stands in front of.
//!
//! A wrapper takes a note and then jumps to the real function, so it leaves no frame behind and
//! needs to know nothing of the arguments. That matters for `vfork` and the variadic ones.

use core::ffi::{CStr, c_char, c_void};
use core::mem::{transmute, transmute_copy};
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::event::{Kind, STACK_UNIT, Tag};

use crate::faults::{self, Action};
use crate::sandbox::{note_prctl, note_system_call};
use crate::sys::{self, ClockFunction, SignalsBlocked, Stack};
use crate::{exec, process, record, unwind, x86_64};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> usize;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> usize;
}

const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);

/// The definition that a wrapper hides.
pub struct Real {
    name: &'static str,
    address: AtomicUsize,
}

impl Real {
    /// The name ends with a null byte.
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    /// Normally looked up by the constructor, since `dlsym` is not safe in a signal handler.
    pub fn address(&self) -> usize {
        extern "C" fn missing() -> i32 {
            -1
        }
        if self.address.load(Relaxed) == 0 {
            // SAFETY: the name ends with a null byte.
            let found = unsafe { dlsym(RTLD_NEXT, self.name.as_ptr().cast()) };
            let missing = missing as *const () as usize;
            self.address.store(if found == 0 { missing } else { found }, Relaxed);
        }
        self.address.load(Relaxed)
    }
}

pub type Arguments = [usize; 4];

/// Each note gets the wrapped function's first four arguments, and may name another function to run.
macro_rules! wrappers {
    ($($name:ident => $note:ident,)*) => {
        $(
            mod $name {
                use super::*;

                pub static REAL: Real = Real::new(concat!(stringify!($name), "\0"));

                extern "C" fn hook(a: usize, b: usize, c: usize, d: usize) -> usize {
                    // SAFETY: each note is paired with functions whose arguments it expects.
                    unsafe { $note([a, b, c, d]) }.unwrap_or_else(|| REAL.address())
                }

                crate::x86_64::wrapper!($name, hook);
            }
        )*

        pub fn resolve_all() {
            $($name::REAL.address();)*
        }
    };
}
#[allow(unused_imports, reason = "only one of the images has other wrappers")]
pub(crate) use wrappers;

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
    syscall => note_system_call,
    sigaction => divert_sigaction,
    signal => divert_signal,
    __sysv_signal => divert_sysv_signal,
}

/// For once the runtimes are wrapped, whose wrapper of this function must see the calls too.
pub fn resolve_prctl_again() {
    prctl::REAL.address.store(0, Relaxed);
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
    record::event(Tag::new(kind, units), stack.low);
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
    (new != 0 && process::traced().is_some()).then_some(change as *const () as usize)
}

unsafe fn note_vfork(_: Arguments) -> Option<usize> {
    x86_64::current_thread().expect_vfork(process::traced()?);
    None
}

unsafe fn note_clone([_, _, flags, _]: Arguments) -> Option<usize> {
    const CLONE_VM: usize = 0x100;
    const CLONE_VFORK: usize = 0x4000;
    const CLONE_THREAD: usize = 0x1_0000;
    const CLONE_SETTLS: usize = 0x8_0000;
    let (process, thread) = (process::traced()?, x86_64::current_thread());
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
    record::event(Tag::new(Kind::Exec, 0), 0);
    None
}

unsafe fn answer_for_stub([address, ..]: Arguments) -> Option<usize> {
    unwind::is_in_stub(address).then_some(unwind::find_object as *const () as usize)
}

/// The C library's own definition of a function. Asking for its version passes over replacements,
/// which might be traced themselves, tell a false time, or belong to a sanitizer not yet set up.
///
/// # Safety
/// `F` must be the type of a pointer to that function.
pub unsafe fn libc_function<F>(name: &CStr, version: &CStr) -> Option<F> {
    // SAFETY: both are C strings.
    let address = unsafe { dlvsym(RTLD_NEXT, name.as_ptr(), version.as_ptr()) };
    // SAFETY: passed on to the caller.
    (address != 0).then(|| unsafe { transmute_copy(&address) })
}

/// The address of the definition that the program itself would get, or 0.
pub fn first_definition(name: &CStr) -> usize {
    // SAFETY: the name is a C string, and null is `RTLD_DEFAULT`.
    unsafe { dlsym(ptr::null_mut(), name.as_ptr()) }
}

/// The address of the definition that the guest's own hides, or 0.
pub fn next_definition(name: &CStr) -> usize {
    // SAFETY: the name is a C string.
    unsafe { dlsym(RTLD_NEXT, name.as_ptr()) }
}

pub fn libc_clock() -> Option<ClockFunction> {
    // SAFETY: that is its type.
    unsafe { libc_function(c"clock_gettime", c"GLIBC_2.17") }
}
