//! What the planner needs from an ELF file. Addresses are those in the file, and fit 32 bits.

mod budget;
mod frames;
mod landing_pads;
mod managed;
mod pointers;
mod symbols;

use std::ops::Range;
use std::sync::Arc;

pub use frames::{Frame, Frames};
use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader, Sym};
use object::{Architecture, LittleEndian as LE, Object, ObjectKind, elf};
pub use pointers::Pointers;
use rocsys_sort::DynSort;
pub use symbols::{
    FunctionSymbol, Linkage, Symbol, Symbols, Visibility, alias_rank, cold_part_parent,
};

use self::budget::Budget;
use crate::Error;

/// Code must end below this address, so that a stub can reach all of it.
const CODE_LIMIT: u64 = 1 << 30;
/// Linkers make a handful, and each look-up of an address goes through them all.
const MAX_SEGMENTS: usize = 256;

/// Bytes of the file and the address at which they are loaded.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

impl<'a> Region<'a> {
    /// The bytes from `address` to the end of the region.
    fn from(&self, address: u64) -> Option<&'a [u8]> {
        let offset = usize::try_from(address.checked_sub(self.address)?).ok()?;
        self.bytes.get(offset..).filter(|rest| !rest.is_empty())
    }

    pub fn range(&self) -> Range<u32> {
        self.address as u32..(self.address + self.bytes.len() as u64) as u32
    }
}

pub struct Elf<'a> {
    pub file: ElfFile64<'a, LE>,
    loaded: Vec<Region<'a>>,
    /// The sections that hold functions, in order and without overlap.
    pub code: Vec<Region<'a>>,
    /// The procedure linkage tables, which are code but not functions.
    pub linkage_tables: Vec<Region<'a>>,
    /// The section `.fini`, which is one function that neither symbols nor unwind tables give a size.
    pub fini: Range<u32>,
    /// The bytes that only align it. They count as the end of the section before.
    pub before_fini: Range<u32>,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let file = ElfFile64::<LE>::parse(bytes)?;
        if file.architecture() != Architecture::X86_64 {
            return Err(Error::Unsupported("it is not for x86-64"));
        }
        if !matches!(file.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
            return Err(Error::Unsupported("it is neither a program nor a shared library"));
        }
        let (loaded, code, linkage_tables, fini, before_fini) = Default::default();
        let mut elf = Self { file, loaded, code, linkage_tables, fini, before_fini };
        let mut executable = Vec::new();
        for segment in elf.file.elf_program_headers() {
            if segment.p_type(LE) == elf::PT_LOAD {
                let bytes = segment
                    .data(LE, bytes)
                    .map_err(|_| Error::Malformed("it is cut short".into()))?;
                let region = Region { address: segment.p_vaddr(LE), bytes };
                elf.loaded.push(region);
                if is_executable(segment) {
                    executable.push(region);
                }
            }
        }
        if elf.loaded.len() > MAX_SEGMENTS {
            return Err(Error::Unsupported("it has over 256 segments; link it with fewer"));
        }
        elf.find_code(&executable)?;
        Ok(elf)
    }

    fn find_code(&mut self, executable: &[Region<'a>]) -> Result<(), Error> {
        let sections = self.file.elf_section_table();
        if sections.is_empty() {
            return Err(Error::Unsupported(
                "its section headers were removed; use a copy that has them",
            ));
        }
        let data = self.file.data();
        let (mut code_budget, mut name_budget) =
            (Budget::for_sections(data), Budget::for_names(data));
        for section in sections.iter() {
            let (address, size) = (section.sh_addr(LE), section.sh_size(LE));
            // This bounds every later search for a section too.
            let name = sections.section_name(LE, section)?;
            name_budget.spend(name.len() as u64)?;
            if !section.sh_flags(LE).contains(elf::SHF_EXECINSTR) || size == 0 {
                continue;
            }
            if name == STUB_SECTION.as_bytes() {
                continue;
            }
            if address.saturating_add(size) > CODE_LIMIT {
                return Err(Error::Unsupported("it has code above the address 1 GiB"));
            }
            // What runs is what the segments load, whatever the section header says of its offset.
            let bytes = executable
                .iter()
                .find_map(|segment| segment.from(address)?.get(..size as usize))
                .ok_or(Error::Malformed("a code section lies outside the loaded code".into()))?;
            code_budget.spend(size)?;
            let is_table = name.starts_with(b".plt") || name == b".iplt";
            let list = if is_table { &mut self.linkage_tables } else { &mut self.code };
            list.push(Region { address, bytes });
            if name == b".fini" {
                self.fini = Region { address, bytes }.range();
            }
        }
        self.code.dyn_sort_by_key(|region| region.address);
        if self.code.windows(2).any(|pair| pair[0].range().end > pair[1].range().start) {
            return Err(Error::Malformed("its code sections overlap".into()));
        }
        self.close_gap_before_fini(executable);
        Ok(())
    }

    /// Tiny functions at the end of the code have no other neighbour that could lend them room.
    fn close_gap_before_fini(&mut self, executable: &[Region<'a>]) -> Option<()> {
        const ALIGNMENT: usize = 4;
        let start = self.fini.start;
        let before = self.code.iter_mut().rfind(|it| it.range().end <= start)?;
        let gap = Some(before.range().end..start).filter(|gap| gap.len() < ALIGNMENT)?;
        let has_table = |table: &Region<'_>| gap.contains(&table.range().start);
        (!self.linkage_tables.iter().any(has_table)).then_some(())?;
        let size = before.bytes.len() + gap.len();
        before.bytes = executable.iter().find_map(|it| it.from(before.address)?.get(..size))?;
        self.before_fini = gap;
        Some(())
    }

    /// Whether the file is always loaded at its own addresses, so that they need no relocation.
    pub fn has_fixed_addresses(&self) -> bool {
        self.file.kind() == ObjectKind::Executable
    }

    /// Whether the loader writes to its code, so that the file does not tell what will run.
    pub fn has_text_relocations(&self) -> bool {
        let table = self.file.elf_dynamic_table();
        table.is_ok_and(|table| table.iter().any(|entry| entry.tag == elf::DT_TEXTREL))
    }

    /// The name by which the loader knows a library.
    pub fn soname(&self) -> Option<&'a [u8]> {
        let table = self.file.elf_dynamic_table().ok()?;
        table.string(table.iter().find(|entry| entry.tag == elf::DT_SONAME)?).ok()
    }

    /// The program headers of one type.
    pub fn segments(
        &self,
        kind: elf::ProgramType,
    ) -> impl Iterator<Item = &'a elf::ProgramHeader64<LE>> + use<'a> {
        self.file.elf_program_headers().iter().filter(move |header| header.p_type(LE) == kind)
    }

    /// Where `part`, which must be some of the file's bytes, starts in the file.
    pub fn offset_of(&self, part: &[u8]) -> u64 {
        part.as_ptr().addr().wrapping_sub(self.file.data().as_ptr().addr()) as u64
    }

    /// The bytes from `address` to the end of its segment.
    pub fn loaded_from(&self, address: u64) -> Option<&'a [u8]> {
        self.loaded.iter().find_map(|region| region.from(address))
    }

    /// The bytes from `address` to the end of its code section, or none.
    #[inline]
    pub fn code_from(&self, address: u32) -> &'a [u8] {
        let after = self.code.partition_point(|region| region.address <= address.into());
        self.code[..after].last().and_then(|region| region.from(address.into())).unwrap_or_default()
    }

    /// As much of `range` as lies in one code section.
    pub fn code_in(&self, range: Range<u32>) -> &'a [u8] {
        let rest = self.code_from(range.start);
        &rest[..range.len().min(rest.len())]
    }

    /// From the first byte of code to past the last.
    pub fn code_span(&self) -> Range<u32> {
        match (self.code.first(), self.code.last()) {
            (Some(first), Some(last)) => first.range().start..last.range().end,
            _ => 0..0,
        }
    }
}

pub fn is_executable(segment: &elf::ProgramHeader64<LE>) -> bool {
    segment.p_flags(LE).contains(elf::PF_X)
}

/// The names of the libraries that a file asks the loader for, in order. `None` if it is malformed.
pub fn needed_libraries(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let table = ElfFile64::<LE>::parse(bytes).ok()?.elf_dynamic_table().ok()?;
    table
        .iter()
        .filter(|entry| entry.tag == elf::DT_NEEDED)
        .map(|entry| table.string(entry).ok())
        .collect()
}

/// The names of the symbols that a file asks the loader for. None if it is malformed.
pub fn imported_symbols(bytes: &[u8]) -> Vec<&[u8]> {
    let Ok(file) = ElfFile64::<LE>::parse(bytes) else { return Vec::new() };
    let table = file.elf_dynamic_symbol_table();
    let undefined = table.iter().filter(|symbol| symbol.is_undefined(LE));
    undefined.filter_map(|symbol| table.symbol_name(LE, symbol).ok()).collect()
}

/// The contents of a file, for several readers.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// The section that holds the stubs.
pub(crate) const STUB_SECTION: &str = ".rocsys.text";
