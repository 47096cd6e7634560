//! Where the outputs of a run go.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Launch, Settings};

/// Names the outputs of one process: `<directory>/<prefix><stem>[-<pid>].<extension>`.
#[derive(Clone, Debug)]
pub struct OutputNames {
    directory: PathBuf,
    prefix: String,
    suffix: String,
    /// The process whose names these are, and its rank if it is one of a job.
    pid: u32,
    rank: Option<u32>,
    timeline: PathBuf,
}

impl OutputNames {
    /// The directory that `OUTPUT_PATH` names.
    pub fn base_directory(settings: &Settings, launch: &Launch<'_>) -> PathBuf {
        launch.expand(&settings.output.path, settings).into()
    }

    /// Creates the directory for a new run. With `TIME_OUTPUT` it is one that did not exist.
    pub fn create(settings: &Settings, launch: &Launch<'_>) -> io::Result<Self> {
        let mut directory = Self::base_directory(settings, launch);
        if settings.output.has_time {
            let time = launch.time_text(settings);
            let base = directory;
            directory = base.join(&time);
            fs::create_dir_all(directory.parent().unwrap_or(&base))?;
            let mut attempt = 1;
            while let Err(error) = fs::create_dir(&directory) {
                if error.kind() != io::ErrorKind::AlreadyExists {
                    return Err(error);
                }
                attempt += 1;
                directory = base.join(format!("{time}-{attempt}"));
            }
        }
        let names = Self::new(
            directory,
            &launch.expand(&settings.output.prefix, settings),
            settings,
            launch,
        );
        fs::create_dir_all(names.directory())?;
        Ok(names)
    }

    /// The names for a run, without its directory being created.
    pub fn planned(settings: &Settings, launch: &Launch<'_>) -> Self {
        let prefix = launch.expand(&settings.output.prefix, settings);
        Self::new(Self::base_directory(settings, launch), &prefix, settings, launch)
    }

    /// Names in a given directory. Directories in `OUTPUT_PREFIX` are taken to be part of it.
    pub fn within(directory: PathBuf, settings: &Settings, launch: &Launch<'_>) -> Self {
        let prefix = launch.expand(&settings.output.prefix, settings);
        let mut names =
            Self::new(directory, prefix.rsplit('/').next().unwrap_or(""), settings, launch);
        names.timeline = names.timeline.file_name().unwrap_or_default().into();
        names
    }

    fn new(directory: PathBuf, prefix: &str, settings: &Settings, launch: &Launch<'_>) -> Self {
        let (inner, prefix) = prefix.rsplit_once('/').unwrap_or(("", prefix));
        let dash = if prefix.ends_with(char::is_alphanumeric) { "-" } else { "" };
        Self {
            directory: directory.join(inner.trim_start_matches('/')).components().collect(),
            prefix: format!("{prefix}{dash}"),
            suffix: if settings.output.has_pid {
                format!("-{}", launch.pid)
            } else {
                String::new()
            },
            pid: launch.pid,
            rank: None,
            timeline: launch.expand(&settings.timeline.file, settings).into(),
        }
    }

    /// The names for another process of the same launch, which always end with its id.
    pub fn of_child(&self, pid: u32) -> Self {
        let rank = self.rank.map_or(String::new(), |rank| format!("-{rank}"));
        Self { suffix: format!("{rank}-{pid}"), pid, ..self.clone() }
    }

    /// The names for any process of the launch.
    pub fn of_process(&self, pid: u32) -> Self {
        if pid == self.pid { self.clone() } else { self.of_child(pid) }
    }

    /// The names for the process `pid`, which is this rank of a job. They end with the rank.
    pub fn of_rank(&self, rank: u32, pid: u32) -> Self {
        Self { suffix: format!("-{rank}"), pid, rank: Some(rank), ..self.clone() }
    }

    /// The names for what covers all ranks, which end with no number.
    pub fn of_job(&self) -> Self {
        Self { suffix: String::new(), ..self.clone() }
    }

    /// These names in another directory.
    pub fn moved_to(&self, directory: PathBuf) -> Self {
        Self { directory, ..self.clone() }
    }

    /// These names in a directory below, such as `causal`.
    pub fn below(&self, name: &str) -> Self {
        self.moved_to(self.directory.join(name))
    }

    /// The rank, if these are the names of one.
    pub fn rank(&self) -> Option<u32> {
        self.rank
    }

    /// The directory of the outputs.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The path of one output.
    pub fn file(&self, stem: &str, extension: &str) -> PathBuf {
        self.directory.join(format!("{}{stem}{}.{extension}", self.prefix, self.suffix))
    }

    /// The path of the report for browsers, which has no number in a directory of the run's own.
    pub fn page(&self, settings: &Settings) -> PathBuf {
        if settings.output.has_time {
            self.of_job().file("report", "html")
        } else {
            self.file("report", "html")
        }
    }

    /// The path of the timeline. `variant` goes after the stem of `PERFETTO_FILE`.
    /// `is_component` tells the stems that the files of profiles have.
    pub fn timeline(&self, variant: &str, is_component: impl Fn(&str) -> bool) -> PathBuf {
        let stem = self.timeline.file_stem().unwrap_or_default().to_string_lossy() + variant;
        let extension =
            self.timeline.extension().map_or("proto".into(), |text| text.to_string_lossy());
        // It must not take the place of another output.
        let is_taken = match (&*stem, &*extension) {
            ("summary" | "metadata", "json") | ("recording", "rocsys") => true,
            (_, "txt" | "json") => is_component(&stem),
            _ => false,
        };
        let stem = if is_taken { stem + "-timeline" } else { stem };
        match self.timeline.parent().filter(|parent| !parent.as_os_str().is_empty()) {
            Some(parent) => parent.join(format!("{stem}{}.{extension}", self.suffix)),
            None => self.file(&stem, &extension),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    const LAUNCH: Launch<'_> =
        Launch { name: "a%pid%.py", pid: 77, rank: 3, time: SystemTime::UNIX_EPOCH };

    #[test]
    fn the_timeline_gives_way_to_other_outputs() {
        let mut settings = Settings::default();
        settings.set("perfetto_file", "wall_clock.json").unwrap();
        let names = OutputNames::new("out".into(), "", &settings, &LAUNCH);
        assert_eq!(
            names.timeline("", |stem| stem == "wall_clock"),
            Path::new("out/wall_clock-timeline-77.json")
        );
    }

    #[test]
    fn a_name_has_the_prefix_and_the_pid() {
        let mut settings = Settings::default();
        settings.set("perfetto_file", "/elsewhere/t.pftrace").unwrap();
        let names = OutputNames::new("out".into(), "sub/run1", &settings, &LAUNCH);
        assert_eq!(names.file("wall_clock", "txt"), Path::new("out/sub/run1-wall_clock-77.txt"));
        assert_eq!(
            names.timeline("", |stem| stem == "wall_clock"),
            Path::new("/elsewhere/t-77.pftrace")
        );
    }
}
