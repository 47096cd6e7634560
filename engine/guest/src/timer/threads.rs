//! Gives every thread a timer, for as long as it lives.

use core::ffi::{c_int, c_uint, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::causal::{Account, Exchange};
use rocsys_abi::timer::kind;

use super::call_paths::CallPaths;
use super::libc::{self, Next};
use super::pacing::{Alarm, Pace};
use super::request::WaitBudget;
use super::stacks::SignalStack;
use super::thread::{GET_SPECIFIC, KEY, Thread};
use super::withdrawal::{self, Timer};
use super::{MARK, announce_child, causal, mailbox, post, signals};

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
type Hook = Option<extern "C" fn()>;
/// `pthread_attr_t`
type Attributes = [u64; 7];

const PAGE: usize = 4096;
/// The program's own handlers may come to run on it too. Only what is used takes memory.
const SIGNAL_STACK_BYTES: usize = 256 << 10;
/// A guard page, that stack, and the [`Thread`].
const MAPPING_BYTES: usize = PAGE + SIGNAL_STACK_BYTES + PAGE;

static SET_SPECIFIC: Next<unsafe extern "C" fn(c_uint, *const Thread) -> c_int> =
    Next::new(c"pthread_setspecific");

impl Thread {
    /// `top` is near that of a stack of `size` bytes.
    fn begin(top: usize, size: usize, account: Account) -> Option<()> {
        // The C library's data above `top` may count towards the size.
        let stack = top.saturating_sub(size.saturating_sub(2 * PAGE)) as u64..top as u64;
        let (key, set_specific) = (KEY.load(Relaxed).checked_sub(1)?, SET_SPECIFIC.get()?);
        // SAFETY: the mapping is new, and stays until `end`.
        let thread = unsafe {
            let guard = libc::map_fresh(MAPPING_BYTES)?;
            libc::syscall(libc::MPROTECT, guard, PAGE, 0_usize);
            let (place, signal_stack) = (
                (guard + MAPPING_BYTES - PAGE) as *mut Self,
                SignalStack::new(guard + PAGE, SIGNAL_STACK_BYTES),
            );
            let (tid, timer, page_faults, has_expired, skipped_periods, alarm) = Default::default();
            place.write(Self {
                stack,
                signal_stack,
                tid,
                timer,
                page_faults,
                has_expired,
                wait_budget: WaitBudget::new(),
                skipped_periods,
                call_paths: CallPaths::new(),
                alarm,
                pace: Pace::new(account),
            });
            set_specific(key, place);
            &*place
        };
        thread.signal_stack.offer();
        thread.arm();
        Some(())
    }

    fn arm(&self) {
        const SIGEV_THREAD_ID: u64 = 4;
        let Some(mailbox) = mailbox() else { return };
        let (mut event, mut timer, tid) = ([0_u64; 8], 0, libc::ids().1);
        self.tid.set(tid);
        self.has_expired.set(false);
        event[..3].copy_from_slice(&[
            MARK as u64,
            SIGEV_THREAD_ID << 32 | signals::number() as u64,
            tid.into(),
        ]);
        let period_ns = mailbox.period_ns.load(Relaxed).max(1);
        // A first period of any length gives a short-lived thread its fair chance of a sample.
        let first_ns = 1 + (u64::from(tid).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16) % period_ns;
        let times = [period_ns, first_ns].map(|time| [time / 1_000_000_000, time % 1_000_000_000]);
        signals::unblock();
        if let Some(experiments) =
            causal::experiments().filter(|experiments| experiments.prefers_perf.load(Relaxed) != 0)
        {
            match Alarm::start(period_ns, signals::number()) {
                Ok(alarm) => self.alarm.set(Some(alarm)),
                Err(errno) => experiments.perf_errno.store(errno as u32, Relaxed),
            }
            if self.alarm.get().is_some() && experiments.samples_kernel.load(Relaxed) == 0 {
                return;
            }
        }
        let clock = mailbox.clock.load(Relaxed) as isize;
        // SAFETY: these have the layouts of `struct sigevent` and `struct itimerspec`.
        unsafe {
            if libc::syscall(libc::TIMER_CREATE, clock, &event, &mut timer) == 0 {
                self.timer.set(Timer::adopt(timer));
                if self.timer.get().is_some() {
                    libc::syscall(libc::TIMER_SETTIME, timer as usize, 0_usize, &times, 0_usize);
                }
            } else if let (Some(experiments), None) = (causal::experiments(), self.alarm.get()) {
                experiments.unsampled_threads.fetch_add(1, Relaxed);
            }
        }
    }
}

/// # Safety
/// For the C library to call, with the value of the key.
unsafe extern "C" fn end(thread: *const Thread) {
    // A seccomp filter may forbid the calls that would tidy up.
    if withdrawal::has_withdrawn() {
        return;
    }
    let _errno = libc::KeptErrno::new();
    // SAFETY: passed on to the caller. The key is null by now, so nothing uses the mapping again.
    unsafe {
        (*thread).alarm.take().inspect(|alarm| alarm.stop());
        if let (Some(experiments), pace) = (causal::experiments(), &(*thread).pace) {
            pace.pay(experiments);
            pace.account.enter(&experiments.delays, Exchange::give(libc::pthread_self()));
        }
        if let Some(timer) = (*thread).timer.take() {
            timer.delete();
        }
        (*thread).call_paths.free();
        if (*thread).signal_stack.withdraw() {
            libc::syscall(libc::MUNMAP, thread as usize + PAGE - MAPPING_BYTES, MAPPING_BYTES);
        }
    }
}

/// A child has none of its parent's timers.
extern "C" fn after_fork() {
    let (_errno, thread) = (libc::KeptErrno::new(), Thread::current());
    if let Some(thread) = thread {
        thread.timer.set(None);
        thread.alarm.set(None);
        if causal::IS_BUILT {
            thread.pace.restart();
        }
    }
    withdrawal::forget_timers();
    if announce_child() {
        thread.inspect(|thread| thread.arm());
    }
}

/// False if threads cannot be followed.
pub fn prepare() -> bool {
    static CREATE_KEY: Next<
        unsafe extern "C" fn(*mut c_uint, unsafe extern "C" fn(*const Thread)) -> c_int,
    > = Next::new(c"pthread_key_create");
    let mut key = 0;
    // SAFETY: the key is valid for the write.
    let has_key = GET_SPECIFIC
        .get()
        .and(CREATE_KEY.get())
        .is_some_and(|create| unsafe { create(&mut key, end) } == 0);
    KEY.store(if has_key { key + 1 } else { 0 }, Relaxed);
    has_key
}

pub fn begin_main() {
    const RLIMIT_STACK: usize = 3;
    /// The kernel leaves at least this much free below the top of the main thread's stack.
    const MIN_GAP: usize = 120 << 20;
    static STACK_END: Next<&usize> = Next::new(c"__libc_stack_end");
    static AT_FORK: Next<unsafe extern "C" fn(Hook, Hook, Hook, usize) -> c_int> =
        Next::new(c"__register_atfork");
    let mut limits = [0_usize; 2];
    // SAFETY: `limits` has the layout of `struct rlimit`, and this library is never unloaded.
    unsafe {
        libc::syscall(libc::GETRLIMIT, RLIMIT_STACK, limits.as_mut_ptr());
        AT_FORK.get().map(|at_fork| at_fork(None, None, Some(after_fork), 0));
    }
    let account = causal::new_account();
    // The arguments and the auxiliary vector lie above that end, and take more than this.
    Thread::begin(STACK_END.get().map_or(0, |end| end + 256), limits[0].min(MIN_GAP), account);
}

struct Start {
    routine: Routine,
    argument: *mut c_void,
    stack_bytes: usize,
    account: Account,
}

/// # Safety
/// `start` is a `Start` from `malloc`.
unsafe extern "C" fn begin_thread(start: *mut c_void) -> *mut c_void {
    // SAFETY: passed on to the caller.
    let Start { routine, argument, stack_bytes, account } = unsafe { start.cast::<Start>().read() };
    // SAFETY: as above.
    unsafe { libc::free(start) };
    post(kind::BIRTH, libc::ids().0, |_| ());
    // The C library keeps a thread's own data at the top of its stack.
    Thread::begin(libc::pthread_self(), stack_bytes, account);
    // SAFETY: this is what the program asked for.
    unsafe { routine(argument) }
}

/// # Safety
/// `attributes` is null or valid.
unsafe fn stack_bytes(attributes: *const Attributes) -> Option<usize> {
    static INITIALISE: Next<unsafe extern "C" fn(*mut Attributes) -> c_int> =
        Next::new(c"pthread_attr_init");
    static GET_SIZE: Next<unsafe extern "C" fn(*const Attributes, *mut usize) -> c_int> =
        Next::new(c"pthread_attr_getstacksize");
    let (mut defaults, mut bytes) = ([0; 7], 0);
    // SAFETY: passed on to the caller. Default attributes hold nothing that must be freed.
    unsafe {
        INITIALISE.get()?(&mut defaults);
        GET_SIZE.get()?(if attributes.is_null() { &defaults } else { attributes }, &mut bytes);
    }
    Some(bytes)
}

/// Has `create` start the routine behind `begin_thread`. It returns 0 on success.
///
/// # Safety
/// `attributes` is null or valid.
unsafe fn wrapped(
    (attributes, routine, argument): (*const Attributes, Routine, *mut c_void),
    create: impl FnOnce(Routine, *mut c_void) -> c_int,
) -> c_int {
    super::start();
    let start = mailbox().map_or(ptr::null_mut(), |_| libc::malloc(size_of::<Start>()));
    if start.is_null() {
        return create(routine, argument);
    }
    // SAFETY: passed on to the caller, and the memory is large enough.
    unsafe {
        let stack_bytes = stack_bytes(attributes).unwrap_or(0);
        let account = causal::new_account();
        start.cast::<Start>().write(Start { routine, argument, stack_bytes, account });
        let error = create(begin_thread, start);
        if error != 0 {
            libc::free(start);
        }
        error
    }
}

#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn pthread_create(
    thread: *mut usize,
    attributes: *const Attributes,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    const EAGAIN: c_int = 11;
    static REAL: Next<
        unsafe extern "C" fn(*mut usize, *const Attributes, Routine, *mut c_void) -> c_int,
    > = Next::new(c"pthread_create");
    let Some(real) = REAL.get() else { return EAGAIN };
    // SAFETY: these are the caller's arguments.
    unsafe {
        wrapped((attributes, routine, argument), |routine, argument| {
            real(thread, attributes, routine, argument)
        })
    }
}

/// Its routine returns an `int`, in the same register as a pointer.
#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn thrd_create(
    thread: *mut usize,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    const THRD_ERROR: c_int = 2;
    static REAL: Next<unsafe extern "C" fn(*mut usize, Routine, *mut c_void) -> c_int> =
        Next::new(c"thrd_create");
    let Some(real) = REAL.get() else { return THRD_ERROR };
    // SAFETY: these are the caller's arguments.
    unsafe {
        wrapped((ptr::null(), routine, argument), |routine, argument| {
            real(thread, routine, argument)
        })
    }
}
