//! Finds the command that is to be the collector.

use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

fn own_path() -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: the pointer is valid, and after a success it has the library's name.
    unsafe {
        (libc::dladdr(own_path as *const _, info.as_mut_ptr()) != 0).then(|| {
            OsStr::from_bytes(CStr::from_ptr(info.assume_init().dli_fname).to_bytes()).into()
        })
    }
}

/// The command of the same installation if there is one, and otherwise that on the path.
pub fn command_path() -> PathBuf {
    let near = |library: PathBuf| {
        ["rocsys", "../bin/rocsys"]
            .into_iter()
            .map(|name| library.with_file_name(name))
            .find(|path| path.is_file())
    };
    own_path().and_then(near).unwrap_or("rocsys".into())
}
