//! The files to which every run adds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use nix::fcntl::{Flock, FlockArg};
use rocsys_config::Settings;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{Error, Ranking, Run, coz};

const MAX_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
struct Document {
    #[serde(alias = "omnitrace")]
    rocprofsys: Product,
}

#[derive(Serialize, Deserialize)]
struct Product {
    causal: Records,
}

/// As text, so that earlier runs keep the keys that rocsys does not know.
#[derive(Serialize, Deserialize)]
struct Records {
    records: Vec<Box<RawValue>>,
}

fn read_records(path: &Path) -> Result<Vec<(Box<RawValue>, Run)>, Error> {
    let read = || -> io::Result<_> {
        let (metadata, mut text) = (path.metadata()?, String::new());
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(io::Error::other("it is not a file of at most 256 MiB"));
        }
        File::open(path)?.read_to_string(&mut text)?;
        let document: Document = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let parse = |raw: Box<RawValue>| Ok(serde_json::from_str(raw.get()).map(|run| (raw, run))?);
        document.rocprofsys.causal.records.into_iter().map(parse).collect()
    };
    match read() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        result => result
            .map_err(|error| Error::Unreadable { path: path.into(), cause: error.to_string() }),
    }
}

/// The runs in a file of results, or none if there is no such file.
pub fn read_runs(path: &Path) -> Result<Vec<Run>, Error> {
    Ok(read_records(path)?.into_iter().map(|(_, run)| run).collect())
}

fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Unwritable { path: path.into(), source }
}

/// A reader finds either the earlier file or the whole new one.
fn replace(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let temporary = path.with_extension(format!("{}.partial", std::process::id()));
    let written = fs::write(&temporary, contents).and_then(|()| fs::rename(&temporary, path));
    written.inspect_err(|_| _ = fs::remove_file(&temporary)).map_err(unwritable(path))
}

/// The files of results, as one run adds to them.
pub struct Results {
    path: PathBuf,
    key: &'static str,
    is_reset_due: bool,
    /// How many experiments Coz's file has got, once it has got the run's start.
    written: Option<usize>,
}

impl Results {
    /// `path` is that of the JSON file. Returns the earlier runs too, unless they are to be replaced.
    pub fn open(path: PathBuf, settings: &Settings) -> Result<(Self, Vec<Run>), Error> {
        let (key, resets) = (settings.defaults.key(), settings.causal.file_reset);
        let mut earlier = read_runs(&path)?;
        earlier.retain(|_| !resets);
        fs::create_dir_all(path.with_file_name("")).map_err(unwritable(&path))?;
        Ok((Self { path, key, is_reset_due: resets, written: None }, earlier))
    }

    /// That of the JSON file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Goes on in a file of this run's own, for when the shared one has been damaged.
    pub fn step_aside(&mut self) {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        self.path = self.path.with_file_name(format!("{stem}-{}.json", std::process::id()));
        self.written = None;
    }

    /// Stores the run as far as it has come, and returns all that are stored.
    pub fn save(&mut self, run: &Run, is_over: bool) -> Result<Vec<Run>, Error> {
        // Ranks share the files. Some file systems have no locks, and saving matters more.
        let directory =
            File::open(self.path.with_file_name(".")).map_err(unwritable(&self.path))?;
        let _lock = Flock::lock(directory, FlockArg::LockExclusive);
        let (mut stored, coz_path) = (read_records(&self.path)?, self.path.with_extension("coz"));
        stored.retain(|(_, it)| {
            !self.is_reset_due && (it.startup_time, it.pid) != (run.startup_time, run.pid)
        });
        let (mut records, mut runs): (Vec<_>, Vec<_>) = stored.into_iter().unzip();
        let encode = || -> io::Result<_> {
            records.push(to_raw_value(run)?);
            Ok(serde_json::to_vec(&BTreeMap::from([(
                self.key,
                Product { causal: Records { records } },
            )]))?)
        };
        replace(&self.path, &encode().map_err(unwritable(&self.path))?)?;
        if std::mem::take(&mut self.is_reset_due) {
            replace(&coz_path, &[])?;
        }
        let file = File::options().create(true).append(true).open(&coz_path);
        let lines = coz::lines(run, self.written, is_over);
        file.and_then(|mut file| file.write_all(lines.as_bytes()))
            .map_err(unwritable(&coz_path))?;
        self.written = Some(run.experiments.len());
        runs.push(run.clone());
        Ok(runs)
    }
}

impl Ranking {
    /// Writes it for scripts and as a picture, beside the results at `path`. Returns the files.
    pub fn write_beside(&self, path: &Path) -> Result<Vec<PathBuf>, Error> {
        let (json, picture) = (path.with_extension("ranking.json"), path.with_extension("svg"));
        replace(
            &json,
            &serde_json::to_vec_pretty(self).map_err(io::Error::from).map_err(unwritable(&json))?,
        )?;
        let Some(curves) = self.curves() else {
            let _ = fs::remove_file(picture);
            return Ok(vec![json]);
        };
        replace(&picture, curves.as_bytes()).map(|()| vec![json, picture])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Experiment;

    #[test]
    fn runs_are_added_to_upstreams_and_each_is_stored_once() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("experiments.json");
        let record = r#"{"experiments": [], "unknown": [1.50]}"#;
        fs::write(
            &path,
            format!("\u{feff}{{\"omnitrace\": {{\"causal\": {{\"records\": [{record}]}}}}}}\r\n"),
        )
        .unwrap();
        let (mut results, earlier) = Results::open(path.clone(), &Settings::default()).unwrap();
        let mut run = Run { startup_time: 7, ..Run::default() };
        for is_over in [false, true] {
            run.experiments.push(Experiment::default());
            assert_eq!(results.save(&run, is_over).unwrap().len(), earlier.len() + 1);
        }
        assert!(fs::read_to_string(&path).unwrap().contains(record));
        let coz = fs::read_to_string(path.with_extension("coz")).unwrap();
        let words = Vec::from_iter(coz.lines().filter_map(|line| line.split('\t').next()));
        assert_eq!(words, ["startup", "experiment", "experiment", "runtime"]);

        fs::write(&path, "{").unwrap();
        assert!(matches!(results.save(&run, true), Err(Error::Unreadable { .. })));
        assert!(Results::open(path.clone(), &Settings::default()).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "{");
    }
}
