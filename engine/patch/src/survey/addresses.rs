//! Sets of code addresses.

use std::ops::Range;

/// A bit for each byte of a file's code. Addresses outside the code are never members.
///
/// Code sections may lie far apart, so words without a member are never written and take no memory.
pub struct AddressSet {
    start: u32,
    words: Vec<u64>,
}

impl AddressSet {
    /// The address just past `span` may be a member too.
    pub fn new(span: Range<u32>) -> Self {
        Self { start: span.start, words: vec![0; span.len() / 64 + 1] }
    }

    #[inline]
    fn place(&self, address: u32) -> (usize, u64) {
        let offset = address.wrapping_sub(self.start);
        (offset as usize / 64, 1 << (offset % 64))
    }

    #[inline]
    pub fn insert(&mut self, address: u32) {
        let (index, bit) = self.place(address);
        if let Some(word) = self.words.get_mut(index) {
            *word |= bit;
        }
    }

    #[inline]
    pub fn contains(&self, address: u32) -> bool {
        let (index, bit) = self.place(address);
        self.words.get(index).is_some_and(|word| word & bit != 0)
    }

    /// `other` must have the same span.
    pub fn add_all(&mut self, other: &Self) {
        let pairs = self.words.iter_mut().zip(&other.words);
        pairs.filter(|(_, other)| **other != 0).for_each(|(word, other)| *word |= other);
    }
}

impl Extend<u32> for AddressSet {
    fn extend<I: IntoIterator<Item = u32>>(&mut self, addresses: I) {
        addresses.into_iter().for_each(|address| self.insert(address));
    }
}
