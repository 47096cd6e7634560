//! The framing of records in a file.

use std::io::{self, ErrorKind, Read, Seek, Write};
use std::sync::Arc;

use prost::Message;

use super::Error;
use super::records::{Chunk, Record};

const MAGIC: [u8; 8] = *b"ROCSYS\r\n";
/// The format version that this release writes.
pub const VERSION: u32 = 3;
const CHUNK_HEADER_BYTES: usize = 8;
const MAX_CHUNK_BYTES: usize = 64 << 20;

/// Appends records, each with a single write.
#[derive(Debug)]
pub struct Writer<W> {
    output: W,
}

impl<W: Write> Writer<W> {
    /// Starts a recording.
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self { output })
    }

    /// Appends a record.
    pub fn append(&mut self, record: Record) -> io::Result<()> {
        self.output.write_all(&encode(record)?)
    }

    /// Appends a record that is encoded already.
    pub fn append_frozen(&mut self, record: &Frozen) -> io::Result<()> {
        self.output.write_all(&record.0)
    }
}

/// A record as a chunk of a file. A clone shares the bytes.
#[derive(Clone, Debug)]
pub struct Frozen(Arc<[u8]>);

impl Frozen {
    /// Fails if the record is too large for a chunk.
    pub fn new(record: Record) -> io::Result<Self> {
        Ok(Self(encode(record)?.into()))
    }

    /// What it takes in a file.
    pub fn bytes(&self) -> u64 {
        self.0.len() as u64
    }

    pub(super) fn thaw(&self) -> Option<Record> {
        decode(&self.0[CHUNK_HEADER_BYTES..])?.record
    }
}

fn encode(record: Record) -> io::Result<Vec<u8>> {
    if record.encoded_len() > MAX_CHUNK_BYTES {
        return Err(io::Error::other("a record is larger than 64 MiB"));
    }
    // Calls are compressed already, and the others are few.
    let is_compressible = matches!(
        record,
        Record::Samples(_)
            | Record::Metrics(_)
            | Record::Checkpoint(_)
            | Record::Code(_)
            | Record::Resources(_)
    );
    let mut content = Chunk { record: Some(record), compressed: Vec::new() };
    if is_compressible {
        let compressed = zstd::bulk::compress(&content.encode_to_vec(), 1)?;
        content = Chunk { record: None, compressed };
    }
    let length = content.encoded_len();
    let mut chunk = Vec::with_capacity(CHUNK_HEADER_BYTES + length);
    chunk.extend((length as u32).to_le_bytes());
    chunk.extend([0; 4]);
    content.encode(&mut chunk)?;
    let checksum = crc32fast::hash(&chunk[CHUNK_HEADER_BYTES..]);
    chunk[4..CHUNK_HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
    Ok(chunk)
}

fn decode(payload: &[u8]) -> Option<Chunk> {
    let chunk = Chunk::decode(payload).ok()?;
    if chunk.compressed.is_empty() {
        return Some(chunk);
    }
    Chunk::decode(inflate_within(&chunk.compressed, MAX_CHUNK_BYTES)?.as_slice()).ok()
}

/// `None` if the frame is malformed, or holds more than `limit` bytes.
pub(super) fn inflate_within(frame: &[u8], limit: usize) -> Option<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok()??;
    zstd::bulk::decompress(frame, Some(size as usize).filter(|&size| size <= limit)?).ok()
}

/// Reads records in order. The file may still be growing.
#[derive(Debug)]
pub struct Reader<R> {
    input: R,
    /// As much of the next chunk as has arrived.
    chunk: Vec<u8>,
    position: u64,
}

impl<R: Read> Reader<R> {
    /// Checks that `input` is a recording of a known version.
    pub fn new(mut input: R) -> Result<Self, Error> {
        let (mut magic, mut version) = ([0; 8], [0; 4]);
        match input.read_exact(&mut magic).and_then(|()| input.read_exact(&mut version)) {
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.into()),
            Ok(()) if magic == MAGIC => {}
            _ => return Err(Error::NotARecording),
        }
        match u32::from_le_bytes(version) {
            1..=VERSION => Ok(Self { input, chunk: Vec::new(), position: 12 }),
            other => Err(Error::UnknownVersion(other)),
        }
    }

    /// The bytes up to the end of the last record that was returned.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Reads until the chunk has `length` bytes. False if the input has run out for now.
    fn fill(&mut self, length: usize) -> io::Result<bool> {
        let missing = length.saturating_sub(self.chunk.len());
        self.input.by_ref().take(missing as u64).read_to_end(&mut self.chunk)?;
        Ok(self.chunk.len() >= length)
    }

    fn header_field(&self, index: usize) -> u32 {
        u32::from_le_bytes(self.chunk.as_chunks().0[index])
    }

    /// The next record, or `None` if no whole chunk follows yet.
    pub fn next_record(&mut self) -> Result<Option<Record>, Error> {
        while self.fill(CHUNK_HEADER_BYTES)? {
            let length = self.header_field(0) as usize;
            if length == 0 || length > MAX_CHUNK_BYTES {
                return Err(Error::Damaged("a chunk has an impossible length"));
            }
            if !self.fill(CHUNK_HEADER_BYTES + length)? {
                break;
            }
            let payload = &self.chunk[CHUNK_HEADER_BYTES..];
            if crc32fast::hash(payload) != self.header_field(1) {
                return Err(Error::Damaged("a chunk fails its checksum"));
            }
            let chunk = decode(payload).ok_or(Error::Damaged("a chunk is malformed"))?;
            self.position += self.chunk.len() as u64;
            self.chunk.clear();
            if chunk.record.is_some() {
                return Ok(chunk.record);
            }
        }
        Ok(None)
    }
}

impl<R: Read + Seek> Reader<R> {
    /// Passes over the next record, which takes this many bytes of the file.
    pub fn skip(&mut self, bytes: u32) -> io::Result<()> {
        self.input.seek_relative(i64::from(bytes) - self.chunk.len() as i64)?;
        self.chunk.clear();
        self.position += u64::from(bytes);
        Ok(())
    }
}
