//! The files of OTF2 3.0: chunks of one size, each with a header and then records.

use std::io::{self, Write};
use std::path::Path;

use crate::output::OutputFile;

/// No record may be longer than a chunk.
pub const EVENT_CHUNK_BYTES: usize = 1 << 20;
pub const DEFINITION_CHUNK_BYTES: usize = 4 << 20;
/// The mark of a header, and that of little-endian numbers.
pub const HEADER: [u8; 2] = [0x03, 0x42];
pub const END: [u8; 2] = [0x02, 0x01];
const HEADER_BYTES: usize = 18;
const TIMESTAMP: u8 = 5;
const TIMESTAMP_BYTES: usize = 9;

/// The fields of one record.
#[derive(Default)]
pub struct Fields(Vec<u8>);

impl Fields {
    pub fn byte(mut self, value: u8) -> Self {
        self.0.push(value);
        self
    }

    /// A number is its bytes up to the last that is not zero, after their count.
    pub fn number(mut self, value: impl Into<u64>) -> Self {
        let value = value.into();
        let length = 8 - value.leading_zeros() as usize / 8;
        self.0.push(length as u8);
        self.0.extend(&value.to_le_bytes()[..length]);
        self
    }

    pub fn undefined(self) -> Self {
        self.byte(0xff)
    }

    pub fn number_if(self, value: Option<u32>) -> Self {
        match value {
            Some(value) => self.number(value),
            None => self.undefined(),
        }
    }

    pub fn numbers(self, values: impl IntoIterator<Item = u64>) -> Self {
        values.into_iter().fold(self, Self::number)
    }

    pub fn text(mut self, text: &str) -> Self {
        self.0.extend(text.bytes().filter(|&it| it != 0));
        self.byte(0)
    }

    /// The record, with its kind and its length.
    pub fn record(self, kind: u8) -> Vec<u8> {
        let length = match self.0.len() {
            length @ ..0xff => vec![length as u8],
            length => [&[0xff][..], &(length as u64).to_le_bytes()].concat(),
        };
        [&[kind][..], &length, &self.0].concat()
    }

    /// The records of entries and exits have no length.
    pub fn bare_record(mut self, kind: u8) -> Vec<u8> {
        self.0.insert(0, kind);
        self.0
    }
}

pub struct ChunkWriter {
    file: OutputFile,
    chunk_bytes: usize,
    chunk: Vec<u8>,
    /// The events before this chunk and up to now.
    events_before: u64,
    events: u64,
    time_ns: Option<u64>,
}

impl ChunkWriter {
    pub fn create(path: &Path, chunk_bytes: usize) -> io::Result<Self> {
        let (chunk, events_before, events, time_ns) = Default::default();
        Ok(Self {
            file: OutputFile::create(path)?,
            chunk_bytes,
            chunk,
            events_before,
            events,
            time_ns,
        })
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        let [first, last] = [self.events_before + 1, self.events].map(u64::to_le_bytes);
        [&HEADER[..], &first, &last, &self.chunk]
            .iter()
            .try_for_each(|it| self.file.writer.write_all(it))?;
        self.chunk.clear();
        (self.events_before, self.time_ns) = (self.events, None);
        Ok(())
    }

    fn make_room(&mut self, bytes: usize) -> io::Result<()> {
        let room = self.chunk_bytes - HEADER_BYTES;
        if bytes + END.len() > room {
            return Err(io::Error::other("a definition is too long for OTF2"));
        }
        if self.chunk.len() + bytes + END.len() > room {
            // A zero ends a chunk.
            self.chunk.resize(room, 0);
            self.write_chunk()?;
        }
        Ok(())
    }

    pub fn definition(&mut self, record: &[u8]) -> io::Result<()> {
        self.make_room(record.len()).map(|()| self.chunk.extend(record))
    }

    /// The times must not fall.
    pub fn event(&mut self, time_ns: u64, record: &[u8]) -> io::Result<()> {
        self.make_room(TIMESTAMP_BYTES + record.len())?;
        if self.time_ns.replace(time_ns) != Some(time_ns) {
            self.chunk.push(TIMESTAMP);
            self.chunk.extend(time_ns.to_le_bytes());
        }
        self.chunk.extend(record);
        self.events += 1;
        Ok(())
    }

    /// Returns the number of events.
    pub fn finish(mut self) -> io::Result<u64> {
        self.chunk.extend(END);
        self.write_chunk()?;
        self.file.finish().map(|()| self.events)
    }
}
