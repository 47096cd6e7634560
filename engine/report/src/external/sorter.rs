//! A merge sort whose runs go to files without names.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use bytemuck::Pod;

use super::{Table, TableWriter, merged};

const RUN_BYTES: usize = 4 << 20;
/// So many runs are merged into one of the next tier, since each takes a buffer when it is read.
const MAX_RUNS: u64 = 256;

type Stream<T> = Box<dyn Iterator<Item = io::Result<T>> + Send + Sync>;

pub struct Sorter<T> {
    directory: PathBuf,
    run_length: usize,
    run: Vec<T>,
    tiers: Vec<Option<TableWriter<File>>>,
    error: Option<io::Error>,
}

fn runs_of<T: Pod + Send + Sync>(tier: TableWriter<File>) -> io::Result<Vec<Stream<T>>> {
    let (count, table) = (tier.sections(), Table::of(tier.finish()?)?);
    (0..count).map(|run| Ok(Box::new(table.section(run)?) as _)).collect()
}

impl<T: Pod + Ord + Send + Sync> Sorter<T> {
    /// The directory is one of the outputs, since a node's own temporary files may lie in its memory.
    pub fn new(directory: PathBuf) -> Self {
        let run_length = RUN_BYTES / size_of::<T>();
        Self { directory, run_length, run: Vec::new(), tiers: Vec::new(), error: None }
    }

    /// An error is kept for [`Sorter::finish`].
    #[inline]
    pub fn push(&mut self, record: T) {
        self.run.push(record);
        if self.run.len() == self.run_length {
            let mut run = std::mem::take(&mut self.run);
            if self.error.is_none() {
                run.sort_unstable();
                self.error = self.spill(0, &mut run.iter().copied().map(Ok)).err();
            }
            run.clear();
            self.run = run;
        }
    }

    fn spill(
        &mut self,
        tier: usize,
        run: &mut dyn Iterator<Item = io::Result<T>>,
    ) -> io::Result<()> {
        self.tiers.resize_with(self.tiers.len().max(tier + 1), || None);
        let mut writer = match self.tiers[tier].take() {
            Some(writer) => writer,
            None => {
                fs::create_dir_all(&self.directory)?;
                TableWriter::new(tempfile::tempfile_in(&self.directory)?)
            }
        };
        let section = writer.sections();
        for record in run {
            writer.push(section, &record?)?;
        }
        if writer.sections() == MAX_RUNS {
            return self.spill(tier + 1, &mut merged(runs_of(writer)?));
        }
        self.tiers[tier] = Some(writer);
        Ok(())
    }

    /// All records, in order.
    pub fn finish(mut self) -> io::Result<impl Iterator<Item = io::Result<T>>> {
        self.error.map_or(Ok(()), Err)?;
        self.run.sort_unstable();
        let mut runs: Vec<Stream<T>> = vec![Box::new(self.run.into_iter().map(Ok))];
        for tier in self.tiers.into_iter().flatten() {
            runs.extend(runs_of(tier)?);
        }
        Ok(merged(runs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_out_in_order_from_several_tiers() {
        const COUNT: u64 = 7 * (2 * MAX_RUNS + 5) + 4;
        let directory = tempfile::tempdir().unwrap();
        let mut sorter = Sorter { run_length: 7, ..Sorter::new(directory.path().into()) };
        (0..COUNT).for_each(|it| sorter.push([it * 10_007 % COUNT]));
        assert_eq!(sorter.tiers.len(), 2);
        assert!(sorter.finish().unwrap().map(|it| it.unwrap()[0]).eq(0..COUNT));
        assert_eq!(fs::read_dir(directory).unwrap().count(), 0);
    }
}
