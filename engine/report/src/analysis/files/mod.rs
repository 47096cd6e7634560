//! What was done with each file, in all processes and ranks.

mod row;
mod text;

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use rocsys_format::recording::folded_path;
use rocsys_profile::table::Table;
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::row::{Caller, Ranks};
pub use self::row::{Counts, File};
pub use self::text::count_of;
use crate::analysis::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::resources::{calls_of, time_of};
use crate::run::Run;

/// One rank's work on the files that are storage.
#[derive(Clone, Serialize, Deserialize)]
pub struct OfRank {
    pub rank: u32,
    pub ns: u64,
    /// The most of that which the main thread of one process has.
    pub main_thread_ns: u64,
    pub requests: u64,
    pub bytes: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Files {
    /// `None` unless they were recorded. Once they are settled, the one with most time comes first.
    #[serde(rename = "files", skip_serializing_if = "Option::is_none")]
    all: Option<Vec<File>>,
    #[serde(rename = "io_by_rank", default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<OfRank>,
    #[serde(skip)]
    places: FxHashMap<String, usize>,
}

pub fn sum_of<'a>(files: impl IntoIterator<Item = &'a File>) -> Counts {
    let mut sum = Counts::default();
    files.into_iter().for_each(|it| sum.add(&it.counts));
    sum
}

impl Files {
    pub fn of(Run { resources, process, .. }: &Run) -> Self {
        let mut files = Self::default();
        if !resources.has_files {
            return files;
        }
        let (mut all, mut sites) =
            (vec![File::default(); resources.files.len()], FxHashMap::default());
        for it in resources.uses.values() {
            let (site, counts) = (
                sites.entry(it.call_path).or_insert_with(|| resources.site(it.call_path)),
                Counts::of(it),
            );
            let caller = Caller {
                site: site.clone(),
                calls: calls_of(it),
                bytes: counts.bytes(),
                ns: time_of(it),
            };
            all[it.file as usize].add(File { counts, call_paths: vec![caller], ..File::default() });
        }
        for (file, path) in all.iter_mut().zip(&resources.files) {
            (file.path, file.ranks) = (path.clone(), Ranks([process.rank].into()));
        }
        let (stored, main_thread_ns) =
            (sum_of(all.iter().filter(|it| it.is_stored())), resources.main_thread_ns);
        let (requests, bytes) = (stored.requests(), stored.bytes());
        files.ranks.push(OfRank {
            rank: process.rank,
            ns: stored.ns,
            main_thread_ns,
            requests,
            bytes,
        });
        files.all = Some(all);
        files.settle();
        files
    }

    pub fn are_recorded(&self) -> bool {
        self.all.is_some()
    }

    pub fn all(&self) -> &[File] {
        self.all.as_deref().unwrap_or_default()
    }

    /// Not for files that are settled.
    pub fn add(&mut self, other: Self) {
        self.ranks.extend(other.ranks);
        let Some(others) = other.all else { return };
        let all = self.all.get_or_insert_default();
        for file in others {
            let path = folded_path(&file.path, all.len(), |it| self.places.contains_key(it));
            let place = *self.places.entry(path.into()).or_insert(all.len());
            all.extend((place == all.len()).then(|| File { path: path.into(), ..File::default() }));
            all[place].add(file);
        }
    }

    fn settle(&mut self) {
        self.all.iter_mut().flatten().for_each(File::settle);
        self.all.iter_mut().for_each(|all| all.dyn_sort_by_key(|it| Reverse(it.counts.ns)));
    }
}

impl Analysis for Files {
    fn finish(&mut self, run: &Run, _: &[Totals]) {
        *self = Self::of(run);
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        self.add(other);
    }

    fn finish_job(&mut self, _: &[u32]) {
        self.settle();
    }

    fn profiles(&self, run: &Run) -> Vec<(u32, Table)> {
        Vec::from_iter(run.resources.file_table().map(|table| (run.process.pid, table)))
    }

    fn write_tables(&self, output: &mut Formatter<'_>, _: &Context) -> fmt::Result {
        self.write_table(output)
    }

    fn lines(&self, _: &Context) -> Vec<(&'static str, String)> {
        Vec::from_iter(self.are_recorded().then(|| ("Files", self.line())))
    }
}
