//! Finds the last rank to leave a rendezvous, without any rank counting the others.
//!
//! The ranks are the leaves of a binary tree. Of two subtrees that finish, the first marks their
//! parent and goes, and the second finds the mark and climbs on. A rank makes four files on average.

use std::io;
use std::path::Path;

use rocsys_format::shared_files::create_new;

use super::Rank;

pub struct ExitTree<'a> {
    directory: &'a Path,
    rank: u64,
    size: u64,
}

impl<'a> ExitTree<'a> {
    pub fn new(directory: &'a Path, rank: &Rank) -> Self {
        let size = if rank.size == 0 { 1 << 32 } else { rank.size.into() };
        Self { directory, rank: rank.number.into(), size }
    }

    fn levels(&self) -> std::ops::Range<u32> {
        0..self.size.next_power_of_two().ilog2()
    }

    /// Whether this call has made the mark.
    fn mark(&self, what: &str, level: u32, node: u64) -> io::Result<bool> {
        create_new(&self.directory.join(format!("{what}-{level}-{node}")))
    }

    /// Marks the subtrees of this rank as having one.
    pub fn enter(&self) -> io::Result<()> {
        for level in self.levels() {
            if !self.mark("entered", level, self.rank >> level)? {
                break;
            }
        }
        Ok(())
    }

    /// Whether all others that have entered or are expected have left before.
    pub fn leave(&self, is_expected: impl Fn(u32) -> bool) -> io::Result<bool> {
        for level in self.levels() {
            let sibling = self.rank >> level ^ 1;
            let ranks = sibling << level..self.size.min((sibling + 1) << level);
            // Nobody expects a rank of a job whose size is unknown, so those need no search.
            let is_awaited = !ranks.is_empty()
                && (self.size < 1 << 32 && ranks.into_iter().any(|it| is_expected(it as u32))
                    || !self.mark("entered", level, sibling)?);
            if is_awaited && self.mark("left", level + 1, sibling >> 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_to_leave_wins_whoever_takes_part_and_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in (1..40).chain([300]) {
            let mut ranks = Vec::from_iter((0..size).filter(|&it| it == 0 || random.bool()));
            random.shuffle(&mut ranks);
            // Each either comes just before it leaves and is expected, or all come first.
            for (comes_late, size) in [(true, size), (false, size), (false, 1 << 32)] {
                let directory = tempfile::tempdir().unwrap();
                let of = |rank| ExitTree { directory: directory.path(), rank, size };
                ranks.iter().filter(|_| !comes_late).for_each(|&it| of(it).enter().unwrap());
                let wins = |&rank: &u64| {
                    of(rank).enter().unwrap();
                    of(rank).leave(|it| comes_late && ranks.contains(&it.into())).unwrap()
                };
                let winners = Vec::from_iter(ranks.iter().copied().filter(wins));
                assert_eq!(winners, ranks[ranks.len() - 1..]);
            }
        }
    }
}
