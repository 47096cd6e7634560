//! Keeps large files from filling the collector's memory.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{io, thread};

use memmap2::{Mmap, UncheckedAdvice};
use nix::sys::resource::{UsageWho, getrusage};

use crate::{lock, sys};

/// From this size on, files are analysed one after another, and their names are not copied.
pub const LARGE_BYTES: u64 = 32 << 20;
const MAPPED_BLOCK_BYTES: i32 = 1 << 18;
/// A reader touches tens of megabytes in the longer of these, which is for when nothing is read.
const PERIODS: [Duration; 2] = [Duration::from_millis(3), Duration::from_millis(20)];
const BUSY_FAULTS: i64 = 64;
const QUIET_TURNS: u32 = 100;
/// Freed memory is given back whenever this many pages have been touched.
const FAULTS_PER_TRIM: i64 = 4096;

/// The device, the inode and the time of its last change.
type Identity = (u64, u64, i64, i64);

static LARGE: Mutex<Vec<(Identity, Weak<Mmap>)>> = Mutex::new(Vec::new());

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino(), file.ctime(), file.ctime_nsec())
}

/// A mapped file that several owners share.
#[derive(Clone)]
pub struct Mapping(Arc<Mmap>);

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Planning leaves holes all over the heap, which the allocator would keep resident.
fn trim_heap() {
    // SAFETY: it only gives freed memory back to the kernel.
    unsafe { libc::malloc_trim(0) };
}

/// The pages stay in the kernel's cache, and come back when they are next touched.
fn release_until_dropped(mapping: &Weak<Mmap>) {
    let faults = || getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.minor_page_faults());
    let (mut trimmed_at, mut busy_at, mut quiet_turns) = (faults(), faults(), 0);
    while let Some(held) = mapping.upgrade() {
        // SAFETY: the mapping is shared and read-only, so its contents stay the file's.
        let _ = unsafe { held.unchecked_advise(UncheckedAdvice::DontNeed) };
        drop(held);
        if faults() - trimmed_at > FAULTS_PER_TRIM {
            trim_heap();
            trimmed_at = faults();
        }
        let is_busy = faults() - std::mem::replace(&mut busy_at, faults()) > BUSY_FAULTS;
        quiet_turns = if is_busy { 0 } else { QUIET_TURNS.min(quiet_turns + 1) };
        thread::sleep(PERIODS[usize::from(quiet_turns == QUIET_TURNS)]);
    }
}

impl Mapping {
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self(sys::map_file(file)?.into()))
    }

    /// That of a large file that has been analysed, so that the sampler needs no copy of its tables.
    pub fn held(file: &Metadata) -> Option<Self> {
        let large = lock(&LARGE);
        large.iter().filter(|it| it.0 == identity(file)).find_map(|it| it.1.upgrade()).map(Self)
    }

    /// Runs `analyse`. From then on, only the latest pages of a large file are resident.
    pub fn while_read<T>(&self, file: &File, analyse: impl FnOnce() -> T) -> T {
        if (self.0.len() as u64) < LARGE_BYTES {
            return analyse();
        }
        // The allocator would raise this limit with each table that is freed, and keep later ones.
        // Later threads are to fill the holes that planning leaves, and not to get arenas of their own.
        // SAFETY: they only choose where later blocks come from.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED_BLOCK_BYTES);
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
        let mapping = Arc::downgrade(&self.0);
        lock(&LARGE).extend(file.metadata().map(|file| (identity(&file), mapping.clone())));
        let _ = thread::Builder::new().spawn(move || release_until_dropped(&mapping));
        let result = analyse();
        trim_heap();
        result
    }
}
