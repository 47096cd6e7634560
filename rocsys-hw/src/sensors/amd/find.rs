//! Where a library of ROCm is. The number in its soname depends on who built it, so directories are listed.

use std::env;
use std::path::{Path, PathBuf};

use crate::sensors::{loader, sysfs};

const USUAL_DIRECTORIES: [&str; 5] =
    ["/usr/local/lib", "/usr/local/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];

/// The files to try, in order: what the user has chosen comes before what is merely installed.
pub fn candidates(name: &'static str) -> impl Iterator<Item = PathBuf> {
    let within = move |directory: PathBuf| sysfs::entries(&directory, name).into_iter().next();
    let root = env::var_os("ROCM_PATH").filter(|root| !root.is_empty());
    let rooted = root.map(|root| Path::new(&root).join("lib"));
    let own =
        rooted.into_iter().chain(loader::listed_directories()).chain(["/opt/rocm/lib".into()]);
    let usual = USUAL_DIRECTORIES.into_iter().map(PathBuf::from);
    own.filter_map(within).chain([name.into()]).chain(usual.filter_map(within))
}
