//! Unwind tables that cover the stubs too.
//!
//! Debuggers and profilers read one `.eh_frame` for each file, and the original's cannot grow where
//! it lies. So the new one starts with a copy of it. The old one stays, since a static program
//! registers it by its address.

mod copy;
mod index;
mod stubs;

use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, Object, ObjectSection, elf};

use self::index::Entry;
use super::Error;
use super::program_headers::ProgramHeaders;
use super::region::Region;
use super::sections::Sections;
use super::segment::Segment;
use crate::elf::Elf;

const UNREADABLE: Error = Error::Malformed("its unwind tables cannot be read");

/// Appends `.eh_frame`, and `.eh_frame_hdr` if the original has one.
pub fn append(
    elf: &Elf<'_>,
    region: &Region<'_>,
    region_address: u64,
    segment: &mut Segment,
    headers: &mut ProgramHeaders,
    sections: &mut Sections<'_>,
) -> Result<(), Error> {
    let (old_address, old) = match elf.file.section_by_name(".eh_frame") {
        Some(section) => (section.address(), section.data().map_err(|_| UNREADABLE)?),
        None => (0, &[][..]),
    };
    let address = segment.align(8);
    let distance = address.wrapping_sub(old_address);
    let mut frames = copy::moved(old, distance, elf.has_fixed_addresses())?;
    let of_stubs = stubs::describe(region, region_address, &mut frames, address);
    frames.extend(0u32.to_le_bytes());
    sections.supersede(".eh_frame", segment.append(8, &frames));

    if let Some(header) = elf.segments(elf::PT_GNU_EH_FRAME).next() {
        let mut entries = index::read(elf, header.p_vaddr(LE)).ok_or(UNREADABLE)?;
        if let Some(entries) = &mut entries {
            let is_copied = |entry: &Entry| entry.fde.wrapping_sub(old_address) < old.len() as u64;
            for entry in entries.iter_mut().filter(|entry| is_copied(entry)) {
                entry.fde = entry.fde.wrapping_add(distance);
            }
            entries.extend(of_stubs);
        }
        let index = index::encode(segment.align(4), address, entries.as_deref());
        let place = segment.append(4, &index);
        sections.supersede(".eh_frame_hdr", place);
        headers.relocate(|header| (header.p_type(LE) == elf::PT_GNU_EH_FRAME).then_some(place));
    }
    Ok(())
}
