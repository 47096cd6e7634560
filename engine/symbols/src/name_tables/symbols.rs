//! The symbols of one file, by address.

use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::read::elf::Sym;
use rocsys_patch::{FunctionSymbol as Symbol, Linkage, alias_rank, cold_part_parent};

use crate::elf::{Elf, SymbolTable};

/// How many symbols may lie inside another and still leave its tail to it.
const MAX_NESTED: usize = 32;

#[derive(Clone, Copy)]
struct Place {
    address: u64,
    table: u32,
    index: u32,
    /// The index of the last file symbol before it, or 0.
    unit: u32,
}

pub struct Symbols {
    /// The dynamic table comes first.
    tables: [Option<SymbolTable>; 2],
    /// By address. Names are compared only when an address is asked for.
    functions: Vec<Place>,
    /// Likewise, the symbols without a type.
    labels: Vec<Place>,
}

impl Symbols {
    pub fn read(elf: &Elf) -> Self {
        Self::of([SymbolTable::dynamic(elf), SymbolTable::full(elf)])
    }

    /// A debug file has headers for the dynamic table, but not its bytes.
    pub fn read_full_table(elf: &Elf) -> Option<Self> {
        Some(Self::of([None, Some(SymbolTable::full(elf)?)]))
    }

    fn of(tables: [Option<SymbolTable>; 2]) -> Self {
        let (mut functions, mut labels) = (Vec::new(), Vec::new());
        for (table, symbols) in (0..).zip(&tables) {
            let entries = symbols.as_ref().map_or(&[][..], SymbolTable::entries);
            let mut unit = 0;
            for (index, entry) in (0..=u32::MAX).zip(entries) {
                if entry.st_type() == elf::STT_FILE {
                    unit = index;
                }
                let list = match entry.st_type() {
                    _ if entry.is_undefined(LE) || entry.st_name(LE) == 0 => continue,
                    elf::STT_FUNC | elf::STT_GNU_IFUNC => &mut functions,
                    elf::STT_NOTYPE if !entry.is_absolute(LE) => &mut labels,
                    _ => continue,
                };
                list.push(Place { address: entry.st_value(LE), table, index, unit });
            }
        }
        functions.sort_unstable_by_key(|place| place.address);
        labels.sort_unstable_by_key(|place| place.address);
        Self { tables, functions, labels }
    }

    pub fn full_table(&self) -> Option<&SymbolTable> {
        self.tables[1].as_ref()
    }

    /// The name that a dynamic relocation refers to.
    pub fn dynamic_name(&self, index: u32) -> Option<&[u8]> {
        let table = self.tables[0].as_ref()?;
        Some(table.name(table.entries().get(index as usize)?)).filter(|name| !name.is_empty())
    }

    pub fn exports(&self, name: &[u8]) -> impl Iterator<Item = Option<u64>> {
        let entries = self.tables[0].iter().flat_map(move |table| {
            table
                .entries()
                .iter()
                .filter(move |it| !it.is_undefined(LE) && table.is_named(it, name))
        });
        entries.map(|entry| (entry.st_type() != elf::STT_GNU_IFUNC).then(|| entry.st_value(LE)))
    }

    fn entry(&self, place: &Place) -> Option<(&SymbolTable, &Sym64<LE>)> {
        let table = self.tables[place.table as usize].as_ref()?;
        Some((table, table.entries().get(place.index as usize)?))
    }

    fn symbol(&self, place: &Place) -> Option<Symbol<'_>> {
        let (table, entry) = self.entry(place)?;
        let name = Some(table.name(entry)).filter(|name| !name.is_empty())?;
        let (size, linkage) = (entry.st_size(LE), Linkage::of(entry));
        let file = table.entries().get(place.unit as usize).map(|file| table.name(file));
        let file = file.filter(|file| linkage == Linkage::Local && !file.is_empty());
        Some(Symbol {
            name,
            address: place.address,
            size,
            linkage,
            unit: Some(place.unit).zip(file),
        })
    }

    /// The address and name of each function symbol.
    pub fn functions(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let named = |place| self.entry(place).map(|(table, it)| (place.address, table.name(it)));
        self.functions.iter().filter_map(named)
    }

    /// The function symbols at `address`.
    pub fn aliases(&self, address: u64) -> impl Iterator<Item = Symbol<'_>> {
        let places = groups_down_from(&self.functions, address).next().unwrap_or_default();
        places.iter().filter(move |it| it.address == address).filter_map(|it| self.symbol(it))
    }

    /// The best name among `aliases`, with the largest of their sizes.
    fn best(&self, aliases: &[Place]) -> Option<Symbol<'_>> {
        let symbols = aliases.iter().filter_map(|place| self.symbol(place));
        let best = symbols.min_by_key(|it| alias_rank(it.name, it.linkage, it.size))?;
        Some(Symbol { size: self.size(aliases), ..best })
    }

    fn size(&self, aliases: &[Place]) -> u64 {
        aliases.iter().filter_map(|place| Some(self.entry(place)?.1.st_size(LE))).max().unwrap_or(0)
    }

    /// The function whose stated size covers `address`.
    pub fn covering(&self, address: u64) -> Option<Symbol<'_>> {
        let mut groups = groups_down_from(&self.functions, address).take(MAX_NESTED);
        self.best(groups.find(|aliases| address - aliases[0].address < self.size(aliases))?)
    }

    /// The last function or label that starts at or before `address`.
    pub fn preceding(&self, address: u64) -> Option<Symbol<'_>> {
        [&self.labels, &self.functions]
            .into_iter()
            .filter_map(|places| self.best(groups_down_from(places, address).next()?))
            .max_by_key(|symbol| symbol.address)
    }

    /// Where the function starts that `part` was split off, if it is a cold part.
    pub fn parent_of(&self, part: &Symbol<'_>) -> Option<u64> {
        let name = cold_part_parent(part.name, part.linkage)?;
        let own = groups_down_from(&self.functions, part.address).next()?.first()?;
        let is_parent = |place: &&Place| {
            self.entry(place).is_some_and(|(table, entry)| table.is_named(entry, name))
        };
        // Static functions may share a name. The symbols of one source file lie together.
        let distance = |place: &&Place| {
            let is_local = self.symbol(place).is_some_and(|it| it.linkage == Linkage::Local);
            let is_foreign = is_local && place.unit != own.unit;
            (place.table != own.table, is_foreign, place.index.abs_diff(own.index))
        };
        Some(self.functions.iter().filter(is_parent).min_by_key(distance)?.address)
    }

    /// The address of the function or variable with this name.
    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        self.tables.iter().flatten().find_map(|table| {
            let has_address = |entry: &Sym64<LE>| {
                !entry.is_undefined(LE)
                    && !matches!(entry.st_type(), elf::STT_TLS | elf::STT_FILE | elf::STT_SECTION)
            };
            let mut entries = table.entries().iter();
            Some(entries.find(|it| has_address(it) && table.is_named(it, name))?.st_value(LE))
        })
    }
}

/// The aliases of each address, from `address` downwards.
fn groups_down_from(places: &[Place], address: u64) -> impl Iterator<Item = &[Place]> {
    let count = places.partition_point(|place| place.address <= address);
    places[..count].chunk_by(|a, b| a.address == b.address).rev()
}
