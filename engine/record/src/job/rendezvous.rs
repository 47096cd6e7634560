//! The hidden directory in which the ranks of a job agree, and leave what the merge needs.
//!
//! It uses no locks, since parallel file systems may have none. A rank does about as many operations
//! there however large its job is; only the one that merges lists all.

use std::ffi::OsString;
use std::hash::BuildHasher;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use rocsys_config::{Ids, Settings};
use rocsys_format::shared_files::{create_directory, create_new, fetch, post};
use rustc_hash::FxBuildHasher;

use super::Rank;
use super::exit_tree::ExitTree;

const POLL: Duration = Duration::from_millis(2);
/// How long a rank waits for the first to name the directory of the outputs.
const TIMEOUT: Duration = Duration::from_secs(60);
/// No rank starts so long after the one before, so such a rendezvous is left over from another job.
const STALE: Duration = Duration::from_secs(600);
/// The endings of the files of a rank that has come, and of one that has written its outputs.
const CAME: &str = "came";
const DONE: &str = "done";

/// One run of a job. Its ranks may run rocsys again, which makes a further rendezvous.
#[derive(Clone, Debug)]
pub struct Rendezvous(PathBuf);

/// The place of a rank in a rendezvous.
#[derive(Debug)]
pub struct RankHandle {
    /// The rendezvous.
    pub rendezvous: Rendezvous,
    /// The rank.
    pub rank: Rank,
    /// Whether it came before all others.
    pub is_first: bool,
    /// The ranks that are to record.
    recorded: Ids,
    was_last: OnceLock<bool>,
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn pause(since: Instant) {
    thread::sleep(POLL.max(since.elapsed() / 8));
}

impl Rendezvous {
    /// Where the ranks meet: as much of `OUTPUT_PATH` as is the same for all.
    pub fn place(settings: &Settings) -> PathBuf {
        if !settings.job.directory.is_empty() {
            return settings.job.directory.clone().into();
        }
        let parts = Path::new(&settings.output.path).components();
        Path::new(".").join(PathBuf::from_iter(
            parts.take_while(|it| !it.as_os_str().as_bytes().contains(&b'%')),
        ))
    }

    /// All that there are in a place.
    pub fn all_in(place: &Path) -> Vec<Self> {
        let mut paths = Vec::from_iter(entries(place).flat_map(|job| entries(&job)));
        paths.sort();
        paths.into_iter().map(Self).collect()
    }

    /// Joins the first rendezvous of this job in which the rank has not been, or opens one. The ranks that
    /// are `recorded` are expected there.
    pub fn join_at(place: &Path, rank: &Rank, recorded: &Ids) -> io::Result<RankHandle> {
        let job = place.join(format!(".rocsys-job-{:016x}", FxBuildHasher.hash_one(rank.key())));
        let runs = entries(&job).filter_map(|path| path.file_name()?.to_str()?.parse::<u32>().ok());
        for run in runs.min().unwrap_or(0).. {
            let rendezvous = Self(job.join(run.to_string()));
            create_directory(&rendezvous.seats())?;
            let changed = rendezvous.seats().metadata().and_then(|it| it.modified());
            if matches!(changed.map(|time| time.elapsed()), Ok(Ok(age)) if age > STALE) {
                continue;
            }
            if create_new(&rendezvous.file(rank.number, CAME))? {
                let is_first = create_new(&rendezvous.0.join("opened"))?;
                ExitTree::new(&rendezvous.0, rank).enter()?;
                let (rank, recorded, was_last) = (rank.clone(), recorded.clone(), OnceLock::new());
                return Ok(RankHandle { rendezvous, rank, is_first, recorded, was_last });
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.0
    }

    fn seats(&self) -> PathBuf {
        self.0.join("ranks")
    }

    fn file(&self, rank: u32, ending: &str) -> PathBuf {
        self.seats().join(format!("{rank}.{ending}"))
    }

    /// How many ranks have come, and how many of them are done. It stops once more than `most` have come.
    pub fn arrivals(&self, most: usize) -> (usize, usize) {
        let (mut came, mut done) = (0, 0);
        for path in entries(&self.seats()).take(most.saturating_mul(2).saturating_add(1)) {
            *(if path.extension() == Some(CAME.as_ref()) { &mut came } else { &mut done }) += 1;
        }
        (came.max(done), done)
    }

    /// Waits until [`Rendezvous::arrivals`] is as wanted, or has not changed for so long, and returns it.
    pub fn await_arrivals(
        &self,
        most: usize,
        patience: Duration,
        is_wanted: impl Fn((usize, usize)) -> bool,
    ) -> (usize, usize) {
        let (mut last, mut since) = (self.arrivals(most), Instant::now());
        while !is_wanted(last) && since.elapsed() < patience {
            pause(since);
            if std::mem::replace(&mut last, self.arrivals(most)) != last {
                since = Instant::now();
            }
        }
        last
    }

    /// The recordings of the ranks that have begun one.
    pub fn recordings(&self) -> Vec<PathBuf> {
        let came = entries(&self.seats()).filter(|path| path.extension() == Some(CAME.as_ref()));
        came.filter_map(|path| Some(OsString::from_vec(fetch(&path).ok()??).into())).collect()
    }

    /// Runs `work` while no other rank runs any. Without `insists`, it does nothing if one does.
    pub fn alone<T>(&self, insists: bool, work: impl FnOnce() -> T) -> Option<T> {
        let (mark, start) = (self.0.join("merging"), Instant::now());
        while !create_new(&mark).ok()? && start.elapsed() < STALE {
            insists.then(|| pause(start))?;
        }
        let result = work();
        let _ = fs::remove_file(mark);
        Some(result)
    }

    /// Removes it, with all that is in it.
    pub fn close(&self) {
        // Ranks are still leaving, and a file that one makes meanwhile would keep the directory.
        let aside = self.0.with_extension("closed");
        let path = if fs::rename(&self.0, &aside).is_ok() { &aside } else { &self.0 };
        // One may have found the directory just before it moved.
        let _ = fs::remove_dir_all(path).or_else(|_| fs::remove_dir_all(path));
        self.0.parent().map(fs::remove_dir);
    }
}

impl RankHandle {
    /// Gives every rank the id of the run, and the directory that `choose` gives the first.
    pub fn agree(
        &self,
        choose: impl FnOnce() -> io::Result<PathBuf>,
    ) -> io::Result<(String, PathBuf)> {
        let (path, start) = (self.rendezvous.0.join("agreed"), Instant::now());
        if self.is_first {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            let directory =
                choose().and_then(std::path::absolute).inspect_err(|_| self.rendezvous.close())?;
            let id = format!("{:x}-{:x}", now.as_nanos(), std::process::id());
            post(&path, &[id.as_bytes(), directory.as_os_str().as_bytes()].concat())?;
        }
        let mut id = loop {
            match fetch(&path) {
                Ok(Some(agreement)) => break agreement,
                Ok(None) if start.elapsed() < TIMEOUT => pause(start),
                _ => return Err(io::Error::other("the first rank could not create the directory")),
            }
        };
        let slash = id.iter().position(|&byte| byte == b'/').ok_or(ErrorKind::InvalidData)?;
        let directory = PathBuf::from(OsString::from_vec(id.split_off(slash)));
        // This host may remember that it was missing.
        create_directory(&directory)?;
        Ok((String::from_utf8_lossy(&id).into_owned(), directory))
    }

    /// Tells where this rank records.
    pub fn announce(&self, recording: &Path) -> io::Result<()> {
        let path = std::path::absolute(recording)?;
        post(&self.rendezvous.file(self.rank.number, CAME), path.as_os_str().as_bytes())
    }

    /// Whether no other rank has had this warning, or one that differs only in its numbers.
    pub fn is_first_to_say(&self, warning: &str) -> bool {
        let words = FxBuildHasher.hash_one(warning.replace(|it: char| it.is_ascii_digit(), ""));
        create_new(&self.rendezvous.0.join(format!("said-{words:016x}"))).unwrap_or(true)
    }

    /// Tells that this rank has nothing more to write, and returns whether it was the last of all.
    /// Unless `all_have_come`, that includes those that are still expected. Dropping the handle leaves it too.
    pub fn leave(&self, all_have_come: bool) -> bool {
        *self.was_last.get_or_init(|| {
            let _ = create_new(&self.rendezvous.file(self.rank.number, DONE));
            let is_expected = |rank| !all_have_come && self.recorded.contains(rank);
            (all_have_come || self.rank.size > 0)
                && ExitTree::new(&self.rendezvous.0, &self.rank).leave(is_expected).unwrap_or(false)
        })
    }

    /// How many ranks are to record, if that is known.
    pub fn expected(&self) -> Option<usize> {
        let size = self.rank.size;
        (size > 0).then(|| (0..size).filter(|&rank| self.recorded.contains(rank)).count())
    }
}

impl Drop for RankHandle {
    fn drop(&mut self) {
        self.leave(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_leave_while_it_closes_leave_nothing_behind() {
        let place = tempfile::tempdir().unwrap();
        for _ in 0..100 {
            let rendezvous = Rendezvous(place.path().join("job/0"));
            create_directory(&rendezvous.seats()).unwrap();
            let leave = |rank| create_new(&rendezvous.file(rank, DONE));
            thread::scope(|scope| {
                scope.spawn(|| (0..200).try_for_each(|rank| leave(rank).map(drop)));
                while rendezvous.arrivals(200).1 < 10 {}
                rendezvous.close();
            });
            assert_eq!(entries(place.path()).count(), 0);
        }
    }
}
