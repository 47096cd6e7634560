//! The memory that is shared with the program.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{Whence, lseek};
use rocsys_abi::names::{MAX_AREA_BYTES, Names};
use rocsys_abi::ring::{Control, MAX_COUNTERS_BYTES, PAGE, RING_BYTES, ring_offset};

use crate::sys::{Shareable, Shared, SharedWords};

/// As many threads as Linux can have at once.
const MAX_RINGS: u64 = 1 << 22;

/// A file without a name, so that no other user can open it and nothing is left behind.
pub fn anonymous_file(label: &CStr) -> io::Result<File> {
    Ok(memfd_create(label, MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?.into())
}

pub struct Memory {
    file: File,
    control: Arc<Shared<Control>>,
    pub ring_limit: u64,
    names_bytes: u64,
    counters_bytes: u64,
    /// Mapped when it is first needed.
    names: OnceLock<Option<SharedWords>>,
}

impl Memory {
    /// With `has_counters`, each thread has room for the counters of basic blocks.
    pub fn create(use_tsc: bool, has_counters: bool) -> io::Result<Self> {
        let (largest_file, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        // One ring comes before any names.
        let spare = largest_file.saturating_sub(ring_offset(0, 0, 1)).min(largest_file / 16);
        let pages_up_to = |most: u64| spare.clamp(PAGE as u64, most) / PAGE as u64 * PAGE as u64;
        let names_bytes = pages_up_to(MAX_AREA_BYTES);
        let counters_bytes = if has_counters { pages_up_to(MAX_COUNTERS_BYTES) } else { 0 };
        let for_rings = largest_file.saturating_sub(ring_offset(names_bytes, 0, 0));
        let ring_limit = (for_rings / (RING_BYTES as u64 + counters_bytes)).clamp(1, MAX_RINGS);
        let file = anonymous_file(c"rocsys-rings")?;
        file.set_len(ring_offset(names_bytes, counters_bytes, ring_limit))?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        let control = Shared::<Control>::map(&file, 0)?;
        control.collector_pid.store(std::process::id(), Relaxed);
        control.holder_pid.store(std::process::id(), Relaxed);
        control.use_tsc.store(use_tsc.into(), Relaxed);
        control.ring_limit.store(ring_limit, Relaxed);
        control.names_bytes.store(names_bytes, Relaxed);
        control.counters_bytes.store(counters_bytes, Relaxed);
        Ok(Self {
            file,
            control: Arc::new(control),
            ring_limit,
            names_bytes,
            counters_bytes,
            names: OnceLock::new(),
        })
    }

    /// The area for names, which is empty if it cannot be mapped.
    pub fn names(&self) -> Names<'_> {
        Names(self.names.get_or_init(|| self.map_names()).as_ref().map_or(&[], SharedWords::get))
    }

    pub fn map_names(&self) -> Option<SharedWords> {
        SharedWords::map(&self.file, PAGE as u64, self.names_bytes as usize).ok()
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub fn control(&self) -> Arc<Shared<Control>> {
        self.control.clone()
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    fn offset_of(&self, index: u64) -> u64 {
        ring_offset(self.names_bytes, self.counters_bytes, index)
    }

    /// How many counters a thread has room for.
    pub fn counter_limit(&self) -> u32 {
        (self.counters_bytes / 8) as u32
    }

    /// The number and the value of each counter behind a ring that is not 0, in order. Only the
    /// pages that the thread has written are read.
    pub fn counters(&self, index: u64) -> io::Result<Vec<(usize, u64)>> {
        let (start, end) = (self.offset_of(index) + RING_BYTES as u64, self.offset_of(index + 1));
        let (mut counters, mut offset, mut page) = (Vec::new(), start, [0_u64; PAGE / 8]);
        while offset < end {
            match lseek(&self.file, offset as i64, Whence::SeekData) {
                Ok(found) if (found as u64) < end => offset = found as u64,
                Ok(_) | Err(nix::Error::ENXIO) => break,
                Err(error) => return Err(error.into()),
            }
            self.file.read_exact_at(bytemuck::cast_slice_mut(&mut page), offset)?;
            counters.extend(((offset - start) as usize / 8..).zip(page).filter(|it| it.1 != 0));
            offset += PAGE as u64;
        }
        Ok(counters)
    }

    /// Maps the place of a ring. `index` is below `ring_limit`.
    pub fn map<T: Shareable>(&self, index: u64) -> io::Result<Shared<T>> {
        Shared::map(&self.file, self.offset_of(index))
    }

    /// Frees the memory of a ring's place, except for the first `kept` bytes. It reads as zeros then.
    pub fn blank(&self, index: u64, kept: usize) -> bool {
        let mode = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        let (start, end) = (self.offset_of(index) + kept as u64, self.offset_of(index + 1));
        start == end || fallocate(&self.file, mode, start as i64, (end - start) as i64).is_ok()
    }
}
