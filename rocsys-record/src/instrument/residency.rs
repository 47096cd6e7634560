//! Keeps the analysis of large files from filling the collector's memory.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use memmap2::{Mmap, UncheckedAdvice};

/// From this size on, files are analysed one after another.
pub const LARGE_BYTES: u64 = 32 << 20;
const PERIOD: Duration = Duration::from_millis(20);

/// A mapped file that several owners share.
#[derive(Clone)]
pub struct Mapping(Arc<Mmap>);

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Mapping {
    pub fn new(mapping: Mmap) -> Self {
        Self(mapping.into())
    }

    /// Its pages stay in the kernel's cache, and come back when they are next touched.
    fn release(&self) {
        // SAFETY: the mapping is shared and read-only, so its contents stay the file's.
        let _ = unsafe { self.0.unchecked_advise(UncheckedAdvice::DontNeed) };
    }

    /// Runs `work`, which reads all of the file, with only the latest pages of a large one resident.
    pub fn while_read<T>(&self, work: impl FnOnce() -> T) -> T {
        if (self.0.len() as u64) < LARGE_BYTES {
            return work();
        }
        let (working, finished) = mpsc::channel::<()>();
        let release_often = move || {
            while finished.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                self.release();
            }
        };
        let result = thread::scope(|scope| {
            let _ = thread::Builder::new().spawn_scoped(scope, release_often);
            let _working = working;
            work()
        });
        self.release();
        // SAFETY: it only gives freed memory back to the kernel.
        unsafe { libc::malloc_trim(0) };
        result
    }
}
