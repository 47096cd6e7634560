//! Source lines and inlined functions.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gimli::Reader;
use rocsys_patch::DebugInfo;

/// Behind a lock, because it parses each unit when that is first needed.
pub struct Dwarf(Mutex<DebugInfo>);

/// A function that is active at an address, and how far it has come.
pub struct Frame {
    /// Its name, mangled if the compiler has recorded that.
    pub symbol: Option<Vec<u8>>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Dwarf {
    pub fn new(debug_info: DebugInfo) -> Self {
        Self(Mutex::new(debug_info))
    }

    fn lock(&self) -> MutexGuard<'_, DebugInfo> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn definition(&self, address: u64) -> Option<(String, u32)> {
        self.lock().definition(address)
    }

    pub fn line_starts(&self, code: Range<u64>) -> Vec<u64> {
        let debug_info = self.lock();
        let lines = debug_info.lines().find_location_range(code.start, code.end);
        lines.into_iter().flatten().map(|(start, ..)| start).collect()
    }

    pub fn lines(&self, code: Range<u64>) -> Vec<(Range<u64>, String, u32)> {
        let debug_info = self.lock();
        let rows =
            debug_info.lines().find_location_range(code.start, code.end).into_iter().flatten();
        let known = |(start, size, it): (u64, u64, addr2line::Location<'_>)| {
            Some((
                start..start.saturating_add(size),
                it.file?.into(),
                it.line.filter(|&it| it > 0)?,
            ))
        };
        rows.filter(|row| row.1 > 0).filter_map(known).collect()
    }

    /// The innermost inlined function first.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        // addr2line looks up a range that ends one past the address.
        if address == u64::MAX {
            return Vec::new();
        }
        let debug_info = self.lock();
        let describe = |symbol, location: Option<addr2line::Location<'_>>| Frame {
            symbol,
            file: location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: location.and_then(|location| location.line).filter(|&line| line != 0),
        };
        let Some(mut frames) = debug_info.frames(address) else {
            // The lines may be readable though the names are not, as without a supplementary file.
            let location = debug_info.lines().find_location(address).ok().flatten();
            return location.map(|it| describe(None, Some(it))).into_iter().collect();
        };
        std::iter::from_fn(|| frames.next().ok()?)
            .map(|frame| {
                let symbol = frame.function.and_then(|it| Some(it.name.to_slice().ok()?.to_vec()));
                describe(symbol, frame.location)
            })
            .collect()
    }
}
