//! Shares the timer's signal with the program, which can neither block it nor take its handler
//! away, and gets only those signals that do not come from our timers.

use core::ffi::{c_int, c_uint};
use core::mem::transmute;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize};

use super::libc::{self, Action, Context, Next, SignalInfo, SignalSet};
use super::stacks::{self, Stack};
use super::thread::Thread;
use super::withdrawal;

/// A set with fewer signals than this was made by naming them.
const FEW: u32 = 20;
const SIG_UNBLOCK: c_int = 1;
const SIG_SETMASK: c_int = 2;
const SA_SIGINFO: c_uint = 4;
const SA_ONSTACK: c_uint = 0x0800_0000;
const SA_RESTART: c_uint = 0x1000_0000;
const SA_RESETHAND: c_uint = 0x8000_0000;

type Mask = unsafe extern "C" fn(c_int, *const SignalSet, *mut SignalSet) -> c_int;
type Install = unsafe extern "C" fn(c_int, usize) -> usize;

static SIGACTION: Next<unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int> =
    Next::new(c"sigaction");
static SIGNAL: Next<Install> = Next::new(c"signal");
static ISO_SIGNAL: Next<Install> = Next::new(c"__sysv_signal");
static THREAD_MASK: Next<Mask> = Next::new(c"pthread_sigmask");
static PROCESS_MASK: Next<Mask> = Next::new(c"sigprocmask");

/// 0 until it is taken.
static NUMBER: AtomicI32 = AtomicI32::new(0);
static OWN_HANDLER: AtomicUsize = AtomicUsize::new(0);
/// What the program believes to be installed.
static HANDLER: AtomicUsize = AtomicUsize::new(0);
static FLAGS: AtomicU32 = AtomicU32::new(0);

/// The wrappers may be called in signal handlers, where nothing can be looked up.
pub fn resolve() {
    let _ = (SIGACTION.get(), SIGNAL.get(), ISO_SIGNAL.get(), stacks::SIGALTSTACK.get());
    let _ = (THREAD_MASK.get(), PROCESS_MASK.get());
}

pub fn number() -> c_int {
    NUMBER.load(Relaxed)
}

fn is_taken(signal: c_int) -> bool {
    signal != 0 && signal == number()
}

fn bit() -> u64 {
    1_u64.checked_shl((number() - 1) as u32).unwrap_or(0)
}

/// Installs our handler in place of this one of the program's, and returns that which it had.
fn stand_in_for(signal: c_int, handler: usize, flags: c_uint) -> Action {
    let restart = if handler > 1 { flags & SA_RESTART } else { SA_RESTART };
    // A handler that jumped out of ours would leave a slot half written.
    let (own, mask) = (OWN_HANDLER.load(Relaxed), [u64::MAX; 16]);
    let ours = Action { handler: own, mask, flags: SA_SIGINFO | SA_ONSTACK | restart, restorer: 0 };
    // SAFETY: the action is valid.
    SIGACTION.get().map(|real| unsafe { real(signal, &ours, ptr::null_mut()) });
    Action {
        handler: HANDLER.swap(handler, Relaxed),
        mask: [0; 16],
        flags: FLAGS.swap(flags, Relaxed),
        restorer: 0,
    }
}

/// Returns whether that succeeded.
pub fn take(signal: c_int, own_handler: usize) -> bool {
    OWN_HANDLER.store(own_handler, Relaxed);
    let mut programs = Action { handler: 0, mask: [0; 16], flags: 0, restorer: 0 };
    // SAFETY: this only asks.
    let exists = SIGACTION
        .get()
        .is_some_and(|real| unsafe { real(signal, ptr::null(), &mut programs) } == 0);
    if exists {
        stand_in_for(signal, programs.handler, programs.flags);
        NUMBER.store(signal, Relaxed);
    }
    exists
}

fn change(how: c_int, mask: u64) {
    // SAFETY: the set has the stated size.
    unsafe { libc::syscall(libc::RT_SIGPROCMASK, how as usize, &mask, 0_usize, 8_usize) };
}

pub fn unblock() {
    change(SIG_UNBLOCK, bit());
}

/// # Safety
/// These must be the arguments of a signal handler.
pub unsafe fn pass_on(signal: c_int, info: &SignalInfo, context: &Context) {
    type Handler = unsafe extern "C" fn(c_int, &SignalInfo, &Context);
    let handler @ 2.. = HANDLER.load(Relaxed) else { return };
    if FLAGS.load(Relaxed) & SA_RESETHAND != 0 {
        stand_in_for(signal, 0, 0);
    }
    change(SIG_SETMASK, context.mask | bit());
    // SAFETY: the program installed it. One that takes a single argument ignores the rest.
    unsafe { transmute::<usize, Handler>(handler)(signal, info, context) };
}

#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe {
        if !is_taken(signal) {
            return SIGACTION.get().map_or(-1, |real| real(signal, new, old));
        }
        let unchanged = (HANDLER.load(Relaxed), FLAGS.load(Relaxed));
        let (handler, flags) = new.as_ref().map_or(unchanged, |new| (new.handler, new.flags));
        let before = stand_in_for(signal, handler, flags);
        if !old.is_null() {
            old.write(before);
        }
    }
    0
}

/// # Safety
/// The arguments must be right for `real`, which gives a handler these flags.
unsafe fn install(real: &Next<Install>, signal: c_int, handler: usize, flags: c_uint) -> usize {
    match is_taken(signal) {
        true => stand_in_for(signal, handler, flags).handler,
        // SAFETY: passed on to the caller.
        false => real.get().map_or(usize::MAX, |real| unsafe { real(signal, handler) }),
    }
}

#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    // SAFETY: these are the caller's arguments.
    unsafe { install(&SIGNAL, signal, handler, SA_RESTART) }
}

/// What `signal` is in strict ISO C.
#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn __sysv_signal(signal: c_int, handler: usize) -> usize {
    // SAFETY: these are the caller's arguments.
    unsafe { install(&ISO_SIGNAL, signal, handler, SA_RESETHAND) }
}

/// # Safety
/// The arguments must be right for `real`.
unsafe fn change_mask(
    real: &Next<Mask>,
    how: c_int,
    new: *const SignalSet,
    old: *mut SignalSet,
) -> c_int {
    // SAFETY: passed on to the caller. The kernel reads only the first word, and so a caller may
    // pass no more.
    let given = unsafe { new.cast::<u64>().as_ref() }.copied();
    // A program that blocks this signal among only a few may mean to wait for it.
    if how != SIG_UNBLOCK && given.is_some_and(|it| it & bit() != 0 && it.count_ones() < FEW) {
        withdrawal::withdraw();
    }
    let mut spared = [0; 16];
    spared[0] = given.unwrap_or(0) & if withdrawal::has_withdrawn() { u64::MAX } else { !bit() };
    // SAFETY: passed on to the caller.
    real.get().map_or(-1, |real| unsafe { real(how, given.map_or(ptr::null(), |_| &spared), old) })
}

#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    new: *const SignalSet,
    old: *mut SignalSet,
) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe { change_mask(&THREAD_MASK, how, new, old) }
}

#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe { change_mask(&PROCESS_MASK, how, new, old) }
}

#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn sigaltstack(new: *const Stack, old: *mut Stack) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe { stacks::change(Thread::current().map(|thread| &thread.signal_stack), new, old) }
}
