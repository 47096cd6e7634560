//! What the records that a flight recorder has dropped came to. The field numbers are part of the
//! stored format.
//!
//! A checkpoint follows the definitions that those records made, and precedes all calls, samples
//! and polled values. Playing the rest back on top of it gives the totals of the whole run.
//!
//! *Statistics* are seven words: a count, and the bits of six doubles, which are the weight, the
//! sum, the minimum, the maximum, the first value and the sum of squared distances from that.
//! *Cells* are the inclusive and the exclusive statistics of the time, and then of each column.
//! *Readings* are words as in [`Details`](super::Details), and a *lap* is the readings at a call's
//! start, their changes while it was innermost, and their changes while it was suspended.

use super::Counted;

/// The next parts of the checkpoint. A large one takes several records.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Checkpoint {
    /// In order.
    #[prost(message, repeated, tag = "1")]
    pub parts: Vec<Entry>,
}

/// Holds a part, unless that is of a kind that this release does not know.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Entry {
    /// The part.
    #[prost(oneof = "Part", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9")]
    pub part: Option<Part>,
}

/// Paths, and then any open thread and its calls, belong to the thread before them.
#[derive(Clone, PartialEq, prost::Oneof)]
#[allow(missing_docs)]
pub enum Part {
    #[prost(message, tag = "1")]
    Run(RunTotals),
    #[prost(message, tag = "2")]
    Program(ProgramTotals),
    #[prost(message, tag = "3")]
    Thread(ThreadTotals),
    #[prost(message, tag = "4")]
    Path(PathTotals),
    #[prost(message, boxed, tag = "5")]
    OpenThread(Box<OpenThread>),
    #[prost(message, tag = "6")]
    OpenCall(OpenCall),
    #[prost(message, tag = "7")]
    Samples(SampleTotals),
    #[prost(message, tag = "8")]
    Series(SeriesTotals),
    #[prost(message, tag = "9")]
    Facts(FactTotals),
}

/// The amounts of one thread's facts that are alike.
#[derive(Clone, PartialEq, prost::Message)]
#[allow(missing_docs)]
pub struct FactTotals {
    #[prost(uint32, tag = "1")]
    pub program: u32,
    #[prost(uint32, tag = "2")]
    pub own_number: u32,
    #[prost(uint32, tag = "3")]
    pub kind: u32,
    /// The number of their region or name.
    #[prost(uint32, tag = "4")]
    pub subject: u32,
    #[prost(sint32, tag = "5")]
    pub peer: i32,
    #[prost(sint32, tag = "6")]
    pub tag: i32,
    /// The words of their statistics.
    #[prost(fixed64, repeated, tag = "7")]
    pub amounts: Vec<u64>,
}

/// The counts of all threads together.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RunTotals {
    /// The latest time in the dropped records. Nothing after it is missing.
    #[prost(uint64, tag = "1")]
    pub tail_ns: u64,
    /// The latest time of any thread or program.
    #[prost(uint64, tag = "2")]
    pub last_ns: u64,
    /// The timed calls of functions and regions that began.
    #[prost(uint64, tag = "3")]
    pub calls: u64,
    /// Those of regions.
    #[prost(uint64, tag = "4")]
    pub regions: u64,
    /// The calls that were only counted.
    #[prost(uint64, tag = "5")]
    pub counted: u64,
    /// The calls that an exception or `longjmp` left.
    #[prost(uint64, tag = "6")]
    pub unwound: u64,
    /// The calls that were open when their thread ended.
    #[prost(uint64, tag = "7")]
    pub unfinished: u64,
    /// The regions among those.
    #[prost(uint64, tag = "8")]
    pub unfinished_regions: u64,
    /// The calls for which some component has no value.
    #[prost(uint64, tag = "9")]
    pub unmeasured: u64,
    /// The dropped records that made no sense, and count only up to there.
    #[prost(uint64, tag = "10")]
    pub refused_records: u64,
}

/// The times of a [`Program`](super::Program).
#[derive(Clone, PartialEq, prost::Message)]
pub struct ProgramTotals {
    /// Its number.
    #[prost(uint32, tag = "1")]
    pub program: u32,
    /// When it began, which is after the end of the one that it replaced.
    #[prost(uint64, tag = "2")]
    pub begin_ns: u64,
    /// The latest time of its threads.
    #[prost(uint64, tag = "3")]
    pub last_ns: u64,
    /// The latest time at which it can have ended.
    #[prost(uint64, tag = "4")]
    pub limit_ns: u64,
    /// Whether it has made a call.
    #[prost(bool, tag = "5")]
    pub has_calls: bool,
}

/// A thread, which has ended unless an [`OpenThread`] follows.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ThreadTotals {
    /// The number of its program.
    #[prost(uint32, tag = "1")]
    pub program: u32,
    /// Its number within that.
    #[prost(uint32, tag = "2")]
    pub own_number: u32,
    /// How many threads it stands for.
    #[prost(uint64, tag = "3")]
    pub threads: u64,
    /// The cells of the whole thread.
    #[prost(uint64, repeated, tag = "4")]
    pub cells: Vec<u64>,
    /// Its calls that were only counted.
    #[prost(message, repeated, tag = "5")]
    pub counted: Vec<Counted>,
    /// The time that was taken out of its calls, as that of rocsys.
    #[prost(uint64, tag = "20")]
    pub overhead_ns: u64,
    /// The samples outside all its calls.
    #[prost(message, optional, tag = "21")]
    pub sampled: Option<SampledTime>,
}

/// A call path. A thread's paths are numbered from 1, and 0 is the thread itself.
#[derive(Clone, PartialEq, prost::Message)]
pub struct PathTotals {
    /// The number of the path that it extends.
    #[prost(uint32, tag = "1")]
    pub caller: u32,
    /// The number of a function or region with its label.
    #[prost(uint32, tag = "2")]
    pub function: u32,
    /// The cells of the calls that have ended.
    #[prost(uint64, repeated, tag = "3")]
    pub cells: Vec<u64>,
    /// The cells of each component that the program has declared.
    #[prost(message, repeated, tag = "21")]
    pub declared: Vec<DeclaredWords>,
    /// The samples that were taken while it was the innermost.
    #[prost(message, optional, tag = "20")]
    pub sampled: Option<SampledTime>,
}

/// The own time of a path since calls began to be counted, and the samples that divide it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SampledTime {
    /// That time.
    #[prost(uint64, tag = "1")]
    pub own_ns: u64,
    /// Each has only its stack, its trigger and its time.
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<SampleTotals>,
}

/// The state of a thread that goes on.
#[derive(Clone, PartialEq, prost::Message)]
pub struct OpenThread {
    /// The kernel's id for it.
    #[prost(uint32, tag = "1")]
    pub tid: u32,
    /// When it began, if that is known yet.
    #[prost(uint64, optional, tag = "2")]
    pub begin_ns: Option<u64>,
    /// The time that its last step was given.
    #[prost(uint64, tag = "3")]
    pub last_ns: u64,
    /// The time with which that was recorded.
    #[prost(uint64, tag = "4")]
    pub recorded_ns: u64,
    /// The earliest time for its next step.
    #[prost(uint64, tag = "5")]
    pub floor_ns: u64,
    /// Its time outside all calls.
    #[prost(uint64, tag = "6")]
    pub own_ns: u64,
    /// Its own stack, and those of its fibers.
    #[prost(message, repeated, tag = "7")]
    pub stacks: Vec<OpenStack>,
    /// The place of the one that runs.
    #[prost(uint32, tag = "8")]
    pub current: u32,
    /// Its last readings, if there are components.
    #[prost(uint64, repeated, tag = "9")]
    pub readings: Vec<u64>,
    /// The last of which any were valid.
    #[prost(uint64, repeated, tag = "10")]
    pub valid_readings: Vec<u64>,
    /// The lap of the whole thread, if that has begun.
    #[prost(uint64, repeated, tag = "11")]
    pub lap: Vec<u64>,
    /// Whether its last readings are from its end.
    #[prost(bool, tag = "12")]
    pub is_closing: bool,
    /// The cost of recording that is yet to be taken from its time, in 256ths of a nanosecond.
    #[prost(uint64, tag = "20")]
    pub debt: u64,
}

/// A stack of an [`OpenThread`].
#[derive(Clone, PartialEq, prost::Message)]
pub struct OpenStack {
    /// How long other stacks and rocsys have run in its place.
    #[prost(uint64, tag = "1")]
    pub suspended_ns: u64,
    /// When it was last suspended.
    #[prost(uint64, tag = "2")]
    pub left_ns: u64,
    /// The readings then, if there were any.
    #[prost(uint64, repeated, tag = "3")]
    pub left_readings: Vec<u64>,
}

/// A call that has not ended. Those of one stack come from the outermost.
#[derive(Clone, PartialEq, prost::Message)]
pub struct OpenCall {
    /// The place of its stack.
    #[prost(uint32, tag = "1")]
    pub stack: u32,
    /// The number of its path.
    #[prost(uint32, tag = "2")]
    pub path: u32,
    /// The number of its function or region.
    #[prost(uint32, tag = "3")]
    pub function: u32,
    /// Whether it is a region that has outlived the function in which it began.
    #[prost(bool, tag = "4")]
    pub has_crossed: bool,
    /// When it began.
    #[prost(uint64, tag = "5")]
    pub begin_ns: u64,
    /// The stack's `suspended_ns` then.
    #[prost(uint64, tag = "6")]
    pub suspended_before_ns: u64,
    /// For how long it was the innermost.
    #[prost(uint64, tag = "7")]
    pub own_ns: u64,
    /// Its lap, if there are components.
    #[prost(uint64, repeated, tag = "8")]
    pub lap: Vec<u64>,
    /// For each declared component: the changes in its callees, and then its readings so far.
    #[prost(message, repeated, tag = "9")]
    pub declared: Vec<DeclaredWords>,
}

/// The state of a component that the program reads itself.
#[derive(Clone, PartialEq, prost::Message)]
pub struct DeclaredWords {
    /// The number of its declaration, among the functions.
    #[prost(uint32, tag = "1")]
    pub name: u32,
    /// The state.
    #[prost(uint64, repeated, tag = "2")]
    pub words: Vec<u64>,
}

/// The samples of one thread with one stack and trigger.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SampleTotals {
    /// The number of the thread.
    #[prost(uint32, tag = "1")]
    pub thread: u32,
    /// The number of the stack.
    #[prost(uint32, tag = "2")]
    pub stack: u32,
    /// The place of the trigger.
    #[prost(uint32, tag = "3")]
    pub trigger: u32,
    /// How many they are.
    #[prost(uint64, tag = "4")]
    pub count: u64,
    /// What the trigger counted for them.
    #[prost(uint64, tag = "5")]
    pub value: u64,
    /// The time for which they stand.
    #[prost(uint64, tag = "6")]
    pub ns: u64,
    /// When the thread last had a sample of this trigger, unless that is a clock.
    #[prost(uint64, optional, tag = "7")]
    pub last_ns: Option<u64>,
}

/// The readings of one [`Series`](super::Series).
#[derive(Clone, PartialEq, prost::Message)]
pub struct SeriesTotals {
    /// Its number.
    #[prost(uint32, tag = "1")]
    pub series: u32,
    /// The statistics of its values.
    #[prost(uint64, repeated, tag = "2")]
    pub values: Vec<u64>,
    /// The time of the last.
    #[prost(uint64, tag = "3")]
    pub last_ns: u64,
    /// The last.
    #[prost(double, tag = "4")]
    pub last_value: f64,
    /// The energy that they tell of, if any.
    #[prost(double, optional, tag = "5")]
    pub joules: Option<f64>,
    /// The start of the time in which that was used.
    #[prost(uint64, tag = "6")]
    pub from_ns: u64,
    /// Its end.
    #[prost(uint64, tag = "7")]
    pub to_ns: u64,
}
