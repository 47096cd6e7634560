//! What Kokkos calls when `KOKKOS_PROFILE_LIBRARY` or `KOKKOS_TOOLS_LIBS` names this library.

use std::io::{self, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rocsys_core::recorder::{Category, Recorder};
use rocsys_format::runtimes::KOKKOS_SYMBOL;

use crate::{error, session};

const ROOT: &[u8] = b"kokkos_main";

static TABLE: AtomicUsize = AtomicUsize::new(0);
static OWNS_RECORDING: AtomicBool = AtomicBool::new(false);

rocsys_format::export_kokkos_functions!(TABLE);

/// Without a launcher, the recording lasts as long as Kokkos does.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_init_library() {
    if Recorder::find().is_none() {
        error::guarded(|| {
            session::begin().inspect_err(|error| drop(writeln!(io::stderr(), "rocsys: {error}")))
        });
        let Some(recorder) = Recorder::find() else { return };
        recorder.push(recorder.name(ROOT, Category::KOKKOS));
        OWNS_RECORDING.store(true, SeqCst);
    }
    // SAFETY: the name is a C string.
    TABLE
        .store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, KOKKOS_SYMBOL.as_ptr()) } as usize, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_finalize_library() {
    if let Some(recorder) = Recorder::find().filter(|_| OWNS_RECORDING.swap(false, SeqCst)) {
        recorder.pop(recorder.name(ROOT, Category::KOKKOS));
        session::end();
    }
}
