//! A hash map that needs no allocator, and a lock that needs no library.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::{ptr, slice};

use crate::sys;

const FIRST_CAPACITY: usize = 64;

pub fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// The value is set unless the key is 0.
type Entry<V> = (u64, MaybeUninit<V>);

/// Open addressing, at most half full. No key is 0.
pub struct Map<V: 'static> {
    entries: &'static mut [Entry<V>],
    len: usize,
}

impl<V: Copy> Map<V> {
    pub const fn new() -> Self {
        Self { entries: &mut [], len: 0 }
    }

    /// Where the key is, or else where it would go.
    #[inline]
    fn place(&self, key: u64) -> Option<usize> {
        let (mask, home) = (self.entries.len().wrapping_sub(1), mix(0, key) as usize);
        let places = (0..self.entries.len()).map(|step| home.wrapping_add(step) & mask);
        places.into_iter().find(|&place| [0, key].contains(&self.entries[place].0))
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<V> {
        let (found, value) = &self.entries[self.place(key)?];
        // SAFETY: an entry with a key has a value.
        (*found != 0).then(|| unsafe { value.assume_init() })
    }

    /// `None` for lack of memory.
    #[inline]
    pub fn insert(&mut self, key: u64, value: V) -> Option<()> {
        if 2 * self.len >= self.entries.len() {
            self.grow()?;
        }
        let entry = &mut self.entries[self.place(key)?];
        self.len += usize::from(entry.0 == 0);
        *entry = (key, MaybeUninit::new(value));
        Some(())
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let capacity = (2 * self.entries.len()).max(FIRST_CAPACITY);
        let address = sys::map_private(None, capacity * size_of::<Entry<V>>()).ok()?;
        // SAFETY: the memory is new, and zeros are empty entries.
        let entries = unsafe { slice::from_raw_parts_mut(address as *mut Entry<V>, capacity) };
        let old = core::mem::replace(&mut self.entries, entries);
        for &entry in old.iter().filter(|entry| entry.0 != 0) {
            self.entries[self.place(entry.0)?] = entry;
        }
        if !old.is_empty() {
            // SAFETY: nothing refers to it any longer.
            unsafe { sys::unmap(ptr::from_mut(old).addr(), size_of_val(old)) };
        }
        Some(())
    }

    pub fn values(&self) -> impl Iterator<Item = V> {
        // SAFETY: an entry with a key has a value.
        self.entries.iter().filter(|it| it.0 != 0).map(|it| unsafe { it.1.assume_init() })
    }

    /// Forgets all, if there are more than so many.
    pub fn clear_past(&mut self, len: usize) {
        if self.len > len {
            self.entries.iter_mut().for_each(|entry| entry.0 = 0);
            self.len = 0;
        }
    }

    /// Moves later entries up, so that no search ends early at the gap.
    #[inline]
    pub fn remove(&mut self, key: u64) -> Option<V> {
        let (value, mut gap, mask) = (self.get(key)?, self.place(key)?, self.entries.len() - 1);
        let mut next = gap;
        loop {
            next = (next + 1) & mask;
            let entry = self.entries[next];
            if entry.0 == 0 {
                break;
            }
            if next.wrapping_sub(mix(0, entry.0) as usize) & mask >= next.wrapping_sub(gap) & mask {
                self.entries[gap] = entry;
                gap = next;
            }
        }
        self.entries[gap].0 = 0;
        self.len -= 1;
        Some(value)
    }
}

/// For short work that no signal handler does.
pub struct Spin<T> {
    is_taken: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time gets the value.
unsafe impl<T: Send> Sync for Spin<T> {}

impl<T> Spin<T> {
    pub const fn new(value: T) -> Self {
        Self { is_taken: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        while self.is_taken.swap(true, Acquire) {
            sys::yield_cpu();
        }
        // SAFETY: this thread has the lock.
        let result = action(unsafe { &mut *self.value.get() });
        self.is_taken.store(false, Release);
        result
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;

    #[test]
    fn it_agrees_with_the_standard_map_through_growth_and_removals() {
        let (mut map, mut peer) = (Map::new(), std::collections::BTreeMap::new());
        for turn in 1..50_000 {
            let key = 1 + mix(7, turn) % 700;
            if mix(11, turn).is_multiple_of(3) {
                assert_eq!(map.remove(key), peer.remove(&key));
            } else {
                map.insert(key, turn).unwrap();
                peer.insert(key, turn);
            }
        }
        assert!((1..=700).all(|key| map.get(key) == peer.get(&key).copied()));
    }
}
