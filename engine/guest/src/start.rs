//! The start and the end of the recording.
//!
//! The constructor runs before that of any other library, the C library included.

use core::ffi::{c_char, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use rocsys_abi::causal::VISIT_SYMBOL;
use rocsys_abi::event::Tag;
use rocsys_abi::handshake::{Message, socket_name};
use rocsys_abi::ring::{Control, PAGE};
use rocsys_abi::runtimes::{trouble, wanted};

use crate::meter::Meter;
use crate::process::{self, Process, Role, Session};
use crate::sys::{self, Descriptor, Errno, watchdog};
use crate::{
    counters, environment, exec, faults, fork, handshake_client, linker, loader, measure, module,
    runtimes, thread, thread_end, tracing, unwind, wrap, x86_64,
};

#[cfg(guest_image)]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const c_void, *mut *const c_char) = start;

#[cfg(guest_image)]
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = finish;

/// How the guest and the collector have met.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    /// With an address at the top of the stack.
    Preloaded(u64),
    Joined,
    Attached,
}

/// # Safety
/// For the loader to call, once, with the arguments of `main`.
unsafe extern "C" fn start(_: c_int, arguments: *const c_void, variables: *mut *const c_char) {
    wrap::resolve_all();
    #[cfg(counts_allocations)]
    crate::allocations::prepare();
    #[cfg(exports_mappings)]
    crate::mapping_exports::prepare();
    // SAFETY: the loader passes the environment, and no other thread uses it yet.
    if let Some((socket, memory)) = unsafe { environment::restore(variables) } {
        let _ = begin(&socket, &memory, Arrival::Preloaded(arguments as u64));
    }
}

/// For a program that has loaded the guest and started a collector itself. Closes both descriptors.
///
/// # Safety
/// They must be the collector's socket and shared memory, and no other thread may be in here.
pub unsafe extern "C" fn join(socket: i32, memory: i32) -> bool {
    let (socket, memory) = (Descriptor(socket as usize), Descriptor(memory as usize));
    let has_begun = process::latest().is_none() && begin(&socket, &memory, Arrival::Joined).is_ok();
    measure::first_readings();
    has_begun
}

/// False if its collector is still there.
fn end_earlier_recording() -> bool {
    process::latest()
        .is_none_or(|earlier| earlier.collector_is_gone().then(|| earlier.stop_tracing()).is_some())
}

/// For a collector that is about to attach again.
#[cfg_attr(guest_image, unsafe(no_mangle))]
extern "C" fn rocsys_guest_regions() -> u64 {
    if end_earlier_recording() { unwind::newest_region() } else { u64::MAX }
}

/// For a collector that has borrowed one of the program's threads.
#[cfg_attr(guest_image, unsafe(no_mangle))]
extern "C" fn rocsys_guest_attach(
    socket_number: u64,
    collector: u32,
    holder: u32,
    memory: u64,
) -> i64 {
    let attach = || {
        end_earlier_recording().then_some(()).ok_or(sys::EBUSY)?;
        let memory = Descriptor::open_others(holder, memory, sys::READ_WRITE)?;
        begin(
            &Descriptor::connect(&socket_name(socket_number), collector)?,
            &memory,
            Arrival::Attached,
        )
    };
    attach().err().map_or(0, |error| error.0)
}

/// A process that has lost the causal library, with its environment, makes no progress.
fn causal_visit() -> extern "C" fn(Tag) {
    extern "C" fn ignore(_: Tag) {}
    // SAFETY: that is the symbol's type, and its library is never unloaded.
    unsafe {
        transmute::<usize, Option<extern "C" fn(Tag)>>(linker::first_definition(VISIT_SYMBOL))
    }
    .unwrap_or(ignore)
}

fn begin(socket: &Descriptor, memory: &Descriptor, arrival: Arrival) -> Result<(), Errno> {
    // SAFETY: the page stays mapped, and any contents are valid.
    let control = unsafe { &*(memory.map_shared(PAGE)? as *const Control) };
    x86_64::locate_rseq(&thread::current().rseq);
    let initial_modules = module::loads_so_far();
    process::keep_children_out()?;
    let counters_bytes = control.counters_bytes.load(Relaxed);
    if counters_bytes > 0 {
        counters::prepare(counters_bytes as usize)?;
    }
    let order = handshake_client::converse(socket);
    if matches!(order, Err(sys::ETIMEDOUT)) {
        process::report_abandoned(control, trouble::COLLECTOR_STOPPED);
    }
    let Message::Start { image, is_muted, stack_top } = order? else {
        return Err(sys::EPIPE);
    };
    let use_tsc = control.use_tsc.load(Relaxed) != 0;
    let session = Session {
        control,
        collector_pid: control.collector_pid.load(Relaxed),
        holder_pid: control.holder_pid.load(Relaxed),
        socket_number: control.socket_number.load(Relaxed),
        token: control.token.load(Relaxed),
        ring_limit: control.ring_limit.load(Relaxed),
        names_bytes: control.names_bytes.load(Relaxed),
        counters_bytes,
        use_tsc,
        runtimes: control.runtimes.load(Relaxed),
        follows_children: control.follows_children.load(Relaxed) != 0,
        clock_function: if use_tsc { None } else { linker::libc_clock() },
        meter: Meter::find(control, measure::first_readings),
        visit: (control.runtimes.load(Relaxed) & wanted::CAUSAL != 0).then(causal_visit),
        stack_top: if let Arrival::Preloaded(top) = arrival { top } else { stack_top },
    };
    let role = match arrival {
        Arrival::Joined => Role::Joined,
        _ if sys::parent_id() == session.collector_pid => Role::Launched,
        _ => Role::Other,
    };
    if process::latest().is_none() {
        thread_end::watch_endings();
        fork::watch();
    }
    let libraries = (control.watches_libraries.load(Relaxed) != 0).then(loader::watch).flatten();
    let execs = session.follows_children.then(exec::watch).flatten();
    control.misses_execs.fetch_or(execs.is_none().into(), Relaxed);
    let _ =
        socket.send(&Message::Hooks([libraries, execs].map(Option::unwrap_or_default)).encode());

    let process = Process::new(session, image as u32, role, initial_modules);
    process.new_threads_are_muted.store(is_muted, Relaxed);
    let process = process.start_tracing().ok_or(sys::ENOMEM)?;
    loader::rename_own_libraries(process);
    if arrival == Arrival::Attached {
        faults::adopt_handlers();
    } else {
        runtimes::wrap_modules(process, 0);
        wrap::resolve_prctl_again();
        thread::current().claim_ring(process);
        process.wake_collector();
    }
    Ok(())
}

/// A program that joined waits here for its outputs, since nobody else will.
pub extern "C" fn finish() {
    let Some(process) = tracing::traced().filter(|it| it.identity.pid == sys::process_id()) else {
        return;
    };
    measure::last_readings();
    if let known @ ..module::UNKNOWN_LOADS = process.initial_modules.load(Relaxed) {
        let late = module::loads_so_far().saturating_sub(known);
        process.control.late_libraries.fetch_add(late, Relaxed);
    }
    if let Some(ring) = thread::current().ring_in(process) {
        ring.exit_ns.store(process.monotonic_ns(), Relaxed);
    }
    if process.role == Role::Joined {
        process.stop_tracing();
        process.control.left.store(1, SeqCst);
        process.wake_collector();
        while process.control.reported.load(SeqCst) == 0 && !process.collector_has_died() {
            sys::futex_wait(&process.control.reported, 0, watchdog::RECHECK_NS);
        }
    }
}
