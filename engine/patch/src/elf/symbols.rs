//! Function symbols.

use std::cmp::Reverse;
use std::ops::Range;

use object::read::StringTable;
use object::read::elf::Sym;
use object::{LittleEndian as LE, elf};

use super::{Budget, Elf, SharedBytes};
use crate::Error;

/// A larger table of strings is read where it lies in the file.
const MAX_COPIED_BYTES: usize = 8 << 20;

macro_rules! named_enum {
    (#[doc = $doc:literal] $type:ident { $($variant:ident = $name:literal,)* }) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $type {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl $type {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in flags and reports.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

named_enum! {
    /// The binding of a function's symbol; unknown if it has none.
    Linkage { Global = "global", Unique = "unique", Weak = "weak", Local = "local", Unknown = "unknown", }
}

named_enum! {
    /// The visibility of a function's symbol; unknown if it has none.
    Visibility {
        Default = "default", Protected = "protected", Hidden = "hidden", Internal = "internal",
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug)]
pub struct Symbol {
    pub address: u32,
    pub size: u32,
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub is_resolver: bool,
    name: Name,
    /// Its place in [`Symbols::units`].
    unit: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
struct Name {
    table: u32,
    start: u32,
    length: u32,
}

enum Strings {
    /// They outlast a file that is overwritten while its program runs.
    Copied(Vec<u8>),
    InFile(SharedBytes, Range<usize>),
}

impl Name {
    fn among(self, tables: &[Strings]) -> &[u8] {
        let strings = match &tables[self.table as usize] {
            Strings::Copied(strings) => strings,
            Strings::InFile(bytes, range) => &(**bytes).as_ref()[range.clone()],
        };
        &strings[self.start as usize..][..self.length as usize]
    }
}

/// The function symbols by address. Of several at one address, the best name comes first.
pub struct Symbols {
    symbols: Vec<Symbol>,
    /// See [`FunctionSymbol::unit`].
    units: Vec<(u32, Name)>,
    tables: Vec<Strings>,
}

impl Symbols {
    /// `elf` was parsed from `bytes`.
    pub fn read(elf: &Elf<'_>, bytes: &SharedBytes) -> Result<Self, Error> {
        let mut budget = Budget::for_names(elf.file.data());
        let mut all = Self { symbols: Vec::new(), units: Vec::new(), tables: Vec::new() };
        for table in [elf.file.elf_symbol_table(), elf.file.elf_dynamic_symbol_table()] {
            let section = elf.file.elf_section_table().section(table.string_section());
            let strings = section.and_then(|section| {
                object::read::elf::SectionHeader::data(section, LE, elf.file.data())
            });
            let strings = strings.unwrap_or_default();
            all.tables.push(if strings.len() > MAX_COPIED_BYTES {
                let start = elf.offset_of(strings) as usize;
                Strings::InFile(bytes.clone(), start..start + strings.len())
            } else {
                Strings::Copied(strings.to_vec())
            });
            all.add_table(elf, table.symbols(), strings, &mut budget)?;
        }
        all.sort();
        Ok(all)
    }

    /// Adds the table that was stripped from the file, or as much of it as is sound.
    pub fn add_stripped(&mut self, elf: &Elf<'_>, entries: &[elf::Sym64<LE>], strings: &[u8]) {
        self.tables.push(Strings::Copied(strings.to_vec()));
        _ = self.add_table(elf, entries, strings, &mut Budget::for_names(strings));
        self.sort();
    }

    /// Names the function at `address`, unless it has a name or another function has that one.
    pub fn add_inferred(&mut self, address: u32, name: &str) {
        let is_taken = || self.symbols.iter().any(|symbol| self.name(symbol) == name.as_bytes());
        if self.at(address).is_empty() && !is_taken() {
            let table = self.tables.len() as u32;
            self.tables.push(Strings::Copied(name.into()));
            let symbol = Symbol {
                address,
                size: 0,
                linkage: Linkage::Unknown,
                visibility: Visibility::Unknown,
                is_resolver: false,
                name: Name { table, start: 0, length: name.len() as u32 },
                unit: None,
            };
            self.symbols.insert(self.symbols.partition_point(|it| it.address < address), symbol);
        }
    }

    /// `strings` are those of the last of the tables.
    fn add_table(
        &mut self,
        elf: &Elf<'_>,
        entries: &[elf::Sym64<LE>],
        strings: &[u8],
        budget: &mut Budget,
    ) -> Result<(), Error> {
        let (table, mut unit) = (self.tables.len() as u32 - 1, None);
        // Each search for the end of a name then succeeds, and is paid for.
        let names: StringTable<'_> = StringTable::new(&strings[..terminated_length(strings)]);
        let mut name_of = |symbol: &elf::Sym64<LE>| {
            let length = symbol.name(LE, names).map_or(0, <[u8]>::len);
            let name = Name { table, start: symbol.st_name(LE), length: length as u32 };
            budget.spend(length as u64).map(|()| (length > 0).then_some(name))
        };
        for (index, symbol) in entries.iter().enumerate() {
            if symbol.st_type() == elf::STT_FILE {
                unit = name_of(symbol)?.map(|name| {
                    self.units.push((index as u32, name));
                    self.units.len() as u32 - 1
                });
            }
            let is_resolver = symbol.st_type() == elf::STT_GNU_IFUNC;
            if !(is_resolver || symbol.st_type() == elf::STT_FUNC) || symbol.is_undefined(LE) {
                continue;
            }
            let Ok(address) = u32::try_from(symbol.st_value(LE)) else { continue };
            let (room, linkage) = (elf.code_from(address).len() as u64, Linkage::of(symbol));
            if let Some(name) = name_of(symbol)?.filter(|_| room > 0) {
                self.symbols.push(Symbol {
                    address,
                    size: symbol.st_size(LE).min(room) as u32,
                    linkage,
                    visibility: visibility(symbol),
                    is_resolver,
                    name,
                    unit: unit.filter(|_| linkage == Linkage::Local),
                });
            }
        }
        Ok(())
    }

    fn sort(&mut self) {
        let Self { symbols, tables, .. } = self;
        let name = |symbol: &Symbol| symbol.name.among(tables);
        symbols.sort_unstable_by(|a, b| {
            let rank =
                |symbol: &Symbol| alias_rank(name(symbol), symbol.linkage, symbol.size.into());
            a.address.cmp(&b.address).then_with(|| rank(a).cmp(&rank(b)))
        });
        symbols.dedup_by(|a, b| a.address == b.address && name(a) == name(b));
        symbols.shrink_to_fit();
    }

    /// A symbol as labels are made from it.
    pub fn described(&self, symbol: &Symbol) -> FunctionSymbol<'_> {
        FunctionSymbol {
            name: self.name(symbol),
            address: symbol.address.into(),
            size: symbol.size.into(),
            linkage: symbol.linkage,
            unit: (symbol.unit.map(|unit| self.units[unit as usize]))
                .map(|(index, name)| (index, name.among(&self.tables))),
        }
    }

    /// The symbols of each address, in order.
    pub fn groups(&self) -> impl Iterator<Item = &[Symbol]> {
        self.symbols.chunk_by(|a, b| a.address == b.address)
    }

    /// The symbols at `address`.
    pub fn at(&self, address: u32) -> &[Symbol] {
        let rest = &self.symbols[self.symbols.partition_point(|symbol| symbol.address < address)..];
        &rest[..rest.iter().take_while(|symbol| symbol.address == address).count()]
    }

    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        symbol.name.among(&self.tables)
    }

    /// Whether a compiler gave this name to a piece that it split off a function.
    pub fn is_cold_part(&self, symbol: &Symbol) -> bool {
        cold_part_parent(self.name(symbol), symbol.linkage).is_some()
    }
}

/// The length of a string table, less a last name that has no end.
fn terminated_length(strings: &[u8]) -> usize {
    strings.iter().rposition(|&byte| byte == 0).map_or(0, |last| last + 1)
}

/// Orders the symbols of one address. The least one names the function.
pub fn alias_rank(name: &[u8], linkage: Linkage, size: u64) -> impl Ord {
    // Empty cold parts lie at the address of whatever follows them.
    (size == 0, linkage, name.len(), Reverse(size), name)
}

/// The symbol of the function that a compiler split this one off, if it did.
pub fn cold_part_parent(name: &[u8], linkage: Linkage) -> Option<&[u8]> {
    if linkage != Linkage::Local {
        return None;
    }
    let is_dot = |byte: &u8| *byte == b'.';
    let is_mark = |&dot: &usize| {
        matches!(name[dot + 1..].split(is_dot).next(), Some(b"cold" | b"eh" | b"__part"))
    };
    let mark = (0..name.len()).filter(|&index| is_dot(&name[index])).find(is_mark)?;
    Some(&name[..mark])
}

impl Linkage {
    /// The binding of an entry of a symbol table.
    pub fn of(symbol: &elf::Sym64<LE>) -> Self {
        match symbol.st_bind() {
            elf::STB_GLOBAL => Self::Global,
            elf::STB_GNU_UNIQUE => Self::Unique,
            elf::STB_WEAK => Self::Weak,
            elf::STB_LOCAL => Self::Local,
            _ => Self::Unknown,
        }
    }
}

fn visibility(symbol: &elf::Sym64<LE>) -> Visibility {
    match symbol.st_visibility() {
        elf::STV_DEFAULT => Visibility::Default,
        elf::STV_PROTECTED => Visibility::Protected,
        elf::STV_HIDDEN => Visibility::Hidden,
        elf::STV_INTERNAL => Visibility::Internal,
        _ => Visibility::Unknown,
    }
}

/// An entry of a symbol table.
#[derive(Clone, Copy)]
pub struct FunctionSymbol<'a> {
    /// As it is in the table.
    pub name: &'a [u8],
    /// Where its function starts.
    pub address: u64,
    /// 0 if the assembly does not state it.
    pub size: u64,
    /// Its binding.
    pub linkage: Linkage,
    /// For a local symbol: the index and the name of the last file symbol before it.
    pub unit: Option<(u32, &'a [u8])>,
}
