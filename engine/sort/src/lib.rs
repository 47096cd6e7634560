//! A stable sort that is compiled once.
//!
//! The standard sorts are compiled anew for each closure, which adds up to minutes of a build. These
//! sort indices through a trait object instead. They suit rows of tables, but not millions of items.

use std::cmp::Ordering;

/// As `sort_by` and `sort_by_key` of a slice.
///
/// ```
/// use rocsys_sort::DynSort;
///
/// let mut words = ["ccc", "bb", "a", "aa", "dddd", "b"];
/// words.dyn_sort_by_key(|word| word.len());
/// assert_eq!(words, ["a", "b", "bb", "aa", "ccc", "dddd"]);
/// ```
pub trait DynSort<T> {
    /// Equal items keep their order.
    fn dyn_sort_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    /// Items with equal keys keep their order.
    fn dyn_sort_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.dyn_sort_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> DynSort<T> for [T] {
    fn dyn_sort_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        let order = sorted_indices(self.len(), &mut |a, b| compare(&self[a], &self[b]));
        permute(order, &mut |a, b| self.swap(a, b));
    }
}

fn sorted_indices(count: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    order.sort_by(|&a, &b| compare(a, b));
    order
}

/// Brings the item at `order[place]` to each place, one cycle at a time.
fn permute(mut order: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..order.len() {
        let mut place = start;
        while order[place] != start {
            let next = std::mem::replace(&mut order[place], place);
            swap(place, next);
            place = next;
        }
        order[place] = place;
    }
}

#[cfg(test)]
mod tests {
    use super::DynSort;

    #[test]
    fn every_short_list_is_sorted_as_by_the_standard_library() {
        for length in 0..=5 {
            for digits in 0..5_u32.pow(length) {
                let mut own =
                    Vec::from_iter((0..length).map(|at| (digits / 5_u32.pow(at) % 5, at)));
                let mut standard = own.clone();
                own.dyn_sort_by_key(|it| it.0);
                standard.sort_by_key(|it| it.0);
                assert_eq!(own, standard);
            }
        }
    }
}
