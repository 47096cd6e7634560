//! Works out how often each basic block has run, from the counters of a few.

use rustc_hash::FxHashMap;

use super::work::Arc;
use crate::Plan;

/// What one thread has done in one function.
#[derive(Debug, PartialEq, Eq)]
pub struct Executions {
    /// The index of the function.
    pub function: usize,
    /// The index of its first site.
    pub first_site: usize,
    /// For each of its sites: the runs of a block, or the elements of each of some instructions.
    pub counts: Vec<u64>,
}

#[derive(Default)]
struct Junction {
    /// How much more often control is known to have come than to have left.
    surplus: i128,
    /// How many of its arcs are unknown, and their places added up.
    unknown: usize,
    places: usize,
}

/// Fills in the counts of the derived arcs, from the leaves of their tree to the outside.
fn derive(arcs: &[Arc], counts: &mut [u64]) {
    let mut junctions = FxHashMap::<u32, Junction>::default();
    for (place, arc) in arcs.iter().enumerate().filter(|it| it.1.role != Arc::ELEMENTS) {
        for (number, sign) in [(arc.from, -1), (arc.to, 1)] {
            let junction = junctions.entry(number).or_default();
            if arc.role == Arc::DERIVED {
                junction.unknown += 1;
                junction.places += place;
            } else {
                junction.surplus += sign * i128::from(counts[place]);
            }
        }
    }
    let mut leaves = Vec::from_iter(junctions.keys().copied());
    while let Some(number) = leaves.pop() {
        let leaf = junctions.entry(number).or_default();
        if number == Arc::OUTSIDE || leaf.unknown != 1 {
            continue;
        }
        let Junction { surplus, places: place, .. } = std::mem::take(leaf);
        let Arc { from, to, .. } = arcs[place];
        let (other, count) = if from == number { (to, surplus) } else { (from, -surplus) };
        // A thread that a signal has ended within the function leaves one block short.
        counts[place] = count.try_into().unwrap_or(0);
        let next = junctions.entry(other).or_default();
        next.surplus += surplus;
        next.unknown -= 1;
        next.places -= place;
        leaves.push(other);
    }
}

impl Plan {
    /// Whether the site with this index counts elements, and not the runs of a block.
    pub fn counts_elements(&self, site: usize) -> bool {
        self.arcs[site].role == Arc::ELEMENTS
    }

    /// For a plan of work. `counters` has the index of a site and its counter, in order, for each
    /// that is not 0.
    pub fn executions(&self, mut counters: &[(usize, u64)]) -> Vec<Executions> {
        let mut all = Vec::new();
        while let Some(&(site, _)) = counters.first() {
            let function = self.sites[site].function;
            let is_own = |it: &&super::Site| it.function == function;
            let first_site = site - self.sites[..site].iter().rev().take_while(is_own).count();
            let end = site + self.sites[site..].iter().take_while(is_own).count();
            let (own, mut counts);
            (own, counters) = counters.split_at(counters.partition_point(|it| it.0 < end));
            counts = vec![0; end - first_site];
            own.iter().for_each(|&(site, count)| counts[site - first_site] = count);
            derive(&self.arcs[first_site..end], &mut counts);
            all.push(Executions { function: function as usize, first_site, counts });
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_with_a_branch_follows_from_three_counters() {
        // The entry, the loop's head, its conditional block, its end, and the return.
        let arcs = [(0, 1, false), (1, 2, false), (2, 2, true), (2, 1, true), (1, 0, true)].map(
            |(from, to, is_counted)| Arc {
                from,
                to,
                role: if is_counted { Arc::COUNTED } else { Arc::DERIVED },
            },
        );
        let mut counts = [0, 0, 40, 100, 3];
        derive(&arcs, &mut counts);
        assert_eq!(counts, [3, 100, 40, 100, 3]);
    }
}
