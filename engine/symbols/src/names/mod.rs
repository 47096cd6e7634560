//! Which function an address belongs to, and what that is called.

mod debug_info;
mod perf_map;

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::Sym64;
pub use perf_map::PerfMap;
use rocsys_patch::{
    DebugFiles, DebugInfo, FunctionSymbol, Label, SymbolSource, alias_rank, main_of_start,
    nameless_label, nameless_stem,
};

use crate::elf::{Section, debug_files, section_range};
use crate::name_tables::dwarf::Dwarf;
use crate::name_tables::linkage::Target;
use crate::name_tables::symbols::Symbols;
use crate::name_tables::{dwarf, linkage};
use crate::unwind_tables::Entry;
use crate::{Image, x86_64};

/// A function. All its addresses, those of its cold part too, give the same value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// The demangled name without parameters, or `library+0xstart` if it has none.
    pub name: String,
    /// The name, lengthened if another function of the file has it too.
    pub label: String,
    /// The address of its entry.
    pub start: u64,
}

/// A function that is active at an address, and how far it has come.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// As [`Function::name`].
    pub name: Option<String>,
    /// As [`Function::label`].
    pub label: Option<String>,
    /// The path of the source file.
    pub file: Option<String>,
    /// The line of the instruction, or of the call of the function that is inlined here.
    pub line: Option<u32>,
}

impl Function {
    fn named(name: String, start: u64) -> Self {
        Self::labelled(name.into(), start)
    }

    fn labelled(label: Label, start: u64) -> Self {
        Self { label: label.to_string(), name: label.name, start }
    }
}

impl SymbolSource for Image {
    fn functions(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.symbols().flat_map(Symbols::functions)
    }

    fn aliases(&self, address: u64) -> Vec<FunctionSymbol<'_>> {
        let mut aliases = Vec::from_iter(self.symbols().flat_map(|it| it.aliases(address)));
        aliases.sort_by_key(|it| alias_rank(it.name, it.linkage, it.size));
        aliases.dedup_by_key(|it| it.name);
        aliases
    }

    fn definition(&self, address: u64) -> Option<(String, u32)> {
        self.dwarf()?.definition(address)
    }
}

impl DebugFiles for Image {
    fn stripped_symbols(&self) -> Option<(&[Sym64<LE>], &[u8])> {
        self.separate_symbols()?.full_table().map(|table| (table.entries(), table.strings()))
    }

    fn read_debug_info(&self) -> Option<DebugInfo> {
        debug_info::read(self)
    }
}

impl Image {
    /// The address of the function or variable with this symbol.
    pub fn symbol_address(&self, name: &str) -> Option<u64> {
        self.symbols().find_map(|symbols| symbols.address_of(name.as_bytes()))
    }

    /// The function that holds `address`. This reads DWARF only if no full symbol table exists.
    ///
    /// Code that neither a symbol nor an unwind entry describes counts as one function from where
    /// the last described one ends.
    pub fn function(&self, address: u64) -> Function {
        self.named_function(address).unwrap_or_else(|start| {
            let has_all_names = self.symbols().any(|it| it.full_table().is_some());
            let dwarf = if has_all_names { None } else { self.dwarf() };
            match dwarf.and_then(|dwarf| dwarf.frames(start).pop()).map(|it| self.describe(it)) {
                Some(SourceFrame { name: Some(name), label: Some(label), .. }) => {
                    Function { name, label, start }
                }
                _ => {
                    let stem = nameless_stem(self.name(), self.elf.soname().as_deref());
                    Function::named(nameless_label(&stem, start), start)
                }
            }
        })
    }

    fn describe(&self, dwarf::Frame { symbol, file, line }: dwarf::Frame) -> SourceFrame {
        let label = symbol.map(|it| self.names.labels.of_reference(self, &it, file.as_deref()));
        let (label, name) = label.map(|label| (label.to_string(), label.name)).unzip();
        SourceFrame { name, label, file, line }
    }

    /// The functions that are inlined at `address`, innermost first, and then the real function
    /// under the label that [`Self::function`] gives it. Empty without DWARF.
    pub fn source(&self, address: u64) -> Vec<SourceFrame> {
        let mut frames = self.dwarf().map_or(Vec::new(), |dwarf| dwarf.frames(address));
        let function = frames.last().and_then(|_| self.named_function(address).ok());
        let real = function.and_then(|Function { name, label, .. }| {
            let dwarf::Frame { file, line, .. } = frames.pop()?;
            Some(SourceFrame { name: Some(name), label: Some(label), file, line })
        });
        frames.into_iter().map(|frame| self.describe(frame)).chain(real).collect()
    }

    /// The stretches that overlap `code` in order, each with its file and its innermost line.
    pub fn lines(&self, code: Range<u64>) -> Vec<(Range<u64>, String, u32)> {
        self.dwarf().map_or(Vec::new(), |dwarf| dwarf.lines(code))
    }

    /// The function or the cold part of one that holds `address`, if its end is known.
    pub fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        let symbol = self.symbols().find_map(|symbols| symbols.covering(address));
        let of_symbol = symbol.map(|it| it.address..it.address.saturating_add(it.size));
        of_symbol.or_else(|| Some(self.unwind_entry(address)?.range))
    }

    /// As much of the code at these addresses as the file has.
    pub fn code(&self, addresses: Range<u64>) -> Vec<u8> {
        self.elf.code(addresses.start, addresses.end.saturating_sub(addresses.start))
    }

    pub(crate) fn line_starts(&self, code: Range<u64>) -> Vec<u64> {
        self.dwarf().map_or(Vec::new(), |dwarf| dwarf.line_starts(code))
    }

    /// The symbol whose address the loader puts into `slot`.
    pub(crate) fn import_in(&self, slot: u64) -> Option<&[u8]> {
        match self.names.relocations.target(&self.elf, slot)? {
            Target::Symbol(index) => self.own_symbols().dynamic_name(index),
            Target::Resolver(_) => None,
        }
    }

    /// Where each version of an exported function starts, unless a resolver decides that.
    pub(crate) fn exports(&self, name: &[u8]) -> impl Iterator<Item = Option<u64>> {
        self.own_symbols().exports(name)
    }

    fn dwarf(&self) -> Option<&Dwarf> {
        self.names.dwarf.get_or_init(|| debug_info::read(self).map(Dwarf::new)).as_ref()
    }

    fn own_symbols(&self) -> &Symbols {
        self.names.own.get_or_init(|| Symbols::read(&self.elf))
    }

    /// Those of the debug file, or else of MiniDebugInfo.
    fn separate_symbols(&self) -> Option<&Symbols> {
        let of_file = || Symbols::read_full_table(&self.debug_file()?.elf);
        let embedded = || Symbols::read_full_table(&debug_files::embedded(&self.elf)?);
        self.names.separate.get_or_init(|| of_file().or_else(embedded)).as_ref()
    }

    /// The separate symbols are read only if the iteration gets that far.
    fn symbols(&self) -> impl Iterator<Item = &Symbols> {
        let separate = std::iter::once_with(|| self.separate_symbols());
        std::iter::once(self.own_symbols()).chain(separate.flatten())
    }

    /// The name of a function that every program has, where no symbol gives it.
    fn inferred_name(&self, start: u64) -> Option<&'static str> {
        const START_BYTES: u64 = 128;
        let entry = self.elf.entry;
        let find = || main_of_start(&self.elf.code(entry, START_BYTES), entry);
        let main = (*self.names.inferred_main.get_or_init(find))?;
        let (_, name) = [(entry, "_start"), (main, "main")].into_iter().find(|it| it.0 == start)?;
        self.symbol_address(name).is_none().then_some(name)
    }

    fn function_starting_at(&self, start: u64) -> Option<Function> {
        let label = self.names.labels.of(self, start);
        let inferred = || Some(self.inferred_name(start)?.to_owned().into());
        Some(Function::labelled(label.or_else(inferred)?, start))
    }

    /// That of a symbol, which may have no type.
    fn function_of(&self, symbol: FunctionSymbol<'_>) -> Function {
        let untyped = || Function::named(rocsys_patch::plain_name(symbol.name), symbol.address);
        self.function_starting_at(symbol.address).unwrap_or_else(untyped)
    }

    /// The function that a symbol names, or else the start of the nameless one.
    fn named_function(&self, address: u64) -> Result<Function, u64> {
        let section = self.elf.code_section_at(address);
        if let Some(table) = section.filter(|section| linkage::is_table(&self.elf, section)) {
            return self.stub(table, address).ok_or(section_range(table).start);
        }
        if let Some((symbols, symbol)) =
            self.symbols().find_map(|symbols| Some((symbols, symbols.covering(address)?)))
        {
            let parent = symbols.parent_of(&symbol).and_then(|it| self.function_starting_at(it));
            return Ok(parent.unwrap_or_else(|| self.function_of(symbol)));
        }
        match self.unwind_entry(address) {
            Some(entry) => {
                let start = self.parent_of(&entry).unwrap_or(entry.range.start);
                // A signal trampoline's entry starts a byte early, to cover a return address less one.
                let early = || self.function_starting_at(start + 1).filter(|_| entry.is_signal);
                self.function_starting_at(start).or_else(early).ok_or(start)
            }
            None => self.undescribed_function(address, section),
        }
    }

    fn stub(&self, table: &Section, address: u64) -> Option<Function> {
        let (start, slot) = x86_64::linkage_stub(&self.elf, section_range(table).start, address)?;
        let target = match self.names.relocations.target(&self.elf, slot)? {
            Target::Symbol(index) => {
                let symbol = self.own_symbols().dynamic_name(index)?;
                Function::labelled(self.names.labels.of_reference(self, symbol, None), start)
            }
            Target::Resolver(resolver) => self.function_starting_at(resolver)?,
        };
        Some(Function { name: target.name + "@plt", label: target.label + "@plt", start })
    }

    /// The start of the function that `part` is the cold part of, where no symbol says so. The
    /// compiler writes the two unwind entries in a row, and the linker moves cold code ahead.
    pub(crate) fn parent_of(&self, part: &Entry<'_>) -> Option<u64> {
        let parent =
            part.written_before().filter(|parent| parent.range.start > part.range.start)?;
        let is_inside_frame = part.starts_inside_frame();
        // A plain jump to a part that starts as functions do may be a tail call.
        let enters = |exit: &x86_64::Exit| {
            exit.target.is_some_and(|target| part.range.contains(&target))
                && (is_inside_frame || exit.is_conditional)
        };
        x86_64::exits(&self.elf, &parent.range).iter().any(enters).then_some(parent.range.start)
    }

    /// A symbol without a size covers the code that runs on from it.
    fn undescribed_function(
        &self,
        address: u64,
        section: Option<&Section>,
    ) -> Result<Function, u64> {
        let region = section.map(section_range).or_else(|| self.elf.code_range(address));
        let floor = region.ok_or(0u64)?.start.max(self.end_of_unwind_entries_before(address));
        let symbols = self.symbols().filter_map(|symbols| symbols.preceding(address));
        let Some(symbol) = symbols.min_by_key(|symbol| address - symbol.address) else {
            return Err(floor);
        };
        let end = match symbol.size {
            0 if symbol.address >= floor => x86_64::end_of_code(&self.elf, symbol.address),
            size => symbol.address.saturating_add(size),
        };
        if address < end { Ok(self.function_of(symbol)) } else { Err(floor.max(end)) }
    }
}
