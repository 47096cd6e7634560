//! The tables of names that an image keeps once they have been read.

pub mod dwarf;
pub mod linkage;
pub mod symbols;

use std::sync::OnceLock;

use rocsys_patch::Labels;

use self::dwarf::Dwarf;
use self::linkage::Relocations;
use self::symbols::Symbols;
use crate::elf::Elf;

/// What an image has read in order to name addresses.
#[derive(Default)]
pub struct Names {
    pub own: OnceLock<Symbols>,
    pub separate: OnceLock<Option<Symbols>>,
    pub relocations: Relocations,
    pub dwarf: OnceLock<Option<Dwarf>>,
    pub labels: Labels,
    /// Where `main` starts, if the file is a program and no symbol says so.
    pub inferred_main: OnceLock<Option<u64>>,
}

impl Names {
    pub fn new(elf: &Elf) -> Self {
        Self { labels: Labels::new(elf.section(".gnu.version_d").is_some()), ..Self::default() }
    }
}
