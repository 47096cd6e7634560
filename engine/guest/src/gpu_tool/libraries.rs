//! Where the vendors' profiling libraries may be, the likeliest first.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::system;

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn loaded(stem: &str) -> impl Iterator<Item = PathBuf> {
    system::loaded().into_iter().filter(move |path| name_of(path).starts_with(stem))
}

/// Each name in each directory. An empty one stands for the loader's path.
fn within(directories: Vec<PathBuf>, names: &[&str]) -> impl Iterator<Item = PathBuf> {
    directories.into_iter().flat_map(move |it| names.iter().map(move |name| it.join(name)))
}

/// Spack gives each package a prefix `NAME-VERSION-HASH`, beside those of the others.
fn beside_in_spack(library: &Path) -> Option<Vec<PathBuf>> {
    let prefix = library.parent()?.parent()?;
    let stem = format!("rocprofiler-sdk-{}-", name_of(prefix).rsplit('-').nth(1)?);
    let siblings = prefix.parent()?.read_dir().ok()?.flatten().map(|entry| entry.path());
    let sdks = siblings.filter(|path| name_of(path).starts_with(&stem));
    Some(sdks.flat_map(|path| ["lib", "lib64"].map(|it| path.join(it))).collect())
}

/// For the ROCm to which a library belongs. That of another one might not fit its runtimes, so no
/// system directory is guessed. AMD's wheels have only the names with versions.
pub fn rocprofiler(library: Option<PathBuf>) -> Vec<PathBuf> {
    const NAMES: [&str; 3] =
        ["librocprofiler-sdk.so", "librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0"];
    let real = library.as_ref().and_then(|it| it.canonicalize().ok());
    let beside = library.iter().chain(&real).filter_map(|it| Some(it.parent()?.to_owned()));
    let of_spack = real.as_deref().and_then(beside_in_spack).unwrap_or_default();
    let directories = beside.chain(of_spack).chain([PathBuf::new()]).collect();
    let chosen = env::var_os("ROCPROFILER_REGISTER_LIBRARY").filter(|it| !it.is_empty());
    loaded(NAMES[0]).chain(chosen.map(PathBuf::from)).chain(within(directories, &NAMES)).collect()
}

/// Wheels have CUPTI beside the runtime or in a package of its own, and a toolkit among its extras.
pub fn cupti(driver_major: i32) -> Vec<PathBuf> {
    const BESIDE_RUNTIME: [&str; 4] =
        ["", "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64"];
    let names = match driver_major {
        ..13 => ["libcupti.so.12", "libcupti.so", "libcupti.so.13"],
        _ => ["libcupti.so.13", "libcupti.so.12", "libcupti.so"],
    };
    let beside = loaded("libcudart")
        .flat_map(|it| BESIDE_RUNTIME.map(|way| it.with_file_name("").join(way)));
    let homes = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os)
        .chain(["/usr/local/cuda".into()]);
    let of_homes = homes.flat_map(|home| {
        ["extras/CUPTI/lib64", "lib64", "lib"].map(|it| Path::new(&home).join(it))
    });
    let directories = beside.chain([PathBuf::new()]).chain(of_homes).collect();
    loaded("libcupti").chain(within(directories, &names)).collect()
}
