//! A recording, as far as it has been read.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use rocsys_format::recording::{self, Process, Reader, Record};

use crate::Error;
use crate::components::Components;
use crate::namesakes::Renamer;

/// An open recording.
pub struct Recording {
    pub(crate) path: PathBuf,
    pub(crate) reader: Reader<BufReader<File>>,
    pub(crate) process: Process,
    pub(crate) components: Components,
    pub(crate) renamer: Renamer,
}

impl Recording {
    /// Opens a recording, which may still be growing.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            let mut reader = Reader::new(BufReader::new(File::open(path)?))?;
            match reader.next_record()? {
                Some(Record::Process(process)) => {
                    let components = Components::of(&process)?;
                    let (path, renamer) = (path.to_owned(), Renamer::default());
                    Ok(Self { path, reader, process: *process, components, renamer })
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
            Ok(())
        });
        modules
    }

    pub(crate) fn reopen(&self) -> Result<Self, Error> {
        Ok(Self { renamer: self.renamer.restarted(), ..Self::open(&self.path)? })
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
        while let Ok(Some(mut record)) = self.reader.next_record() {
            match &mut record {
                Record::Module(module) => self.process.modules.push(module.clone()),
                Record::Functions(new) => self.renamer.rename(new, &self.process.modules),
                _ => {}
            }
            if visit(record).is_err() {
                return;
            }
        }
    }

    pub(crate) fn unread_bytes(&self) -> u64 {
        self.path
            .metadata()
            .map_or(0, |metadata| metadata.len())
            .saturating_sub(self.reader.position())
    }
}
