//! Where the timer's library lies if it takes all samples. It stays in `LD_PRELOAD`, so that children are sampled too, and
//! those may outlive rocsys: the loader would then complain of a path that is gone.

use std::ffi::CStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use nix::sys::statvfs::{FsFlags, statvfs};

use crate::instrument::{cache_directory, is_private};
use crate::loaded::TIMER_STEM;
use crate::memory::anonymous_file;
use crate::preloads::path_to;

pub const ANONYMOUS_NAME: &CStr = c"librocsys-timer";

pub struct Library {
    pub path: PathBuf,
    _anonymous: Option<File>,
}

fn cached(image: &[u8]) -> Option<PathBuf> {
    // `LD_PRELOAD` cannot quote its separators.
    let is_plain =
        |path: &PathBuf| !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte));
    let directory = cache_directory().filter(is_plain)?;
    DirBuilder::new().recursive(true).mode(0o700).create(&directory).ok()?;
    let is_usable = is_private(&directory.metadata().ok()?)
        && !statvfs(&directory).ok()?.flags().contains(FsFlags::ST_NOEXEC);
    let path = directory.join(format!("{TIMER_STEM}-{:08x}.so", crc32fast::hash(image)));
    let store = || {
        let mut file = tempfile::NamedTempFile::new_in(&directory).ok()?;
        // Another host may have stored it meanwhile and mapped it. On NFS, replacing it would end that one.
        file.write_all(image).ok().map(|()| file.persist_noclobber(&path))
    };
    let is_whole = || fs::read(&path).map(|bytes| bytes == image);
    match is_usable.then(is_whole)? {
        Ok(true) => return Some(path),
        Ok(false) => _ = fs::remove_file(&path),
        Err(_) => {}
    }
    store();
    is_whole().ok()?.then_some(path)
}

impl Library {
    /// In the user's cache, or else in memory for as long as rocsys runs.
    pub fn store(image: &[u8]) -> io::Result<Self> {
        if let Some(path) = cached(image) {
            return Ok(Self { path, _anonymous: None });
        }
        let mut file = anonymous_file(ANONYMOUS_NAME)?;
        file.write_all(image)?;
        Ok(Self { path: path_to(file.as_raw_fd())?, _anonymous: Some(file) })
    }
}
