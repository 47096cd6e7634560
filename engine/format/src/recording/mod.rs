//! The `.rocsys` file: all that a report needs, appended chunk by chunk while the program runs.
//!
//! ```text
//! file    "ROCSYS\r\n"  version: u32  chunk ...
//! chunk   length: u32   CRC-32: u32   a Record, in protobuf encoding
//! ```
//!
//! A chunk may also hold a Zstandard frame of such a record. Integers are little-endian.
//! A chunk refers only to earlier ones, so every prefix of a recording that
//! ends between chunks is a recording too.

pub mod checkpoint;
mod code;
mod coverage;
mod details;
mod file;
mod flight;
mod metrics;
mod modules;
mod overhead;
mod records;
mod resources;
mod samples;
mod step_reader;
mod steps;
mod work;

pub use code::{
    Array, Cache, Code, Instruction, InstructionClass, Machine, Peaks, Procedure, Roofs, Scope,
    SourceFile, Stretch, ThreadWork,
};
pub use coverage::{Coverage, Lines, Point, Visits};
pub use details::{Details, Note, NoteValue, put_varint};
pub use file::{Frozen, Reader, VERSION, Writer};
pub use flight::{Aggregator, FlightRecorder, Limits, NewAggregator};
pub use metrics::{Metric, Metrics, Series};
pub use overhead::{CallCost, Counting};
pub use records::{
    Calls, Column, Component, Concerned, Count, End, Function, Functions, Job, Pair, Process,
    Program, Record, Snapshot, Tally, ThreadUsage, past_limit,
};
pub use resources::{
    Blocks, FileUse, Heap, Holder, MAX_FILES, OutOfMemory, REQUEST_BINS, Refusal, Resources,
    Transfers, folded_path, is_storage,
};
pub use samples::{
    Frame, Location, Sample, SampledProcess, SampledThread, Samples, Sampling, Stack, Trigger,
    TriggerKind, stand_in,
};
pub use step_reader::StepReader;
pub use steps::{MAX_STEPS, OVERHEAD_UNIT_NS, Step, StepCompressor, StepEncoder};
pub use work::{VECTOR_BITS, WIDTHS, Work};

pub use self::modules::{Module, Selection, VerdictGroup, VerdictKind};
pub use self::overhead::Counted;

/// Why a recording cannot be read, or read any further.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file is something else.
    #[error("it is not a rocsys recording, or was cut off within its first bytes")]
    NotARecording,
    /// The file comes from a later release.
    #[error(
        "it has format version {0}, and this rocsys reads up to version {VERSION}; use a newer rocsys"
    )]
    UnknownVersion(u32),
    /// A chunk fails its checksum or makes no sense.
    #[error("it is damaged ({0})")]
    Damaged(&'static str),
}
