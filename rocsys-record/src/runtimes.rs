//! Tells the guest what to record of parallel runtimes, and hears what it could not.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_core::Settings;
use rocsys_core::recorder::Category;
use rocsys_format::ring::Control;
use rocsys_format::runtimes::{trouble, wanted};

use crate::launch::{Memory, anonymous_file};

fn wanted_by(settings: &Settings) -> u32 {
    let switches = [
        (wanted::THREAD_CREATE, Category::PTHREAD, settings.trace_thread_create),
        (wanted::THREAD_JOIN, Category::PTHREAD, settings.trace_thread_join),
        (wanted::BARRIERS, Category::PTHREAD, settings.trace_thread_barriers),
        (wanted::MUTEXES, Category::PTHREAD, settings.trace_thread_locks),
        (wanted::RW_LOCKS, Category::PTHREAD, settings.trace_thread_rw_locks),
        (wanted::SPIN_LOCKS, Category::PTHREAD, settings.trace_thread_spin_locks),
        (wanted::NUMA, Category::NUMA, true),
        (wanted::OPENMP, Category::OMPT, settings.use_ompt),
        (wanted::MPI, Category::MPI, settings.use_mpip),
        (wanted::KOKKOS, Category::KOKKOS, settings.use_kokkosp),
        (wanted::KOKKOS_COPIES, Category::KOKKOS, settings.kokkosp_deep_copy),
        (wanted::KOKKOS_LOG, Category::KOKKOS, settings.kokkosp_kernel_logger),
    ];
    let chosen =
        switches.into_iter().filter(|&(_, category, is_on)| is_on && settings.records(category));
    chosen.fold(wanted::ANY, |bits, (bit, ..)| bits | bit)
}

/// Returns the library that Kokkos is to load, which must stay open.
pub fn offer(memory: &Memory, settings: &Settings) -> io::Result<File> {
    let (control, mut tool) = (memory.control(), anonymous_file(c"rocsys-kokkos")?);
    tool.write_all(rocsys_guest::KOKKOS_IMAGE)?;
    control.runtimes.store(wanted_by(settings), Relaxed);
    control.kokkos_tool.store(tool.as_raw_fd() as u32, Relaxed);
    control.kokkos_name_limit.store(settings.kokkosp_name_length_max, Relaxed);
    if let prefix @ [_, ..] = settings.kokkosp_prefix.trim().as_bytes() {
        let id = memory.names().intern(prefix, 0).ok_or(io::ErrorKind::FileTooLarge)?;
        control.kokkos_prefix.store(id, Relaxed);
    }
    Ok(tool)
}

/// Notes for the summary.
pub fn troubles(control: &Control) -> impl Iterator<Item = String> {
    let notes = [
        (
            trouble::UNKNOWN_MPI,
            "the MPI library has neither Open MPI's ABI nor MPICH's, so its calls are timed but have no \
             bytes, peers or flows",
        ),
        (
            trouble::OTHER_OMPT_TOOL,
            "the program has an OMPT tool of its own, so its OpenMP was not traced; run it without that tool",
        ),
        (
            trouble::NOT_WRAPPED,
            "some calls of a parallel runtime were not traced, or lack their details: the program had no \
             memory to spare, or refused a change to its tables",
        ),
        (
            trouble::MPI_SESSION,
            "the program uses sessions of MPI, whose calls have bytes, peers and flows only if it calls MPI_Init too",
        ),
        (
            trouble::MPI_SPAWN,
            "the ranks that MPI_Comm_spawn started are not part of this recording",
        ),
    ];
    let bits = control.troubles.load(Relaxed);
    notes.into_iter().filter(move |(bit, _)| bits & bit != 0).map(|(_, note)| note.into())
}
