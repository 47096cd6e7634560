//! Changes to the code of a running program, which the collector appends to a log in the shared
//! memory. A thread obeys them between two batches of events. A forked child inherits its place in
//! the log together with the code, so every process of an image can follow the same log.
//!
//! ```text
//! order    | length | checksum | area | serial | change ... |      the length is written last
//! change   | address | bytes, is a swap | the new bytes ... | the old bytes of a swap |
//! ```

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::ring::RING_BYTES;

/// A swap is atomic because it stays within one line of the cache.
pub const LINE_BYTES: u64 = 64;
const SWAP: u64 = 1 << 32;
const HEADER_WORDS: usize = 4;

/// A log. All zeros is an empty one.
#[repr(C)]
pub struct Log([AtomicU64; RING_BYTES / 8]);

/// Some changes that belong together.
pub struct Order<'a> {
    /// The region for new code. The order is only for processes that have it.
    pub area: u64,
    /// What that region holds after its header, since siblings may have others at one address.
    pub serial: u64,
    /// Where the next order starts.
    pub end: usize,
    words: &'a [AtomicU64],
}

/// Bytes to write.
pub struct Change<'a> {
    /// Where.
    pub address: u64,
    /// How many.
    pub len: usize,
    /// The bytes, as little-endian words.
    pub after: &'a [AtomicU64],
    /// What must be there, if threads may be running these bytes. They are at most eight then.
    pub before: Option<u64>,
}

fn checksum(words: impl Iterator<Item = u64>) -> u64 {
    words.fold(1, |sum, word| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}

impl Log {
    /// The order that starts at this word, unless there is none yet or the program has overwritten it.
    pub fn order_at(&self, start: usize) -> Option<Order<'_>> {
        let length = self.0.get(start)?.load(Acquire) as usize;
        let ([_, sum, area, serial], words) =
            self.0.get(start..)?.get(..length)?.split_first_chunk::<HEADER_WORDS>()?;
        let (area, serial) = (area.load(Relaxed), serial.load(Relaxed));
        let all = [area, serial].into_iter().chain(words.iter().map(|word| word.load(Relaxed)));
        (checksum(all) == sum.load(Relaxed)).then_some(Order {
            area,
            serial,
            end: start + length,
            words,
        })
    }

    /// Writes an order at `start`. Each change is an address, the new bytes, and for a swap the old
    /// ones. Returns where the order ends, or `None` if the log is full.
    #[cfg(not(guest_image))]
    pub fn append<'a>(
        &self,
        start: usize,
        (area, serial): (u64, u64),
        changes: impl IntoIterator<Item = (u64, &'a [u8], Option<&'a [u8]>)>,
    ) -> Option<usize> {
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let mut words = vec![area, serial];
        for (address, after, before) in changes {
            words.extend([address, after.len() as u64 | before.map_or(0, |_| SWAP)]);
            words.extend(after.chunks(8).chain(before).map(word));
        }
        let ([length, sum], places) = self.0.get(start..)?.split_first_chunk()?;
        for (place, &word) in places.get(..words.len())?.iter().zip(&words) {
            place.store(word, Relaxed);
        }
        sum.store(checksum(words.iter().copied()), Relaxed);
        length.store(words.len() as u64 + 2, core::sync::atomic::Ordering::Release);
        Some(start + words.len() + 2)
    }
}

impl<'a> Iterator for Order<'a> {
    type Item = Change<'a>;

    fn next(&mut self) -> Option<Change<'a>> {
        let (address, shape) =
            (self.words.first()?.load(Relaxed), self.words.get(1)?.load(Relaxed));
        let len = shape as u32 as usize;
        let (after, mut rest) = self.words[2..].split_at_checked(len.div_ceil(8))?;
        let before =
            if shape & SWAP == 0 { None } else { Some(rest.split_off_first()?.load(Relaxed)) };
        self.words = rest;
        Some(Change { address, len, after, before })
    }
}

// SAFETY: a log consists of atomic integers, for which zero is a valid value.
#[cfg(not(guest_image))]
unsafe impl bytemuck::Zeroable for Log {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_comes_back_whole_unless_a_word_of_it_was_overwritten() {
        let log = bytemuck::zeroed_box::<Log>();
        let changes = [(7, &b"nine byte"[..], None), (99, &b"ab"[..], Some(&b"cd"[..]))];
        let end = log.append(0, (1, 2), changes).unwrap();
        let order = log.order_at(0).unwrap();
        assert_eq!((order.area, order.serial, order.end), (1, 2, end));
        let seen =
            order.map(|it| (it.address, it.len, it.after.last().unwrap().load(Relaxed), it.before));
        assert_eq!(Vec::from_iter(seen), [(7, 9, 0x65, None), (99, 2, 0x6261, Some(0x6463))]);
        assert!(log.order_at(end).is_none());
        for word in &log.0[..end] {
            word.fetch_xor(1, Relaxed);
            assert!(log.order_at(0).is_none());
            word.fetch_xor(1, Relaxed);
        }
        assert_eq!(log.append(log.0.len() - 5, (1, 2), changes), None);
    }
}
