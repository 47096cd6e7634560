//! The new segment, built part by part.

use std::io::{self, Write};

use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, U32, U64, elf};
use rocsys_abi::ring::PAGE;

use super::Error;
use super::region::Region;
use crate::elf::Elf;

/// Code starts above address 0, so a 32-bit displacement reaches it from anywhere below this.
const ADDRESS_LIMIT: u64 = 1 << 31;

/// Where a part lies, in memory and in the file.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub alignment: u64,
}

pub struct Segment {
    address: u64,
    offset: u64,
    /// The bytes between what the file holds before it and `offset`.
    padding: usize,
    bytes: Vec<u8>,
}

impl Segment {
    /// An empty segment above all of `elf`, that follows `preceding` bytes of the file. Its offset
    /// does not follow from its address, so a large `.bss` takes no room in the file.
    pub fn above(elf: &Elf<'_>, preceding: usize) -> Result<Self, Error> {
        let end = (elf.segments(elf::PT_LOAD))
            .map(|load| load.p_vaddr(LE).saturating_add(load.p_memsz(LE).max(load.p_filesz(LE))))
            .max()
            .ok_or(Error::Malformed("it loads nothing"))?;
        if end >= ADDRESS_LIMIT {
            return Err(Error::TOO_LARGE);
        }
        let offset = preceding.next_multiple_of(PAGE);
        Ok(Self {
            address: end.next_multiple_of(PAGE as u64),
            offset: offset as u64,
            padding: offset - preceding,
            bytes: Vec::new(),
        })
    }

    /// The address past its last byte.
    pub fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }

    /// The offset past its last byte.
    pub fn end_offset(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// Pads to a multiple of `alignment`, and returns the address of what comes next.
    pub fn align(&mut self, alignment: usize) -> u64 {
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), 0);
        self.end()
    }

    pub fn append(&mut self, alignment: usize, part: &[u8]) -> Place {
        let (address, offset) = (self.align(alignment), self.end_offset());
        self.bytes.extend_from_slice(part);
        Place { address, offset, size: part.len() as u64, alignment: alignment as u64 }
    }

    /// Gives the region pages of its own. Returns its code, and its rows with the padding.
    pub fn append_region(&mut self, region: &Region<'_>) -> (Place, Place) {
        let (code, rows) = (self.append(PAGE, region.code), self.append(1, region.rows));
        (code, Place { size: self.align(PAGE) - rows.address, ..rows })
    }

    pub fn header(&self) -> Result<elf::ProgramHeader64<LE>, Error> {
        if self.end() >= ADDRESS_LIMIT {
            return Err(Error::TOO_LARGE);
        }
        let size = U64::new(LE, self.bytes.len() as u64);
        Ok(elf::ProgramHeader64 {
            p_type: U32::new(LE, elf::PT_LOAD),
            p_flags: U32::new(LE, elf::PF_R | elf::PF_X),
            p_offset: U64::new(LE, self.offset),
            p_vaddr: U64::new(LE, self.address),
            p_paddr: U64::new(LE, self.address),
            p_filesz: size,
            p_memsz: size,
            p_align: U64::new(LE, PAGE as u64),
        })
    }

    pub fn write(&self, output: &mut impl Write) -> io::Result<()> {
        output.write_all(&[0; PAGE][..self.padding])?;
        output.write_all(&self.bytes)
    }
}
