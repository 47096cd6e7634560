//! A recording, as far as it has been read.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use rocsys_format::recording::{self, Process, Reader, Record};

use crate::Error;
use crate::components::Components;

/// An open recording.
pub struct Recording {
    pub(crate) path: PathBuf,
    pub(crate) reader: Reader<BufReader<File>>,
    pub(crate) process: Process,
    pub(crate) components: Components,
}

impl Recording {
    /// Opens a recording, which may still be growing.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            let mut reader = Reader::new(BufReader::new(File::open(path)?))?;
            match reader.next_record()? {
                Some(Record::Process(process)) => {
                    let components = Components::of(&process)?;
                    Ok(Self { path: path.to_owned(), reader, process: *process, components })
                }
                _ => Err(recording::Error::Damaged("it ends before it says what ran")),
            }
        };
        open().map_err(|source| Error::Recording { path: path.to_owned(), source })
    }

    /// What ran.
    pub fn process(&self) -> &Process {
        &self.process
    }

    pub(crate) fn reopen(&self) -> Result<Self, Error> {
        Self::open(&self.path)
    }

    /// The words of the readings that come with its steps.
    pub(crate) fn words(&self) -> usize {
        1 + self.components.layout.blank_readings().values.len()
    }

    /// For a further reading. It stops at any damage, which the first one has reported.
    pub(crate) fn for_each(
        mut self,
        mut visit: impl FnMut(Record) -> Result<(), recording::Error>,
    ) {
        while self
            .reader
            .next_record()
            .is_ok_and(|next| next.is_some_and(|record| visit(record).is_ok()))
        {}
    }

    pub(crate) fn unread_bytes(&self) -> u64 {
        self.path
            .metadata()
            .map_or(0, |metadata| metadata.len())
            .saturating_sub(self.reader.position())
    }
}
