//! Tells a signal handler which candidate a sample belongs to: that of the innermost frame in scope.
//!
//! The collector adds each function when a sample first meets it, so the program reads neither debug
//! information nor unwind tables.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// What holds for the code from a row's address up to the next row's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The collector has yet to look at it.
    Unknown,
    /// It is out of scope, and its caller cannot be found.
    End,
    /// It belongs to the candidate with this number.
    Candidate(u32),
    /// It is out of scope, so its caller decides.
    Frame {
        /// Whether the offset counts from the frame pointer, and not from the stack pointer.
        is_from_bp: bool,
        /// Where the caller's stack pointer is, with the return address just below.
        offset: u32,
        /// How far below that the caller's frame pointer is saved, or 0 if it is unchanged.
        saved_bp: u16,
    },
}

impl Verdict {
    fn encode(self) -> u64 {
        match self {
            Self::Unknown => 0,
            Self::End => 1,
            Self::Candidate(number) => 2 | u64::from(number) << 32,
            Self::Frame { is_from_bp, offset, saved_bp } => {
                (3 + u64::from(is_from_bp)) | u64::from(saved_bp) << 16 | u64::from(offset) << 32
            }
        }
    }

    fn decode(word: u64) -> Self {
        let (high, saved_bp) = ((word >> 32) as u32, (word >> 16) as u16);
        match word as u8 {
            0 => Self::Unknown,
            2 => Self::Candidate(high),
            kind @ (3 | 4) => Self::Frame { is_from_bp: kind == 4, offset: high, saved_bp },
            _ => Self::End,
        }
    }
}

/// Two sorted tables, of which one is read while the other is written.
#[repr(C)]
pub struct Map {
    /// The number of rows, above a bit for the table.
    current: AtomicU64,
    /// The space, the address and the verdict of each row.
    tables: [[[AtomicU64; 3]; Self::MAX_ROWS]; 2],
}

impl Map {
    /// The most that it holds.
    pub const MAX_ROWS: usize = 1 << 19;

    /// Replaces all rows. They are sorted by space and address.
    pub fn publish(&self, rows: impl Iterator<Item = ((u32, u64), Verdict)>) {
        let (table, mut count) = (!self.current.load(Relaxed) & 1, 0);
        for (row, ((space, address), verdict)) in self.tables[table as usize].iter().zip(rows) {
            let words = [space.into(), address, verdict.encode()];
            row.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
            count += 1;
        }
        self.current.store(count << 1 | table, Release);
    }

    /// The verdict on an address.
    pub fn find(&self, space: u32, address: u64) -> Verdict {
        let (current, wanted) = (self.current.load(Acquire) as usize, (space.into(), address));
        let rows = self.tables[current & 1].get(..current >> 1).unwrap_or_default();
        let count =
            rows.partition_point(|row| (row[0].load(Relaxed), row[1].load(Relaxed)) <= wanted);
        let row = rows.get(count.wrapping_sub(1)).filter(|row| row[0].load(Relaxed) == wanted.0);
        row.map_or(Verdict::Unknown, |row| Verdict::decode(row[2].load(Relaxed)))
    }
}
