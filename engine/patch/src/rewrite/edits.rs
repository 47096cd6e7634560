//! Changes to the original's bytes, made while they are written out.

use std::io::Write;
use std::ops::Range;

use super::Error;

#[derive(Default)]
pub struct Edits {
    /// An offset in the file, and which of `bytes` go there.
    list: Vec<(usize, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Edits {
    pub fn add(&mut self, offset: u64, bytes: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.list.push((offset as usize, start..self.bytes.len()));
    }

    /// Writes `original` with the changes, or nothing if they clash.
    pub fn write(mut self, original: &[u8], output: &mut impl Write) -> Result<(), Error> {
        self.list.sort_by_key(|(offset, _)| *offset);
        let end = self.list.iter().try_fold(0, |end, (offset, bytes)| {
            offset.checked_add(bytes.len()).filter(|_| *offset >= end)
        });
        if end.is_none_or(|end| end > original.len()) {
            return Err(Error::Malformed("its headers and code overlap"));
        }
        let mut done = 0;
        for (offset, bytes) in self.list {
            output.write_all(&original[done..offset])?;
            done = offset + bytes.len();
            output.write_all(&self.bytes[bytes])?;
        }
        Ok(output.write_all(&original[done..])?)
    }
}
