//! Finds the recordings that a command means, and the settings that they were made with.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rayon::prelude::*;
use rocsys_config::{Launch, Settings};
use rocsys_format::recording::Process;
use rocsys_report::{Member, Recording};

use crate::error::Error;
use crate::session::Session;

fn entries(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = fs::read_dir(directory)?.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

fn recordings_among(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.retain(|path| {
        path.extension().is_some_and(|extension| extension == "rocsys") && path.is_file()
    });
    paths
}

fn job_of(path: &Path) -> Option<String> {
    Some(Recording::open(path).ok()?.process().job.as_ref()?.id.clone())
}

/// Those of each directory among or below these entries.
fn recordings_below(inside: Vec<PathBuf>) -> Vec<Vec<PathBuf>> {
    // `OUTPUT_PREFIX` and `TIME_FORMAT` may add directories.
    const MAX_DEPTH: usize = 8;
    let (mut runs, mut level) = (Vec::new(), inside);
    for _ in 0..MAX_DEPTH {
        let listings: Vec<_> = level.iter().filter_map(|path| entries(path).ok()).collect();
        // A job that another has spawned begins later, but is not the run that is meant.
        let is_searched = |path: &&PathBuf| !path.is_symlink() && !path.ends_with(SPAWNED);
        level = listings.iter().flatten().filter(is_searched).cloned().collect();
        runs.extend(listings.into_iter().map(recordings_among));
    }
    runs.retain(|run| !run.is_empty());
    runs
}

/// What the keys in the paths of its outputs stand for.
pub fn launch_of(process: &Process) -> Launch<'_> {
    let time = UNIX_EPOCH + Duration::from_nanos(process.start_unix_ns);
    Launch { name: &process.name, pid: process.pid, rank: process.rank, time }
}

/// Those of one run: a recording, those in a directory, or those of the latest run below it.
pub fn find(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    let inside = entries(path).map_err(|error| Error::Unreadable(path.to_owned(), error))?;
    let own = recordings_among(inside.clone());
    if !own.is_empty() {
        return Ok(own);
    }
    let mut runs = recordings_below(inside);
    // A copy has other times than its original, so those of files serve only if nothing can be read.
    let start = |path: &PathBuf| {
        let recorded = Recording::open(path).ok().map(|it| launch_of(it.process()).time);
        recorded.or_else(|| path.metadata().and_then(|it| it.modified()).ok())
    };
    runs.sort_by_cached_key(|run| start(&run[0]));
    let mut latest = runs.pop().ok_or_else(|| Error::NoRecording(path.to_owned()))?;
    // Each rank may have a directory of its own.
    if let Some(job) = job_of(&latest[0]).filter(|_| latest.len() == 1) {
        latest.extend(
            runs.into_iter().filter(|run| job_of(&run[0]).as_ref() == Some(&job)).flatten(),
        );
    }
    Ok(latest)
}

/// The files of causal results: this one, or those in this directory or in its `causal/`.
pub fn causal_results(path: &Path) -> Vec<PathBuf> {
    let directory = if path.ends_with("causal") { path.into() } else { path.join("causal") };
    let mut paths =
        if path.is_file() { vec![path.into()] } else { entries(&directory).unwrap_or_default() };
    paths.retain(|path| {
        path.extension().is_some_and(|it| it == "json") && path.with_extension("coz").is_file()
    });
    paths
}

/// The ranks of the job that began last, in order. A directory may have files left from another.
pub fn latest_job(paths: &[PathBuf]) -> Vec<Member> {
    let describe = |path: &PathBuf| {
        let recording = Recording::open(path).ok()?;
        let process = recording.process();
        Some((
            process.start_unix_ns,
            process.job.as_ref()?.id.clone(),
            Member { rank: process.rank, path: path.clone() },
        ))
    };
    let all: Vec<_> = paths.par_iter().filter_map(describe).collect();
    let latest = all.iter().max().map(|(_, id, _)| id.clone());
    let mut members =
        Vec::from_iter(all.into_iter().filter(|it| Some(&it.1) == latest.as_ref()).map(|it| it.2));
    members.sort();
    members.dedup_by_key(|member| member.rank);
    members
}

/// Whether it is that of a rank.
pub fn is_of_job(path: &Path) -> bool {
    job_of(path).is_some()
}

/// The directory among a job's outputs for those of the jobs that it spawns.
pub const SPAWNED: &str = "spawned";

/// The settings of a run that hold for a later report too.
pub fn inherited_settings(recording: &Recording) -> Settings {
    Settings::inherited(&recording.process().settings, &recording.process().command)
}

impl Session {
    /// Every run at or below `path`, the earliest first, each with its recordings.
    pub fn runs(&self, path: &Path) -> Result<Vec<Vec<PathBuf>>, Error> {
        if path.is_file() {
            return Ok(vec![vec![path.to_owned()]]);
        }
        let inside = entries(path).map_err(|error| Error::Unreadable(path.to_owned(), error))?;
        let (mut runs, mut faults) = (BTreeMap::<_, (u64, Vec<_>)>::new(), Vec::new());
        for path in [recordings_among(inside.clone()), recordings_below(inside).concat()].concat() {
            let Ok(recording) = Recording::open(&path).map_err(|error| faults.push(error)) else {
                continue;
            };
            let Process { job, start_unix_ns, .. } = recording.process();
            let run = job.as_ref().map(|job| job.id.clone()).ok_or(path.clone());
            runs.entry(run).or_insert((*start_unix_ns, Vec::new())).1.push(path);
        }
        let mut runs = Vec::from_iter(runs.into_values());
        runs.sort();
        if runs.is_empty() {
            Err(faults.pop().map_or(Error::NoRecording(path.into()), Error::from))
        } else {
            faults
                .iter()
                .for_each(|error| self.warn(format_args!("leaving a recording out: {error}")));
            Ok(runs.into_iter().map(|it| it.1).collect())
        }
    }

    /// The settings of a run, under those that are given now.
    pub(crate) fn settings_for(&self, recording: &Recording) -> Result<Settings, Error> {
        // A site's files are for runs, and this one has had them.
        self.without_files().settings(&inherited_settings(recording))
    }
}
