//! Threads, their names, barriers and locks.

use core::ffi::c_char;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::Category;
use rocsys_abi::fact::{Fact, FactKind};
use rocsys_abi::runtimes::wanted;

use super::bind::Binder;
use super::blame::{self, Team};
use super::region;
use super::wrapper::{Call, Handler, WrapperSpec, timed};
use crate::sys;

const FUNCTIONS: [(u32, &str, Handler); 13] = [
    (wanted::ANY, "pthread_setname_np", set_name),
    (wanted::ANY, "prctl", control_process),
    (wanted::THREAD_CREATE, "pthread_create", timed),
    (wanted::THREAD_JOIN, "pthread_join", join),
    (wanted::BARRIERS, "pthread_barrier_wait", wait_at_barrier),
    (
        wanted::MUTEXES,
        "pthread_mutex_lock pthread_mutex_trylock pthread_mutex_timedlock",
        lock::<false>,
    ),
    (wanted::MUTEXES, "pthread_mutex_unlock", timed),
    (
        wanted::MUTEXES,
        "pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait",
        wait_for_condition,
    ),
    (
        wanted::RW_LOCKS,
        "pthread_rwlock_wrlock pthread_rwlock_trywrlock pthread_rwlock_timedwrlock",
        lock::<false>,
    ),
    (
        wanted::RW_LOCKS,
        "pthread_rwlock_rdlock pthread_rwlock_tryrdlock pthread_rwlock_timedrdlock",
        lock::<true>,
    ),
    (wanted::RW_LOCKS, "pthread_rwlock_unlock", timed),
    (wanted::SPIN_LOCKS, "pthread_spin_lock pthread_spin_trylock", lock::<false>),
    (wanted::SPIN_LOCKS, "pthread_spin_unlock", timed),
];

/// `pthread_getcpuclockid`, which is looked up early because `dlsym` takes the loader's lock.
static CLOCK_OF: AtomicUsize = AtomicUsize::new(0);

pub fn wrap(binder: &mut Binder<'_>) {
    if !binder.is_c_library() {
        return;
    }
    if let Some(address) = binder.tables.address_of("pthread_getcpuclockid") {
        CLOCK_OF.store(address, Relaxed);
    }
    for (bit, symbols, handler) in FUNCTIONS {
        if binder.wants(bit) {
            binder.wrap_each(symbols, WrapperSpec::new(handler, "", Category::PTHREAD));
        }
    }
}

/// The kernel's id for a thread that is still running, which is part of the number of its clock.
///
/// # Safety
/// It must not have been joined.
unsafe fn tid_of(thread: usize) -> Option<u32> {
    type ClockOf = Option<unsafe extern "C" fn(usize, &mut i32) -> i32>;
    let mut clock = 0;
    // SAFETY: that is its type, and the rest is passed on to the caller.
    let error = unsafe {
        let clock_of = core::mem::transmute::<usize, ClockOf>(CLOCK_OF.load(Relaxed));
        clock_of.filter(|_| thread != 0)?(thread, &mut clock)
    };
    (error == 0).then_some(!(clock >> 3) as u32)
}

/// The kernel keeps 15 bytes, and `prctl` needs no null byte after them.
unsafe fn tell_name(tid: u32, name: *const c_char) {
    // SAFETY: the call that took the name has read as far.
    let name = unsafe {
        let length = (0..15).take_while(|&index| *name.add(index) != 0).count();
        core::slice::from_raw_parts(name.cast::<u8>(), length)
    };
    if let name @ 1.. = region::intern(name, Category::PTHREAD) {
        region::tell(
            Fact { peer: tid as i32, name, ..Fact::of(FactKind::ThreadName) },
            region::now(),
        );
    }
}

unsafe fn set_name(call: &Call) -> usize {
    // SAFETY: the arguments are a thread and its name.
    unsafe {
        let (tid, result) = (tid_of(call.argument(0)), call.run());
        tid.filter(|_| result as i32 == 0).inspect(|&tid| tell_name(tid, call.argument(1) as _));
        result
    }
}

unsafe fn control_process(call: &Call) -> usize {
    const PR_SET_NAME: i32 = 15;
    let result = call.run();
    // SAFETY: that option comes with a name.
    unsafe {
        if (call.argument(0) as i32, result as i32) == (PR_SET_NAME, 0) {
            tell_name(sys::thread_id(), call.argument(1) as _);
        }
    }
    result
}

unsafe fn join(call: &Call) -> usize {
    // SAFETY: the first argument is the thread.
    let (tid, region) = (unsafe { tid_of(call.argument(0)) }, call.begin());
    let result = call.run();
    region::end_with(region, tid.and_then(|tid| blame::for_other(FactKind::Join, tid)), 0);
    result
}

unsafe fn wait_at_barrier(call: &Call) -> usize {
    // SAFETY: the argument is the barrier.
    let (region, key) = (call.begin(), Team::at_barrier(unsafe { call.argument(0) }));
    let (round, result) = (Team::arrive(key), call.run());
    region::end_with(region, Team::leave(key, round), 0);
    result
}

/// It makes no region, but its caller holds the mutex again afterwards.
unsafe fn wait_for_condition(call: &Call) -> usize {
    // SAFETY: the second argument is the mutex.
    let (mutex, result) = (unsafe { call.argument(1) }, call.run());
    blame::take_lock(mutex, false);
    result
}

unsafe fn lock<const IS_SHARED: bool>(call: &Call) -> usize {
    // SAFETY: the first argument is the lock.
    let (region, object) = (call.begin(), unsafe { call.argument(0) });
    let result = call.run();
    region::end_with(
        region,
        (result as i32 == 0).then(|| blame::take_lock(object, IS_SHARED)).flatten(),
        0,
    );
    result
}
