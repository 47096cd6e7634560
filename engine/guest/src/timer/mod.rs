//! The library that takes the samples which perf cannot: those in the kernel and on large stacks,
//! or all where perf is refused. It is an image of its own, since it wraps functions of the C library.
//!
//! Each thread gets a timer on its own CPU time. That expires only while the thread runs, so its
//! signal does not cut waits short.

#![cfg_attr(guest_image, no_std)]

mod call_paths;
mod causal;
mod handler;
mod libc;
mod openmp;
mod pacing;
mod request;
mod signals;
mod stacks;
mod thread;
mod threads;
mod withdrawal;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use rocsys_abi::timer::{MAILBOX_NAME, MAILBOX_PLACEHOLDER, MAILBOX_VARIABLE, Mailbox, Slot, kind};

use self::libc::Next;

static MAILBOX: AtomicPtr<Mailbox> = AtomicPtr::new(ptr::null_mut());
/// The process that has announced itself. A child of `clone` has not.
static PID: AtomicU32 = AtomicU32::new(0);
/// Whether a sample has been taken since a library was last closed.
static HAS_SAMPLES: AtomicBool = AtomicBool::new(false);
static UNLOADS: AtomicU32 = AtomicU32::new(0);

#[cfg(guest_image)]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

#[cfg(guest_image)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    libc::abort()
}

// The precompiled `core` names it in its unwind tables. Nothing here unwinds.
#[cfg(guest_image)]
core::arch::global_asm!(
    ".globl rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: ud2"
);

/// The mailbox, if this process has one and is still sampled.
fn mailbox() -> Option<&'static Mailbox> {
    // SAFETY: it is null or stays mapped, and any contents are valid.
    unsafe { MAILBOX.load(Acquire).as_ref() }.filter(|_| !withdrawal::has_withdrawn())
}

fn map_mailbox() -> Option<*mut Mailbox> {
    static PATH: [u8; MAILBOX_PLACEHOLDER.len()] = MAILBOX_PLACEHOLDER;
    // SAFETY: the strings end with a null byte, and the buffer has the stated length.
    unsafe {
        // The compiler must not assume the bytes, which the collector may have replaced in the file.
        let own = CStr::from_bytes_until_nul(core::hint::black_box(&PATH)).ok()?;
        let path = match own.is_empty() {
            true => CStr::from_ptr(libc::getenv(MAILBOX_VARIABLE.as_ptr()).as_ref()?),
            false => own,
        };
        // The collector may be long gone, and its id be that of another process.
        let mut target = [0; 64];
        libc::syscall(libc::READLINK, path.as_ptr(), target.as_mut_ptr(), target.len());
        target
            .strip_prefix(b"/memfd:")?
            .strip_prefix(MAILBOX_NAME.to_bytes())?
            .strip_prefix(b" ")?;
        let file = Some(libc::syscall(libc::OPEN, path.as_ptr(), libc::READ_WRITE_FILE))
            .filter(|&file| file >= 0)?;
        let (size, shared) = (size_of::<Mailbox>(), libc::MAP_SHARED);
        let address =
            libc::syscall(libc::MMAP, 0_usize, size, libc::READ_WRITE, shared, file, 0_usize);
        libc::syscall(libc::CLOSE, file);
        (address != -1).then_some(address as *mut Mailbox)
    }
}

fn shares_ids(mailbox: &Mailbox) -> bool {
    const INODE: usize = 1;
    let mut status = [0_u64; 18];
    // SAFETY: `status` has the size of `struct stat`.
    unsafe { libc::syscall(libc::STAT, c"/proc/self/ns/pid".as_ptr(), &mut status) };
    status[INODE] == mailbox.pid_namespace.load(Relaxed)
}

/// For the child of a `fork`. False if it cannot be sampled.
fn announce_child() -> bool {
    if !mailbox().is_some_and(shares_ids) {
        MAILBOX.store(ptr::null_mut(), Release);
        return false;
    }
    post(kind::BIRTH, PID.swap(libc::ids().0, Relaxed), |_| ());
    true
}

/// For the constructor, or for the first `pthread_create` if another library's makes one earlier.
extern "C" fn start() {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if HAS_STARTED.swap(true, AcqRel) {
        return;
    }
    let _errno = libc::KeptErrno::new();
    signals::resolve();
    withdrawal::PRCTL.get();
    libc::fast_monotonic_ns();
    let Some(mapped) = map_mailbox() else { return };
    // SAFETY: it stays mapped, and any contents are valid.
    let mailbox = unsafe { &*mapped };
    if mailbox.closed.load(Relaxed) == 0
        && shares_ids(mailbox)
        && threads::prepare()
        && signals::take(
            mailbox.signal.load(Relaxed) as c_int,
            handler::handle as *const () as usize,
        )
    {
        MAILBOX.store(mapped, Release);
        PID.store(libc::ids().0, Relaxed);
        post(kind::PROGRAM, 0, |_| ());
        causal::begin_space();
        threads::begin_main();
    }
}

/// Safe in a signal handler. False if there was no room.
fn post(kind: u32, detail: u32, fill: impl FnOnce(&Slot)) -> bool {
    let write = |slot: &Slot, _: &_| {
        describe(slot, kind, libc::ids().1, detail);
        fill(slot);
    };
    is_own_process() && mailbox().is_some_and(|mailbox| mailbox.post(0, write))
}

fn is_own_process() -> bool {
    libc::ids().0 == PID.load(Relaxed)
}

fn describe(slot: &Slot, kind: u32, tid: u32, detail: u32) {
    slot.kind.store(kind, Relaxed);
    slot.pid.store(PID.load(Relaxed), Relaxed);
    slot.tid.store(tid, Relaxed);
    slot.detail.store(detail, Relaxed);
    slot.unloads.store(UNLOADS.load(Relaxed), Relaxed);
    slot.time_ns.store(libc::fast_monotonic_ns(), Relaxed);
}

/// Without perf, the collector can tell what code a sample is in only while that is mapped.
fn wait_for_collector() {
    let mailbox = mailbox().filter(|mailbox| mailbox.perf_stack_bytes.load(Relaxed) == 0);
    if let Some((mailbox, thread)) = mailbox.zip(thread::Thread::current())
        && HAS_SAMPLES.swap(false, Relaxed)
    {
        let _errno = libc::KeptErrno::new();
        let describe = |slot: &Slot| thread.describe(slot, kind::CLOSING, 0, [0; 17]);
        thread.wait_budget.request(mailbox, describe, |_| ());
    }
}

/// Another library may take the place of this one, and the collector must then look again.
#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    static REAL: Next<unsafe extern "C" fn(*mut c_void) -> c_int> = Next::new(c"dlclose");
    wait_for_collector();
    // SAFETY: these are the caller's arguments.
    let result = REAL.get().map_or(-1, |real| unsafe { real(handle) });
    UNLOADS.fetch_add(1, Relaxed);
    causal::announce_unload();
    result
}

/// AddressSanitizer would stop a program in which it is not the first library.
#[cfg_attr(guest_image, unsafe(no_mangle))]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// The value that comes with the signals of our timers.
const MARK: usize = usize::from_le_bytes(*b"rocsys\0\x80");
