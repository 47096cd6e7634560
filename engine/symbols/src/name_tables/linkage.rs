//! What the slots of the global offset table point to.

use std::sync::OnceLock;

use object::LittleEndian as LE;
use object::elf::{self, Rela64};

use crate::elf::{Elf, Section, records};
use crate::target;

/// What the loader puts into a slot.
pub enum Target {
    /// An index in the dynamic symbol table.
    Symbol(u32),
    /// Whatever the IFUNC resolver at this address chooses.
    Resolver(u64),
}

/// The section of each kind of relocation, and the dynamic tags of its address and size.
const KINDS: [(&str, elf::DynamicTag, elf::DynamicTag); 2] =
    [(".rela.plt", elf::DT_JMPREL, elf::DT_PLTRELSZ), (".rela.dyn", elf::DT_RELA, elf::DT_RELASZ)];

/// The relocations of each kind. The second is large and seldom needed.
#[derive(Default)]
pub struct Relocations([OnceLock<Vec<u8>>; 2]);

/// Whether a section is a procedure linkage table.
pub fn is_table(elf: &Elf, section: &Section) -> bool {
    let name = elf.section_name(section);
    name.starts_with(b".plt") || name == b".iplt"
}

impl Relocations {
    pub fn target(&self, elf: &Elf, slot: u64) -> Option<Target> {
        let relocation = self.0.iter().zip(KINDS).find_map(|(bytes, (name, address, size))| {
            let by_tags = || elf.loaded(elf.dynamic_value(address)?, elf.dynamic_value(size)?);
            let read = || elf.named_section_data(name).or_else(by_tags).unwrap_or_default();
            let entries = records::<Rela64<LE>>(bytes.get_or_init(read));
            entries.iter().find(|entry| entry.r_offset.get(LE) == slot)
        })?;
        match relocation.r_type(LE, false) {
            target::BY_RESOLVER => Some(Target::Resolver(relocation.r_addend.get(LE) as u64)),
            kind if target::BY_SYMBOL.contains(&kind) => {
                Some(Target::Symbol(relocation.r_sym(LE, false)))
            }
            _ => None,
        }
    }
}
