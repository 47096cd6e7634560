//! The bytes of a file. They are not mapped here: a mapping faults when its file is cut.

use std::fs::File;
use std::ops::{Deref, Range};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use rocsys_patch::SharedBytes;

use crate::Error;

pub enum Contents {
    File { file: File, len: u64 },
    Memory(SharedBytes),
}

/// A part of the contents.
pub enum Part {
    Copied(Vec<u8>),
    Shared(SharedBytes, Range<usize>),
}

impl Deref for Part {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Copied(bytes) => bytes,
            Self::Shared(bytes, range) => &(**bytes).as_ref()[range.clone()],
        }
    }
}

/// Opens a regular file, without waiting if the path turns out to be a pipe.
pub fn open_regular(path: &Path) -> Option<File> {
    path.metadata().ok().filter(|metadata| metadata.is_file())?;
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

impl Contents {
    pub fn of(file: File) -> Result<Self, Error> {
        Ok(Self::File { len: file.metadata()?.len(), file })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File { len, .. } => *len,
            Self::Memory(bytes) => (**bytes).as_ref().len() as u64,
        }
    }

    /// Exactly `size` bytes. A size that the file cannot hold allocates nothing.
    pub fn read(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let end = offset.checked_add(size).filter(|&end| end <= self.len())?;
        match self {
            Self::Memory(bytes) => Some((**bytes).as_ref()[offset as usize..end as usize].to_vec()),
            Self::File { file, .. } => {
                let mut bytes = Vec::new();
                bytes.try_reserve_exact(size as usize).ok()?;
                bytes.resize(size as usize, 0);
                file.read_exact_at(&mut bytes, offset).ok()?;
                Some(bytes)
            }
        }
    }

    /// Like [`Self::read`], with no copy of a large part that is in memory already.
    pub fn part(&self, offset: u64, size: u64) -> Option<Part> {
        const MAX_COPIED_BYTES: u64 = 1 << 20;
        let end = offset.checked_add(size).filter(|&end| end <= self.len())?;
        match self {
            Self::Memory(bytes) if size > MAX_COPIED_BYTES => {
                Some(Part::Shared(bytes.clone(), offset as usize..end as usize))
            }
            _ => self.read(offset, size).map(Part::Copied),
        }
    }

    pub fn crc32(&self) -> Option<u32> {
        const CHUNK_BYTES: u64 = 1 << 16;
        let mut hasher = crc32fast::Hasher::new();
        for offset in (0..self.len()).step_by(CHUNK_BYTES as usize) {
            hasher.update(&self.read(offset, CHUNK_BYTES.min(self.len() - offset))?);
        }
        Some(hasher.finalize())
    }
}
