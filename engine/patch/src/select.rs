//! Decides which functions are traced. The first rule that applies wins.

use std::cell::LazyCell;

use rayon::prelude::*;
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::Callee;
use crate::elf::Symbol;
use crate::{
    Binary, Description, Function, LabelParts, Linkage, Options, Reason, Visibility, names,
};

const STARTUP_CODE: [&[u8]; 10] = [
    b"_start",
    b"_init",
    b"_fini",
    b"frame_dummy",
    b"register_tm_clones",
    b"deregister_tm_clones",
    b"__do_global_dtors_aux",
    b"__libc_csu_init",
    b"__libc_csu_fini",
    b"_dl_relocate_static_pie",
];

/// What is done with a function, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is selected and patched.
    Patched(Reason),
    /// It is selected, but cannot be patched.
    Skipped(Reason),
    /// It is not selected.
    Excluded(Reason),
}

impl Verdict {
    /// Why.
    pub fn reason(self) -> Reason {
        match self {
            Self::Patched(reason) | Self::Skipped(reason) | Self::Excluded(reason) => reason,
        }
    }

    /// Whether the function is traced.
    pub fn is_patched(self) -> bool {
        matches!(self, Self::Patched(_))
    }
}

/// The user's choice of functions. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// Selected whatever their size, linkage and visibility.
    pub function_include: Vec<Regex>,
    /// Never selected.
    pub function_exclude: Vec<Regex>,
    /// If there are any, only these are selected.
    pub function_restrict: Vec<Regex>,
    /// As `function_include`, by source file or binary.
    pub module_include: Vec<Regex>,
    /// As `function_exclude`, by source file or binary.
    pub module_exclude: Vec<Regex>,
    /// As `function_restrict`, by source file or binary.
    pub module_restrict: Vec<Regex>,
    /// Their direct callers are selected as by `function_include`.
    pub caller_include: Vec<Regex>,
    /// So are the functions that call through a pointer.
    pub dynamic_callsites: bool,
    /// Treated like any function, even if they are thunks, transaction clones or start-up code.
    pub internal_function_include: Vec<Regex>,
    /// The linkages that are selected, or none for all.
    pub linkage: Vec<Linkage>,
    /// The visibilities that are selected, or none for all.
    pub visibility: Vec<Visibility>,
    /// The fewest instructions.
    pub min_instructions: u32,
    /// The fewest bytes.
    pub min_address_range: u32,
    /// Takes the place of `min_instructions` for a function that has a loop.
    pub min_instructions_loop: Option<u32>,
    /// Takes the place of `min_address_range` for a function that has a loop.
    pub min_address_range_loop: Option<u32>,
    /// The sites that plans are to have.
    pub options: Options,
    /// What labels show. Patterns are tried on them too.
    pub label: LabelParts,
    /// Whether functions of one name share a label, as they do upstream.
    pub merges_namesakes: bool,
}

/// `texts` is evaluated only if there is a pattern, since demangling takes time.
fn matches<T: AsRef<str>>(
    patterns: &[Regex],
    texts: &LazyCell<Vec<T>, impl FnOnce() -> Vec<T>>,
) -> bool {
    patterns.iter().any(|pattern| texts.iter().any(|text| pattern.is_match(text.as_ref())))
}

fn spellings(symbol: &[u8]) -> [String; 3] {
    [names::plain(symbol), names::full(symbol), String::from_utf8_lossy(symbol).into_owned()]
}

impl Selector {
    pub(crate) fn lengthens_labels(&self) -> bool {
        !self.merges_namesakes
    }

    /// All that is known about the name of the function with this index.
    pub fn describe<'a>(&self, binary: &'a Binary, index: usize) -> Description<'a> {
        binary.describe(index, self.lengthens_labels())
    }

    /// What reports call the function with this index.
    pub fn label(&self, binary: &Binary, index: usize) -> String {
        if self.label == LabelParts::default() {
            binary.label(&binary.plan().functions()[index], self.lengthens_labels()).to_string()
        } else {
            self.describe(binary, index).label(self.label)
        }
    }

    /// What reports call the site with this index. A coverage point has its function's label.
    pub fn site_label(&self, binary: &Binary, index: usize) -> String {
        let site = &binary.plan().sites()[index];
        let function = site.function as usize;
        let Some(number) = site.loop_number() else { return self.label(binary, function) };
        let place = match binary.loop_range(index) {
            Some(range) => format!(" [{range}]"),
            None => format!(" [loop#{number}]"),
        };
        if self.label == LabelParts::default() {
            self.label(binary, function) + &place
        } else {
            self.describe(binary, function).label_of_part(self.label, &place)
        }
    }

    /// The verdict on each function of the plan.
    pub fn judge(&self, binary: &Binary) -> Vec<Verdict> {
        let functions = binary.plan().functions();
        let (callers, bans) = (self.find_callers(binary), bans_by_name(binary));
        let verdict = |(index, function): (usize, &Function)| match (
            self.select(
                binary,
                index,
                built_in_ban(binary, function, bans.get(&function.address).copied()),
                callers.get(&index).copied(),
            ),
            function.flaw(),
        ) {
            (Err(reason), _) => Verdict::Excluded(reason),
            (Ok(_), Some(flaw)) => Verdict::Skipped(flaw),
            (Ok(reason), None) => Verdict::Patched(reason),
        };
        functions.par_iter().enumerate().with_min_len(256).map(verdict).collect()
    }

    /// The texts on which function patterns are tried.
    pub fn names(&self, binary: &Binary, index: usize) -> Vec<String> {
        let aliases = binary.symbols.at(binary.plan().functions()[index].address);
        let spelt = aliases.iter().flat_map(|symbol| spellings(binary.symbols.name(symbol)));
        spelt.chain([self.label(binary, index)]).collect()
    }

    fn select(
        &self,
        binary: &Binary,
        index: usize,
        ban: Option<Reason>,
        as_caller: Option<Reason>,
    ) -> Result<Reason, Reason> {
        let function = &binary.plan().functions()[index];
        let names = LazyCell::new(|| self.names(binary, index));
        let modules = LazyCell::new(|| {
            let file = binary
                .source(index)
                .map(|source| source.file.as_str())
                .filter(|file| !file.is_empty());
            let paths = [binary.path()].into_iter().chain(file);
            paths.flat_map(|path| [path, path.rsplit('/').next().unwrap_or(path)]).collect()
        });
        let misses = |patterns: &[Regex], hit: bool| !patterns.is_empty() && !hit;
        let floor = |plain, with_loop: Option<u32>| {
            with_loop.filter(|_| function.outer_loops > 0).unwrap_or(plain)
        };

        if let Some(reason) = ban
            && !matches(&self.internal_function_include, &names)
        {
            Err(reason)
        } else if matches(&self.module_exclude, &modules) {
            Err(Reason::ModuleExclude)
        } else if matches(&self.function_exclude, &names) {
            Err(Reason::FunctionExclude)
        } else if misses(&self.module_restrict, matches(&self.module_restrict, &modules)) {
            Err(Reason::ModuleRestrict)
        } else if !self.function_restrict.is_empty() {
            if matches(&self.function_restrict, &names) {
                Ok(Reason::FunctionRestrict)
            } else {
                Err(Reason::FunctionRestrict)
            }
        } else if !self.module_restrict.is_empty() {
            Ok(Reason::ModuleRestrict)
        } else if matches(&self.module_include, &modules) {
            Ok(Reason::ModuleInclude)
        } else if matches(&self.function_include, &names) {
            Ok(Reason::FunctionInclude)
        } else if let Some(reason) = as_caller {
            Ok(reason)
        } else if !self.linkage.is_empty() && !self.linkage.contains(&binary.linkage(function)) {
            Err(Reason::Linkage)
        } else if !self.visibility.is_empty()
            && !self.visibility.contains(&binary.visibility(function))
        {
            Err(Reason::Visibility)
        } else if function.instructions < floor(self.min_instructions, self.min_instructions_loop) {
            Err(Reason::MinInstructions)
        } else if function.size < floor(self.min_address_range, self.min_address_range_loop) {
            Err(Reason::MinAddressRange)
        } else {
            Ok(Reason::Default)
        }
    }

    /// The functions that are selected for what they call, by their indices.
    fn find_callers(&self, binary: &Binary) -> FxHashMap<usize, Reason> {
        if self.caller_include.is_empty() && !self.dynamic_callsites {
            return FxHashMap::default();
        }
        let functions = || binary.plan().functions().par_iter().enumerate();
        let is_match = |names: Vec<String>| matches(&self.caller_include, &LazyCell::new(|| names));
        let local: FxHashSet<_> = functions()
            .filter_map(|(index, function)| {
                is_match(self.names(binary, index)).then_some(function.address)
            })
            .collect();
        let callees = binary.callee_finder();
        let reason = |callee: Callee<'_>| match callee {
            Callee::Address(address) => local.contains(&address).then_some(Reason::CallerInclude),
            Callee::Import(symbol) => {
                is_match(spellings(symbol).into()).then_some(Reason::CallerInclude)
            }
            Callee::Unknown => self.dynamic_callsites.then_some(Reason::DynamicCallsite),
        };
        functions()
            .filter_map(|(index, function)| {
                Some((index, callees(function).into_iter().find_map(reason)?))
            })
            .collect()
    }
}

/// The few functions whose symbols show them to be of no interest, by address.
fn bans_by_name(binary: &Binary) -> FxHashMap<u32, Reason> {
    let symbols = &binary.symbols;
    let ban = |aliases: &[Symbol]| {
        let all_start = |starts: &[&[u8]]| {
            let starts_so = |name: &[u8]| starts.iter().any(|start| name.starts_with(start));
            aliases.iter().all(|symbol| starts_so(symbols.name(symbol)))
        };
        if all_start(&[b"_ZTh", b"_ZTv", b"_ZTc"]) {
            Some(Reason::Thunk)
        } else if all_start(&[b"_ZGTt", b"_ZGTn"]) {
            Some(Reason::TransactionClone)
        } else if all_start(&[b"_ZN11rocsys_core", b"_ZN9rocsys_hw", b"__rocsys_MOD_"]) {
            Some(Reason::OwnCode)
        } else if symbols.is_cold_part(&aliases[0]) {
            Some(Reason::ColdPart)
        } else {
            STARTUP_CODE.contains(&symbols.name(&aliases[0])).then_some(Reason::StartupCode)
        }
    };
    symbols.groups().filter_map(|aliases| Some((aliases[0].address, ban(aliases)?))).collect()
}

/// Why the function is of no interest by default. `by_name` is what its symbols tell.
fn built_in_ban(binary: &Binary, function: &Function, by_name: Option<Reason>) -> Option<Reason> {
    let (address, layout) = (u64::from(function.address), binary.layout());
    let is_entry = address == layout.entry && function.flaw().is_some();
    match by_name {
        None | Some(Reason::StartupCode) if function.flaw() == Some(Reason::ColdPart) => {
            Some(Reason::ColdPart)
        }
        None => (is_entry || address == layout.fini).then_some(Reason::StartupCode),
        named => named,
    }
}
