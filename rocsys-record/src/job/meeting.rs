//! The hidden directory in which the ranks of a job agree, and leave what the merge needs.
//!
//! It uses only the creation and renaming of files, since parallel file systems may have no locks.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{ffi::OsString, thread};

use rocsys_core::Settings;
use rustc_hash::FxBuildHasher;

use super::Rank;

const POLL: Duration = Duration::from_millis(2);
/// How long a rank waits for the first to name the directory of the outputs.
const PATIENCE: Duration = Duration::from_secs(60);
/// No rank starts so long after the one before, so such a meeting is left over from another job.
const STALE: Duration = Duration::from_secs(600);
/// The endings of the files of a rank that has come, and of one that has written its outputs.
const CAME: &str = "came";
const DONE: &str = "done";

/// One run of a job. Its ranks may run rocsys again, which makes a further meeting.
#[derive(Clone, Debug)]
pub struct Meeting(PathBuf);

/// The place of a rank in a meeting.
#[derive(Debug)]
pub struct Seat {
    /// The meeting.
    pub meeting: Meeting,
    /// The rank.
    pub rank: Rank,
    /// Whether it came before all others.
    pub is_first: bool,
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether this call has made the file.
fn create_new(path: &Path) -> io::Result<bool> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        result => result.map(|_| true),
    }
}

impl Meeting {
    /// Where the ranks meet: as much of `OUTPUT_PATH` as is the same for all.
    pub fn place(settings: &Settings) -> PathBuf {
        if !settings.job_directory.is_empty() {
            return settings.job_directory.clone().into();
        }
        let parts = Path::new(&settings.output_path).components();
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

    /// Joins the first meeting of this job in which the rank has not been, or opens one.
    pub fn attend(place: &Path, rank: &Rank) -> io::Result<Seat> {
        let job = place.join(format!(".rocsys-job-{:016x}", FxBuildHasher.hash_one(rank.key())));
        let runs = entries(&job).filter_map(|path| path.file_name()?.to_str()?.parse::<u32>().ok());
        for run in runs.min().unwrap_or(0).. {
            let meeting = Self(job.join(run.to_string()));
            let age = meeting.0.metadata().and_then(|it| it.modified()).map(|time| time.elapsed());
            if matches!(age, Ok(Ok(age)) if age > STALE) {
                continue;
            }
            fs::create_dir_all(&meeting.0)?;
            if create_new(&meeting.file(rank.number, CAME))? {
                let is_first = create_new(&meeting.0.join("opened"))?;
                return Ok(Seat { meeting, rank: rank.clone(), is_first });
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.0
    }

    fn file(&self, rank: u32, ending: &str) -> PathBuf {
        self.0.join(format!("{rank}.{ending}"))
    }

    fn files(&self, ending: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
        entries(&self.0).filter(move |path| path.extension().is_some_and(|it| it == ending))
    }

    /// Readers find all of it or nothing.
    fn publish(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let draft = path.with_extension("draft");
        fs::write(&draft, content).and_then(|()| fs::rename(draft, path))
    }

    /// How many ranks have come, and how many of them are done.
    pub fn attendance(&self) -> (usize, usize) {
        let done = self.files(DONE).count();
        (self.files(CAME).count(), done)
    }

    /// Waits until [`Meeting::attendance`] is as wanted, or has not changed for so long.
    pub fn await_attendance(&self, patience: Duration, is_wanted: impl Fn((usize, usize)) -> bool) {
        let (mut last, mut since) = (self.attendance(), Instant::now());
        while !is_wanted(last) && since.elapsed() < patience {
            thread::sleep(POLL.max(since.elapsed() / 8));
            if std::mem::replace(&mut last, self.attendance()) != last {
                since = Instant::now();
            }
        }
    }

    /// The recordings of the ranks that have begun one.
    pub fn recordings(&self) -> Vec<PathBuf> {
        let paths =
            self.files(CAME).filter_map(|path| fs::read(path).ok()).filter(|it| !it.is_empty());
        paths.map(|bytes| OsString::from_vec(bytes).into()).collect()
    }

    /// The id of the run and the directory of its outputs, once the first rank has chosen them.
    pub fn agreement(&self) -> Option<(String, PathBuf)> {
        let mut id = fs::read(self.0.join("agreed")).ok()?;
        let directory = id.split_off(id.iter().position(|&byte| byte == b'/')?);
        Some((String::from_utf8_lossy(&id).into_owned(), OsString::from_vec(directory).into()))
    }

    /// Runs `work`, unless another rank is doing so. Then that one finds out if it is needed again.
    pub fn alone<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let mark = self.0.join("merging");
        let result = create_new(&mark).is_ok_and(|is_own| is_own).then(work)?;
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

impl Seat {
    /// Gives every rank the id of the run, and the directory that `choose` gives the first.
    pub fn agree(
        &self,
        choose: impl FnOnce() -> io::Result<PathBuf>,
    ) -> io::Result<(String, PathBuf)> {
        let (meeting, start) = (&self.meeting, Instant::now());
        if self.is_first {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            let directory =
                choose().and_then(std::path::absolute).inspect_err(|_| meeting.close())?;
            let id = format!("{:x}-{:x}", now.as_nanos(), std::process::id());
            meeting.publish(
                &meeting.0.join("agreed"),
                &[id.as_bytes(), directory.as_os_str().as_bytes()].concat(),
            )?;
        }
        loop {
            match meeting.agreement() {
                Some(agreement) => return Ok(agreement),
                None if start.elapsed() > PATIENCE || !meeting.0.exists() => {
                    return Err(io::Error::other("the first rank could not create the directory"));
                }
                None => thread::sleep(POLL.max(start.elapsed() / 8)),
            }
        }
    }

    /// Tells where this rank records.
    pub fn announce(&self, recording: &Path) -> io::Result<()> {
        let path = std::path::absolute(recording)?;
        self.meeting
            .publish(&self.meeting.file(self.rank.number, CAME), path.as_os_str().as_bytes())
    }

    /// Tells that this rank has nothing more to write. Dropping the seat does that too.
    pub fn leave(&self) {
        let _ = create_new(&self.meeting.file(self.rank.number, DONE));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.leave();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_leave_while_it_closes_leave_nothing_behind() {
        let place = tempfile::tempdir().unwrap();
        for _ in 0..100 {
            let meeting = Meeting(place.path().join("job/0"));
            fs::create_dir_all(&meeting.0).unwrap();
            let leave = |rank| create_new(&meeting.file(rank, DONE));
            thread::scope(|scope| {
                scope.spawn(|| (0..200).try_for_each(|rank| leave(rank).map(drop)));
                while meeting.attendance().1 < 10 {}
                meeting.close();
            });
            assert_eq!(entries(place.path()).count(), 0);
        }
    }
}
