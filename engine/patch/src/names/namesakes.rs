//! Tells apart the functions of a file that have one name: by their parameters, or else by their
//! source files, by their lines, or by a number.

use std::collections::BTreeMap;

use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;

use super::demangle::{self, Split};
use super::{FunctionSymbol, Label};
use crate::Linkage;

/// Gives the path and line at which the function at an address is defined.
type Definitions<'a> = &'a dyn Fn(u64) -> Option<(String, u32)>;

/// A symbol, with the label of its function.
pub struct Namesake {
    pub address: u64,
    pub symbol: Vec<u8>,
    pub label: Label,
}

/// What tells functions apart that have the same symbol.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// The linker has left one function of that symbol.
    Global,
    /// A static function, by the index of its file's symbol.
    Unit(u32),
    Definition((String, u32)),
    Address(u64),
}

struct Member<'a> {
    address: u64,
    parameters: String,
    /// The symbol, less what differs among the copies of a function.
    stem: String,
    is_clone: bool,
    is_static: bool,
    unit: Option<(u32, &'a [u8])>,
}

/// Whether several files may each have a function with this symbol. A wrong yes costs only a longer
/// label.
pub fn may_be_static(symbol: &str) -> bool {
    let has_mark = symbol.as_bytes().windows(2).any(|it| it[0] == b'L' && it[1].is_ascii_digit());
    let is_unnamed = ["_GLOBAL__N", "$_", "._anon_"].iter().any(|mark| symbol.contains(mark));
    // The hash in a symbol of Rust tells its function.
    !demangle::is_rust(symbol) && (!symbol.starts_with("_Z") || has_mark || is_unnamed)
}

/// A constructor or destructor has several entries, whose symbols differ in one digit.
fn without_variants(base: &str) -> String {
    let mut bytes = base.as_bytes().to_vec();
    for index in 1..bytes.len().saturating_sub(1) {
        if let [b'C' | b'D', b'0'..=b'5', b'E' | b'I' | b'B'] | [b'I', b'1' | b'2', _] =
            bytes[index - 1..=index + 1]
        {
            bytes[index] = b'1';
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

impl<'a> Member<'a> {
    fn new(name: &str, symbol: &FunctionSymbol<'a>) -> Self {
        let text = String::from_utf8_lossy(symbol.name);
        let Split { base, is_clone, is_private, .. } = demangle::split(&text);
        // Optimising at link time makes up units of its own.
        let is_real = |(_, name): &(_, &[u8])| {
            ![&b"<artificial>"[..], b"ld-temp.o"].contains(name) && !name.ends_with(b".ltrans.o")
        };
        Self {
            address: symbol.address,
            parameters: demangle::parameters(symbol.name, name).unwrap_or_default(),
            stem: without_variants(base),
            is_clone,
            is_static: (is_private || symbol.linkage == Linkage::Local) && may_be_static(base),
            unit: symbol.unit.filter(is_real).filter(|_| !is_private),
        }
    }

    /// For a function that is no copy of another one.
    fn own_origin(&self, definitions: Definitions<'_>) -> Origin {
        match self.unit {
            _ if !self.is_static => Origin::Global,
            Some((index, _)) => Origin::Unit(index),
            None => match definitions(self.address) {
                Some(definition) => Origin::Definition(definition),
                None if self.is_clone => Origin::Global,
                None => Origin::Address(self.address),
            },
        }
    }

    /// A tuned copy is always local, so only its unit and its definition tell whose it is.
    fn origin(&self, peers: &[&Self], definitions: Definitions<'_>) -> Origin {
        if !self.is_clone || !self.is_static {
            return self.own_origin(definitions);
        }
        let originals = || peers.iter().filter(|peer| !peer.is_clone);
        let may_be_own = |original: &&&Self| {
            (self.unit.is_none() || original.unit.is_none())
                && definitions(self.address)
                    .zip(definitions(original.address))
                    .is_none_or(|(own, its)| own == its)
        };
        let beside = originals().find(|it| it.unit.is_some() && it.unit == self.unit);
        let nearest =
            || originals().filter(may_be_own).min_by_key(|it| it.address.abs_diff(self.address));
        beside.or_else(nearest).map_or(self, |original| original).own_origin(definitions)
    }
}

/// The last `count` parts of a path.
fn tail(path: &str, count: usize) -> &str {
    path.rmatch_indices('/').nth(count - 1).map_or(path, |(slash, _)| &path[slash + 1..])
}

fn are_distinct<T: Ord>(items: &[T]) -> bool {
    std::collections::BTreeSet::from_iter(items).len() == items.len()
}

/// What tells apart functions that have the same parameters and the same file name, or none.
fn longer_places(
    file: Option<&str>,
    members: &[&Member<'_>],
    definitions: Definitions<'_>,
) -> Vec<String> {
    const MAX_PARTS: usize = 8;
    let defined: Option<Vec<_>> = members.iter().map(|it| definitions(it.address)).collect();
    let by_definition = defined.and_then(|defined| {
        let paths = |count| Vec::from_iter(defined.iter().map(|it| tail(&it.0, count).to_owned()));
        let lines = defined.iter().map(|(path, line)| format!("{}:{line}", tail(path, 1)));
        (1..=MAX_PARTS).map(paths).chain([lines.collect()]).find(|places| are_distinct(places))
    });
    let numbered = |number| format!("{}#{number}", file.unwrap_or_default());
    by_definition.unwrap_or_else(|| (1..=members.len()).map(numbered).collect())
}

/// The places of functions that have the same parameters. The only global one needs none.
fn places(
    functions: &[(&Origin, &Member<'_>)],
    definitions: Definitions<'_>,
) -> Vec<Option<String>> {
    let globals = functions.iter().filter(|it| *it.0 == Origin::Global).count();
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for (index, &(origin, member)) in functions.iter().enumerate() {
        let file = match (origin, member.unit) {
            _ if functions.len() == 1 => continue,
            (Origin::Global, _) if globals == 1 => continue,
            (Origin::Unit(_), Some((_, name))) => Some(String::from_utf8_lossy(name)),
            (Origin::Definition((path, _)), _) => Some(path.into()),
            _ => None,
        };
        by_file.entry(file.map(|file| tail(&file, 1).to_owned())).or_default().push(index);
    }
    let mut places = vec![None; functions.len()];
    for (file, indices) in by_file {
        let members = Vec::from_iter(indices.iter().map(|&index| functions[index].1));
        let own = match file {
            Some(file) if members.len() == 1 => vec![file],
            _ => longer_places(file.as_deref(), &members, definitions),
        };
        indices.into_iter().zip(own).for_each(|(index, place)| places[index] = Some(place));
    }
    places
}

/// Labels the symbols that have the plain name `name`, in the order of their addresses.
pub fn tell_apart(
    name: &str,
    symbols: &[FunctionSymbol<'_>],
    definitions: Definitions<'_>,
) -> Vec<Namesake> {
    // The destructor that `delete` calls goes on to call the ordinary one.
    let is_deleting = |symbol: &FunctionSymbol<'_>| {
        name.contains("::~")
            && demangle::split(&String::from_utf8_lossy(symbol.name)).base.ends_with("D0Ev")
    };
    let (deleting, others): (Vec<_>, Vec<_>) = symbols.iter().copied().partition(is_deleting);
    let mut namesakes = label_each(name, &deleting, definitions);
    for Namesake { label, .. } in namesakes.iter_mut().filter(|_| !others.is_empty()) {
        label.place = Some(label.place.take().map_or("deleting".into(), |it| it + ", deleting"));
    }
    namesakes.extend(label_each(name, &others, definitions));
    namesakes.dyn_sort_by_key(|namesake| namesake.address);
    namesakes
}

fn label_each(
    name: &str,
    symbols: &[FunctionSymbol<'_>],
    definitions: Definitions<'_>,
) -> Vec<Namesake> {
    let members = Vec::from_iter(symbols.iter().map(|symbol| Member::new(name, symbol)));
    let mut peers = FxHashMap::<_, Vec<_>>::default();
    members.iter().for_each(|it| peers.entry((&it.parameters, &it.stem)).or_default().push(it));
    let origins = Vec::from_iter(
        members
            .iter()
            .map(|member| member.origin(&peers[&(&member.parameters, &member.stem)], definitions)),
    );

    // One member stands for each function.
    let mut overloads = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (member, origin) in members.iter().zip(&origins) {
        let functions = overloads.entry(&member.parameters).or_default();
        functions.entry((&member.stem, origin)).or_insert((origin, member));
    }
    let mut labels = BTreeMap::new();
    for (&parameters, functions) in &overloads {
        let places = places(&Vec::from_iter(functions.values().copied()), definitions);
        for (&key, place) in functions.keys().zip(places) {
            let shown = if overloads.len() > 1 { parameters.clone() } else { String::new() };
            let label = Label { parameters: shown, place, ..name.to_owned().into() };
            labels.insert((parameters, key), label);
        }
    }
    let namesake = |((symbol, member), origin): ((&FunctionSymbol<'_>, &Member<'_>), _)| Namesake {
        address: symbol.address,
        symbol: symbol.name.to_vec(),
        label: labels[&(&member.parameters, (&member.stem, origin))].clone(),
    };
    symbols.iter().zip(&members).zip(&origins).map(namesake).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name, its unit if it is local, and its definition or `""`.
    type Given<'a> = (&'a str, Option<(u32, &'a str)>, &'a str);

    fn labels(symbols: &[Given]) -> Vec<String> {
        let described = Vec::from_iter((0..).zip(symbols).map(|(address, (name, unit, _))| {
            let linkage = if unit.is_some() { Linkage::Local } else { Linkage::Global };
            let unit = unit.filter(|it| !it.1.is_empty()).map(|it| (it.0, it.1.as_bytes()));
            FunctionSymbol { name: name.as_bytes(), address, size: 1, linkage, unit }
        }));
        let definition = |address: u64| {
            let (path, line) = symbols[address as usize].2.split_once(':')?;
            Some((path.into(), line.parse().unwrap()))
        };
        let name = demangle::plain(described[0].name);
        tell_apart(&name, &described, &definition).iter().map(|it| it.label.to_string()).collect()
    }

    #[test]
    fn a_copy_has_the_label_of_its_function() {
        let (a, b) = (Some((1, "a.c")), Some((9, "b.c")));
        assert_eq!(labels(&[("f", None, ""), ("f.constprop.0", a, "")]), ["f", "f"]);
        assert_eq!(
            labels(&[("f", a, ""), ("f.isra.0", a, ""), ("f.isra.0", b, "")]),
            ["f [a.c]", "f [a.c]", "f [b.c]"]
        );
        assert_eq!(
            labels(&[("f", None, "/a.c:1"), ("f.isra.0", a, "/a.c:1"), ("f.isra.0", b, "/b.c:1")]),
            ["f", "f", "f [b.c]"]
        );
        assert_eq!(
            labels(&[
                ("_ZN1AC1Ei", None, ""),
                ("_ZN1AC2Ei", None, ""),
                ("_ZN1AC2Ei.isra.0", b, "")
            ]),
            ["A::A"; 3]
        );
    }

    #[test]
    fn the_deleting_destructor_is_a_function_of_its_own() {
        let symbols = ["_ZN1AD1Ev", "_ZN1AD0Ev", "_ZN1AD2Ev"].map(|symbol| (symbol, None, ""));
        assert_eq!(labels(&symbols), ["A::~A", "A::~A [deleting]", "A::~A"]);
    }

    #[test]
    fn a_place_is_only_as_long_as_it_must_be() {
        let (one, two, none) = (Some((1, "u.c")), Some((9, "u.c")), Some((0, "")));
        assert_eq!(
            labels(&[("f", one, "/src/io/u.c:1"), ("f", two, "/src/mesh/u.c:1")]),
            ["f [io/u.c]", "f [mesh/u.c]"]
        );
        assert_eq!(labels(&[("f", one, ""), ("f", two, "")]), ["f [u.c#1]", "f [u.c#2]"]);
        assert_eq!(
            labels(&[("f.lto_priv.0", None, "/a.c:3"), ("f.lto_priv.1", None, "/b.c:3")]),
            ["f [a.c]", "f [b.c]"]
        );
        assert_eq!(labels(&[("f", none, ""), ("f", none, "")]), ["f [#1]", "f [#2]"]);
    }
}
