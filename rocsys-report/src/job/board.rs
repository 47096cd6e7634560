//! A directory through which the steps of a merge, and the processes that share it, hand on their results.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use rocsys_core::Progress;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Member;
use crate::{Error, output};

/// After so long without any result, whoever has taken a task is thought to be gone.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_PAUSE: Duration = Duration::from_millis(500);

/// Work that is done once for each rank.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Digest,
    Part,
}

impl Task {
    /// The name of the last file that it writes.
    pub fn result(self, rank: u32) -> String {
        format!("{rank}.{}", if self == Self::Digest { "digest" } else { "outcome" })
    }
}

/// Files on it appear whole or not at all.
#[derive(Debug)]
pub struct Board {
    directory: PathBuf,
    /// This process's number among those that share it, and how many they are.
    turn: Option<(u32, u32)>,
}

fn pause(since: Instant) {
    thread::sleep((since.elapsed() / 16).clamp(Duration::from_millis(1), MAX_PAUSE));
}

impl Board {
    /// For a merge that one process does alone. The directory may have the digests of ranks already.
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, turn: None }
    }

    /// For the process with this number among `count` that share a merge.
    pub fn shared(directory: PathBuf, number: u32, count: u32) -> Self {
        Self { directory, turn: Some((number, count)) }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    pub(super) fn failure(&self, source: io::Error) -> Error {
        Error::Output { path: self.directory.clone(), source }
    }

    /// A line of JSON, and then the items as they are in memory.
    pub(super) fn store<T: Pod>(
        &self,
        name: &str,
        head: &(impl Serialize + ?Sized),
        items: &[T],
    ) -> Result<(), Error> {
        let fill = |file: &mut io::BufWriter<File>| {
            serde_json::to_writer(&mut *file, head)?;
            [b"\n", bytemuck::cast_slice(items)].iter().try_for_each(|bytes| file.write_all(bytes))
        };
        // Or it would be made again, after the merge has removed it.
        self.directory.metadata().map_err(|error| self.failure(error))?;
        output::write(self.path(name), fill).map(drop)
    }

    pub(super) fn load<H: DeserializeOwned, T: Pod>(
        &self,
        name: &str,
    ) -> Result<(H, Vec<T>), Error> {
        let load = || {
            let (file, mut line) = (File::open(self.path(name))?, Vec::new());
            let (length, mut file) = (file.metadata()?.len() as usize, BufReader::new(file));
            let rest = length.saturating_sub(file.read_until(b'\n', &mut line)?);
            let mut items = bytemuck::zeroed_vec(rest / size_of::<T>());
            file.read_exact(bytemuck::cast_slice_mut(&mut items))?;
            Ok((serde_json::from_slice(&line)?, items))
        };
        load().map_err(|source| Error::Output { path: self.path(name), source })
    }

    /// Leaves a note for the helpers.
    pub fn post_note(&self, name: &str, note: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        self.store::<u8>(name, note, &[])
    }

    /// `None` if the merge is over, or seems to be stuck.
    pub fn await_note<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let start = Instant::now();
        let changed = || self.directory.metadata().and_then(|it| it.modified()).ok();
        let (mut last_change, mut quiet_since) = (changed(), start);
        while quiet_since.elapsed() < PATIENCE {
            if let Ok((note, _)) = self.load::<T, u8>(name) {
                return Some(note);
            }
            if last_change.replace(changed()?) != last_change {
                quiet_since = Instant::now();
            }
            pause(start);
        }
        None
    }

    /// Whether the task is this process's to do.
    fn take(&self, task: Task, rank: u32) -> bool {
        match self.turn {
            Some(_) => File::create_new(self.path(&(task.result(rank) + "-taken"))).is_ok(),
            None if task == Task::Digest => !self.path(&task.result(rank)).exists(),
            None => {
                // It may be left from a merge of fewer ranks.
                let _ = fs::remove_file(self.path(&task.result(rank)));
                true
            }
        }
    }

    /// Gives `work`, on every thread of the pool, each member whose task nobody has taken. With
    /// `awaits`, it then waits for those that others have.
    pub(super) fn work_through(
        &self,
        task: Task,
        members: &[Member],
        awaits: bool,
        progress: &dyn Progress,
        work: &(dyn Fn(&Member) + Sync),
    ) {
        // Each process starts elsewhere, and a helper stops where it meets the work of the next.
        let first = self.turn.map_or(0, |(number, count)| {
            number as usize * members.len() / count.max(number + 1) as usize
        });
        let (next, ended) = (AtomicUsize::new(0), |member: &Member| {
            self.path(&(task.result(member.rank) + "-ended"))
        });
        rayon::broadcast(|_| {
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|&turn| turn < members.len());
            for member in turns.map(|turn| &members[(first + turn) % members.len()]) {
                if self.take(task, member.rank) {
                    work(member);
                    self.turn.map(|_| File::create(ended(member)));
                } else if !awaits {
                    next.store(members.len(), Relaxed);
                }
                progress.advance(1);
            }
        });
        let mut since = Instant::now();
        for member in members.iter().filter(|_| awaits && self.turn.is_some()) {
            while !ended(member).exists() && since.elapsed() < PATIENCE {
                pause(since);
            }
            if ended(member).exists() {
                since = Instant::now();
            } else {
                work(member);
            }
        }
    }
}
