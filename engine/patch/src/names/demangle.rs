//! Symbols to names.

use std::borrow::Cow;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::itanium::{self, Detail};

/// Suffixes of copies that a compiler has tuned. They are the function itself, unlike a `.part` or
/// an `._omp_fn`, which it calls.
const CLONE_SUFFIXES: [&str; 4] = ["constprop", "isra", "localalias", "specialized"];
/// Suffixes that keep the static functions of several files apart when those are optimised as one.
const PRIVATE_SUFFIXES: [&str; 3] = ["lto_priv", "llvm", "__uniq"];

/// The parts of a symbol.
pub struct Split<'a> {
    /// The symbol proper.
    pub base: &'a str,
    /// Those of its suffixes that make it another function.
    pub suffixes: String,
    /// Whether it is a tuned copy.
    pub is_clone: bool,
    /// Whether it is that of a static function, whatever its binding says.
    pub is_private: bool,
}

pub fn split(symbol: &str) -> Split<'_> {
    let symbol = symbol.split('@').next().filter(|name| !name.is_empty()).unwrap_or(symbol);
    // A Rust symbol has dots of its own, and ends with a hash and an `E`.
    let from = if symbol.contains("..") || symbol.contains(".shim$") || symbol.starts_with('.') {
        symbol.rfind('E').unwrap_or(symbol.len())
    } else {
        0
    };
    // So have the types that GCC names itself: a coroutine's frame, and one without a name.
    let is_own = |&dot: &usize| {
        [".Frame", ".frame", "._anon_"].iter().any(|mark| symbol[dot..].starts_with(mark))
    };
    let dots = symbol.rmatch_indices('.').map(|(dot, _)| dot);
    let last = dots.filter(|_| symbol.starts_with("_Z")).find(is_own);
    let from = from.max(last.map_or(0, |dot| dot + 1));
    let (base, suffixes) =
        symbol.split_at(symbol[from..].find('.').map_or(symbol.len(), |dot| from + dot));
    let mut split = Split { base, suffixes: String::new(), is_clone: false, is_private: false };
    let mut is_dropped = false;
    for suffix in suffixes.split('.').skip(1) {
        let (is_clone, is_private) =
            (CLONE_SUFFIXES.contains(&suffix), PRIVATE_SUFFIXES.contains(&suffix));
        split.is_clone |= is_clone;
        split.is_private |= is_private;
        is_dropped = is_clone
            || is_private
            || is_dropped && suffix.bytes().all(|byte| byte.is_ascii_digit());
        if !is_dropped {
            split.suffixes.extend([".", suffix]);
        }
    }
    split
}

pub fn is_rust(base: &str) -> bool {
    // Every old-style Rust symbol is a valid C++ one too, so look for its hash.
    let hash = base.len().checked_sub(20).and_then(|start| base.get(start..));
    base.starts_with("_R") || hash.is_some_and(|hash| hash.starts_with("17h"))
}

fn rust(symbol: &str) -> Option<String> {
    let name = is_rust(symbol).then(|| rustc_demangle::try_demangle(symbol).ok())??;
    Some(format!("{name:#}"))
}

/// A procedure of a module, as gfortran names it. Fortran's own names are in lower case.
fn fortran(symbol: &str) -> Option<String> {
    let (module, procedure) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    Some(format!("{module}::{procedure}"))
}

fn demangle(symbol: &[u8], detail: Detail) -> String {
    let symbol = String::from_utf8_lossy(symbol);
    let Split { base, suffixes, .. } = split(&symbol);
    let name = (rust(base).or_else(|| itanium::demangle(base, detail)).or_else(|| fortran(base)))
        .unwrap_or_else(|| base.to_owned());
    name + &suffixes
}

/// The name without parameters.
pub fn plain(symbol: &[u8]) -> String {
    demangle(symbol, Detail::Name)
}

/// The name with the parameters, if the symbol has them.
pub fn full(symbol: &[u8]) -> String {
    demangle(symbol, Detail::Signature)
}

/// A hash that all symbols with one `plain` name share, and that takes no demangling. It covers the
/// identifiers with which a name begins.
pub fn name_hash(symbol: &[u8]) -> u32 {
    let hash_of = |parts: &mut dyn Iterator<Item = &[u8]>| {
        parts.fold(0, |hash: u32, part| hash.rotate_left(5) ^ FxBuildHasher.hash_one(part) as u32)
    };
    let Some(mangled) = symbol.strip_prefix(b"_Z") else {
        let name = if symbol.starts_with(b"_") {
            plain(symbol).into_bytes().into()
        } else {
            Cow::from(symbol)
        };
        let name = name.split(|byte| b".@".contains(byte)).next().unwrap_or_default();
        return hash_of(&mut name.split(|&byte| byte == b':').filter(|part| !part.is_empty()));
    };
    let marks = mangled.iter().take_while(|byte| b"ZNrVKRO".contains(byte)).count();
    let (is_nested, mut rest) = (mangled[..marks].contains(&b'N'), &mangled[marks..]);
    let std = rest.strip_prefix(b"St").map(|after| rest = after).map(|()| &b"std"[..]);
    let operator = rest.get(..2).filter(|code| code[0].is_ascii_lowercase());
    let identifiers = std::iter::from_fn(|| {
        rest = rest.strip_prefix(b"L").unwrap_or(rest);
        let digits = rest.split_off(..rest.iter().take_while(|it| it.is_ascii_digit()).count())?;
        let identifier = rest.split_off(..str::from_utf8(digits).ok()?.parse().ok()?)?;
        let is_rust_hash = identifier.len() == 17 && identifier.starts_with(b"h");
        (!is_rust_hash).then_some(identifier)
    });
    let identifiers = identifiers.take(if is_nested { usize::MAX } else { 1 });
    hash_of(&mut std.into_iter().chain(operator).chain(identifiers))
}

/// What the symbol has after its `plain` name: the parameters and qualifiers.
pub fn parameters(symbol: &[u8], plain: &str) -> Option<String> {
    let full = symbol.starts_with(b"_Z").then(|| full(symbol))?;
    let common = full.bytes().zip(plain.bytes()).take_while(|(a, b)| a == b).count();
    let rest = full.get(common..)?.strip_suffix(plain.get(common..)?)?;
    rest.starts_with('(').then(|| rest.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_have_no_parameters_versions_or_clone_suffixes() {
        for (symbol, name) in [
            ("main", "main"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("work.constprop.0.isra.0", "work"),
            ("work.part.0.constprop.1", "work.part.0"),
            ("main._omp_fn.3", "main._omp_fn.3"),
            (".omp_outlined..2", ".omp_outlined..2"),
            ("_ZNK2ns5Shape4areaEid", "ns::Shape::area"),
            ("_Z3maxIiET_S0_S0_.isra.0", "max<int>"),
            ("_Zli3_kge", "operator\"\"_kg"),
            ("_ZN5unitsli2_mEy", "units::operator\"\"_m"),
            ("_ZN3app4leaf17h0123456789abcdefE.llvm.42", "app::leaf"),
            (
                "_ZN4core3ptr27drop_in_place$LT$app..S$GT$17h0123456789abcdefE",
                "core::ptr::drop_in_place<app::S>",
            ),
            ("_ZN4core18f$u7b$v.shim$u7d$x17h0123456789abcdefE", "core::f{v.shim}x"),
            ("_RNvCs1234_3app4leaf", "app::leaf"),
            ("__solver_MOD_relax.constprop.0", "solver::relax"),
            ("_Z3fooPZ3foovE13_Z3foov.Frame.actor", "foo.actor"),
            ("_Z3fooPZ3foovE13_Z3foov.Frame.destroy.isra.0", "foo.destroy"),
            ("_Z3useP8._anon_0", "use"),
            ("_Z4worki._omp_fn.0", "work._omp_fn.0"),
            ("_ZZ3fooiENKUliE_clEi", "foo(int)::{lambda(int)#1}::operator()"),
            ("_ZThn8_N1A1fEi", "non-virtual thunk to A::f"),
            ("_Znonsense", "_Znonsense"),
            ("i", "i"),
        ] {
            assert_eq!(plain(symbol.as_bytes()), name);
        }
    }

    #[test]
    fn symbols_of_one_name_have_one_hash() {
        let names = [
            &["work", "work.isra.0", "work@@V1", "_Z4work5Dense", "_ZL4workv.constprop.1"][..],
            &["_work", "_Z5_worki"],
            &["_ZN4mesh4stepEv", "_ZNKR4mesh4stepEi", "_ZN4meshL4stepEd", "__mesh_MOD_step"],
            &["_ZN3app4leaf17h0123456789abcdefE", "_ZN3app4leaf17hfedcba9876543210E"],
            &["_ZplRK1AS1_", "_Zpl1Bi"],
        ];
        let hashes = names.map(|symbols| {
            let described = |it: &str| (plain(it.as_bytes()), name_hash(it.as_bytes()));
            assert!(symbols.iter().all(|it| described(it) == described(symbols[0])), "{symbols:?}");
            described(symbols[0]).1
        });
        assert_eq!(std::collections::BTreeSet::from(hashes).len(), names.len());
    }

    #[test]
    fn parameters_come_with_their_qualifiers() {
        let of = |symbol: &str| parameters(symbol.as_bytes(), &plain(symbol.as_bytes()));
        assert_eq!(of("_ZNK2ns5Shape4areaEid").as_deref(), Some("(int, double) const"));
        assert_eq!(of("_Z4worki.part.0").as_deref(), Some("(int)"));
        assert_eq!(of("work"), None);
    }
}
