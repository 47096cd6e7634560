//! The libraries that go into the program, which rocsys carries inside itself.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;

use super::memory::anonymous_file;
use crate::measures::Needs;

/// The loader opens them through these descriptors, and a debugger may want to.
pub struct Preloads {
    files: Vec<File>,
    /// Those that the program loads by itself, if it has a use for them.
    pub offered: Vec<File>,
}

/// The directory in which another process can open the descriptors of this one. A path through
/// `/proc/self` would name the other's own.
pub fn own_descriptors() -> io::Result<PathBuf> {
    Ok(fs::canonicalize("/proc/self")?.join("fd"))
}

pub fn path_to(descriptor: RawFd) -> io::Result<PathBuf> {
    Ok(own_descriptors()?.join(descriptor.to_string()))
}

impl Preloads {
    pub fn unpack(needs: &Needs) -> io::Result<Self> {
        let guest = if needs.allocation_counting {
            rocsys_guest::COUNTING_IMAGE
        } else {
            rocsys_guest::IMAGE
        };
        let meter = needs.meter.then_some((c"rocsys-meter", rocsys_meter::IMAGE));
        let unpack = |(label, bytes)| {
            anonymous_file(label).and_then(|mut file| file.write_all(bytes).map(|()| file))
        };
        [(c"rocsys-guest", guest)]
            .into_iter()
            .chain(meter)
            .map(unpack)
            .collect::<Result<_, _>>()
            .map(|files| Self { files, offered: Vec::new() })
    }

    /// The guest comes first.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    pub fn paths(&self) -> io::Result<Vec<PathBuf>> {
        self.files.iter().map(|file| path_to(file.as_raw_fd())).collect()
    }
}
