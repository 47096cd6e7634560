//! The section headers and the symbol table of the copy.
//!
//! The original's sections keep their indices, which symbols and debug information refer to.

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, U16, U32, U64, elf, pod};

use super::Error;
use super::segment::Place;
use crate::elf::{Elf, STUB_SECTION};

type Header = elf::SectionHeader64<LE>;

const STUB_SYMBOL: &str = "rocsys_stubs";
/// More than the number of sections that are added.
const SPARE_INDICES: usize = 16;

/// A section that is written again, at the end of the file.
struct Table {
    index: usize,
    bytes: Vec<u8>,
}

impl Table {
    fn read(elf: &Elf<'_>, index: usize) -> Option<Self> {
        let header = elf.file.elf_section_table().iter().as_slice().get(index)?;
        let bytes = header.data(LE, elf.file.data()).ok()?;
        let is_loaded = header.sh_flags(LE).contains(elf::SHF_ALLOC);
        (index != 0 && !is_loaded).then(|| Self { index, bytes: bytes.to_vec() })
    }

    fn add_string(&mut self, text: &str) -> U32<LE> {
        let offset = U32::new(LE, self.bytes.len() as u32);
        self.bytes.extend(text.bytes().chain([0]));
        offset
    }
}

pub struct Sections<'a> {
    elf: &'a Elf<'a>,
    headers: Vec<Header>,
    names: Table,
    /// The symbols and their names, if the file has any and they can take one more.
    symbols: Option<(Table, Table)>,
}

impl<'a> Sections<'a> {
    pub fn read(elf: &'a Elf<'a>) -> Result<Self, Error> {
        let headers = elf.file.elf_section_table().iter().as_slice().to_vec();
        if headers.len() + SPARE_INDICES > elf::SHN_LORESERVE.into() {
            return Err(Error::Unsupported("it has too many sections"));
        }
        let names = (elf.file.elf_header().shstrndx(LE, elf.file.data()).ok())
            .and_then(|index| Table::read(elf, index as usize))
            .ok_or(Error::Malformed("its sections have no names"))?;
        let table = elf.file.elf_symbol_table();
        let symbols = Table::read(elf, table.section().0)
            .zip(Table::read(elf, table.string_section().0))
            .filter(|(_, strings)| strings.index != names.index && table.shndx_section().0 == 0);
        Ok(Self { elf, headers, names, symbols })
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        self.symbols.iter().flat_map(|(symbols, strings)| [symbols, strings]).chain([&self.names])
    }

    /// The original, less the tables at its end that are written again.
    pub fn bytes_to_keep(&self) -> &'a [u8] {
        let (file, data) = (&self.elf.file, self.elf.file.data());
        let end = |(offset, size): (u64, u64)| offset.saturating_add(size);
        let (header, segments) = (file.elf_header(), file.elf_program_headers());
        let mut needed = (segments.iter().map(|segment| end(segment.file_range(LE))))
            .fold(end((header.e_phoff(LE), size_of_val(segments) as u64)), u64::max);
        let mut replaced = end((header.e_shoff(LE), size_of_val(&*self.headers) as u64));
        for (index, section) in self.headers.iter().enumerate() {
            let is_replaced = self.tables().any(|table| table.index == index);
            let bound = if is_replaced { &mut replaced } else { &mut needed };
            *bound = section.file_range(LE).map_or(0, end).max(*bound);
        }
        // What was appended to the file keeps its offset.
        let has_appendix = replaced < data.len() as u64;
        data.get(..needed as usize).filter(|_| !has_appendix).unwrap_or(data)
    }

    fn add(&mut self, name: &str, flags: elf::SectionFlags, place: Place) {
        self.headers.push(Header {
            sh_name: self.names.add_string(name),
            sh_type: U32::new(LE, elf::SHT_PROGBITS),
            sh_flags: U64::new(LE, flags),
            sh_addr: U64::new(LE, place.address),
            sh_offset: U64::new(LE, place.offset),
            sh_size: U64::new(LE, place.size),
            sh_link: U32::new(LE, 0),
            sh_info: U32::new(LE, 0),
            sh_addralign: U64::new(LE, place.alignment),
            sh_entsize: U64::new(LE, 0),
        });
    }

    pub fn add_data(&mut self, name: &str, place: Place) {
        self.add(name, elf::SHF_ALLOC, place);
    }

    /// Adds a section, and a symbol by which tools name an address in it.
    pub fn add_stubs(&mut self, place: Place) {
        if let Some((symbols, strings)) = &mut self.symbols {
            symbols.bytes.extend(pod::bytes_of(&elf::Sym64 {
                st_name: strings.add_string(STUB_SYMBOL),
                // A local one would have to precede the others, and so change their indices.
                st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
                st_other: elf::SymbolOther(0),
                st_shndx: U16::new(LE, elf::SymbolSection::new(self.headers.len() as u32)),
                st_value: U64::new(LE, place.address),
                st_size: U64::new(LE, place.size),
            }));
        }
        self.add(STUB_SECTION, elf::SHF_ALLOC | elf::SHF_EXECINSTR, place);
    }

    /// Adds a section that takes the name of one of the original's, which then is `.rocsys.old…`.
    pub fn supersede(&mut self, name: &str, place: Place) {
        let table = self.elf.file.elf_section_table();
        if let Some((index, _)) = table.section_by_name(LE, name.as_bytes()) {
            self.headers[index.0].sh_name = self.names.add_string(&format!(".rocsys.old{name}"));
        }
        self.add_data(name, place);
    }

    /// Moves each section for which `place_of` has a new place, together with its symbols.
    pub fn relocate(&mut self, place_of: impl Fn(&Header) -> Option<Place>) {
        let mut distances = vec![0; self.headers.len()];
        for (header, distance) in self.headers.iter_mut().zip(&mut distances).skip(1) {
            if let Some(place) = place_of(header) {
                *distance = place.address.wrapping_sub(header.sh_addr(LE));
                header.sh_addr.set(LE, place.address);
                header.sh_offset.set(LE, place.offset);
            }
        }
        let Some((symbols, _)) = &mut self.symbols else { return };
        let symbols = pod::slice_from_all_bytes_mut::<elf::Sym64<LE>>(&mut symbols.bytes);
        for symbol in symbols.unwrap_or_default() {
            if let Some(&distance) = distances.get(usize::from(symbol.st_shndx.get(LE).0)) {
                symbol.st_value.set(LE, symbol.st_value.get(LE).wrapping_add(distance));
            }
        }
    }

    /// The end of the file, which starts at `offset`: the tables and then the headers.
    pub fn encode(mut self, offset: u64, file: &mut elf::FileHeader64<LE>) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut append = |part: &[u8]| {
            let start = (offset + bytes.len() as u64).next_multiple_of(8);
            bytes.resize((start - offset) as usize, 0);
            bytes.extend_from_slice(part);
            start
        };
        let mut headers = std::mem::take(&mut self.headers);
        for table in self.tables() {
            headers[table.index].sh_offset.set(LE, append(&table.bytes));
            headers[table.index].sh_size.set(LE, table.bytes.len() as u64);
        }
        file.e_shoff.set(LE, append(pod::bytes_of_slice(&headers)));
        file.e_shnum.set(LE, headers.len() as u16);
        bytes
    }
}
