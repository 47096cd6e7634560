//! The files in which JIT compilers name their code, with a line `START SIZE name` for each function.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::Function;
use crate::elf::open_regular;

const MAX_LINE_BYTES: u64 = 1 << 16;

/// A `/tmp/perf-PID.map`, which may not exist yet and may still be growing.
#[derive(Debug)]
pub struct PerfMap {
    path: PathBuf,
    file: Option<File>,
    /// Where the first line starts that has not been read whole.
    offset: u64,
    /// The length of the file when it was last read.
    len: u64,
    /// By start, without overlap: the end, and the function that was last put there.
    pieces: BTreeMap<u64, (u64, Function)>,
    /// The last line, while it lacks its line end.
    unfinished: Option<(u64, Function)>,
}

/// The end of a function, and the function.
fn parse(line: &[u8]) -> Option<(u64, Function)> {
    fn number(text: &str) -> Option<(u64, &str)> {
        let (digits, rest) = text.trim_start().split_once([' ', '\t'])?;
        let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
        Some((u64::from_str_radix(digits, 16).ok()?, rest))
    }
    let line = String::from_utf8_lossy(line);
    let (start, rest) = number(&line)?;
    let (size, name) = number(rest)?;
    let label = Some(name.trim()).filter(|name| !name.is_empty() && size > 0)?.to_owned();
    Some((start.checked_add(size)?, Function::named(label, start)))
}

impl PerfMap {
    /// Reads nothing yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let (path, pieces) = (path.into(), BTreeMap::new());
        Self { path, file: None, offset: 0, len: 0, pieces, unfinished: None }
    }

    /// The function at a run-time address. If none is known, this reads what has been appended.
    /// A line without its end is not believed, since its name may be cut.
    pub fn function(&mut self, address: u64) -> Option<Function> {
        self.known(address).or_else(|| {
            self.refresh();
            self.known(address)
        })
    }

    /// Like [`Self::function`], for when the writer has ended: a last line counts without its end.
    pub fn final_function(&mut self, address: u64) -> Option<Function> {
        self.refresh();
        match &self.unfinished {
            Some((end, last)) if (last.start..*end).contains(&address) => Some(last.clone()),
            _ => self.known(address),
        }
    }

    fn known(&self, address: u64) -> Option<Function> {
        let (_, (end, function)) = self.pieces.range(..=address).next_back()?;
        (address < *end).then(|| function.clone())
    }

    /// Reads what has been appended, which may rename addresses that are already known.
    pub fn refresh(&mut self) {
        if let Some(file) = self.file.take().or_else(|| open_regular(&self.path)) {
            // After an error, what was read stays valid and the next call tries again.
            _ = self.read_appended(&file);
            self.file = Some(file);
        }
    }

    fn read_appended(&mut self, mut file: &File) -> std::io::Result<()> {
        let len = file.metadata()?.len();
        if len == self.len {
            return Ok(());
        }
        if len < self.len {
            self.offset = 0;
        }
        file.seek(SeekFrom::Start(self.offset))?;
        let mut reader = BufReader::new(file.take(len.saturating_sub(self.offset)));
        let mut line = Vec::new();
        loop {
            line.clear();
            let count = (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") && count < MAX_LINE_BYTES {
                (self.unfinished, self.len) = (parse(&line), len);
                return Ok(());
            }
            self.offset += count;
            if !line.ends_with(b"\n") {
                self.offset += reader.skip_until(b'\n')? as u64;
            }
            if let Some((end, function)) = parse(&line) {
                self.insert(end, function);
            }
        }
    }

    /// Older functions keep only what the new one leaves of them.
    fn insert(&mut self, end: u64, function: Function) {
        let start = function.start;
        if let Some((_, last)) = self.pieces.range(..end).next_back().filter(|(_, it)| it.0 > end) {
            self.pieces.insert(end, last.clone());
        }
        while let Some((&covered, _)) = self.pieces.range(start..end).next() {
            self.pieces.remove(&covered);
        }
        if let Some((_, (earlier_end, _))) = self.pieces.range_mut(..start).next_back() {
            *earlier_end = start.min(*earlier_end);
        }
        self.pieces.insert(start, (end, function));
    }
}
