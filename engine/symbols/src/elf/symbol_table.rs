//! A symbol table with its strings.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{GnuHashTable, SectionHeader, Sym};

use super::{Elf, Part, records, string_at};

/// Bounds a hash table, whose size nothing states.
const MAX_HASH_BYTES: u64 = 1 << 22;

pub struct SymbolTable {
    entries: Part,
    strings: Part,
}

impl SymbolTable {
    /// The table that `strip` removes.
    pub fn full(elf: &Elf) -> Option<Self> {
        Self::from_section(elf, elf::SHT_SYMTAB)
    }

    /// The table that the loader uses.
    pub fn dynamic(elf: &Elf) -> Option<Self> {
        Self::from_section(elf, elf::SHT_DYNSYM).or_else(|| Self::from_dynamic_segment(elf))
    }

    fn from_section(elf: &Elf, kind: elf::SectionType) -> Option<Self> {
        let table = elf.sections.iter().find(|section| section.sh_type(LE) == kind)?;
        let strings = elf.sections.get(table.sh_link(LE) as usize)?;
        Some(Self { entries: elf.section_part(table)?, strings: elf.section_part(strings)? })
    }

    fn from_dynamic_segment(elf: &Elf) -> Option<Self> {
        let value = |tag| elf.dynamic_value(tag);
        let count = match value(elf::DT_HASH) {
            Some(table) => u32::from_le_bytes(*elf.loaded(table, 8)?.last_chunk()?),
            None => {
                let table = elf.loaded(value(elf::DT_GNU_HASH)?, MAX_HASH_BYTES)?;
                GnuHashTable::<FileHeader64<LE>>::parse(LE, &table).ok()?.symbol_table_length(LE)?
            }
        };
        let size = u64::from(count) * size_of::<Sym64<LE>>() as u64;
        Some(Self {
            entries: Part::Copied(elf.loaded(value(elf::DT_SYMTAB)?, size)?),
            strings: Part::Copied(elf.loaded(value(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?)?),
        })
    }

    pub fn entries(&self) -> &[Sym64<LE>] {
        records(&self.entries)
    }

    pub fn strings(&self) -> &[u8] {
        &self.strings
    }

    pub fn name(&self, entry: &Sym64<LE>) -> &[u8] {
        string_at(&self.strings, entry.st_name(LE))
    }

    /// Whether an entry has this name, with or without a version.
    pub fn is_named(&self, entry: &Sym64<LE>, name: &[u8]) -> bool {
        let rest = self.strings.get(entry.st_name(LE) as usize..).unwrap_or_default();
        matches!(rest.strip_prefix(name), Some([0 | b'@', ..]))
    }
}
