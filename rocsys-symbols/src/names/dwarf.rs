//! Source lines and inlined functions.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use gimli::{EndianArcSlice, LittleEndian, Reader, SectionId};

use super::SourceFrame;
use crate::Image;
use crate::elf::{Elf, debug_files};

type Slice = EndianArcSlice<LittleEndian>;

/// Behind a lock, because it parses each unit when that is first needed.
pub struct Dwarf(Mutex<addr2line::Context<Slice>>);

fn load(elf: &Elf) -> gimli::Dwarf<Slice> {
    let Ok(dwarf) = gimli::Dwarf::load(|id| {
        use SectionId::*;
        // These describe variables, macros and types, and are costly to uncompress.
        let is_needless =
            matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes);
        let bytes = if is_needless { None } else { elf.named_section_data(id.name()) };
        Ok::<_, Infallible>(Slice::new(Arc::from(bytes.unwrap_or_default()), LittleEndian))
    });
    dwarf
}

impl Dwarf {
    pub fn read(image: &Image) -> Option<Self> {
        let (elf, path) = match image.elf.section(".debug_info") {
            Some(_) => (&image.elf, image.path.as_deref()),
            None => image.debug_file().map(|file| (&file.elf, Some(&*file.path)))?,
        };
        let mut dwarf = load(elf);
        if let Some(shared) = debug_files::supplementary(elf, path, &image.debug_directory) {
            dwarf.set_sup(load(&shared));
        }
        Some(Self(Mutex::new(addr2line::Context::from_dwarf(dwarf).ok()?)))
    }

    pub fn line_starts(&self, code: Range<u64>) -> Vec<u64> {
        let context = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = context.find_location_range(code.start, code.end).into_iter().flatten();
        lines.map(|(start, ..)| start).collect()
    }

    /// The innermost inlined function first.
    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        // addr2line looks up a range that ends one past the address.
        if address == u64::MAX {
            return Vec::new();
        }
        let context = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let describe = |label, location: Option<addr2line::Location<'_>>| SourceFrame {
            label,
            file: location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: location.and_then(|location| location.line).filter(|&line| line != 0),
        };
        let Ok(mut frames) = context.find_frames(address).skip_all_loads() else {
            // The lines may be readable though the names are not, as without a supplementary file.
            let location = context.find_location(address).ok().flatten();
            return location.map(|it| describe(None, Some(it))).into_iter().collect();
        };
        std::iter::from_fn(|| frames.next().ok()?)
            .map(|frame| {
                let label = (frame.function)
                    .and_then(|it| Some(rocsys_patch::plain_name(&it.name.to_slice().ok()?)));
                describe(label, frame.location)
            })
            .collect()
    }
}
