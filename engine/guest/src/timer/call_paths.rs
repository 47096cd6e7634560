//! Tells the call paths of a thread apart without unwinding them, for the workers of OpenMP.
//!
//! The collector unwinds each path once, and says where its return addresses lie. From then on the
//! path is recognised by finding those addresses in their places.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::timer::{MAX_RETURNS, Request};

use super::libc;

pub const BUCKETS: usize = 4096;
/// Room for some ten thousand paths. Only what is used takes memory.
const WORDS: usize = 1 << 19;
/// The next entry of the bucket, the stack pointer, the id, and the number of return addresses.
const HEADER_WORDS: usize = 4;

/// A hash table whose entries follow its buckets. An entry is a header, and then pairs of a place
/// and its return address.
pub struct CallPaths {
    words: Cell<*mut u64>,
    used: Cell<usize>,
}

impl CallPaths {
    pub fn new() -> Self {
        Self { words: Cell::new(ptr::null_mut()), used: Cell::new(BUCKETS) }
    }

    pub fn words(&self) -> Option<&[Cell<u64>]> {
        if self.words.get().is_null() {
            self.words.set(libc::map_fresh(8 * WORDS)? as *mut u64);
        }
        // SAFETY: the mapping has that size, stays until `free`, and only this thread uses it.
        Some(unsafe { core::slice::from_raw_parts(self.words.get().cast(), WORDS) })
    }

    /// For the end of the thread.
    pub fn free(&self) {
        if !self.words.get().is_null() {
            // SAFETY: it was mapped with this size.
            unsafe { libc::syscall(libc::MUNMAP, self.words.replace(ptr::null_mut()), 8 * WORDS) };
        }
    }

    /// `sp` is the current stack pointer, on the thread's own stack.
    pub fn find(words: &[Cell<u64>], bucket: usize, sp: u64) -> Option<u32> {
        let holds = |[place, address]: &[Cell<u64>; 2]| {
            // SAFETY: `add` has checked that the place lies between `sp` and the top of that stack.
            unsafe { ptr::read_volatile(place.get() as *const u64) == address.get() }
        };
        let mut entry = words[bucket].get() as usize;
        while entry != 0 {
            let ([next, own_sp, id, count], rest) = words.get(entry..)?.split_first_chunk()?;
            let returns = rest.as_chunks().0.get(..count.get() as usize)?;
            if own_sp.get() == sp && returns.iter().all(holds) {
                return Some(id.get() as u32);
            }
            entry = next.get() as usize;
        }
        None
    }

    pub fn has_room(&self) -> bool {
        self.used.get() + HEADER_WORDS + 2 * MAX_RETURNS <= WORDS
    }

    /// `stack` is from the stack pointer to the top. Returns the id.
    pub fn add(
        &self,
        words: &[Cell<u64>],
        bucket: usize,
        stack: [u64; 2],
        answer: &Request,
    ) -> u32 {
        let (entry, id) = (self.used.get(), answer.path.load(Relaxed));
        let returns = answer.returns.iter().take(answer.return_count.load(Relaxed) as usize);
        let returns = returns.map(|pair| pair.each_ref().map(|word| word.load(Relaxed)));
        let mut end = entry + HEADER_WORDS;
        for pair in returns.filter(|[place, _]| (stack[0]..stack[1] - 7).contains(place)) {
            words[end..].iter().zip(pair).for_each(|(word, value)| word.set(value));
            end += 2;
        }
        let count = (end - entry - HEADER_WORDS) as u64 / 2;
        let header = [words[bucket].replace(entry as u64), stack[0], id.into(), count];
        words[entry..].iter().zip(header).for_each(|(word, value)| word.set(value));
        self.used.set(end);
        id
    }
}
