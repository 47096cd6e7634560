//! Makes room for one more program header, by moving what follows the table to the new segment.
//!
//! Linkers put notes and the loader's tables there, which only headers and the dynamic section name.

use std::ops::Range;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, elf, pod};

use super::Error;
use super::edits::Edits;
use super::program_headers::{Header, ProgramHeaders};
use super::sections::Sections;
use super::segment::{Place, Segment};
use crate::elf::Elf;

/// The most that a moved section may ask for.
const ALIGNMENT: u64 = 64;

const TABLES: [(elf::SectionType, elf::DynamicTag); 7] = [
    (elf::SHT_HASH, elf::DT_HASH),
    (elf::SHT_GNU_HASH, elf::DT_GNU_HASH),
    (elf::SHT_DYNSYM, elf::DT_SYMTAB),
    (elf::SHT_STRTAB, elf::DT_STRTAB),
    (elf::SHT_GNU_VERSYM, elf::DT_VERSYM),
    (elf::SHT_GNU_VERDEF, elf::DT_VERDEF),
    (elf::SHT_GNU_VERNEED, elf::DT_VERNEED),
];

pub struct Displaced<'a> {
    elf: &'a Elf<'a>,
    /// Where the longer table ends.
    table_end: u64,
    /// Whole sections and segments, by offset in the file. It may be empty.
    block: Range<u64>,
    /// What to add to an offset there for its address.
    to_address: u64,
}

fn range((offset, size): (u64, u64)) -> Range<u64> {
    offset..offset.saturating_add(size)
}

fn is_view(header: &Header) -> bool {
    !matches!(header.p_type(LE), elf::PT_LOAD | elf::PT_PHDR) && header.p_filesz(LE) > 0
}

/// The sections, and the segments that only describe bytes, each with whether it may move.
fn occupants(elf: &Elf<'_>) -> Vec<(Range<u64>, bool)> {
    let table = elf.file.elf_section_table();
    let sections = table.iter().filter_map(|section| {
        let kind = section.sh_type(LE);
        let is_known = kind == elf::SHT_NOTE
            || TABLES.iter().any(|&(known, _)| known == kind)
            || table.section_name(LE, section) == Ok(b".interp");
        let can_move = is_known
            && section.sh_flags(LE) == elf::SHF_ALLOC
            && section.sh_addralign(LE) <= ALIGNMENT;
        Some((range(section.file_range(LE)?), can_move))
    });
    let views = elf.file.elf_program_headers().iter().filter(|header| is_view(header));
    let segments = views.map(|header| {
        let can_move =
            matches!(header.p_type(LE), elf::PT_INTERP | elf::PT_NOTE | elf::PT_GNU_PROPERTY);
        (range(header.file_range(LE)), can_move)
    });
    sections.chain(segments).filter(|(range, _)| !range.is_empty()).collect()
}

impl<'a> Displaced<'a> {
    /// `None` if something that cannot move is in the way.
    pub fn find(elf: &'a Elf<'a>) -> Option<Self> {
        // patchelf adds a segment and gives each note its own. It takes sections to be listed in
        // the order of the file, so after this move it would not see what is in its way.
        let sections = elf.file.elf_section_table().iter();
        let notes = sections.filter(|section| section.sh_type(LE) == elf::SHT_NOTE).count();
        let for_patchelf = 1 + notes.saturating_sub(elf.segments(elf::PT_NOTE).count());
        Self::with_spare(elf, for_patchelf).or_else(|| Self::with_spare(elf, 0))
    }

    /// Leaves room for `spare` more headers after the new one.
    fn with_spare(elf: &'a Elf<'a>, spare: usize) -> Option<Self> {
        let (start, headers) = (elf.file.elf_header().e_phoff(LE), elf.file.elf_program_headers());
        let old_end = start.checked_add(size_of_val(headers) as u64)?;
        let table_end = old_end + size_of::<Header>() as u64;
        let room_end = table_end + (spare * size_of::<Header>()) as u64;

        let mut occupants = occupants(elf);
        occupants.retain(|(range, _)| range.end > old_end);
        occupants.sort_unstable_by_key(|(range, _)| range.start);
        let first = occupants.first().map_or(table_end, |(range, _)| range.start.min(table_end));
        let mut block = first..first;
        for (range, can_move) in occupants {
            if range.start >= block.end.max(room_end) {
                break;
            } else if !can_move || range.start < old_end {
                return None;
            }
            block.end = block.end.max(range.end);
        }

        let host = elf.segments(elf::PT_LOAD).find(|load| {
            let loaded = range(load.file_range(LE));
            loaded.start <= start && block.end.max(table_end) <= loaded.end
        })?;
        let to_address = host.p_vaddr(LE).wrapping_sub(host.p_offset(LE));
        (headers.len() + 1 < elf::PN_XNUM.into()).then_some(Self {
            elf,
            table_end,
            block,
            to_address,
        })
    }

    /// Copies the block, and updates all that names a part of it.
    pub fn move_to(
        &self,
        segment: &mut Segment,
        headers: &mut ProgramHeaders,
        sections: &mut Sections<'_>,
        edits: &mut Edits,
    ) -> Result<(), Error> {
        let (data, Range { start, end }) = (self.elf.file.data(), self.block.clone());
        segment
            .append(ALIGNMENT as usize, &[0; ALIGNMENT as usize][..(start % ALIGNMENT) as usize]);
        let copy = segment.append(1, &data[start as usize..end as usize]);
        let new_place = |(offset, size): (u64, u64)| {
            self.block.contains(&offset).then(|| Place {
                address: copy.address + (offset - start),
                offset: copy.offset + (offset - start),
                size,
                alignment: 1,
            })
        };
        headers.relocate(|header| new_place(header.file_range(LE)).filter(|_| is_view(header)));
        sections.relocate(|section| new_place(section.file_range(LE)?));

        for header in self.elf.segments(elf::PT_DYNAMIC).take(1) {
            let entries = (header.dynamic(LE, data).ok().flatten())
                .ok_or(Error::Malformed("its dynamic section is cut short"))?;
            for entry in entries {
                if TABLES.iter().any(|&(_, tag)| tag == entry.d_tag(LE))
                    && let Some(place) =
                        new_place((entry.d_val(LE).wrapping_sub(self.to_address), 0))
                {
                    let offset = self.elf.offset_of(pod::bytes_of(&entry.d_val));
                    edits.add(offset, &place.address.to_le_bytes());
                }
            }
        }

        // GNU strip places the headers by the section that follows them.
        if let Some(size) = end.checked_sub(self.table_end).filter(|&size| size > 0) {
            let address = self.table_end.wrapping_add(self.to_address);
            let place = Place { address, offset: self.table_end, size, alignment: 1 };
            sections.add_data(".rocsys.vacated", place);
        }
        Ok(())
    }
}
