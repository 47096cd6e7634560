//! The calls in which threads wake each other, wait for the outside world, or read their clocks.

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::causal::Exchange;

use super::super::libc::{self, Next};

type Arguments = [usize; 6];
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

const ETIMEDOUT: i32 = 110;
/// Before glibc 2.36, a look-up without a version finds the older kind of condition.
const CONDITIONS: Option<&CStr> = Some(c"GLIBC_2.3.2");

static CLOCK_GETTIME: Next<Function> = Next::new(c"clock_gettime");

/// Each function is paired with a treatment that gets its arguments, and a way to make the call.
macro_rules! wrappers {
    ($($spec:ident($version:expr): $($name:ident)*;)*) => {
        $($(
            mod $name {
                use super::*;

                pub static REAL: Next<Function> =
                    Next::of_version(libc::c_string(concat!(stringify!($name), "\0")), $version);

                #[cfg_attr(causal_image, unsafe(no_mangle))]
                unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                    let Some(real) = find(&REAL) else { return 0 };
                    // SAFETY: these are the caller's registers, and none of the functions takes more.
                    $spec([a, b, c, d, e, f], || unsafe { real(a, b, c, d, e, f) })
                }
            }
        )*)*

        /// The wrappers may be called in signal handlers, where nothing can be looked up.
        pub fn resolve() {
            $($(find(&$name::REAL);)*)*
            find(&CLOCK_GETTIME);
        }
    };
}

/// `None` within the process's first look-up, which in an older C library allocates. The allocator's
/// locks can be left out then, since there is no other thread yet.
#[inline]
fn find(real: &Next<Function>) -> Option<Function> {
    static IS_LOOKING: AtomicBool = AtomicBool::new(false);
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
    if HAS_LOOKED.load(Relaxed) {
        return real.get();
    }
    (!IS_LOOKING.swap(true, Relaxed)).then(|| (real.get(), HAS_LOOKED.store(true, Relaxed)).0)?
}

wrappers! {
    lock(None): pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock mtx_lock mtx_timedlock;
    take(None): pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_timedrdlock
        pthread_rwlock_timedwrlock sem_wait sem_timedwait sem_clockwait
        pthread_join pthread_timedjoin_np thrd_join;
    give(None): pthread_mutex_unlock pthread_rwlock_unlock pthread_spin_unlock sem_post mtx_unlock
        cnd_signal cnd_broadcast;
    give(CONDITIONS): pthread_cond_signal pthread_cond_broadcast;
    await_condition(CONDITIONS): pthread_cond_wait pthread_cond_timedwait;
    await_condition(None): pthread_cond_clockwait cnd_wait cnd_timedwait;
    meet(None): pthread_barrier_wait;
    await_outside(None): nanosleep clock_nanosleep usleep sleep thrd_sleep fsync fdatasync
        pread pread64 pwrite pwrite64;
    await_ready(None): poll ppoll select pselect epoll_wait epoll_pwait;
    transfer(None): read write readv writev;
    send_out(None): send sendto sendmsg;
}

/// `is_woken` says from the result whether another thread has ended the call.
#[inline(always)]
fn exchanging(
    exchange: Exchange,
    may_wait: bool,
    call: impl FnOnce() -> usize,
    is_woken: impl FnOnce(usize) -> bool,
) -> usize {
    let Some((experiments, pace)) = super::current() else { return call() };
    pace.pay(experiments);
    pace.account.enter(&experiments.delays, exchange);
    let result = if may_wait { pace.waiting_in(call) } else { call() };
    if pace.account.debt(&experiments.delays) > 0 && is_woken(result) {
        pace.alone(|| pace.account.leave(&experiments.delays, exchange));
    }
    result
}

fn succeeds(result: usize) -> bool {
    result as i32 == 0
}

fn lock([mutex, ..]: Arguments, call: impl FnOnce() -> usize) -> usize {
    // SAFETY: a mutex starts with the word that the call is about to read, which is 0 while it is free.
    let is_held = unsafe { (mutex as *const u32).read_volatile() } != 0;
    exchanging(Exchange::take(mutex), is_held, call, succeeds)
}

fn take([object, ..]: Arguments, call: impl FnOnce() -> usize) -> usize {
    exchanging(Exchange::take(object), true, call, succeeds)
}

fn give([object, ..]: Arguments, call: impl FnOnce() -> usize) -> usize {
    exchanging(Exchange::give(object), false, call, |_| false)
}

fn await_condition([condition, mutex, ..]: Arguments, call: impl FnOnce() -> usize) -> usize {
    const THRD_TIMEDOUT: i32 = 4;
    let result = exchanging(Exchange::condition(condition, mutex), true, call, succeeds);
    // A wait that has timed out leaves a debt, and paying that with the mutex would hold others up.
    if let (ETIMEDOUT | THRD_TIMEDOUT, Some((experiments, pace))) = (result as i32, super::current())
        && pace.account.debt(&experiments.delays) > 0
        && let (Some(unlock), Some(relock)) = (pthread_mutex_unlock::REAL.get(), pthread_mutex_lock::REAL.get())
        // SAFETY: the thread holds the mutex, and has it again before the caller can tell.
        && succeeds(unsafe { unlock(mutex, 0, 0, 0, 0, 0) })
    {
        // SAFETY: as above.
        let relocked = lock([mutex; 6], || unsafe { relock(mutex, 0, 0, 0, 0, 0) });
        return if succeeds(relocked) { result } else { relocked };
    }
    result
}

fn meet([barrier, ..]: Arguments, call: impl FnOnce() -> usize) -> usize {
    exchanging(Exchange::barrier(barrier), true, call, |_| true)
}

fn await_outside(_: Arguments, call: impl FnOnce() -> usize) -> usize {
    exchanging(Exchange::default(), true, call, |_| false)
}

fn send_out(_: Arguments, call: impl FnOnce() -> usize) -> usize {
    exchanging(Exchange::default(), false, call, |_| false)
}

/// If `is_outside` denies it, the wait is left to be noticed as time off the CPU.
#[inline(always)]
fn perhaps_outside(call: impl FnOnce() -> usize, is_outside: impl FnOnce(usize) -> bool) -> usize {
    let Some((experiments, pace)) = super::current() else { return call() };
    pace.pay(experiments);
    let result = call();
    if pace.account.debt(&experiments.delays) > 0 && is_outside(result) {
        pace.has_waited();
    }
    result
}

fn await_ready(_: Arguments, call: impl FnOnce() -> usize) -> usize {
    perhaps_outside(call, |ready| ready as i32 == 0)
}

/// A pipe or a socket is taken to lead to another part of the program, and a file not to.
fn transfer([descriptor, ..]: Arguments, call: impl FnOnce() -> usize) -> usize {
    const SEEK_CUR: usize = 1;
    perhaps_outside(call, |_| {
        let _errno = libc::KeptErrno::new();
        // SAFETY: this only asks for the position.
        unsafe { libc::syscall(libc::LSEEK, descriptor, 0_usize, SEEK_CUR) >= 0 }
    })
}

#[cfg_attr(causal_image, unsafe(no_mangle))]
unsafe extern "C" fn clock_gettime(clock: i32, time: *mut [u64; 2]) -> i32 {
    const SYSTEM_CALL: isize = 228;
    let (number, place) = (clock as usize, time as usize);
    // SAFETY: these are the caller's arguments, and a call that succeeds has written the time.
    unsafe {
        let result = match find(&CLOCK_GETTIME) {
            Some(real) => real(number, place, 0, 0, 0, 0) as i32,
            None => libc::system_call(SYSTEM_CALL, [number, place, 0, 0, 0, 0]) as i32,
        };
        if result == 0 {
            super::correct_clock(clock, &mut *time);
        }
        result
    }
}

/// Rust's locks and channels, and C++'s atomic waits, reach their futexes through this.
#[cfg_attr(causal_image, unsafe(export_name = "syscall"))]
unsafe extern "C" fn any_system_call(
    number: isize,
    address: usize,
    operation: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    const FUTEX: isize = 202;
    // SAFETY: these are the caller's arguments.
    let call = || unsafe { libc::system_call(number, [address, operation, c, d, e, f]) } as usize;
    let is_in_time = |result| result == 0 || libc::errno() != ETIMEDOUT;
    (match (number, operation & 0x7f) {
        // With and without a bit set.
        (FUTEX, 0 | 9) => exchanging(Exchange::take(address), true, call, is_in_time),
        (FUTEX, 1 | 10) => give([address; 6], call),
        _ => call(),
    }) as isize
}
