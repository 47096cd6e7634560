//! A file of records, in sections that are found by their keys.
//!
//! A record is a mask of the words that differ from those of the record before, and their
//! differences, all as varints. The file ends with the key and the offset of each section, and their count.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use prost::encoding::{decode_varint, encode_varint};
use tempfile::{SpooledData, SpooledTempFile};

const MAX_WORDS: usize = 12;
const MAX_RECORD_BYTES: usize = 2 + 10 * MAX_WORDS;
/// In a mask: the differences are from zeros, since a section starts here.
const RESTARTS: u64 = 1;
const BUFFER_BYTES: usize = 32 << 10;
/// So much of the end is kept in memory. Mostly that is all of the directory, and often the whole file.
const TAIL_BYTES: u64 = 16 << 10;

/// Records are made of whole words.
pub struct TableWriter<W> {
    output: W,
    buffer: Vec<u8>,
    written: u64,
    sections: Vec<[u64; 2]>,
    previous: [u64; MAX_WORDS],
}

impl<W: Write> TableWriter<W> {
    pub fn new(output: W) -> Self {
        let (buffer, written, sections, previous) = Default::default();
        Self { output, buffer, written, sections, previous }
    }

    /// The sections must come in the order of their keys.
    pub fn push<T: Pod>(&mut self, section: u64, record: &T) -> io::Result<()> {
        let (words, mut mask) = (bytemuck::cast_slice::<T, u64>(std::slice::from_ref(record)), 0);
        if self.sections.last().is_none_or(|&[key, _]| key != section) {
            self.sections.push([section, self.written + self.buffer.len() as u64]);
            (self.previous, mask) = ([0; MAX_WORDS], RESTARTS);
        }
        for (place, (word, previous)) in words.iter().zip(&self.previous).enumerate() {
            mask |= u64::from(word != previous) << (place + 1);
        }
        encode_varint(mask, &mut self.buffer);
        for (&word, previous) in words.iter().zip(&mut self.previous) {
            let difference = word.wrapping_sub(std::mem::replace(previous, word)) as i64;
            if difference != 0 {
                encode_varint((difference << 1 ^ difference >> 63) as u64, &mut self.buffer);
            }
        }
        if self.buffer.len() >= 4 * BUFFER_BYTES {
            self.output.write_all(&self.buffer)?;
            self.written += self.buffer.len() as u64;
            self.buffer.clear();
        }
        Ok(())
    }

    pub fn sections(&self) -> u64 {
        self.sections.len() as u64
    }

    pub fn finish(mut self) -> io::Result<W> {
        let words = self.sections.as_flattened().iter().copied().chain([self.sections()]);
        self.buffer.extend(Vec::from_iter(words.flat_map(u64::to_le_bytes)));
        self.output.write_all(&self.buffer).map(|()| self.output)
    }
}

struct Bytes {
    /// `None` if the tail is all of them.
    file: Option<File>,
    tail: Vec<u8>,
    tail_start: u64,
}

impl Bytes {
    fn read(&self, room: &mut [u8], offset: u64) -> io::Result<()> {
        let held = offset.checked_sub(self.tail_start);
        match held.and_then(|start| self.tail.get(start as usize..)?.get(..room.len())) {
            Some(bytes) => room.copy_from_slice(bytes),
            None => self
                .file
                .as_ref()
                .ok_or(io::ErrorKind::UnexpectedEof)?
                .read_exact_at(room, offset)?,
        }
        Ok(())
    }

    fn word(&self, offset: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.read(&mut bytes, offset).map(|()| u64::from_le_bytes(bytes))
    }
}

#[derive(Clone)]
pub struct Table {
    bytes: Arc<Bytes>,
    directory_start: u64,
    sections: u64,
}

impl Table {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(File::open(path)?)
    }

    pub fn of(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let tail_start = length.saturating_sub(TAIL_BYTES);
        let mut tail = vec![0; (length - tail_start) as usize];
        file.read_exact_at(&mut tail, tail_start)?;
        Self::with(Bytes { file: Some(file), tail, tail_start })
    }

    /// For one that has gone to a file only if it is large.
    pub fn of_spooled(file: SpooledTempFile) -> io::Result<Self> {
        match file.into_inner() {
            SpooledData::InMemory(it) => {
                Self::with(Bytes { file: None, tail: it.into_inner(), tail_start: 0 })
            }
            SpooledData::OnDisk(file) => Self::of(file),
        }
    }

    fn with(bytes: Bytes) -> io::Result<Self> {
        let end = (bytes.tail_start + bytes.tail.len() as u64).saturating_sub(8);
        let sections = bytes.word(end)?;
        let directory_start =
            end.checked_sub(sections.saturating_mul(16)).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self { bytes: bytes.into(), directory_start, sections })
    }

    /// How many sections have a lower key.
    fn sections_below(&self, key: u64) -> io::Result<u64> {
        let (mut low, mut high) = (0, self.sections);
        while low < high {
            let middle = low.midpoint(high);
            match self.bytes.word(self.directory_start + 16 * middle)? < key {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        Ok(low)
    }

    /// The highest key that is lower.
    pub fn key_below(&self, key: u64) -> io::Result<Option<u64>> {
        let place = self.sections_below(key)?.checked_sub(1);
        place.map(|place| self.bytes.word(self.directory_start + 16 * place)).transpose()
    }

    /// The offset of the first section whose key is not lower.
    fn offset_of(&self, key: u64) -> io::Result<u64> {
        let place = self.sections_below(key)?;
        match place < self.sections {
            true => self.bytes.word(self.directory_start + 16 * place + 8),
            false => Ok(self.directory_start),
        }
    }

    /// Those of all sections, from the highest.
    pub fn keys(&self) -> impl Iterator<Item = io::Result<u64>> {
        (0..self.sections).rev().map(|place| self.bytes.word(self.directory_start + 16 * place))
    }

    /// The records of the sections with these keys.
    pub fn read<T: Pod>(&self, keys: Range<u64>) -> io::Result<Cursor<T>> {
        let unread = self.offset_of(keys.start)?..self.offset_of(keys.end)?;
        let (bytes, record) = (self.bytes.clone(), T::zeroed());
        Ok(Cursor { bytes, unread, buffer: Vec::new(), position: 0, record })
    }

    /// One that is not there is empty.
    pub fn section<T: Pod>(&self, key: u64) -> io::Result<Cursor<T>> {
        self.read(key..key + 1)
    }
}

pub struct Cursor<T> {
    bytes: Arc<Bytes>,
    unread: Range<u64>,
    buffer: Vec<u8>,
    position: usize,
    record: T,
}

impl<T: Pod> Cursor<T> {
    fn advance(&mut self) -> io::Result<Option<T>> {
        if self.buffer.len() - self.position < MAX_RECORD_BYTES && !self.unread.is_empty() {
            self.buffer.drain(..std::mem::take(&mut self.position));
            let more = (self.unread.end - self.unread.start).min(BUFFER_BYTES as u64);
            let kept = self.buffer.len();
            self.buffer.resize(kept + more as usize, 0);
            self.bytes.read(&mut self.buffer[kept..], self.unread.start)?;
            self.unread.start += more;
        }
        let mut rest = &self.buffer[self.position..];
        if rest.is_empty() {
            return Ok(None);
        }
        let mask = decode_varint(&mut rest)?;
        if mask & RESTARTS != 0 {
            self.record = T::zeroed();
        }
        let words = bytemuck::cast_slice_mut::<T, u64>(std::slice::from_mut(&mut self.record));
        for (place, word) in words.iter_mut().enumerate() {
            if mask >> (place + 1) & 1 != 0 {
                let code = decode_varint(&mut rest)?;
                *word = word.wrapping_add(code >> 1 ^ (code & 1).wrapping_neg());
            }
        }
        self.position = self.buffer.len() - rest.len();
        Ok(Some(self.record))
    }
}

impl<T: Pod> Iterator for Cursor<T> {
    type Item = io::Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance();
        if next.is_err() {
            (self.unread, self.position) = (0..0, self.buffer.len());
        }
        next.transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_section_gives_its_records_back() {
        let records =
            |key: u64| (0..key % 7 * 40).map(move |it| [key, u64::MAX - it * it, it << 60]);
        let mut writer = TableWriter::new(tempfile::tempfile().unwrap());
        for key in (0..6000).step_by(3) {
            records(key).for_each(|record| writer.push(key, &record).unwrap());
        }
        let table = Table::of(writer.finish().unwrap()).unwrap();
        let read = |keys| table.read::<[u64; 3]>(keys).unwrap().map(Result::unwrap);
        assert!(read(0..u64::MAX).eq((0..6000).step_by(3).flat_map(records)));
        assert!((0..6000).step_by(3).all(|key| read(key..key + 2).eq(records(key))));
        assert_eq!(read(4..6).chain(read(7000..7001)).count(), 0);
    }
}
