//! The libraries that go into the program, which rocsys carries inside itself.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;

use super::memory::anonymous_file;
use crate::measures::Needs;

static METER: &[u8] = rocsys_image::include_library!(rocsys_meter);

/// The loader opens them through these descriptors, and a debugger may want to.
pub struct Preloads {
    pub guest: File,
    pub meter: Option<File>,
    /// The timer's library, if it is hidden.
    pub timer: Option<File>,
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
        } else if needs.mappings {
            rocsys_guest::MAPPING_IMAGE
        } else {
            rocsys_guest::IMAGE
        };
        let meter = needs.meter.then_some((c"rocsys-meter", METER));
        let unpack = |(label, bytes)| {
            anonymous_file(label).and_then(|mut file| file.write_all(bytes).map(|()| file))
        };
        Ok(Self {
            guest: unpack((c"rocsys-guest", guest))?,
            meter: meter.map(unpack).transpose()?,
            timer: None,
            offered: Vec::new(),
        })
    }

    /// The guest comes first.
    pub fn paths(&self) -> io::Result<Vec<PathBuf>> {
        let files = [&self.guest].into_iter().chain(&self.meter).chain(&self.timer);
        files.map(|file| path_to(file.as_raw_fd())).collect()
    }
}
