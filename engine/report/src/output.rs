//! Output files, which appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rocsys_config::{OutputNames, Settings};

use crate::error::Error;

/// Has a temporary name until it is finished, and is removed if it never is.
pub struct OutputFile {
    pub writer: BufWriter<File>,
    temporary: PathBuf,
    path: PathBuf,
}

impl OutputFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        let mut temporary = path.as_os_str().to_owned();
        // The end of a job may still be merging when its user does so too, perhaps on another host.
        temporary.push(format!(".{:08x}.partial", fastrand::u32(..)));
        let writer = BufWriter::with_capacity(1 << 16, File::create(&temporary)?);
        Ok(Self { writer, temporary: temporary.into(), path: path.to_owned() })
    }

    /// For a library that writes the file itself.
    pub fn temporary_path(&self) -> &Path {
        &self.temporary
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()?;
        fs::rename(&self.temporary, &self.path)
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}

/// The path, or the error with the path.
pub fn written(path: PathBuf, result: io::Result<()>) -> Result<PathBuf, Error> {
    match result {
        Ok(()) => Ok(path),
        Err(source) => Err(Error::Output { path, source }),
    }
}

/// Writes a whole file.
pub fn write(
    path: PathBuf,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<PathBuf, Error> {
    let result = OutputFile::create(&path)
        .and_then(|mut file| fill(&mut file.writer).and_then(|()| file.finish()));
    written(path, result)
}

/// The path of a timeline, which must not take the place of a profile's file.
pub fn timeline_path(names: &OutputNames, variant: &str) -> PathBuf {
    let registry = || rocsys_hw::registry(&Default::default(), &Default::default());
    names.timeline(variant, |stem| stem.starts_with("papi_") || registry().find(stem).is_some())
}

/// For what does not fit in memory: the directory of a recording, unless its reader cannot write there.
pub fn spill_directory(recording: &Path) -> PathBuf {
    let beside = recording.parent().map(|it| Path::new(".").join(it));
    beside.filter(|it| tempfile::tempfile_in(it).is_ok()).unwrap_or_else(std::env::temp_dir)
}

/// That of the anchor file, if OTF2 is wanted.
pub fn otf2_path(names: &OutputNames, settings: &Settings) -> Option<PathBuf> {
    settings.output.formats.has("otf2").then(|| names.file("trace", "otf2"))
}
