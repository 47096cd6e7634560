//! ELF bytes in, patch plan out.
//!
//! The entry and every exit of a function are patched in place. No `call` is moved and no return
//! address is changed, so exceptions, `longjmp`, fibers and unwinders need no help.
//!
//! 1. `elf` reads symbols, unwind tables and relocations.
//! 2. `survey` decodes all code, groups it into functions, and finds every address that control
//!    can reach from afar.
//! 3. `plan` chooses which instructions of each function move into a stub, and writes the stubs.
//!    The resulting [`Plan`] depends on the file alone, so it can be cached. With [`Options`] it
//!    also has probes for loops and counters for coverage and work, at its [`Site`]s.
//! 4. [`Selector`] decides which functions are wanted, by their `names`.
//! 5. [`Linker`] places the wanted stubs at an address.
//!
//! Apart from all that, a [`Listing`] tells the loops of one function and the work of its instructions.

mod binary;
pub mod counting;
mod coverage;
mod elf;
mod link;
mod listing;
mod names;
mod plan;
mod reason;
pub mod rewrite;
mod select;
mod survey;
mod x86_64;

pub use binary::{Binary, Bytes, DebugFiles, Layout, PlanCache};
pub use coverage::CoveragePoint;
pub use elf::{
    Linkage, SharedBytes, Visibility, alias_rank, cold_part_parent, imported_symbols,
    needed_libraries,
};
pub use link::{CounterPlace, Linked, Linker};
pub use listing::{Listing, Scope};
pub use names::{
    DebugInfo, Description, DwarfSlice, FunctionSymbol, Label, LabelParts, Labels, SymbolSource,
    full as full_name, load_dwarf, nameless_label, nameless_stem, plain as plain_name,
};
pub use plan::{Executions, Function, Granularity, Options, Plan, Site, SiteKind};
pub use reason::Reason;
pub use select::{Selector, Verdict};
pub use x86_64::listing::{Listed, Stream};
pub use x86_64::{linkage_slot, main_of_start};

/// Why no function of a file can be patched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is cut, corrupt or not ELF.
    #[error("it is not a valid ELF file ({0}); rebuild or reinstall it")]
    Malformed(String),
    /// The file is valid, but of a kind that cannot be patched.
    #[error("{0}")]
    Unsupported(&'static str),
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}
