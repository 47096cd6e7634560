//! Which function an address belongs to, and what that is called.

mod dwarf;
mod linkage;
mod perf_map;
mod symbols;

use std::sync::OnceLock;

use rocsys_patch::{nameless_label, plain_name};

use dwarf::Dwarf;
use linkage::{Relocations, Target};
pub use perf_map::PerfMap;
use symbols::{Symbol, Symbols};

use crate::elf::{Section, section_range};
use crate::unwind::Entry;
use crate::{Image, x86_64};

/// A function. All its addresses, those of its cold part too, give the same value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// The demangled name without parameters, or `library+0xstart` if it has none.
    pub label: String,
    /// The address of its entry.
    pub start: u64,
}

/// A function that is active at an address, and how far it has come.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// The demangled name, without parameters.
    pub label: Option<String>,
    /// The path of the source file.
    pub file: Option<String>,
    /// The line of the instruction, or of the call of the function that is inlined here.
    pub line: Option<u32>,
}

/// What an image has read in order to name addresses.
#[derive(Default)]
pub struct Names {
    own: OnceLock<Symbols>,
    separate: OnceLock<Option<Symbols>>,
    relocations: Relocations,
    dwarf: OnceLock<Option<Dwarf>>,
}

impl From<Symbol<'_>> for Function {
    fn from(symbol: Symbol<'_>) -> Self {
        Self { label: plain_name(symbol.name), start: symbol.start }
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
            let has_all_names = self.symbols().any(Symbols::has_full_table);
            let dwarf = if has_all_names { None } else { self.dwarf() };
            let label = dwarf.and_then(|dwarf| dwarf.frames(start).pop()?.label);
            Function { label: label.unwrap_or_else(|| nameless_label(self.name(), start)), start }
        })
    }

    /// The functions that are inlined at `address`, innermost first, and then the real function
    /// under the label that [`Self::function`] gives it. Empty without DWARF.
    pub fn source(&self, address: u64) -> Vec<SourceFrame> {
        let mut frames = self.dwarf().map_or(Vec::new(), |dwarf| dwarf.frames(address));
        if let Some(real) = frames.last_mut()
            && let Ok(function) = self.named_function(address)
        {
            real.label = Some(function.label);
        }
        frames
    }

    pub(crate) fn line_starts(&self, code: std::ops::Range<u64>) -> Vec<u64> {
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
        self.names.dwarf.get_or_init(|| Dwarf::read(self)).as_ref()
    }

    fn own_symbols(&self) -> &Symbols {
        self.names.own.get_or_init(|| Symbols::read(&self.elf))
    }

    /// The file's own symbols come first, since tracing takes its labels from them. Those of the
    /// debug file are read only if the iteration gets that far.
    fn symbols(&self) -> impl Iterator<Item = &Symbols> {
        let read = || self.debug_file().map(|file| Symbols::read_full_table(&file.elf));
        let separate = std::iter::once_with(move || self.names.separate.get_or_init(read).as_ref());
        std::iter::once(self.own_symbols()).chain(separate.flatten())
    }

    fn function_starting_at(&self, start: u64) -> Option<Function> {
        self.symbols().find_map(|symbols| symbols.at(start)).map(Function::from)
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
            return Ok(parent.unwrap_or_else(|| symbol.into()));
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
        let name = match self.names.relocations.target(&self.elf, slot)? {
            Target::Symbol(index) => plain_name(self.own_symbols().dynamic_name(index)?),
            Target::Resolver(resolver) => self.function_starting_at(resolver)?.label,
        };
        Some(Function { label: name + "@plt", start })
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
        let Some(symbol) = symbols.min_by_key(|symbol| address - symbol.start) else {
            return Err(floor);
        };
        let end = match symbol.size {
            0 if symbol.start >= floor => x86_64::end_of_code(&self.elf, symbol.start),
            size => symbol.start.saturating_add(size),
        };
        if address < end { Ok(symbol.into()) } else { Err(floor.max(end)) }
    }
}
