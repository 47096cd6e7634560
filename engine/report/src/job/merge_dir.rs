//! A directory through which the steps of a merge, and the processes that share it, hand on their results.
//!
//! A result is looked for only once a note has said that it is there, so no host remembers it as missing.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rocsys_format::shared_files;
use rocsys_profile::Progress;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;
use crate::external::{Table, TableWriter};
use crate::output;

/// After so long without any result, whoever has taken a task is thought to be gone.
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_PAUSE: Duration = Duration::from_millis(500);
/// Each task takes memory and descriptors, so a process does only so many at once.
const MAX_THREADS: usize = 32;
/// The results of so many ranks are read at once.
const BATCH: usize = 16;

/// Files on it appear whole or not at all.
#[derive(Debug)]
pub struct MergeDirectory {
    directory: PathBuf,
    /// This process's number among those that share it, and how many they are.
    turn: Option<(u32, u32)>,
}

fn pause(since: Instant) {
    thread::sleep((since.elapsed() / 16).clamp(Duration::from_millis(1), MAX_PAUSE));
}

impl MergeDirectory {
    /// For a merge that one process does alone. The directory may have the digests of ranks already.
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, turn: None }
    }

    /// For the process with this number among `count` that share a merge.
    pub fn shared(directory: PathBuf, number: u32, count: u32) -> Self {
        Self { directory, turn: Some((number, count)) }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.turn.is_some()
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    pub(super) fn failure(&self, source: io::Error) -> Error {
        Error::Output { path: self.directory.clone(), source }
    }

    pub(super) fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<(), Error> {
        // Or it would be made again, after the merge has removed it.
        self.directory.metadata().map_err(|error| self.failure(error))?;
        output::write(self.path(name), fill).map(drop)
    }

    pub(super) fn store(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        self.write(name, |file| Ok(serde_json::to_writer(file, value)?))
    }

    pub(super) fn load<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        let load = || Ok(serde_json::from_slice(&fs::read(self.path(name))?)?);
        load().map_err(|source| Error::Output { path: self.path(name), source })
    }

    /// Reads a file of each rank on all CPUs, a few at a time, and gives them to `add` in order.
    pub(super) fn load_each<T: DeserializeOwned + Send>(
        &self,
        ranks: &[u32],
        name: impl Fn(u32) -> String + Sync,
        mut add: impl FnMut(T),
    ) -> Result<(), Error> {
        ranks.chunks(BATCH).try_for_each(|batch| {
            let loaded = batch.par_iter().map(|&rank| self.load(&name(rank)));
            loaded.collect::<Result<Vec<T>, _>>().map(|all| all.into_iter().for_each(&mut add))
        })
    }

    pub(super) fn store_table(
        &self,
        name: &str,
        fill: impl FnOnce(&mut TableWriter<&mut BufWriter<File>>) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.write(name, |file| {
            let mut table = TableWriter::new(file);
            fill(&mut table)?;
            table.finish().map(drop)
        })
    }

    pub(super) fn table(&self, name: &str) -> io::Result<Table> {
        Table::open(&self.path(name))
    }

    /// Leaves a note for the others that share it.
    pub fn post_note(&self, name: &str, note: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        let post = || shared_files::post(&self.path(name), &serde_json::to_vec(note)?);
        if self.is_shared() { post().map_err(|error| self.failure(error)) } else { Ok(()) }
    }

    /// `None` if the merge is over, or seems to be stuck.
    pub fn await_note<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let (start, mut last_change) = (Instant::now(), None);
        let mut quiet_since = start;
        while quiet_since.elapsed() < TIMEOUT {
            if let Some(note) = shared_files::fetch(&self.path(name)).ok()? {
                return serde_json::from_slice(&note).ok();
            }
            let change = self.directory.metadata().and_then(|it| it.modified()).ok()?;
            if last_change.replace(change) != Some(change) {
                quiet_since = Instant::now();
            }
            pause(start);
        }
        None
    }

    /// Gives `work`, on the threads of the pool, the number of each of a step's tasks that nobody has
    /// taken. With `awaits`, it then waits for those that others have.
    pub(super) fn work_through(
        &self,
        step: &str,
        tasks: usize,
        awaits: bool,
        progress: &dyn Progress,
        work: &(dyn Fn(usize) + Sync),
    ) {
        // Each process starts elsewhere, and a helper stops where it meets the work of the next.
        let first = self
            .turn
            .map_or(0, |(number, count)| number as usize * tasks / count.max(number + 1) as usize);
        let (next, ended) = (AtomicUsize::new(0), |task| format!("{step}-{task}-ended"));
        let take = |task| {
            let mark = self.path(&format!("{step}-{task}-taken"));
            !self.is_shared() || shared_files::create_new(&mark).unwrap_or(false)
        };
        rayon::broadcast(|context| {
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|&turn| turn < tasks);
            let turns = turns.take(if context.index() < MAX_THREADS { tasks } else { 0 });
            for task in turns.map(|turn| (first + turn) % tasks) {
                if take(task) {
                    work(task);
                    let _ = self.post_note(&ended(task), &());
                } else if !awaits {
                    next.store(tasks, Relaxed);
                }
                progress.advance(1);
            }
        });
        for task in (0..tasks).filter(|_| awaits && self.is_shared()) {
            self.await_note(&ended(task)).unwrap_or_else(|| work(task));
        }
    }
}
