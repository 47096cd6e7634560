//! The unwind tables, which give the bounds of functions even in a stripped file.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, CommonInformationEntry, EhFrame, EhFrameOffset, EndianSlice,
    FrameDescriptionEntry, LittleEndian, Pointer, RegisterRule, UnwindContext, UnwindSection,
    UnwindTableRow, X86_64,
};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::{Elf, landing_pads};
use crate::Error;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// A CIE has about 30, and they are interpreted again for each entry that shares it.
const MAX_COMMON_BYTES: usize = 1024;

/// One entry of the tables.
#[derive(Clone, Debug)]
pub struct Frame {
    pub range: Range<u32>,
    offset: usize,
}

/// What an entry says about its code.
#[derive(Default)]
pub struct Facts {
    /// It starts with more than a return address on the stack, so it is not a function's entry.
    pub starts_inside_frame: bool,
    /// It has no return address to come back to in the usual way.
    pub is_not_called: bool,
    /// `None` if the exception table cannot be read.
    pub landing_pads: Option<Vec<u32>>,
}

pub struct Frames<'a> {
    section: EhFrame<Slice<'a>>,
    bases: BaseAddresses,
    common: FxHashMap<usize, CommonInformationEntry<Slice<'a>>>,
    /// By address.
    pub entries: Vec<Frame>,
}

fn has_only_return_address(row: &UnwindTableRow<usize>) -> bool {
    *row.cfa() == CfaRule::RegisterAndOffset { register: X86_64::RSP, offset: 8 }
}

impl<'a> Frames<'a> {
    pub fn read(elf: &Elf<'a>) -> Result<Self, Error> {
        let malformed = |error: gimli::Error| Error::Malformed(format!("in .eh_frame: {error}"));
        let (address, bytes) = match elf.file.section_by_name(".eh_frame") {
            Some(section) => (section.address(), section.data()?),
            None => (0, &[][..]),
        };
        let section = EhFrame::new(bytes, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(address);
        let (mut common, mut entries) = (FxHashMap::default(), Vec::new());
        let mut items = section.entries(&bases);
        while let Some(item) = items.next().map_err(malformed)? {
            match item {
                CieOrFde::Cie(cie) if cie.entry_len() > MAX_COMMON_BYTES => {
                    return Err(Error::Malformed("in .eh_frame: a CIE is too long".into()));
                }
                CieOrFde::Cie(cie) => _ = common.insert(cie.offset(), cie),
                CieOrFde::Fde(partial) => {
                    let entry =
                        partial.parse(|_, _, offset| known(&common, offset)).map_err(malformed)?;
                    let Ok(start) = u32::try_from(entry.initial_address()) else { continue };
                    if (1..=elf.code_from(start).len() as u64).contains(&entry.len()) {
                        entries.push(Frame {
                            range: start..start + entry.len() as u32,
                            offset: entry.offset(),
                        });
                    }
                }
            }
        }
        entries.sort_unstable_by_key(|frame| (frame.range.start, frame.range.end));
        Ok(Self { section, bases, common, entries })
    }

    fn entry(&self, frame: &Frame) -> Option<FrameDescriptionEntry<Slice<'a>>> {
        let cie = |_: &_, _: &_, offset| known(&self.common, offset);
        self.section.fde_from_offset(&self.bases, EhFrameOffset(frame.offset), cie).ok()
    }

    pub fn facts(&self, elf: &Elf<'_>, frame: &Frame, context: &mut UnwindContext<usize>) -> Facts {
        let Some(entry) = self.entry(frame) else { return Facts::default() };
        let first = entry.unwind_info_for_address(
            &self.section,
            &self.bases,
            context,
            frame.range.start.into(),
        );
        let lacks_return =
            |row: &UnwindTableRow<usize>| row.register(X86_64::RA) == Some(RegisterRule::Undefined);
        Facts {
            starts_inside_frame: first.is_ok_and(|row| !has_only_return_address(row)),
            is_not_called: entry.is_signal_trampoline() || first.is_ok_and(lacks_return),
            landing_pads: match entry.lsda() {
                // A null pointer that is stored relative to its own place decodes as that place.
                None | Some(Pointer::Direct(0)) => Some(Vec::new()),
                Some(Pointer::Direct(table)) if self.holds(table) => Some(Vec::new()),
                Some(Pointer::Direct(table)) => landing_pads::read(elf, table, &frame.range),
                Some(Pointer::Indirect(_)) => None,
            },
        }
    }

    fn holds(&self, address: u64) -> bool {
        let start = self.bases.eh_frame.section.unwrap_or(0);
        address.wrapping_sub(start) < gimli::Section::reader(&self.section).len() as u64
    }

    /// The ranges in which only the return address is on the stack, as it is at a tail call.
    pub fn frameless(
        &self,
        frame: &Frame,
        context: &mut UnwindContext<usize>,
    ) -> Option<Vec<Range<u64>>> {
        let entry = self.entry(frame)?;
        let mut rows = entry.rows(&self.section, &self.bases, context).ok()?;
        let mut ranges = Vec::new();
        while let Some(row) = rows.next_row().ok()? {
            if has_only_return_address(row) {
                ranges.push(row.start_address()..row.end_address());
            }
        }
        Some(ranges)
    }
}

fn known<'a>(
    common: &FxHashMap<usize, CommonInformationEntry<Slice<'a>>>,
    offset: EhFrameOffset,
) -> gimli::Result<CommonInformationEntry<Slice<'a>>> {
    common.get(&offset.0).cloned().ok_or(gimli::Error::NoUnwindInfoForAddress)
}
