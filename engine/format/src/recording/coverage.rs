//! The places whose visits are counted.

/// More places, and more visits.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Coverage {
    /// They are numbered from 0, in the order in which the recording has them.
    #[prost(message, repeated, tag = "1")]
    pub points: Vec<Point>,
    /// They add to the earlier ones.
    #[prost(message, repeated, tag = "2")]
    pub visits: Vec<Visits>,
}

/// A function, or a basic block of one. What is not known is empty, or 0.
///
/// A point may be recorded again, as when another process loads its binary. Reports add the two up.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Point {
    /// Its address in its binary.
    #[prost(uint64, tag = "1")]
    pub address: u64,
    /// The demangled name of its function, without parameters.
    #[prost(string, tag = "2")]
    pub function: String,
    /// The path of its executable or library.
    #[prost(string, tag = "3")]
    pub binary: String,
    /// The address of its function.
    #[prost(uint64, tag = "4")]
    pub function_address: u64,
    /// The symbol of its function.
    #[prost(string, tag = "5")]
    pub symbol: String,
    /// The label of its function.
    #[prost(string, tag = "6")]
    pub label: String,
    /// The base name of its function's source file, or else of the binary.
    #[prost(string, tag = "7")]
    pub module: String,
    /// The path of its function's source file.
    #[prost(string, tag = "8")]
    pub file: String,
    /// A line of that file: where the function is defined if it counts calls, else where it starts.
    #[prost(uint32, tag = "9")]
    pub line: u32,
    /// Whether it has a probe. If not, nothing is known of its visits.
    #[prost(bool, tag = "10")]
    pub is_probed: bool,
    /// Whether its visits are the calls of its function.
    #[prost(bool, tag = "11")]
    pub counts_calls: bool,
    /// The lines that a block has code of. Inlined code has the lines of its own source.
    #[prost(message, repeated, tag = "12")]
    pub lines: Vec<Lines>,
}

/// Some lines of a source file.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Lines {
    /// Its path.
    #[prost(string, tag = "1")]
    pub file: String,
    /// They count from 1.
    #[prost(uint32, repeated, tag = "2")]
    pub numbers: Vec<u32>,
}

/// How often the programs came to a [`Point`].
#[derive(Clone, PartialEq, prost::Message)]
pub struct Visits {
    /// The number of the point.
    #[prost(uint32, tag = "1")]
    pub point: u32,
    /// How often.
    #[prost(uint64, tag = "2")]
    pub count: u64,
}
