//! A recording, as far as it has been read.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use rocsys_format::recording::{self, Process, Reader, Record};

use crate::components::Components;
use crate::error::Error;
use crate::namesakes::Namesakes;

/// An open recording.
pub struct Recording {
    pub(crate) path: PathBuf,
    pub(crate) reader: Reader<BufReader<File>>,
    pub(crate) process: Process,
    pub(crate) components: Components,
    /// The functions that are known from an earlier pass, or from other ranks.
    pub(crate) namesakes: Namesakes,
}

impl Recording {
    /// Opens a recording, which may still be growing.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            let mut reader = Reader::new(BufReader::new(File::open(path)?))?;
            match reader.next_record()? {
                Some(Record::Process(process)) => {
                    let components = Components::of(&process)?;
                    let (path, namesakes) = (path.to_owned(), Namesakes::default());
                    Ok(Self { path, reader, process: *process, components, namesakes })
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

    /// Every executable and library of the run. That takes a reading of the whole recording.
    pub fn modules(self) -> Vec<recording::Module> {
        let mut modules = self.process.modules.clone();
        self.for_each(|record| {
            if let Record::Module(module) = record {
                modules.push(module);
            }
        });
        modules
    }

    /// It stops at any damage, which a pass reports.
    pub(crate) fn for_each(mut self, visit: impl FnMut(Record)) {
        std::iter::from_fn(|| self.reader.next_record().ok()?).for_each(visit);
    }

    pub(crate) fn unread_bytes(&self) -> u64 {
        self.path
            .metadata()
            .map_or(0, |metadata| metadata.len())
            .saturating_sub(self.reader.position())
    }
}
