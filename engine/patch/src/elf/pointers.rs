//! The addresses of code that a file's data holds, and the symbols that it imports.

use object::read::elf::{Rela, SectionHeader, Sym};
use object::{LittleEndian as LE, SymbolIndex, elf};
use rustc_hash::FxHashMap;

use super::{Budget, Elf};
use crate::Error;

#[derive(Default)]
pub struct Pointers<'a> {
    /// Where a pointer to code is stored, and what it points to. In a file with fixed addresses
    /// there are no relocations to tell pointers from numbers, so some of these are numbers.
    pub to_code: Vec<(u64, u32)>,
    pub resolvers: Vec<u32>,
    /// The symbol that the loader stores in each slot of the global offset table.
    pub imports: FxHashMap<u64, &'a [u8]>,
}

impl<'a> Pointers<'a> {
    pub fn read(elf: &Elf<'a>) -> Result<Self, Error> {
        let (data, sections) = (elf.file.data(), elf.file.elf_section_table());
        let mut pointers = Self::default();
        let (mut budget, mut name_budget) = (Budget::for_sections(data), Budget::for_names(data));
        for section in
            sections.iter().filter(|section| section.sh_flags(LE).contains(elf::SHF_ALLOC))
        {
            if section.sh_type(LE) != elf::SHT_NOBITS {
                budget.spend(section.sh_size(LE))?;
            }
            if let Some((relocations, _)) = section.rela(LE, data)? {
                relocations.iter().try_for_each(|relocation| {
                    pointers.add_relocation(elf, relocation, &mut name_budget)
                })?;
            } else if let Some(places) = section.relr(LE, data)? {
                for place in places {
                    let stored = elf.loaded_from(place).and_then(<[u8]>::first_chunk);
                    pointers.add(elf, place, stored.map_or(0, |&word| u64::from_le_bytes(word)));
                    refuse_in_code(elf, place)?;
                }
            } else if elf.has_fixed_addresses()
                && section.sh_type(LE) == elf::SHT_PROGBITS
                && !section.sh_flags(LE).contains(elf::SHF_EXECINSTR)
                && !sections.section_name(LE, section)?.starts_with(b".eh_frame")
            {
                let skipped = section.sh_addr(LE).wrapping_neg() % 8;
                let bytes = section.data(LE, data)?.get(skipped as usize..).unwrap_or_default();
                for (index, &word) in bytes.as_chunks().0.iter().enumerate() {
                    let place = section.sh_addr(LE).wrapping_add(skipped + 8 * index as u64);
                    pointers.add(elf, place, u64::from_le_bytes(word));
                }
            }
        }
        Ok(pointers)
    }

    #[inline]
    fn add(&mut self, elf: &Elf<'_>, place: u64, value: u64) {
        if let Ok(target) = u32::try_from(value)
            && elf.code_span().contains(&target)
        {
            self.to_code.push((place, target));
        }
    }

    fn add_relocation(
        &mut self,
        elf: &Elf<'a>,
        relocation: &elf::Rela64<LE>,
        name_budget: &mut Budget,
    ) -> Result<(), Error> {
        let (place, addend) = (relocation.r_offset(LE), relocation.r_addend(LE) as u64);
        match relocation.r_type(LE, false) {
            elf::R_X86_64_NONE => return Ok(()),
            elf::R_X86_64_RELATIVE => self.add(elf, place, addend),
            elf::R_X86_64_IRELATIVE => self.resolvers.extend(u32::try_from(addend)),
            elf::R_X86_64_64 | elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT => {
                let table = elf.file.elf_dynamic_symbol_table();
                if let Ok(symbol) = table.symbol(SymbolIndex(relocation.r_sym(LE, false) as usize))
                {
                    self.add(elf, place, symbol.st_value(LE).wrapping_add(addend));
                    if relocation.r_type(LE, false) != elf::R_X86_64_64 {
                        let name = table.symbol_name(LE, symbol)?;
                        name_budget.spend(name.len() as u64)?;
                        self.imports.insert(place, name);
                    }
                }
            }
            _ => {}
        }
        refuse_in_code(elf, place)
    }
}

/// A stub would hold the instruction as it is in the file, and not as the loader left it.
fn refuse_in_code(elf: &Elf<'_>, place: u64) -> Result<(), Error> {
    match u32::try_from(place) {
        Ok(place) if !elf.code_from(place).is_empty() => {
            Err(Error::Unsupported("the loader relocates its code; build it with -fPIC"))
        }
        _ => Ok(()),
    }
}
