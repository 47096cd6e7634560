//! What Kokkos calls when `KOKKOS_PROFILE_LIBRARY` or `KOKKOS_TOOLS_LIBS` names this library.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use rocsys_abi::Category;
use rocsys_abi::runtimes::KOKKOS_SYMBOL;

use crate::session::Hosted;

const ROOT: &[u8] = b"kokkos_main";

static TABLE: AtomicUsize = AtomicUsize::new(0);
static RECORDING: Hosted = Hosted::new();

rocsys_abi::export_kokkos_functions!(TABLE);

/// Without a launcher, the recording lasts as long as Kokkos does.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_init_library() {
    RECORDING.begin().inspect(|recorder| recorder.push(recorder.name(ROOT, Category::KOKKOS)));
    // SAFETY: the name is a C string.
    TABLE
        .store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, KOKKOS_SYMBOL.as_ptr()) } as usize, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_finalize_library() {
    RECORDING.recorder().inspect(|recorder| recorder.pop(recorder.name(ROOT, Category::KOKKOS)));
    RECORDING.end();
}
