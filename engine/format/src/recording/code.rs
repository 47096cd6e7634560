//! The machine code of hot functions, and the work that was counted in functions and loops. The
//! field numbers are part of the stored format.

use std::collections::BTreeMap;

use prost::Message;

/// More functions, or the machine that ran them.
#[derive(Clone, PartialEq, Message)]
pub struct Code {
    /// A function may come once for its samples, and once for its counts.
    #[prost(message, repeated, tag = "1")]
    pub procedures: Vec<Procedure>,
    /// It replaces any earlier one.
    #[prost(message, optional, tag = "2")]
    pub machine: Option<Machine>,
    /// With these, the counts are those of another run of the same command.
    #[prost(message, optional, tag = "3")]
    pub roofs: Option<Roofs>,
    /// Whether these functions have counts. Then code that no such record has was not counted.
    #[prost(bool, tag = "4")]
    pub is_counted: bool,
}

/// A function as machine code. Addresses are those in its file.
#[derive(Clone, PartialEq, Message)]
pub struct Procedure {
    /// The path of that file, without symbolic links.
    #[prost(string, tag = "1")]
    pub module: String,
    /// Its entry.
    #[prost(uint64, tag = "2")]
    pub address: u64,
    /// What reports call it.
    #[prost(string, tag = "3")]
    pub label: String,
    /// Its code outside loops, and then each loop after the one around it.
    #[prost(message, repeated, tag = "4")]
    pub scopes: Vec<Scope>,
    /// In the order of their addresses, if it is hot.
    #[prost(message, repeated, tag = "5")]
    pub instructions: Vec<Instruction>,
    /// The sources of those.
    #[prost(message, repeated, tag = "6")]
    pub files: Vec<SourceFile>,
    /// The basic blocks that have run, if they were counted.
    #[prost(message, repeated, tag = "7")]
    pub blocks: Vec<Stretch>,
}

/// Code that lies in one piece.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Stretch {
    /// Its first byte.
    #[prost(uint64, tag = "1")]
    pub start: u64,
    /// Its length.
    #[prost(uint32, tag = "2")]
    pub bytes: u32,
    /// For a basic block, how often all threads have run it.
    #[prost(uint64, tag = "3")]
    pub executions: u64,
}

/// A function or a loop, without the loops within it.
#[derive(Clone, PartialEq, Message)]
pub struct Scope {
    /// For a loop, the place of the scope around it.
    #[prost(uint32, tag = "1")]
    pub parent: u32,
    /// Its code, in order.
    #[prost(message, repeated, tag = "2")]
    pub stretches: Vec<Stretch>,
    /// The source file of a loop's branch or of a function's entry, if that is known.
    #[prost(string, tag = "3")]
    pub file: String,
    /// The line there, or 0.
    #[prost(uint32, tag = "4")]
    pub line: u32,
    /// The [`Work`](super::Work) of running each of its instructions once.
    #[prost(uint64, repeated, tag = "5")]
    pub body: Vec<u64>,
    /// Whether it is a loop without calls, loops, or addresses other than of arrays that it walks.
    #[prost(bool, tag = "6")]
    pub is_streaming: bool,
    /// Those that an innermost loop walks, if there are enough samples to tell.
    #[prost(message, repeated, tag = "7")]
    pub arrays: Vec<Array>,
    /// What was counted in it.
    #[prost(message, repeated, tag = "8")]
    pub threads: Vec<ThreadWork>,
    /// Whether it is a loop with samples whose iterations need each other's results, other than for a sum.
    #[prost(bool, tag = "9")]
    pub has_recurrence: bool,
}

/// Memory that a loop walks, as estimated from the addresses in its samples.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Array {
    /// How much of it one thread walks.
    #[prost(uint64, tag = "1")]
    pub bytes: u64,
    /// How many new bytes of it each iteration loads and stores.
    #[prost(uint64, tag = "2")]
    pub step: u64,
}

/// What one thread did in a [`Scope`].
#[derive(Clone, PartialEq, Message)]
pub struct ThreadWork {
    /// The id of its process.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// Its number within that.
    #[prost(uint32, tag = "2")]
    pub thread: u32,
    /// Its [`Work`](super::Work).
    #[prost(uint64, repeated, tag = "3")]
    pub work: Vec<u64>,
    /// How often it has run the function's entry, or the start of the loop.
    #[prost(uint64, tag = "4")]
    pub passes: u64,
}

/// What an [`Instruction`] mainly does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
pub enum InstructionClass {
    /// It computes with an integer, branches, or copies a register.
    Other = 0,
    /// It computes with one floating-point number.
    Scalar = 1,
    /// It computes with several numbers.
    Vector = 2,
    /// It divides, or takes a square root.
    Divide = 3,
    /// It loads or stores, and does none of those three.
    Memory = 4,
}

/// One of a hot function.
#[derive(Clone, PartialEq, Message)]
pub struct Instruction {
    /// Its address.
    #[prost(uint64, tag = "1")]
    pub address: u64,
    /// What it mainly does.
    #[prost(enumeration = "InstructionClass", tag = "2")]
    pub class: i32,
    /// As a disassembler shows it, unless the run was not to keep code.
    #[prost(string, tag = "3")]
    pub text: String,
    /// The place of its source in [`Procedure::files`], if it has a line.
    #[prost(uint32, tag = "4")]
    pub file: u32,
    /// Its line, or 0.
    #[prost(uint32, tag = "5")]
    pub line: u32,
    /// Whether control comes to it by a branch or a return, and not only from the one before.
    #[prost(bool, tag = "6")]
    pub is_target: bool,
}

/// A source file of a hot function.
#[derive(Clone, PartialEq, Message)]
pub struct SourceFile {
    /// Its path.
    #[prost(string, tag = "1")]
    pub path: String,
    /// The lines that the function has code of, if the file was there and unchanged.
    #[prost(btree_map = "uint32, string", tag = "2")]
    pub lines: BTreeMap<u32, String>,
}

/// What a processor offers to loops.
#[derive(Clone, PartialEq, Message)]
pub struct Machine {
    /// The width of its widest floating-point instructions.
    #[prost(uint32, tag = "1")]
    pub vector_bits: u32,
    /// Its caches for data, from the first level.
    #[prost(message, repeated, tag = "2")]
    pub caches: Vec<Cache>,
}

/// One level of a [`Machine`]'s caches.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Cache {
    /// The size of each.
    #[prost(uint64, tag = "1")]
    pub bytes: u64,
    /// How many cores share it.
    #[prost(uint32, tag = "2")]
    pub cores: u32,
}

/// The most that the host can do, as measured.
#[derive(Clone, PartialEq, Message)]
pub struct Roofs {
    /// Those of one core, and then those of the cores in use if they are more.
    #[prost(message, repeated, tag = "1")]
    pub peaks: Vec<Peaks>,
    /// How many ranks share those cores.
    #[prost(uint32, tag = "2")]
    pub ranks: u32,
}

/// What some cores do together in a second.
#[derive(Clone, PartialEq, Message)]
pub struct Peaks {
    /// How many they are.
    #[prost(uint32, tag = "1")]
    pub cores: u32,
    /// Operations in double precision, at each of the [`WIDTHS`](super::WIDTHS) that they have.
    #[prost(double, repeated, tag = "2")]
    pub flops: Vec<f64>,
    /// Bytes of loads and stores in each of [`Machine::caches`], and then in memory.
    #[prost(double, repeated, tag = "3")]
    pub bandwidths: Vec<f64>,
}
