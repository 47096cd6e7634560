//! A file with its plan, and the questions that can be asked about its functions.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, Object, elf};
use rustc_hash::FxHashMap;

use crate::elf::{Elf, Linkage, Pointers, SharedBytes, Symbol, Symbols, Visibility, is_executable};
use crate::names::{
    self, DebugInfo, Description, FunctionSymbol, Label, Labels, Source, SourceRange, SymbolSource,
};
use crate::{Error, Function, Listing, Options, Plan, x86_64};

/// The contents of a file.
pub type Bytes = Box<dyn AsRef<[u8]> + Send + Sync>;

/// Finds what is known of a file beside what it holds in plain sections.
pub trait DebugFiles: Send + Sync {
    /// The entries and the strings of the symbol table that was stripped from it.
    fn stripped_symbols(&self) -> Option<(&[elf::Sym64<LE>], &[u8])>;
    /// Reads its debug information, wherever that lies.
    fn read_debug_info(&self) -> Option<DebugInfo>;
}

/// Remembers the plan of one file.
pub trait PlanCache {
    /// The plan that was stored for the file with this build id.
    fn load(&self, build_id: &[u8]) -> Option<Plan>;
}

/// Remembers nothing.
impl PlanCache for () {
    fn load(&self, _: &[u8]) -> Option<Plan> {
        None
    }
}

/// Where a file's parts lie, by its own addresses.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The start of its first segment.
    pub start: u64,
    /// Its executable segments.
    pub code: Vec<Range<u64>>,
    /// Its dynamic section, or 0.
    pub dynamic: u64,
    /// Where a program starts.
    pub entry: u64,
    /// Its section `.fini`, or 0.
    pub fini: u64,
    /// Its GNU build id, or nothing.
    pub build_id: Vec<u8>,
}

impl Layout {
    /// That of a file which needs no plan.
    pub fn of(bytes: &[u8]) -> Result<Self, Error> {
        Elf::parse(bytes).map(|elf| layout(&elf))
    }
}

/// What a direct call or tail call leads to.
pub(crate) enum Callee<'a> {
    Address(u32),
    Import(&'a [u8]),
    /// It is called through a pointer.
    Unknown,
}

/// An executable or shared library, ready to be patched.
pub struct Binary {
    path: String,
    /// What stands for it in the label of a function without a name.
    stem: String,
    bytes: SharedBytes,
    debug_files: Option<Box<dyn DebugFiles>>,
    layout: Layout,
    pub(crate) symbols: Symbols,
    plan: Plan,
    plan_is_new: bool,
    labels: Labels,
    /// For the few labels that need it.
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
    /// For each function, or empty if there is no debug information.
    sources: OnceLock<Vec<Source>>,
    /// By the index of their site.
    loop_ranges: OnceLock<FxHashMap<usize, SourceRange>>,
}

impl Binary {
    /// Plans the file, unless `cache` has its plan. `path` is used only to name things.
    pub fn new(path: String, bytes: Bytes, cache: &dyn PlanCache) -> Result<Self, Error> {
        Self::with_options(path, bytes, cache, Options::default())
    }

    /// As [`Binary::new`], with sites. `cache` must hold only plans made with these options.
    pub fn with_options(
        path: String,
        bytes: Bytes,
        cache: &dyn PlanCache,
        options: Options,
    ) -> Result<Self, Error> {
        Self::with_debug_files(path, bytes, cache, options, |_| None)
    }

    /// As [`Binary::with_options`], with the names that `find` gives. They never change the plan.
    pub fn with_debug_files(
        path: String,
        bytes: Bytes,
        cache: &dyn PlanCache,
        options: Options,
        find: impl FnOnce(SharedBytes) -> Option<Box<dyn DebugFiles>>,
    ) -> Result<Self, Error> {
        let bytes = SharedBytes::from(bytes);
        let elf = Elf::parse((*bytes).as_ref())?;
        let (layout, mut symbols) = (layout(&elf), Symbols::read(&elf, &bytes)?);
        let cached = cache.load(&layout.build_id);
        let plan_is_new = cached.is_none();
        let plan = cached.map_or_else(|| Plan::make(&elf, &symbols, options), Ok)?;

        let debug_files = find(bytes.clone());
        if let Some((entries, strings)) = debug_files.as_ref().and_then(|it| it.stripped_symbols())
        {
            symbols.add_stripped(&elf, entries, strings);
        }
        let start = elf.loaded_from(layout.entry).unwrap_or_default();
        if let Some(main) = x86_64::main_of_start(start, layout.entry) {
            for (address, name) in [(layout.entry, "_start"), (main, "main")] {
                if let Ok(address) = u32::try_from(address) {
                    symbols.add_inferred(address, name);
                }
            }
        }
        let stem = names::nameless_stem(path.rsplit('/').next().unwrap_or_default(), elf.soname());
        let labels = Labels::new(elf.file.section_by_name(".gnu.version_d").is_some());
        let (debug_info, sources, loop_ranges) = Default::default();
        Ok(Self {
            path,
            stem,
            bytes,
            debug_files,
            layout,
            symbols,
            plan,
            plan_is_new,
            labels,
            debug_info,
            sources,
            loop_ranges,
        })
    }

    pub(crate) fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse((*self.bytes).as_ref()).ok()
    }

    /// Its contents.
    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    /// The same, to be kept.
    pub fn shared_bytes(&self) -> SharedBytes {
        self.bytes.clone()
    }

    /// The path that it was given.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The last part of that path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Where its parts lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Its plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Whether the plan was made just now, and not found in the cache.
    pub fn plan_is_new(&self) -> bool {
        self.plan_is_new
    }

    pub(crate) fn symbol_name(&self, function: &Function) -> Option<&[u8]> {
        self.symbol(function).map(|symbol| self.symbols.name(symbol))
    }

    fn symbol(&self, function: &Function) -> Option<&Symbol> {
        self.symbols.at(function.address).first()
    }

    /// The binding of a function's best symbol.
    pub fn linkage(&self, function: &Function) -> Linkage {
        self.symbol(function).map_or(Linkage::Unknown, |symbol| symbol.linkage)
    }

    /// The visibility of a function's best symbol.
    pub fn visibility(&self, function: &Function) -> Visibility {
        self.symbol(function).map_or(Visibility::Unknown, |symbol| symbol.visibility)
    }

    /// The demangled name of a function, without parameters; or `file+0xaddress` if it has none.
    pub fn function_name(&self, function: &Function) -> String {
        match self.symbol(function) {
            Some(symbol) => names::plain(self.symbols.name(symbol)),
            None => names::nameless_label(&self.stem, function.address.into()),
        }
    }

    /// With `lengthens`, no other function of the file has the same label.
    pub(crate) fn label(&self, function: &Function, lengthens: bool) -> Label {
        let lengthened = lengthens.then(|| self.labels.of(self, function.address.into())).flatten();
        lengthened.unwrap_or_else(|| self.function_name(function).into())
    }

    pub(crate) fn read_debug_info(&self) -> Option<DebugInfo> {
        match &self.debug_files {
            Some(files) => files.read_debug_info(),
            None => DebugInfo::within(&self.elf()?),
        }
    }

    /// What the debug information says of the function with this index. The first call reads it all.
    pub(crate) fn source(&self, index: usize) -> Option<&Source> {
        let read = || Some(names::sources(&self.read_debug_info()?, self.plan.functions()));
        self.sources.get_or_init(|| read().unwrap_or_default()).get(index)
    }

    /// All that is known about the name of the function with this index.
    pub(crate) fn describe(&self, index: usize, lengthens: bool) -> Description<'_> {
        let function = &self.plan.functions()[index];
        let (symbol, source) = (self.symbol_name(function), self.source(index));
        Description::new(self.label(function, lengthens), symbol, source, self.name())
    }

    /// Where the loop with this index among the sites is in its source. The first call finds all.
    pub(crate) fn loop_range(&self, site: usize) -> Option<SourceRange> {
        let read = || Some(names::loop_ranges(&self.read_debug_info()?, &self.plan));
        self.loop_ranges.get_or_init(|| read().unwrap_or_default()).get(&site).copied()
    }

    /// Gives a function that lists the instructions of a function, each with its address.
    pub fn disassembler(&self) -> impl Fn(&Function) -> Vec<(u32, String)> {
        let elf = self.elf();
        move |function| {
            let code = |extent: Range<u32>| {
                Some(x86_64::disassemble(elf.as_ref()?.code_in(extent.clone()), extent.start))
            };
            self.plan.extents(function).filter_map(code).flatten().collect()
        }
    }

    /// Gives a function that decodes a function and finds its loops.
    pub fn lister(&self) -> impl Fn(&Function) -> Option<Listing> + Sync {
        let elf = self.elf();
        move |function| {
            let elf = elf.as_ref()?;
            let parts = self.plan.extents(function).map(|it| (it.start, elf.code_in(it)));
            Listing::read(&Vec::from_iter(parts))
        }
    }

    /// Gives a function that lists what a function calls, tail calls included.
    pub(crate) fn callee_finder<'a>(&'a self) -> impl Fn(&Function) -> Vec<Callee<'a>> + Sync {
        let elf = self.elf();
        let pointers = elf.as_ref().and_then(|elf| Pointers::read(elf).ok()).unwrap_or_default();
        let stored: FxHashMap<_, _> = pointers.to_code.iter().copied().collect();
        move |function| {
            let Some(elf) = &elf else { return Vec::new() };
            let through = |slot: u64| match pointers.imports.get(&slot) {
                Some(name) => Some(Callee::Import(name)),
                None => stored.get(&slot).map(|&address| Callee::Address(address)),
            };
            let callee = |called| match called {
                x86_64::Called::ThroughRegister => Some(Callee::Unknown),
                x86_64::Called::ThroughSlot(slot) => through(slot.into()).or(Some(Callee::Unknown)),
                x86_64::Called::At(address) if elf.code_from(address).is_empty() => {
                    through(x86_64::linkage_slot(elf.loaded_from(address.into())?, address)?)
                }
                x86_64::Called::At(address) => Some(Callee::Address(address)),
            };
            (self.plan.extents(function))
                .flat_map(|extent| x86_64::callees(elf.code_in(extent.clone()), extent.start))
                .filter_map(callee)
                .collect()
        }
    }
}

impl SymbolSource for Binary {
    fn functions(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.symbols.groups().flatten().map(|it| (it.address.into(), self.symbols.name(it)))
    }

    fn aliases(&self, address: u64) -> Vec<FunctionSymbol<'_>> {
        let symbols = u32::try_from(address).map_or(&[][..], |address| self.symbols.at(address));
        symbols.iter().map(|symbol| self.symbols.described(symbol)).collect()
    }

    fn definition(&self, address: u64) -> Option<(String, u32)> {
        // The lists have read all sources. Their thread has idle priority, so it must take no lock.
        let index = self.plan.functions().binary_search_by_key(&address, |it| it.address.into());
        if let Some((sources, index)) = self.sources.get().zip(index.ok()) {
            let source = sources.get(index).filter(|source| !source.file.is_empty())?;
            return Some((source.file.clone(), source.line));
        }
        let debug_info = self.debug_info.get_or_init(|| self.read_debug_info().map(Mutex::new));
        debug_info.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner).definition(address)
    }
}

fn layout(elf: &Elf<'_>) -> Layout {
    let segments = |kind| {
        elf.file.elf_program_headers().iter().filter(move |segment| segment.p_type(LE) == kind)
    };
    Layout {
        start: segments(elf::PT_LOAD).map(|segment| segment.p_vaddr(LE)).min().unwrap_or(0),
        code: segments(elf::PT_LOAD)
            .filter(|segment| is_executable(segment))
            .map(|segment| {
                segment.p_vaddr(LE)..segment.p_vaddr(LE).saturating_add(segment.p_filesz(LE))
            })
            .collect(),
        dynamic: segments(elf::PT_DYNAMIC).next().map_or(0, |segment| segment.p_vaddr(LE)),
        entry: elf.file.entry(),
        fini: elf.fini.start.into(),
        build_id: elf.file.build_id().ok().flatten().unwrap_or_default().to_vec(),
    }
}
