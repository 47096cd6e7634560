//! The program headers of the copy.
//!
//! They stay where they are. Before Linux 5.18 the kernel tells a program that they lie at its load
//! address plus their offset in the file, which would not hold for a table in the new segment, least
//! of all once `strip` has laid the file out again.

use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, elf};

use super::Error;
use super::segment::Place;
use crate::elf::Elf;

pub type Header = elf::ProgramHeader64<LE>;

pub struct ProgramHeaders {
    pub list: Vec<Header>,
}

impl ProgramHeaders {
    pub fn read(elf: &Elf<'_>) -> Self {
        Self { list: elf.file.elf_program_headers().to_vec() }
    }

    /// Makes room in a table that cannot grow, at the price of a header that loading does without.
    pub fn drop_one(&mut self) -> Result<(), Error> {
        let first = |kind| self.list.iter().position(|header| header.p_type(LE) == kind);
        let index = (first(elf::PT_NULL).or_else(|| first(elf::PT_NOTE))).ok_or(
            Error::Unsupported("it has no room for a program header (link with --build-id)"),
        )?;
        self.list.remove(index);
        Ok(())
    }

    /// Adds a segment that lies above all others. Loaders expect them in order.
    pub fn add(&mut self, load: Header) {
        let last = self.list.iter().rposition(|header| header.p_type(LE) == elf::PT_LOAD);
        self.list.insert(last.map_or(0, |last| last + 1), load);
        let size = size_of_val(&*self.list) as u64;
        for header in self.list.iter_mut().filter(|header| header.p_type(LE) == elf::PT_PHDR) {
            header.p_filesz.set(LE, size);
            header.p_memsz.set(LE, size);
        }
    }

    /// Gives a new place to each header for which `place_of` has one.
    pub fn relocate(&mut self, place_of: impl Fn(&Header) -> Option<Place>) {
        for header in &mut self.list {
            if let Some(place) = place_of(header) {
                header.p_offset.set(LE, place.offset);
                header.p_vaddr.set(LE, place.address);
                header.p_paddr.set(LE, place.address);
                header.p_filesz.set(LE, place.size);
                header.p_memsz.set(LE, place.size);
            }
        }
    }
}
