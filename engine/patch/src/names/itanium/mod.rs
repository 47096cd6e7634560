//! Demangles symbols of the Itanium C++ ABI, into the text that `c++filt --no-verbose` prints.
//!
//! Overloads are told apart by their parameters, so those must be right. The `cpp_demangle` crate
//! drops the first one of a constructor template, misplaces packs, and refuses GCC's dependent names.

mod expressions;
mod operators;
mod parse;
mod print;
mod types;

/// Enough for the templates of real programs, and small enough for the stack of a thread.
const MAX_NESTING: u32 = 256;

/// How much of a function to print. Its return type is always left out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The name, with its template arguments.
    Name,
    /// The parameters and qualifiers too.
    Signature,
}

/// `None` if it is no such symbol.
pub fn demangle(symbol: &str, detail: Detail) -> Option<String> {
    let encoding = symbol.strip_prefix("_Z")?;
    // GCC still writes dependent names in an older form, which some symbols fit as well.
    let (nodes, root) = parse::symbol(encoding, false).or_else(|| parse::symbol(encoding, true))?;
    print::symbol(&nodes, root, detail)
}

/// The index of a node. A node refers only to earlier ones.
type Id = usize;

enum Node<'a> {
    Name(&'a str),
    Builtin(&'static str),
    /// A scope, and a name in it.
    Nested(Id, Id),
    /// A function, and a name in its body.
    Local(Id, Id),
    /// A name with an ABI tag.
    Tagged(Id, &'a str),
    Template(Id, Vec<Id>),
    Structor {
        class: &'a str,
        is_destructor: bool,
    },
    /// An operator that converts to this type.
    Conversion(Id),
    Lambda {
        /// The kinds of its explicit template parameters.
        head: Vec<Id>,
        parameters: Vec<Id>,
        number: usize,
    },
    /// A name and its `FunctionType`.
    Function(Id, Id),
    /// Code that a compiler makes for a function, such as a thunk, after the words that say so.
    Special(&'static str, Id),
    FunctionType {
        result: Option<Id>,
        parameters: Vec<Id>,
        qualifiers: Vec<Piece<'a>>,
    },
    Qualified(Id, &'static str),
    Pointer(Id),
    Reference {
        target: Id,
        is_rvalue: bool,
    },
    MemberPointer {
        class: Id,
        member: Id,
    },
    Array {
        length: Option<Id>,
        element: Id,
    },
    /// It stands for an argument of the function template in which it is printed.
    TemplateParameter(usize),
    Pack(Vec<Id>),
    /// A pattern that is repeated for each element of the pack in it.
    Expansion(Id),
    /// The number of elements of the pack in a pattern.
    PackSize(Id),
    /// Whatever is only text around other nodes, such as most expressions.
    Phrase(Vec<Piece<'a>>),
    /// A phrase that needs no parentheses as an operand.
    Primary(Vec<Piece<'a>>),
}

enum Piece<'a> {
    Text(&'a str),
    Number(usize),
    Node(Id),
    /// In parentheses, unless it is a name.
    Operand(Id),
    /// With commas between them.
    List(Vec<Id>),
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each line has a symbol, a tab, and what GNU c++filt prints of it after the return type.
    const SAMPLE: &str = include_str!("sample.tsv");

    fn sample() -> impl Iterator<Item = (&'static str, &'static str)> {
        SAMPLE.lines().map(|line| line.split_once('\t').unwrap())
    }

    #[test]
    fn signatures_are_those_of_cxxfilt() {
        assert!(sample().count() > 50);
        for (symbol, expected) in sample() {
            assert_eq!(demangle(symbol, Detail::Signature).as_deref(), Some(expected), "{symbol}");
        }
    }

    #[test]
    fn a_name_that_doubles_with_each_substitution_is_cut() {
        let doubled = ('0'..='9').chain('A'..='Z').map(|last| format!("S_IS{last}_S{last}_E"));
        let symbol = format!("_Z1f1AIiE{}", String::from_iter(doubled));
        let name = demangle(&symbol, Detail::Signature).unwrap();
        assert!(name.starts_with("f(A<int>, A<A<int>, A<int> >, ") && name.ends_with("..."));
        assert!(name.len() < 20_000);
    }

    #[test]
    fn endless_nesting_is_refused() {
        let deep = ["P", "1AI", "Z", "DTng", "J"].map(|it| format!("_Z1fI{}", it.repeat(100_000)));
        for symbol in deep.iter().map(String::as_str).chain(["_Z1fIT_EvT_", "_ZN1AcvT_IS0_EEv"]) {
            assert_eq!(demangle(symbol, Detail::Signature), None);
        }
    }

    proptest! {
        #[test]
        fn a_damaged_symbol_does_no_harm(
            line: prop::sample::Index,
            place: prop::sample::Index,
            insert in "[A-Za-z0-9_é]{0,4}",
            removed in 0_usize..4,
        ) {
            let mut symbol = line.get(&Vec::from_iter(sample())).0.to_owned();
            let start = place.index(symbol.len());
            symbol.replace_range(start..symbol.len().min(start + removed), &insert);
            prop_assert!(demangle(&symbol, Detail::Signature).is_none_or(|it| it.len() < 20_000));
        }
    }
}
