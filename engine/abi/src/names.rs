//! The texts of regions, counters and annotations, in the shared memory. Events carry their ids.
//!
//! ```text
//! words   | used | roots ... | record | record | ...
//! record  | four links | length, category | text, padded with zeros |      its id is its index
//! ```
//!
//! The records form a trie on the bits of their hashes. It never moves or grows a table, so any
//! thread or signal handler can add to it without a lock.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// The size of the area, unless the size of files is limited. It takes memory once it is written.
pub const MAX_AREA_BYTES: u64 = 64 << 20;
/// The longest name or text of an annotation.
pub const MAX_TEXT_BYTES: usize = 16 << 10;

const ROOT_BITS: u32 = 9;
const FIRST_RECORD: usize = 1 + (1 << ROOT_BITS);
const LINK_BITS: u32 = 2;
const LINKS: usize = 1 << LINK_BITS;

/// The area. It is valid with any contents, since the program may overwrite it.
#[derive(Clone, Copy)]
pub struct Names<'a>(pub &'a [AtomicU64]);

/// A text as words. Overlapping loads make the last, where a copy would take a call.
#[derive(Clone, Copy)]
struct Words<'a> {
    whole: &'a [[u8; 8]],
    last: u64,
}

impl<'a> Words<'a> {
    #[inline(always)]
    fn of(text: &'a [u8]) -> Self {
        let (whole, rest) = text.as_chunks();
        let byte = |index: usize| u64::from(rest[index]) << (8 * index);
        let last = match (rest.first_chunk(), rest.last_chunk()) {
            (Some(&low), Some(&high)) => {
                let [low, high] = [low, high].map(|half| u64::from(u32::from_le_bytes(half)));
                low | high << (8 * (rest.len() - 4))
            }
            _ if rest.is_empty() => 0,
            _ => byte(0) | byte(rest.len() / 2) | byte(rest.len() - 1),
        };
        Self { whole, last }
    }

    #[inline(always)]
    fn whole(self) -> impl Iterator<Item = u64> {
        self.whole.iter().map(|&bytes| u64::from_le_bytes(bytes))
    }
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

impl Names<'_> {
    /// The id of a text, which is added if it is new. `None` if the area is full.
    #[inline]
    pub fn intern(self, text: &[u8], category: u32) -> Option<u32> {
        self.look_up(text, category, || true)
    }

    /// As [`Names::intern`], but it adds nothing once this percentage of the area is in use.
    pub fn intern_up_to(self, percent: u64, text: &[u8], category: u32) -> Option<u32> {
        self.look_up(text, category, || {
            self.0[0].load(Relaxed) < self.0.len() as u64 * percent / 100
        })
    }

    #[inline(always)]
    fn look_up(self, text: &[u8], category: u32, may_add: impl Fn() -> bool) -> Option<u32> {
        let (words, header) = (Words::of(text), text.len() as u64 | u64::from(category) << 32);
        let hash = mix(words.whole().fold(header, mix), words.last);
        let (mut link, mut turns) = (1 + (hash >> (u64::BITS - ROOT_BITS)) as usize, hash);
        // Overwritten links may run in a circle.
        for _ in 0..u64::BITS {
            let id = match self.0.get(link)?.load(Acquire) {
                0 => may_add().then(|| self.add(link, header, words))??,
                id => id as usize,
            };
            if let Some([first, whole @ .., last]) =
                self.0.get(id..)?.get(LINKS..LINKS + 2 + words.whole.len())
                && (first.load(Relaxed), last.load(Relaxed)) == (header, words.last)
                && whole
                    .iter()
                    .zip(words.whole())
                    .all(|(stored, word)| stored.load(Relaxed) == word)
            {
                return Some(id as u32);
            }
            (link, turns) = (id + turns as usize % LINKS, turns >> LINK_BITS);
        }
        None
    }

    /// Returns the record that the link then leads to, which another thread may have put there.
    #[cold]
    #[inline(never)]
    fn add(self, link: usize, header: u64, words: Words<'_>) -> Option<usize> {
        let size = LINKS + 2 + words.whole.len();
        let id = FIRST_RECORD.checked_add(self.0[0].fetch_add(size as u64, Relaxed) as usize)?;
        let contents = [header].into_iter().chain(words.whole()).chain([words.last]);
        for (place, word) in self.0.get(id..)?.get(LINKS..size)?.iter().zip(contents) {
            place.store(word, Relaxed);
        }
        Some(
            self.0[link]
                .compare_exchange(0, id as u64, AcqRel, Acquire)
                .err()
                .map_or(id, |other| other as usize),
        )
    }

    /// The category of the text with this id, its length, and the words that hold it.
    pub fn get(&self, id: u32) -> Option<(u32, usize, &[AtomicU64])> {
        let record = self.0.get(id as usize + LINKS..).filter(|_| id as usize >= FIRST_RECORD)?;
        let header = record.first()?.load(Relaxed);
        let length =
            Some(header as u32 as usize).filter(|length| (1..=MAX_TEXT_BYTES).contains(length))?;
        Some(((header >> 32) as u32, length, record.get(1..=length.div_ceil(8))?))
    }

    /// The category and the bytes of the text with this id.
    #[cfg(not(guest_image))]
    pub fn read(&self, id: u32) -> Option<(u32, Vec<u8>)> {
        let (category, length, words) = self.get(id)?;
        Some((
            category,
            words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).take(length).collect(),
        ))
    }
}
