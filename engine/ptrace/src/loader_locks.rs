//! Tells which threads hold the locks of glibc's loader.
//!
//! Code of the program runs under them: constructors, destructors and the callbacks of
//! `dl_iterate_phdr`. Their place in `_rtld_global` varies, so they are known by their look.

use std::ops::Range;
use std::time::Duration;

use crate::Error;
use crate::deadline::Deadline;
use crate::memory::Memory;

/// How long one thread may hold a lock before we take it to be stuck.
const HOLDING: Duration = Duration::from_secs(2);
const MAX_BYTES: u64 = 1 << 16;
const RECURSIVE: u32 = libc::PTHREAD_MUTEX_RECURSIVE as u32;

/// The addresses of `_rtld_global`.
pub struct LoaderLocks(pub Range<u64>);

impl LoaderLocks {
    /// The ids are those of the program's own namespace.
    pub fn holders(&self, memory: &Memory) -> Result<Vec<u32>, Error> {
        let size = self.0.end.wrapping_sub(self.0.start).min(MAX_BYTES);
        let words: Vec<u32> = memory.values(self.0.start, size as usize / 4)?;
        let holder = |mutex: &[u32]| match *mutex {
            // The state, the depth, the owner, the users and the kind of a `pthread_mutex_t`.
            [1 | 2, 1..=u32::MAX, owner @ 1..=u32::MAX, 1, RECURSIVE] => Some(owner),
            _ => None,
        };
        Ok(words.windows(5).step_by(2).filter_map(holder).collect())
    }

    /// Waits until whoever holds a lock now has let go, since a borrowed thread would wait as long.
    pub fn await_release(&self, memory: &Memory) -> Result<(), Error> {
        let (mut holders, deadline) = (self.holders(memory)?, Deadline::new());
        while !holders.is_empty() {
            if deadline.has_waited(HOLDING) {
                return Err(memory.explain(Error::Starting(memory.id())));
            }
            deadline.pause();
            let current = self.holders(memory)?;
            holders.retain(|holder| current.contains(holder));
        }
        Ok(())
    }
}
