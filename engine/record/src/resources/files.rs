//! Adds up the calls on each file, by call path.

use std::path::{Path, PathBuf};

use rocsys_abi::names::Names;
use rocsys_abi::resources::{FILE, FileEvent, Operation};
use rocsys_format::recording::{FileUse, REQUEST_BINS, Transfers, folded_path, is_storage};
use rustc_hash::FxHashMap;

use super::call_paths::UNKNOWN;

/// Past this many pairs of a file and a call path, new calls on a file go without their call paths.
const MAX_USES: usize = 200_000;
const SMALL_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Files {
    /// The number of each file in the recording and whether it is storage, by its id in events.
    by_id: FxHashMap<u32, (u32, bool)>,
    by_path: FxHashMap<String, u32>,
    unwritten: Vec<String>,
    /// Each with whether it has changed since it was written.
    uses: Vec<(FileUse, bool)>,
    places: FxHashMap<(u32, u32), usize>,
    /// The ids of the last event's file and call path, its place, and whether that file is storage.
    last: Option<((u32, u32), usize, bool)>,
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

fn add_transfer(sum: &mut Transfers, bytes: u64, ns: u64, is_random: bool) {
    let bin = REQUEST_BINS.iter().take_while(|&&least| bytes >= least).count();
    if sum.sizes.len() <= bin {
        sum.sizes.resize(bin + 1, 0);
    }
    sum.sizes[bin] += 1;
    sum.random += u64::from(is_random);
    add(&mut sum.bytes, bytes);
    add(&mut sum.ns, ns);
    add(&mut sum.small_ns, if bytes < SMALL_BYTES { ns } else { 0 });
}

/// Without `.` and doubled slashes. A `..` stays, since a symbolic link may come before it.
fn normal(path: &str) -> String {
    let normal = PathBuf::from_iter(Path::new(path).components());
    let normal = if path.ends_with('/') { normal.join("") } else { normal };
    normal.to_string_lossy().into_owned()
}

impl Files {
    fn number(&mut self, id: u32, names: Names<'_>) -> Option<(u32, bool)> {
        if let Some(&known) = self.by_id.get(&id) {
            return Some(known);
        }
        let path = normal(&String::from_utf8_lossy(&names.read(id).filter(|it| it.0 == FILE)?.1));
        let path = folded_path(&path, self.by_path.len(), |it| self.by_path.contains_key(it));
        let fresh = self.by_path.len() as u32;
        let number = *self.by_path.entry(path.into()).or_insert(fresh);
        self.unwritten.extend((number == fresh).then(|| path.into()));
        Some(*self.by_id.entry(id).or_insert((number, is_storage(path))))
    }

    fn place(&mut self, file: u32, call_path: u32) -> usize {
        let is_full = self.uses.len() >= MAX_USES && !self.places.contains_key(&(file, call_path));
        let call_path = if is_full { UNKNOWN } else { call_path };
        *self.places.entry((file, call_path)).or_insert_with(|| {
            self.uses.push((FileUse { file, call_path, ..FileUse::default() }, true));
            self.uses.len() - 1
        })
    }

    /// The event's call path is a number of the recording. Returns whether its file is storage.
    #[inline]
    pub fn add(&mut self, event: &FileEvent, ns: u64, names: Names<'_>) -> Option<bool> {
        let key = (event.file, event.call_path);
        if self.last.is_none_or(|last| last.0 != key) {
            let (file, is_stored) = self.number(event.file, names)?;
            self.last = Some((key, self.place(file, event.call_path), is_stored));
        }
        let (_, place, is_stored) = self.last?;
        let (sum, has_changed) = &mut self.uses[place];
        *has_changed = true;
        let (count, time) = match event.operation {
            operation @ (Operation::Read | Operation::RandomRead) => {
                add_transfer(&mut sum.reads, event.bytes, ns, operation == Operation::RandomRead);
                return Some(is_stored);
            }
            operation @ (Operation::Write | Operation::RandomWrite) => {
                add_transfer(&mut sum.writes, event.bytes, ns, operation == Operation::RandomWrite);
                return Some(is_stored);
            }
            Operation::Open => (&mut sum.opens, &mut sum.metadata_ns),
            Operation::Close => (&mut sum.closes, &mut sum.metadata_ns),
            Operation::Stat => (&mut sum.stats, &mut sum.metadata_ns),
            Operation::Alter => (&mut sum.alterations, &mut sum.metadata_ns),
            Operation::Miss => (&mut sum.misses, &mut sum.metadata_ns),
            Operation::Lock => (&mut sum.locks, &mut sum.metadata_ns),
            Operation::Sync => (&mut sum.syncs, &mut sum.sync_ns),
            Operation::Seek => (&mut sum.seeks, &mut sum.other_ns),
            Operation::Map => (&mut sum.mapped_bytes, &mut sum.other_ns),
        };
        add(count, if event.operation == Operation::Map { event.bytes } else { 1 });
        add(time, ns);
        Some(is_stored)
    }

    /// The new files, and the uses that have changed since the last call.
    pub fn take_records(&mut self) -> (Vec<String>, Vec<FileUse>) {
        let changed = self
            .uses
            .iter_mut()
            .filter_map(|(it, has_changed)| std::mem::take(has_changed).then(|| it.clone()));
        (std::mem::take(&mut self.unwritten), changed.collect())
    }
}
