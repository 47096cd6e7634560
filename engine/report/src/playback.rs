//! Reads a recording from its start, and gives each record to all that want it.

use rocsys_format::recording::{Error, Record};
use rocsys_profile::Progress;

use crate::index::{Indexer, Shortcuts};
use crate::recording::Recording;

pub trait Consumer {
    fn add(&mut self, record: Record) -> Result<(), Error>;

    /// No record follows.
    fn end(&mut self, damage: Option<&Error>);
}

pub struct Playback {
    recording: Recording,
    /// Writes the index, which lets a later playback have `shortcuts`.
    pub indexer: Option<Indexer>,
    shortcuts: Shortcuts,
    damage: Option<Error>,
}

impl Playback {
    pub fn new(recording: Recording) -> Self {
        Self { recording, indexer: None, shortcuts: Shortcuts::default(), damage: None }
    }

    pub fn skipping(self, shortcuts: Shortcuts) -> Self {
        Self { shortcuts, ..self }
    }

    pub fn position(&self) -> u64 {
        self.recording.reader.position()
    }

    fn next_record(&mut self) -> Result<Option<Record>, Error> {
        let start = self.position();
        if let Some((bytes, stand_in)) = self.shortcuts.take(start) {
            self.recording.reader.skip(bytes)?;
            return Ok(Some(stand_in));
        }
        let (record, end) = (self.recording.reader.next_record()?, self.position());
        if let (Some(indexer), Some(record)) = (&mut self.indexer, &record) {
            indexer.add(record, start..end, &self.recording);
        }
        Ok(record)
    }

    /// Gives the next record to `add`. False if none follows, for now or for good.
    pub fn advance(&mut self, add: impl FnOnce(Record) -> Result<(), Error>) -> bool {
        let next = self.damage.is_none().then(|| self.next_record().transpose());
        let Some(record) = next.flatten() else { return false };
        self.damage = record.and_then(add).err();
        true
    }

    /// Plays the rest, and then `last_records`, which may be missing from the file.
    pub fn finish(
        &mut self,
        consumers: &mut [&mut dyn Consumer],
        last_records: &[Record],
        (task, progress): (&str, &dyn Progress),
    ) {
        let (bytes, path) = (self.recording.unread_bytes(), self.recording.path.display());
        log::info!("{bytes} bytes of {path} are left to read");
        progress.begin(task, bytes);
        let mut add = |record| {
            let records = std::iter::repeat_n(record, consumers.len());
            // Each keeps what lies before any damage within the record.
            let results = consumers.iter_mut().zip(records).map(|(it, record)| it.add(record));
            Vec::from_iter(results).into_iter().collect()
        };
        let mut position = self.position();
        while self.advance(&mut add) {
            progress.advance(self.position() - position);
            position = self.position();
        }
        // They are not calls, so they cannot fail.
        last_records.iter().for_each(|record| _ = add(record.clone()));
        consumers.iter_mut().for_each(|it| it.end(self.damage.as_ref()));
        if let Some(indexer) = self.indexer.take() {
            indexer.finish(&self.recording);
        }
    }
}
