//! The executables and libraries of a run, and what became of their functions.

use std::collections::BTreeMap;

/// A file that the program loaded.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Module {
    /// Where it was found.
    #[prost(string, tag = "1")]
    pub path: String,
    /// Its GNU build id, or nothing.
    #[prost(bytes = "vec", tag = "2")]
    pub build_id: Vec<u8>,
    /// What the loader added to its addresses.
    #[prost(uint64, tag = "3")]
    pub bias: u64,
    /// What became of its functions, unless it was left out whole.
    #[prost(message, optional, tag = "4")]
    pub selection: Option<Selection>,
    /// Why it was left out whole.
    #[prost(string, optional, tag = "5")]
    pub left_out: Option<String>,
}

/// What became of the functions of a module.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Selection {
    /// Functions that are traced.
    #[prost(uint64, tag = "1")]
    pub patched: u64,
    /// Functions that were selected but cannot be patched, by reason.
    #[prost(btree_map = "string, uint64", tag = "2")]
    pub skipped: BTreeMap<String, u64>,
    /// Functions that were not selected, by reason.
    #[prost(btree_map = "string, uint64", tag = "3")]
    pub excluded: BTreeMap<String, u64>,
    /// Which functions those are.
    #[prost(message, repeated, tag = "4")]
    pub verdicts: Vec<VerdictGroup>,
}

/// What is done with a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum VerdictKind {
    /// It is traced.
    Patched = 0,
    /// It was selected, but cannot be patched.
    Skipped = 1,
    /// It was not selected.
    Excluded = 2,
}

/// The functions of a module that have one verdict. A group without any has all that are in no other.
#[derive(Clone, PartialEq, prost::Message)]
pub struct VerdictGroup {
    /// What is done with them.
    #[prost(enumeration = "VerdictKind", tag = "1")]
    pub kind: i32,
    /// The name of the reason.
    #[prost(string, tag = "2")]
    pub reason: String,
    /// How far each starts after the one before, or the first after address 0 of the file.
    #[prost(uint32, repeated, tag = "3")]
    pub gaps: Vec<u32>,
    /// The bytes of each, if they are skipped.
    #[prost(uint32, repeated, tag = "4")]
    pub sizes: Vec<u32>,
}

impl VerdictGroup {
    /// Those of the functions, in the file.
    pub fn addresses(&self) -> impl Iterator<Item = u32> {
        self.gaps.iter().scan(0_u32, |address, &gap| {
            *address = address.checked_add(gap)?;
            Some(*address)
        })
    }
}
