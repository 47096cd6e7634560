//! Records the calls of pthreads, libnuma, OpenMP, Kokkos, MPI, OpenSHMEM and GPU runtimes, and those
//! of the allocator and on files.
//!
//! The guest exports none of their functions, so a program that asks whether it has one gets the
//! true answer. `bind` leads the calls of a runtime that is really there to a `wrapper`.

mod bind;
mod blame;
mod cuda;
mod files;
mod gomp;
mod gpu;
mod heap;
mod hip;
mod kokkos;
mod likwid;
mod map;
mod mappings;
mod mpi;
mod numa;
mod offer;
mod ompt;
mod pause;
mod pthread;
mod rccl;
mod region;
mod resources;
mod roctx;
mod shmem;
mod wrapper;

use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::runtimes::wanted;

pub use self::files::forget_descriptor;
#[cfg(any(exports_mappings, not(guest_image)))]
pub use self::mappings::wrappers as mapping_wrappers;
use crate::module::for_each_module;
use crate::process::Process;
use crate::tracing;

/// The process, if it records this runtime.
#[inline]
fn recording(bit: u32) -> Option<&'static Process> {
    tracing::traced().filter(|process| process.runtimes & bit != 0)
}

fn tell_of(trouble: u32) {
    tracing::traced().inspect(|process| _ = process.control.troubles.fetch_or(trouble, Relaxed));
}

/// Wraps the runtimes among the modules after the first `known`, and has those modules call the wrappers.
pub fn wrap_modules(process: &Process, known: usize) {
    if process.runtimes & wanted::ANY == 0 {
        return;
    }
    let steps: [fn(&mut bind::Binder<'_>); 2] = [
        |binder| {
            [
                pthread::wrap,
                offer::wrap,
                numa::wrap,
                gomp::wrap,
                ompt::find_timer,
                mpi::wrap,
                cuda::wrap,
                hip::wrap,
                roctx::wrap,
                rccl::wrap,
                shmem::wrap,
                likwid::wrap,
                resources::add_module,
                heap::wrap,
                files::wrap,
            ]
            .iter()
            .for_each(|wrap| wrap(binder))
        },
        |binder| binder.rebind_imports(),
    ];
    for step in steps {
        let mut modules = 0;
        for_each_module(&mut |module| {
            modules += 1;
            if let Some(tables) = (modules > known).then(|| module.tables()).flatten() {
                step(&mut bind::Binder::new(&tables, process, known == 0));
            }
        });
    }
}
