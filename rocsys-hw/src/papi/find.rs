//! Where PAPI is. Its soname changes with each minor version, so directories are listed.

use std::path::{Path, PathBuf};
use std::{env, fs};

const NAME: &str = "libpapi.so";
const USUAL_DIRECTORIES: [&str; 6] = [
    "/usr/local/lib",
    "/usr/local/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
];

fn within(directory: PathBuf) -> Option<PathBuf> {
    let is_papi = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(NAME))
    };
    fs::read_dir(directory).ok()?.flatten().map(|entry| entry.path()).filter(is_papi).min()
}

/// The files to try, in order.
pub fn candidates() -> impl Iterator<Item = PathBuf> {
    let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let roots = ["PAPI_DIR", "PAPI_ROOT"].into_iter().filter_map(env::var_os);
    let own: Vec<_> =
        env::split_paths(&listed).chain(roots.map(|root| Path::new(&root).join("lib"))).collect();
    let usual = USUAL_DIRECTORIES.into_iter().map(PathBuf::from);
    own.into_iter().filter_map(within).chain([NAME.into()]).chain(usual.filter_map(within))
}
