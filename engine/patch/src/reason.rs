//! Why a function is traced, or is not.

macro_rules! reasons {
    ($(#[doc = $explanation:literal] $variant:ident = $name:literal,)*) => {
        /// What decided whether a function is traced.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Reason {
            $(#[doc = $explanation] $variant,)*
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in reports.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What it means.
            pub fn explanation(self) -> &'static str {
                match self { $(Self::$variant => $explanation.trim_ascii(),)* }
            }
        }
    };
}

reasons! {
    /// Every function is selected unless something speaks against it.
    Default = "default",
    /// It matches `-I`.
    FunctionInclude = "function-include-regex",
    /// Its module matches `-MI`.
    ModuleInclude = "module-include-regex",
    /// It calls a function that matches `--caller-include`.
    CallerInclude = "caller-include-regex",
    /// It calls through a pointer, and `--dynamic-callsites` was given.
    DynamicCallsite = "dynamic-callsite",
    /// It matches `-E`.
    FunctionExclude = "function-exclude-regex",
    /// Its module matches `-ME`.
    ModuleExclude = "module-exclude-regex",
    /// `-R` was given, and selects only what it matches.
    FunctionRestrict = "function-restrict-regex",
    /// `-MR` was given, and selects only what it matches.
    ModuleRestrict = "module-restrict-regex",
    /// Its linkage is not among `--linkage`.
    Linkage = "linkage",
    /// Its visibility is not among `--visibility`.
    Visibility = "visibility",
    /// It has fewer instructions than `-i`.
    MinInstructions = "min-instructions",
    /// It has fewer bytes than `-r`.
    MinAddressRange = "min-address-range",
    /// It only adjusts `this` and jumps to a C++ method.
    Thunk = "thunk",
    /// It is a copy of a function for transactional memory.
    TransactionClone = "transaction-clone",
    /// It is the toolchain's start-up or shutdown code.
    StartupCode = "startup-code",
    /// It is part of rocsys's own library.
    OwnCode = "rocsys-code",
    /// It is a piece of another function, whose time includes it.
    ColdPart = "cold-part",
    /// It is an IFUNC resolver, which the loader may call before threads are set up.
    IfuncResolver = "ifunc-resolver",
    /// Neither its symbol nor the unwind tables say where it ends.
    UnknownSize = "unknown-size",
    /// It is entered without a return address, or is where signal handlers return to.
    NotCalled = "not-called",
    /// It shares code with another function, or has more than one entry.
    Overlapping = "overlapping",
    /// It holds bytes that are not instructions, or may be data.
    Undecodable = "undecodable",
    /// It calls into itself to play with the return address, as a retpoline does.
    CallsIntoItself = "calls-into-itself",
    /// It makes a computed jump whose targets could not all be found, or that may be a tail call.
    UnresolvedJump = "unresolved-jump-table",
    /// Its exception table cannot be read.
    UnreadableLandingPads = "unreadable-landing-pads",
    /// There is no room for a jump at its entry.
    NoRoomAtEntry = "no-room-at-entry",
    /// There is no room for a jump at one of its exits.
    NoRoomAtExit = "no-room-at-exit",
    /// There is no room for a counter without which its work would not be known.
    NoRoomForCounter = "no-room-for-counter",
    /// No free address for its stub is within 2 GiB of it and its data.
    OutOfReach = "stub-out-of-reach",
    /// The code in memory differs from the file, as under a debugger's breakpoint.
    CodeDiffers = "code-differs",
    /// The system's security policy does not let the program's code be changed.
    WriteRefused = "write-refused",
    /// An instruction of it matches `--instruction-exclude`.
    InstructionExclude = "instruction-exclude-regex",
    /// Its library has more functions than `--max-library-functions`.
    LibrarySize = "max-library-functions",
    /// Under upstream's names, its name or its source file is among those that upstream bans.
    UpstreamBan = "internal-function",
    /// It passes the calls of an MPI function on, as a PMPI tool does. They have that function's row.
    MpiInterposer = "mpi-interposer",
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_explains_every_reason() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/instrumenting.md");
        let row = |reason: &Reason| format!("| `{}` | {} |\n", reason.name(), reason.explanation());
        let table: String = Reason::ALL.iter().map(row).collect();
        assert!(std::fs::read_to_string(page).unwrap().contains(&table), "{page} needs:\n{table}");
    }
}
