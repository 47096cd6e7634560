//! Which libraries belong to a runtime, and so are never patched.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::loaded::LoadedModule;
use crate::sys;

/// The C library, with its loader and name services, by how their file names start.
#[rustfmt::skip]
const C_LIBRARY: &[&str] = &[
    "ld-linux", "ld-2.", "libc.so", "libc-2.", "libm.so", "libm-2.", "libmvec", "libdl.so",
    "libdl-2.", "libpthread", "librt.so", "librt-2.", "libutil.so", "libutil-2.", "libresolv",
    "libanl", "libnsl", "libnss_", "libc_malloc_debug",
];

/// The other runtimes of languages, OpenMP, MPI and GPUs.
#[rustfmt::skip]
const RUNTIME_LIBRARIES: &[&str] = &[
    // Compilers' support libraries, and allocators that replace the C library's.
    "libgcc_s", "libatomic", "libitm", "libunwind", "libasan", "libtsan", "liblsan", "libubsan",
    "libclang_rt", "libtcmalloc", "libjemalloc", "libimf", "libsvml", "libintlc", "libirng",
    "libirc.",
    // C++ and Fortran.
    "libstdc++", "libc++", "libgfortran", "libquadmath", "libflang", "libFortran", "libifcore",
    "libifport", "libpgmath", "libnvf.", "libnvc.", "libnvcpumath",
    // OpenMP.
    "libgomp", "libomp.", "libomptarget", "libiomp", "libnvomp",
    // MPI and what it stands on.
    "libmpi.", "libmpi_", "libmpich", "libmpifort", "libmpicxx", "libopen-rte", "libopen-pal",
    "libmca_", "libpmi", "libhwloc", "libfabric", "libucp.", "libucs.", "libuct.", "libucm.",
    "libibverbs", "mca_", "pmix_mca_", "hwloc_",
    // GPUs.
    "libamdhip64", "libhsa", "libamd_comgr", "libdrm", "librocprofiler", "libroctracer", "libroctx",
    "librccl", "libcuda.", "libcudart", "libcupti", "libnvidia-", "libnvToolsExt", "libnccl",
    // The interface of rocsys itself, also under upstream's names, and the counters that it may use.
    "librocsys.", "librocprof-sys", "libomnitrace", "_rocsys.", "memfd:rocsys-", "libpapi.",
    "libpfm.", "liblikwid",
];

/// Those among both that do a program's arithmetic. rocsys itself never calls them.
const MATH_LIBRARIES: &[&str] = &[
    "libm.so",
    "libm-2.",
    "libmvec",
    "libimf",
    "libsvml",
    "libgfortran",
    "libpgmath",
    "libnvcpumath",
];

/// Where runtimes keep the plugins that have no common name.
const PLUGIN_DIRECTORIES: &[&str] = &["gconv", "ucx", "libfabric", "libibverbs"];

fn is_among(path: &Path, starts: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    starts.iter().any(|start| name.starts_with(start.as_bytes()))
}

pub fn is_c_library(path: &Path) -> bool {
    is_among(path, C_LIBRARY)
}

/// Whether it is a runtime library whose work is counted all the same.
pub fn computes(path: &Path) -> bool {
    is_among(path, MATH_LIBRARIES)
}

fn is_named_as_runtime(path: &Path) -> bool {
    let is_in = |name| path.parent().is_some_and(|directory| directory.ends_with(name));
    PLUGIN_DIRECTORIES.iter().any(is_in) || is_c_library(path) || is_among(path, RUNTIME_LIBRARIES)
}

/// The indices of the modules that this one needs.
fn needs(module: &LoadedModule, modules: &[LoadedModule]) -> Option<Vec<usize>> {
    let bytes = sys::map_file(&File::open(&module.source).ok()?).ok()?;
    let index_of = |name| {
        let name = Path::new(OsStr::from_bytes(name)).file_name();
        modules.iter().position(|module| module.path.file_name() == name)
    };
    Some(rocsys_patch::needed_libraries(&bytes)?.into_iter().filter_map(index_of).collect())
}

/// Whether each module is a runtime library, or is loaded only because one needs it. The event
/// loop under an MPI library would otherwise lead every profile with its idle threads. The first is
/// the executable, or else the library that was opened.
pub fn find(modules: &[LoadedModule], has_executable: bool) -> Vec<bool> {
    if !has_executable && modules.first().is_some_and(|first| is_named_as_runtime(&first.path)) {
        return vec![true; modules.len()];
    }
    let needs: Vec<_> =
        modules.iter().map(|module| needs(module, modules).unwrap_or_default()).collect();
    let mut is_runtime = vec![true; modules.len()];
    // What nothing needs is the executable, or was preloaded.
    let mut wanted: Vec<_> = (0..modules.len())
        .filter(|index| *index == 0 || !needs.iter().flatten().any(|needed| needed == index))
        .collect();
    while let Some(index) = wanted.pop() {
        if (index == 0 || !is_named_as_runtime(&modules[index].path))
            && std::mem::take(&mut is_runtime[index])
        {
            wanted.extend(&needs[index]);
        }
    }
    is_runtime
}
