//! An ELF file, of which only the headers are held in memory.

mod contents;
pub mod debug_files;
pub mod split_dwarf;
mod symbol_table;

use std::ops::Range;

pub use contents::{Contents, Part, open_regular};
use object::elf::{self, CompressionHeader64, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{CompressedData, CompressionFormat, LittleEndian as LE, Pod, pod};
pub use symbol_table::SymbolTable;

use crate::{Error, target};

pub type Section = SectionHeader64<LE>;
pub type Segment = ProgramHeader64<LE>;

const MAX_NOTE_BYTES: u64 = 1 << 16;
/// zlib cannot shrink data further, and debug information is far from it.
const MAX_COMPRESSION_RATIO: u64 = 1032;

pub struct Elf {
    contents: Contents,
    segments: Vec<Segment>,
    /// Empty if the headers were removed or are damaged.
    pub sections: Vec<Section>,
    section_names: Vec<u8>,
    pub entry: u64,
    pub build_id: Option<Vec<u8>>,
}

/// As many whole records as `bytes` holds.
pub fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

/// The string that starts at `offset`, without its terminator.
pub fn string_at(strings: &[u8], offset: u32) -> &[u8] {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    std::ffi::CStr::from_bytes_until_nul(rest).map_or(&[], |string| string.to_bytes())
}

fn read_records<T: Pod>(contents: &Contents, offset: u64, count: u64) -> Option<Vec<T>> {
    Some(records(&contents.read(offset, count.checked_mul(size_of::<T>() as u64)?)?).to_vec())
}

fn loaded_range(segment: &Segment) -> Range<u64> {
    segment.p_vaddr(LE)..segment.p_vaddr(LE).saturating_add(segment.p_filesz(LE))
}

pub fn section_range(section: &Section) -> Range<u64> {
    section.sh_addr(LE)..section.sh_addr(LE).saturating_add(section.sh_size(LE))
}

impl Elf {
    pub fn parse(contents: Contents) -> Result<Self, Error> {
        let bytes = (contents.read(0, size_of::<FileHeader64<LE>>() as u64))
            .filter(|bytes| bytes.starts_with(&elf::ELFMAG))
            .ok_or(Error::Malformed("it has no ELF header"))?;
        let header = (FileHeader64::<LE>::parse(&*bytes).ok())
            .filter(|header| header.is_little_endian() && header.e_machine(LE) == target::MACHINE)
            .ok_or(Error::Unsupported)?;
        let segments = read_records(&contents, header.e_phoff(LE), header.e_phnum(LE).into())
            .ok_or(Error::Malformed("its program headers are cut"))?;
        let sections = (Some(header.e_shoff(LE)).filter(|&offset| offset != 0))
            .and_then(|offset| read_records(&contents, offset, header.e_shnum(LE).into()))
            .unwrap_or_default();
        let mut elf = Self {
            contents,
            segments,
            sections,
            section_names: Vec::new(),
            entry: header.e_entry(LE),
            build_id: None,
        };
        let names = elf.sections.get(usize::from(header.e_shstrndx(LE).0));
        elf.section_names = names.and_then(|names| elf.section_data(names)).unwrap_or_default();
        elf.build_id = elf.read_build_id();
        Ok(elf)
    }

    fn read_build_id(&self) -> Option<Vec<u8>> {
        let section = (self.section(".note.gnu.build-id"))
            .map(|notes| (notes.sh_offset(LE), notes.sh_size(LE), notes.sh_addralign(LE)));
        let segments = (self.segments(elf::PT_NOTE))
            .map(|notes| (notes.p_offset(LE), notes.p_filesz(LE), notes.p_align(LE)));
        section.into_iter().chain(segments).find_map(|(offset, size, align)| {
            let bytes = self.contents.read(offset, size.min(MAX_NOTE_BYTES))?;
            let mut notes = NoteIterator::<FileHeader64<LE>>::new(LE, align, &bytes).ok()?;
            let note = std::iter::from_fn(|| notes.next().ok()?).find(|note| {
                note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID
            })?;
            Some(note.desc().to_vec()).filter(|id| !id.is_empty())
        })
    }

    pub fn segments(&self, kind: elf::ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.p_type(LE) == kind)
    }

    fn code_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments(elf::PT_LOAD).filter(|segment| segment.p_flags(LE).contains(elf::PF_X))
    }

    /// Only executable segments count, since lld lets their first page hold other segments too.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let first_page = |segment: &Segment| segment.p_offset(LE) & !(target::PAGE_BYTES - 1);
        let end = |segment: &Segment| segment.p_offset(LE).saturating_add(segment.p_filesz(LE));
        let segment = (self.code_segments())
            .filter(|segment| (first_page(segment)..end(segment)).contains(&offset))
            .max_by_key(|segment| first_page(segment))?;
        Some(segment.p_vaddr(LE).wrapping_sub(segment.p_offset(LE)).wrapping_add(offset))
    }

    /// The executable segment that holds `address`.
    pub fn code_range(&self, address: u64) -> Option<Range<u64>> {
        self.code_segments().map(loaded_range).find(|range| range.contains(&address))
    }

    /// Up to `limit` bytes from `address`, as far as its segment goes.
    pub fn loaded(&self, address: u64, limit: u64) -> Option<Vec<u8>> {
        self.locate(address, limit).and_then(|(offset, size)| self.contents.read(offset, size))
    }

    /// Like [`Self::loaded`], for bytes that are kept.
    pub fn loaded_part(&self, address: u64, limit: u64) -> Option<Part> {
        self.locate(address, limit).and_then(|(offset, size)| self.contents.part(offset, size))
    }

    fn locate(&self, address: u64, limit: u64) -> Option<(u64, u64)> {
        let segment =
            self.segments(elf::PT_LOAD).find(|segment| loaded_range(segment).contains(&address))?;
        let offset = segment.p_offset(LE).checked_add(address - segment.p_vaddr(LE))?;
        Some((offset, limit.min(loaded_range(segment).end - address)))
    }

    /// Like [`Self::loaded`], but empty unless `address` is executable.
    pub fn code(&self, address: u64, limit: u64) -> Vec<u8> {
        self.code_range(address).and_then(|_| self.loaded(address, limit)).unwrap_or_default()
    }

    /// The value of an entry of the dynamic segment.
    pub fn dynamic_value(&self, tag: elf::DynamicTag) -> Option<u64> {
        let segment = self.segments(elf::PT_DYNAMIC).next()?;
        let bytes = self.loaded(segment.p_vaddr(LE), segment.p_filesz(LE))?;
        let mut entries = records::<elf::Dyn64<LE>>(&bytes).iter();
        Some(entries.find(|entry| entry.d_tag.get(LE) == tag)?.d_val.get(LE))
    }

    /// The name by which the loader knows a library.
    pub fn soname(&self) -> Option<Vec<u8>> {
        const MAX_NAME_BYTES: u64 = 256;
        let offset = self.dynamic_value(elf::DT_SONAME)?;
        let address = self.dynamic_value(elf::DT_STRTAB)?.checked_add(offset)?;
        Some(string_at(&self.loaded(address, MAX_NAME_BYTES)?, 0).to_vec())
    }

    pub fn section_name(&self, section: &Section) -> &[u8] {
        string_at(&self.section_names, section.sh_name(LE))
    }

    /// The section of this name, if the file has its bytes.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| {
            section.sh_type(LE) != elf::SHT_NOBITS && self.section_name(section) == name.as_bytes()
        })
    }

    pub fn code_section_at(&self, address: u64) -> Option<&Section> {
        self.sections.iter().find(|section| {
            section.sh_flags(LE).contains(elf::SHF_EXECINSTR)
                && section_range(section).contains(&address)
        })
    }

    /// The bytes of a section, uncompressed.
    pub fn section_data(&self, section: &Section) -> Option<Vec<u8>> {
        let (offset, size) = section.file_range(LE)?;
        let bytes = self.contents.read(offset, size)?;
        if !section.sh_flags(LE).contains(elf::SHF_COMPRESSED) {
            return Some(bytes);
        }
        let (header, data) = pod::from_bytes::<CompressionHeader64<LE>>(&bytes).ok()?;
        let format = match header.ch_type.get(LE) {
            elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
            elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
            _ => return None,
        };
        let uncompressed_size = Some(header.ch_size.get(LE))
            .filter(|&claimed| claimed / MAX_COMPRESSION_RATIO <= size)?;
        Some(CompressedData { format, data, uncompressed_size }.decompress().ok()?.into_owned())
    }

    /// Like [`Self::section_data`], for a section that is kept.
    pub fn section_part(&self, section: &Section) -> Option<Part> {
        if section.sh_flags(LE).contains(elf::SHF_COMPRESSED) {
            return self.section_data(section).map(Part::Copied);
        }
        section.file_range(LE).and_then(|(offset, size)| self.contents.part(offset, size))
    }

    pub fn named_section_data(&self, name: &str) -> Option<Vec<u8>> {
        self.section_data(self.section(name)?)
    }
}
