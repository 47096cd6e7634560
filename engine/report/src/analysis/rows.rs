//! Rows of several ranks, added up by a key.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// The rows of all ranks, in the order in which they first came.
pub struct Rows<K, T> {
    places: FxHashMap<K, usize>,
    pub rows: Vec<T>,
}

impl<K, T> Default for Rows<K, T> {
    fn default() -> Self {
        Self { places: FxHashMap::default(), rows: Vec::new() }
    }
}

impl<K: Hash + Eq, T> Rows<K, T> {
    pub fn row(&mut self, key: K, blank: impl FnOnce() -> T) -> &mut T {
        let place = *self.places.entry(key).or_insert(self.rows.len());
        self.rows.extend((place == self.rows.len()).then(blank));
        &mut self.rows[place]
    }

    pub fn get(&self, key: &K) -> Option<&T> {
        self.places.get(key).map(|&place| &self.rows[place])
    }
}
