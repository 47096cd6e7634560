//! The unwind tables: `.eh_frame`, and `.debug_frame` for what that leaves out.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{
    BaseAddresses, CallFrameInstruction, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr,
    EndianSlice, FrameDescriptionEntry, LittleEndian, UnwindContext, UnwindSection, UnwindTableRow,
};
use object::LittleEndian as LE;
use object::elf::PT_GNU_EH_FRAME;
use object::read::elf::{ProgramHeader, SectionHeader};

use super::rule::Shared;
use crate::elf::{Elf, Part};
use crate::target;
use crate::x86_64::CommonUnwinder;

pub type Slice<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Eh,
    Debug,
}

#[derive(Default)]
pub struct Tables {
    pub eh: OnceLock<Option<Table>>,
    pub debug: OnceLock<Option<Table>>,
}

pub struct Table {
    pub kind: Kind,
    pub bytes: Shared,
    bases: BaseAddresses,
    /// The first address and the offset of each entry, by address.
    index: Vec<(u64, usize)>,
    /// Absent unless framehop is sure to find the same entries.
    pub common: Option<CommonUnwinder>,
}

/// Evaluates `$body` with the table as the gimli section of its kind.
macro_rules! with_section {
    ($table:expr, $section:ident => $body:expr) => {
        match $table.kind {
            Kind::Eh => {
                let $section = EhFrame::new(&$table.bytes, LittleEndian);
                $body
            }
            Kind::Debug => {
                let $section = DebugFrame::new(&$table.bytes, LittleEndian);
                $body
            }
        }
    };
}

/// The description of one function, or of its cold part.
pub struct Entry<'a> {
    pub table: &'a Table,
    pub range: Range<u64>,
    pub is_signal: bool,
    description: FrameDescriptionEntry<Slice<'a>>,
}

/// Adds the entries of a section to `index`, and returns whether all could be read.
fn scan<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    index: &mut Vec<(u64, usize)>,
) -> bool {
    let (mut items, mut is_whole) = (section.entries(bases), true);
    loop {
        match items.next() {
            Ok(Some(CieOrFde::Cie(_))) => {}
            Ok(Some(CieOrFde::Fde(partial))) => match partial.parse(S::cie_from_offset) {
                Ok(entry) if entry.len() > 0 => {
                    index.push((entry.initial_address(), entry.offset()))
                }
                _ => is_whole = false,
            },
            Ok(None) => return is_whole,
            Err(_) => return false,
        }
    }
}

/// `.eh_frame_hdr`, which is an index that the linker made.
struct Header {
    address: u64,
    bytes: Shared,
    frames_address: u64,
    index: Vec<(u64, usize)>,
}

impl Header {
    fn read(elf: &Elf) -> Option<Self> {
        let segment = elf.segments(PT_GNU_EH_FRAME).next()?;
        let address = segment.p_vaddr(LE);
        let bytes = Shared(Arc::new(elf.loaded_part(address, segment.p_filesz(LE))?));
        let bases = BaseAddresses::default().set_eh_frame_hdr(address);
        let header = EhFrameHdr::new(&bytes, LittleEndian).parse(&bases, 8).ok()?;
        let frames_address = header.eh_frame_ptr().direct().ok()?;
        let mut index = Vec::with_capacity(bytes.len() / 8);
        if let Some(table) = header.table() {
            let mut rows = table.iter(&bases);
            while let Some((start, entry)) = rows.next().ok()? {
                let offset = entry.pointer().wrapping_sub(frames_address);
                index.push((start.pointer(), offset as usize));
            }
        }
        Some(Self { address, bytes, frames_address, index })
    }
}

impl Table {
    fn new(kind: Kind, bytes: Part, bases: BaseAddresses) -> Self {
        Self { kind, bytes: Shared(Arc::new(bytes)), bases, index: Vec::new(), common: None }
    }

    fn make_index(&mut self) -> bool {
        let is_whole = with_section!(self, section => scan(&section, &self.bases, &mut self.index));
        self.index.sort_unstable();
        is_whole
    }

    pub fn read_eh_frame(elf: &Elf) -> Option<Self> {
        let header = Header::read(elf);
        let (address, size) = match elf.section(".eh_frame") {
            Some(section) => (section.sh_addr(LE), section.sh_size(LE)),
            None => (header.as_ref()?.frames_address, u64::MAX),
        };
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut table = Self::new(Kind::Eh, elf.loaded_part(address, size)?, bases);
        let is_usable = |header: &Header| {
            header.frames_address == address
                && !header.index.is_empty()
                && header.index.is_sorted_by(|a, b| a.0 < b.0)
        };
        let frames = (address, table.bytes.clone());
        table.common = match header.filter(is_usable) {
            Some(header) => {
                table.index = header.index;
                Some(CommonUnwinder::new(frames, Some((header.address, header.bytes))))
            }
            None => table.make_index().then(|| CommonUnwinder::new(frames, None)),
        };
        Some(table)
    }

    pub fn read_debug_frame(elf: &Elf) -> Option<Self> {
        let bytes = elf.named_section_data(".debug_frame")?;
        let mut table = Self::new(Kind::Debug, Part::Copied(bytes), BaseAddresses::default());
        table.make_index();
        // The entries of functions that the linker dropped stay behind, at address 0.
        table.index.retain(|&(start, _)| start != 0);
        Some(table)
    }

    fn entry_at_offset(&self, offset: usize) -> Option<Entry<'_>> {
        let description = with_section!(self, section => {
            section.fde_from_offset(&self.bases, offset.into(), UnwindSection::cie_from_offset)
        })
        .ok()?;
        let start = description.initial_address();
        let range = start..start.checked_add(description.len())?;
        Some(Entry {
            table: self,
            range,
            is_signal: description.is_signal_trampoline(),
            description,
        })
    }

    /// The last entry that starts at or before `address`.
    pub fn preceding(&self, address: u64) -> Option<Entry<'_>> {
        let count = self.index.partition_point(|&(start, _)| start <= address);
        self.entry_at_offset(self.index[..count].last()?.1)
    }
}

impl<'a> Entry<'a> {
    pub fn row<'c>(
        &self,
        address: u64,
        context: &'c mut UnwindContext<usize>,
    ) -> Option<&'c UnwindTableRow<usize>> {
        with_section!(self.table, section => {
            self.description.unwind_info_for_address(&section, &self.table.bases, context, address)
        })
        .ok()
    }

    /// Stops at the first row that cannot be read.
    pub fn for_each_row(
        &self,
        context: &mut UnwindContext<usize>,
        visit: &mut dyn FnMut(&UnwindTableRow<usize>),
    ) {
        with_section!(self.table, section => {
            let Ok(mut rows) = self.description.rows(&section, &self.table.bases, context) else { return };
            while let Ok(Some(row)) = rows.next_row() {
                visit(row);
            }
        })
    }

    /// Whether it claims that the frame never changes.
    pub fn is_blank(&self) -> bool {
        with_section!(self.table, section => {
            let mut instructions = self.description.instructions(&section, &self.table.bases);
            std::iter::from_fn(|| instructions.next().ok()?).all(|it| it == CallFrameInstruction::Nop)
        })
    }

    /// Whether there is more than a return address on the stack at its start.
    pub fn starts_inside_frame(&self) -> bool {
        let at_entry = CfaRule::RegisterAndOffset { register: target::SP, offset: 8 };
        self.row(self.range.start, &mut UnwindContext::new())
            .is_some_and(|row| *row.cfa() != at_entry)
    }

    /// The entry that comes before this one in the section.
    pub fn written_before(&self) -> Option<Entry<'a>> {
        let offsets = self.table.index.iter().map(|&(_, offset)| offset);
        self.table.entry_at_offset(offsets.filter(|&it| it < self.description.offset()).max()?)
    }
}
