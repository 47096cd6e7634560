//! Looks up dynamic symbols in a process's memory, since a file may have been replaced on disk.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, DynamicTag, GnuHashHeader, Sym64};
use object::read::elf::Sym;

use crate::memory::Memory;
use crate::{Error, Module};

/// Bounds the walk of a table whose end was overwritten.
const MAX_ENTRIES: u64 = 4096;

/// The dynamic section of a loaded module.
pub struct Dynamic<'a> {
    memory: &'a Memory,
    bias: u64,
    entries: Vec<Dyn64<LE>>,
}

fn item<T>(table: u64, index: u64) -> u64 {
    table.wrapping_add(index * size_of::<T>() as u64)
}

impl<'a> Dynamic<'a> {
    pub fn read(memory: &'a Memory, module: &Module) -> Result<Self, Error> {
        let start = module.bias.wrapping_add(module.dynamic);
        let entries = (0..MAX_ENTRIES)
            .map(|index| memory.elf::<Dyn64<LE>>(item::<Dyn64<LE>>(start, index)))
            .take_while(|entry| !entry.as_ref().is_ok_and(|it| it.d_tag.get(LE) == elf::DT_NULL))
            .collect::<Result<_, _>>()?;
        Ok(Self { memory, bias: module.bias, entries })
    }

    /// The value of an entry, unless it is 0.
    pub fn get(&self, tag: DynamicTag) -> Option<u64> {
        let entry = self.entries.iter().find(|entry| entry.d_tag.get(LE) == tag)?;
        Some(entry.d_val.get(LE)).filter(|&value| value != 0)
    }

    /// The loader adds the bias in place, except where the section is read-only.
    fn table(&self, tag: DynamicTag) -> Option<u64> {
        self.get(tag).map(|at| if at < self.bias { at.wrapping_add(self.bias) } else { at })
    }

    /// The address of a function that the module defines.
    pub fn function(&self, name: &str) -> Option<u64> {
        self.extent(name).map(|extent| extent.start)
    }

    /// The addresses of anything that the module defines.
    pub fn extent(&self, name: &str) -> Option<Range<u64>> {
        let (symbols, strings) = (self.table(elf::DT_SYMTAB)?, self.table(elf::DT_STRTAB)?);
        let table = self.table(elf::DT_GNU_HASH)?;
        let header: GnuHashHeader<LE> = self.memory.elf(table).ok()?;
        let bloom = item::<GnuHashHeader<LE>>(table, 1);
        let buckets = item::<u64>(bloom, header.bloom_count.get(LE).into());
        let chains = item::<u32>(buckets, header.bucket_count.get(LE).into());

        let hash = elf::gnu_hash(name.as_bytes());
        let bucket = hash.checked_rem(header.bucket_count.get(LE))?;
        let first = u64::from(self.memory.value::<u32>(item::<u32>(buckets, bucket.into())).ok()?);
        for index in first..first + MAX_ENTRIES {
            let position = index.checked_sub(header.symbol_base.get(LE).into())?;
            let link: u32 = self.memory.value(item::<u32>(chains, position)).ok()?;
            if link | 1 == hash | 1 {
                let symbol: Sym64<LE> = self.memory.elf(item::<Sym64<LE>>(symbols, index)).ok()?;
                let found = self.memory.string(item::<u8>(strings, symbol.st_name(LE).into()));
                if found.ok()? == name.as_bytes() && !symbol.is_undefined(LE) {
                    let start = self.bias.wrapping_add(symbol.st_value(LE));
                    return Some(start..start.wrapping_add(symbol.st_size(LE)));
                }
            }
            if link & 1 != 0 {
                break;
            }
        }
        None
    }
}
