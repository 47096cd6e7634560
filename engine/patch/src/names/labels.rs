//! Gives each function of a file a label that no other has.
//!
//! A label depends on the file alone, and not on which functions run. So it is the same in traces
//! and in samples, in every rank and in every run.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::demangle::{self, name_hash, plain};
use super::label::Label;
use super::namesakes::{self, Namesake};
use crate::elf::FunctionSymbol;
use crate::{Linkage, cold_part_parent};

/// A label names so many of the functions that share its code.
const MAX_FOLDED_NAMES: usize = 3;

/// The function symbols of one file.
pub trait SymbolSource {
    /// The address and name of each, in any order and as often as they are listed.
    fn functions(&self) -> impl Iterator<Item = (u64, &[u8])>;
    /// Those at an address, in the order of [`alias_rank`](crate::alias_rank).
    fn aliases(&self, address: u64) -> Vec<FunctionSymbol<'_>>;
    /// The path and line at which debug information defines the function that starts there.
    fn definition(&self, address: u64) -> Option<(String, u32)>;
}

/// The addresses of the functions whose names have one hash, by name.
type Bucket = FxHashMap<String, Vec<u64>>;

/// A function that has a label, for the comparison with one that is only inlined or imported.
struct Known {
    parameters: Option<String>,
    file: Option<String>,
    label: Label,
}

/// Works out labels as they are asked for. No thread waits while another does so, since that one may
/// have idle priority.
#[derive(Default)]
pub struct Labels {
    has_versions: bool,
    /// The hash of each symbol's name, with its address, in order.
    index: OnceLock<Vec<(u32, u64)>>,
    buckets: Mutex<FxHashMap<u32, Arc<Bucket>>>,
    namesakes: Mutex<FxHashMap<String, Arc<[Namesake]>>>,
    known: Mutex<FxHashMap<String, Vec<Known>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A name less what differs among the spellings of one function, such as `mpi_send_` and `PMPI_Send`.
fn spelling_stem(name: &[u8]) -> Vec<u8> {
    let letters = name.iter().take_while(|byte| !b".@".contains(byte)).filter(|&&it| it != b'_');
    let letters = Vec::from_iter(letters.map(u8::to_ascii_lowercase));
    let stem = letters.strip_prefix(b"p").unwrap_or(&letters);
    stem.strip_suffix(b"64").unwrap_or(stem).to_vec()
}

impl Labels {
    /// `has_versions` says whether the file defines versions of symbols.
    pub fn new(has_versions: bool) -> Self {
        Self { has_versions, ..Self::default() }
    }

    /// Whether `other` is a function of its own, which was folded into `best` for its equal code.
    /// If not, it is a second name that the author gave to `best`.
    fn is_folded(&self, best: &FunctionSymbol<'_>, other: &FunctionSymbol<'_>) -> bool {
        let is_alias = |it: &FunctionSymbol<'_>| {
            let is_of_module = it.name.windows(5).any(|part| part == b"_MOD_");
            let is_reserved = it.name.starts_with(b"_") && !is_of_module;
            !it.name.starts_with(b"_Z")
                && !it.name.starts_with(b"_R")
                && (self.has_versions || it.linkage == Linkage::Weak || is_reserved)
        };
        other.size > 0
            && !other.name.starts_with(b"_ZT")
            && cold_part_parent(other.name, other.linkage).is_none()
            && !is_alias(best)
            && !is_alias(other)
            && (other.name.starts_with(b"_Z")
                || spelling_stem(best.name) != spelling_stem(other.name))
    }

    /// The symbols of the functions whose code is at an address.
    fn functions_at<'a>(
        &self,
        source: &'a impl SymbolSource,
        address: u64,
    ) -> Vec<FunctionSymbol<'a>> {
        let mut aliases = source.aliases(address);
        // MPI's own name for a function is a weak alias, but it is the one that traces have.
        let called = aliases.first().and_then(|best| best.name.strip_prefix(b"P"));
        let called = called.filter(|name| name.starts_with(b"MPI_"));
        if let Some(place) = aliases.iter().position(|it| Some(it.name) == called) {
            aliases.swap(0, place);
        }
        let mut aliases = aliases.into_iter();
        let Some(best) = aliases.next() else { return Vec::new() };
        [best].into_iter().chain(aliases.filter(|other| self.is_folded(&best, other))).collect()
    }

    fn with_hash(&self, source: &impl SymbolSource, hash: u32) -> &[(u32, u64)] {
        let index = self.index.get().unwrap_or_else(|| {
            let mut index = Vec::from_iter(source.functions().map(|it| (name_hash(it.1), it.0)));
            index.sort_unstable();
            index.dedup();
            self.index.get_or_init(|| index)
        });
        &index[index.partition_point(|it| it.0 < hash)..index.partition_point(|it| it.0 <= hash)]
    }

    fn bucket(&self, source: &impl SymbolSource, hash: u32) -> Arc<Bucket> {
        if let Some(bucket) = lock(&self.buckets).get(&hash) {
            return bucket.clone();
        }
        let mut bucket = Bucket::default();
        for &(_, address) in self.with_hash(source, hash) {
            let symbols = self.functions_at(source, address);
            for symbol in symbols.iter().filter(|symbol| name_hash(symbol.name) == hash) {
                let addresses = bucket.entry(plain(symbol.name)).or_default();
                if addresses.last() != Some(&address) {
                    addresses.push(address);
                }
            }
        }
        lock(&self.buckets).entry(hash).or_insert(bucket.into()).clone()
    }

    /// The functions that have this name, which is that of `symbol`, by address.
    fn namesakes(&self, source: &impl SymbolSource, symbol: &[u8], name: &str) -> Arc<[Namesake]> {
        if let Some(namesakes) = lock(&self.namesakes).get(name) {
            return namesakes.clone();
        }
        let bucket = self.bucket(source, name_hash(symbol));
        let addresses = bucket.get(name).into_iter().flatten();
        let symbols = addresses.flat_map(|&address| self.functions_at(source, address));
        let symbols = Vec::from_iter(symbols.filter(|symbol| plain(symbol.name) == name));
        let namesakes = namesakes::tell_apart(name, &symbols, &|at| source.definition(at));
        lock(&self.namesakes).entry(name.into()).or_insert(namesakes.into()).clone()
    }

    /// That of the code that starts at `address`, if a symbol names it.
    pub fn of(&self, source: &impl SymbolSource, address: u64) -> Option<Label> {
        let symbols = self.functions_at(source, address);
        let label_of = |symbol: &FunctionSymbol<'_>| {
            let (name, hash) = (plain(symbol.name), name_hash(symbol.name));
            let is_alone = symbols.len() == 1
                && (self.with_hash(source, hash).len() == 1
                    || self.bucket(source, hash).get(&name).is_none_or(|it| it.len() == 1));
            if is_alone {
                return name.into();
            }
            let namesakes = self.namesakes(source, symbol.name, &name);
            let mut here = namesakes[namesakes.partition_point(|it| it.address < address)..].iter();
            here.find(|it| it.symbol == symbol.name).map_or(name.into(), |it| it.label.clone())
        };
        let mut label = label_of(symbols.first()?);
        let mut others = Vec::from_iter(symbols[1..].iter().map(|it| label_of(it).to_string()));
        others.sort_unstable();
        others.dedup();
        others.retain(|other| *other != label.to_string());
        if others.len() >= MAX_FOLDED_NAMES {
            let unnamed = others.split_off(MAX_FOLDED_NAMES - 2).len();
            others.push(format!("{unnamed} more"));
        }
        label.folded = others.iter().flat_map(|other| [" or ", other]).collect();
        Some(label)
    }

    /// That of a function which is imported, or inlined from the source `file`. It is the label of
    /// its copy in the file if there is one. No table lists these, so the first keeps its name.
    pub fn of_reference(
        &self,
        source: &impl SymbolSource,
        symbol: &[u8],
        file: Option<&str>,
    ) -> Label {
        let name = plain(symbol);
        let parameters = demangle::parameters(symbol, &name);
        let file = file.filter(|_| namesakes::may_be_static(&String::from_utf8_lossy(symbol)));
        let mut known = lock(&self.known);
        let known = known.entry(name.clone()).or_insert_with(|| {
            let describe = |it: &Namesake| Known {
                parameters: demangle::parameters(&it.symbol, &name),
                file: file.and_then(|_| source.definition(it.address)).map(|(file, _)| file),
                label: it.label.clone(),
            };
            self.namesakes(source, symbol, &name).iter().map(describe).collect()
        });
        let agree = |a: Option<&str>, b: Option<&str>| a.zip(b).is_none_or(|(a, b)| a == b);
        let is_alike = |it: &Known| agree(it.parameters.as_deref(), parameters.as_deref());
        if let Some(same) = known.iter().find(|it| is_alike(it) && agree(it.file.as_deref(), file))
        {
            return same.label.clone();
        }
        let mut label = Label::from(name);
        if known.iter().any(is_alike) {
            label.place = file.and_then(|file| file.rsplit('/').next()).map(str::to_owned);
        }
        if !known.iter().all(is_alike) {
            label.parameters = parameters.clone().unwrap_or_default();
        }
        known.push(Known { parameters, file: file.map(str::to_owned), label: label.clone() });
        label
    }
}
