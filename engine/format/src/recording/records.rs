//! The records. Their field numbers are part of the stored format: add, but never reuse or change.
//!
//! Times are nanoseconds of `CLOCK_MONOTONIC`.

use std::collections::BTreeMap;

use super::checkpoint::Checkpoint;
use super::modules::Module;
use super::overhead::Counted;
use super::{
    CallCost, Code, Counting, Coverage, Metrics, OutOfMemory, Resources, Samples, Sampling,
};

/// The content of one chunk.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Record {
    /// Comes first, and once.
    #[prost(message, boxed, tag = "1")]
    Process(Box<Process>),
    /// Names functions before their first call.
    #[prost(message, tag = "2")]
    Functions(Functions),
    /// A stretch of one thread's calls.
    #[prost(message, tag = "3")]
    Calls(Calls),
    /// Replaces any earlier tally.
    #[prost(message, tag = "4")]
    Tally(Tally),
    /// Comes last, unless the recording was cut short.
    #[prost(message, tag = "5")]
    End(End),
    /// Sampled call stacks.
    #[prost(message, tag = "6")]
    Samples(Samples),
    /// Polled values.
    #[prost(message, tag = "7")]
    Metrics(Metrics),
    /// A library that was opened after the start. It follows [`Process::modules`] in number.
    #[prost(message, tag = "8")]
    Module(Module),
    /// Comes before the calls of another program than the first.
    #[prost(message, tag = "9")]
    Program(Program),
    /// Places whose visits are counted, and visits.
    #[prost(message, tag = "10")]
    Coverage(Coverage),
    /// Stands for the calls, samples and polled values that a flight recorder has dropped.
    #[prost(message, tag = "11")]
    Checkpoint(Checkpoint),
    /// Comes last in place of the [`End`], if the program ran on.
    #[prost(message, tag = "12")]
    Snapshot(Snapshot),
    /// Overhead control has begun to count calls.
    #[prost(message, tag = "20")]
    Counting(Counting),
    /// Samples that were taken only to estimate the time of counted calls.
    #[prost(message, tag = "21")]
    AuxiliarySamples(Samples),
    /// The code of hot functions, and counted work. They come when the programs have ended.
    #[prost(message, tag = "22")]
    Code(Code),
    /// Heaps and files.
    #[prost(message, tag = "23")]
    Resources(Resources),
}

/// A record of a kind that this release does not know decodes as `None`.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Chunk {
    #[prost(oneof = "Record", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 20, 21, 22, 23")]
    pub record: Option<Record>,
    /// In place of the record: a Zstandard frame of a chunk that has it.
    #[prost(bytes = "vec", tag = "15")]
    pub compressed: Vec<u8>,
}

/// What ran, where, and how it was recorded.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Process {
    /// The process id.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// The rank in its parallel job, or 0.
    #[prost(uint32, tag = "2")]
    pub rank: u32,
    /// The words of the command.
    #[prost(string, repeated, tag = "3")]
    pub command: Vec<String>,
    /// The base name of the program, which labels the root of the profile.
    #[prost(string, tag = "4")]
    pub name: String,
    /// When the program was let run.
    #[prost(uint64, tag = "5")]
    pub start_ns: u64,
    /// The start, in nanoseconds since 1970.
    #[prost(uint64, tag = "6")]
    pub start_unix_ns: u64,
    /// Facts about the machine and the launch.
    #[prost(btree_map = "string, string", tag = "7")]
    pub info: BTreeMap<String, String>,
    /// The settings that the user gave, without their prefix.
    #[prost(btree_map = "string, string", tag = "8")]
    pub settings: BTreeMap<String, String>,
    /// The program's environment, with secrets masked.
    #[prost(message, repeated, tag = "9")]
    pub environment: Vec<Pair>,
    /// The executable, then its libraries.
    #[prost(message, repeated, tag = "10")]
    pub modules: Vec<Module>,
    /// The text of `/proc/<pid>/maps` at the start.
    #[prost(string, tag = "11")]
    pub memory_map: String,
    /// What the profile shows, in the order of the readings. None at all stands for `wall_clock`.
    #[prost(message, repeated, tag = "12")]
    pub components: Vec<Component>,
    /// Whether the recording was off at the start, so that no call stands for the whole program.
    #[prost(bool, tag = "13")]
    pub lacks_root: bool,
    /// How stacks were sampled, if they were.
    #[prost(message, optional, tag = "14")]
    pub sampling: Option<Sampling>,
    /// About what timing adds to a call, in picoseconds, or 0.
    #[prost(uint64, tag = "15")]
    pub timed_call_ps: u64,
    /// The cost of a call that is only counted, in picoseconds.
    #[prost(uint64, tag = "16")]
    pub counted_call_ps: u64,
    /// What such a call adds to a tight loop, as measured, or 0.
    #[prost(uint64, tag = "30")]
    pub tight_counted_call_ps: u64,
    /// Whether it was running already when the recording began.
    #[prost(bool, tag = "17")]
    pub was_attached: bool,
    /// The parallel job of which it is a rank.
    #[prost(message, optional, tag = "18")]
    pub job: Option<Job>,
    /// Each group of metrics, and each of the user's. All their columns are formulas.
    #[prost(message, repeated, tag = "31")]
    pub metrics: Vec<Component>,
    /// What the profile takes out of the time of each call. A category without one costs nothing.
    #[prost(message, repeated, tag = "20")]
    pub call_costs: Vec<CallCost>,
    /// How many CPUs its threads could be bound to, whatever they are bound to. 0 if that is not known.
    #[prost(uint32, tag = "60")]
    pub usable_cpus: u32,
}

/// What a rank knows of its job.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Job {
    /// Its id, which all its ranks have and no other job has.
    #[prost(string, tag = "1")]
    pub id: String,
    /// How many ranks it has, or 0 if the launcher does not say.
    #[prost(uint32, tag = "2")]
    pub size: u32,
    /// A name that is shared by all ranks that read one `CLOCK_MONOTONIC`.
    #[prost(string, tag = "3")]
    pub clock: String,
}

/// A child process, or what a process became by `exec`. They are numbered from 1 in the order of
/// their records, and 0 is the [`Process`].
#[derive(Clone, PartialEq, prost::Message)]
pub struct Program {
    /// The process that runs it. An earlier program with the same id has ended.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// The process that started that one, or 0 if it is the first.
    #[prost(uint32, tag = "2")]
    pub parent_pid: u32,
    /// The words of the command.
    #[prost(string, repeated, tag = "3")]
    pub command: Vec<String>,
    /// Its base name, which labels the root of its calls.
    #[prost(string, tag = "4")]
    pub name: String,
    /// When its first thread began.
    #[prost(uint64, tag = "5")]
    pub start_ns: u64,
    /// Why it is not traced, if it is not.
    #[prost(string, optional, tag = "6")]
    pub left_out: Option<String>,
}

/// Something that was measured. The words are those of `rocsys_core::component`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Component {
    /// Its name, then its aliases.
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
    /// The stem of its output files.
    #[prost(string, tag = "2")]
    pub stem: String,
    /// What it measures.
    #[prost(string, tag = "3")]
    pub summary: String,
    /// Whether it includes the work of other threads.
    #[prost(bool, tag = "4")]
    pub is_shared: bool,
    /// The figures that reports show of it.
    #[prost(string, repeated, tag = "5")]
    pub figures: Vec<String>,
    /// Its values. Without any, it is the time between steps, which needs no readings.
    #[prost(message, repeated, tag = "6")]
    pub columns: Vec<Column>,
}

/// One value of a component.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Column {
    /// Its name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Its unit.
    #[prost(string, tag = "2")]
    pub unit: String,
    /// How it comes from the readings: `change`, `ratio`, `at_start`, `at_stop` or `calls`.
    #[prost(string, tag = "3")]
    pub quantity: String,
    /// The places of those among the component's readings.
    #[prost(uint32, repeated, tag = "4")]
    pub places: Vec<u32>,
    /// What a value above zero says about the other columns.
    #[prost(string, optional, tag = "5")]
    pub caveat: Option<String>,
    /// Over the names of other columns, if that is its quantity.
    #[prost(string, optional, tag = "6")]
    pub formula: Option<String>,
    /// Whether it is there only for formulas.
    #[prost(bool, tag = "7")]
    pub is_operand: bool,
}

/// An environment variable.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Pair {
    /// Its name.
    #[prost(string, tag = "1")]
    pub key: String,
    /// Its value.
    #[prost(string, tag = "2")]
    pub value: String,
}

/// More functions. They are numbered from 0, in the order in which the recording names them.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Functions {
    /// The new functions.
    #[prost(message, repeated, tag = "1")]
    pub functions: Vec<Function>,
}

/// A function that was called, or the name of a region or a note.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Function {
    /// What reports call it.
    #[prost(string, tag = "1")]
    pub label: String,
    /// Its place in [`Process::modules`].
    #[prost(uint32, tag = "2")]
    pub module: u32,
    /// Its address in that file.
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// Empty for a function. The others have no module or address.
    #[prost(string, tag = "4")]
    pub category: String,
    /// For a function of a script: ever longer labels, for when others have its own too. No other
    /// function has the last.
    #[prost(string, repeated, tag = "30")]
    pub longer_labels: Vec<String>,
    /// For the implicit task of an OpenMP worker: the numbers of the calls and regions that were open
    /// in the thread that began its parallel region, from the outermost.
    #[prost(uint32, repeated, tag = "50")]
    pub callers: Vec<u32>,
}

/// The next [`Step`](super::Step)s of one thread.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Calls {
    /// The thread's number among those of all programs. 0 is the first program's main thread.
    #[prost(uint32, tag = "1")]
    pub thread: u32,
    /// The kernel's id for it.
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    /// The time from which the first step's delay counts.
    #[prost(uint64, tag = "3")]
    pub base_ns: u64,
    /// A Zstandard frame of varints, which say what each step is.
    #[prost(bytes = "vec", tag = "4")]
    pub operations: Vec<u8>,
    /// A Zstandard frame of varints: each step's delay after the one before.
    #[prost(bytes = "vec", tag = "5")]
    pub delays: Vec<u8>,
    /// When the thread ended, if these are its last steps. Calls still open end then.
    #[prost(uint64, optional, tag = "6")]
    pub end_ns: Option<u64>,
    /// A Zstandard frame of the [`Details`](super::Details) of the steps that have some, or nothing.
    #[prost(bytes = "vec", tag = "7")]
    pub details: Vec<u8>,
    /// The number of the thread's [`Program`].
    #[prost(uint32, tag = "8")]
    pub program: u32,
    /// Its number within that: 0 is the first, and others follow as they make a traced call.
    /// Without one, it is `thread`.
    #[prost(uint32, optional, tag = "9")]
    pub own_number: Option<u32>,
    /// The calls since its last record that were not timed, and so are not among the steps.
    #[prost(message, repeated, tag = "10")]
    pub counted: Vec<Counted>,
    /// From these steps on, each replaces the one of its category in [`Process::call_costs`].
    #[prost(message, repeated, tag = "20")]
    pub call_costs: Vec<CallCost>,
}

/// The causes of losses that come from a limit on the size of the recording.
pub mod past_limit {
    /// Calls, whether timed or only counted.
    pub const CALLS: &str = "calls-past-size-limit";
    /// Child processes, and what processes became by `exec`.
    pub const PROGRAMS: &str = "programs-past-size-limit";
    /// Samples of call stacks.
    pub const SAMPLES: &str = "samples-past-size-limit";
    /// Polled values.
    pub const READINGS: &str = "readings-past-size-limit";
}

/// Counts that grow during a run.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Tally {
    /// What is missing from the recording, by cause.
    #[prost(btree_map = "string, uint64", tag = "1")]
    pub losses: BTreeMap<String, u64>,
    /// How long the program's threads waited for the collector.
    #[prost(uint64, tag = "2")]
    pub stalled_ns: u64,
    /// What a tick of the sampler costs the thread, in nanoseconds, or 0. Where one sample has stood for
    /// several ticks, this is the mean.
    #[prost(uint64, tag = "20")]
    pub sample_ns: u64,
    /// The functions and regions that the losses of each cause concern, as far as they are known.
    #[prost(btree_map = "string, message", tag = "21")]
    pub concerned: BTreeMap<String, Concerned>,
    /// The collector's CPU time while the program left no CPU idle. Only the tally before an end or a
    /// snapshot has it.
    #[prost(uint64, tag = "22")]
    pub competing_ns: u64,
    /// How much each traced thread has run. Only the tally before an end or a snapshot has them.
    #[prost(message, repeated, tag = "60")]
    pub threads: Vec<ThreadUsage>,
    /// For each trigger of samples, the share of the time in which its event had a counter. It is
    /// empty if none needs one.
    #[prost(double, repeated, tag = "23")]
    pub counted_shares: Vec<f64>,
    /// The events that were counted for the run as a whole.
    #[prost(message, repeated, tag = "24")]
    pub counts: Vec<Count>,
}

/// The total of an event.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Count {
    /// The name by which formulas know it.
    #[prost(string, tag = "1")]
    pub name: String,
    /// As in [`Column::unit`].
    #[prost(string, tag = "2")]
    pub unit: String,
    /// Scaled to the whole time, unless the event never had a counter.
    #[prost(double, optional, tag = "3")]
    pub value: Option<f64>,
    /// For how much of the time it had one.
    #[prost(double, tag = "4")]
    pub share: f64,
    /// Whether it is that of the whole host. Only one rank of each has those.
    #[prost(bool, tag = "5")]
    pub is_of_host: bool,
}

/// How much a thread had run when it was last polled.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ThreadUsage {
    /// The number of its [`Program`].
    #[prost(uint32, tag = "1")]
    pub program: u32,
    /// The kernel's id for it.
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    /// When it was last polled.
    #[prost(uint64, tag = "3")]
    pub read_ns: u64,
    /// How long it had run, or had waited only for a CPU.
    #[prost(uint64, tag = "4")]
    pub active_ns: u64,
    /// About how long it had waited for child processes to end.
    #[prost(uint64, tag = "5")]
    pub child_wait_ns: u64,
    /// The part of the active time in which it waited for a CPU.
    #[prost(uint64, tag = "6")]
    pub runnable_ns: u64,
    /// As [`SampledThread::cpus`](super::SampledThread::cpus).
    #[prost(string, tag = "7")]
    pub cpus: String,
}

/// The functions and regions that the losses of one cause concern.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Concerned {
    /// The losses of each, by its label.
    #[prost(btree_map = "string, uint64", tag = "1")]
    pub counts: BTreeMap<String, u64>,
}

/// How the run ended.
#[derive(Clone, PartialEq, prost::Message)]
pub struct End {
    /// When the program ended, or replaced itself.
    #[prost(uint64, tag = "1")]
    pub end_ns: u64,
    /// Its exit status, unless a signal ended it.
    #[prost(uint32, optional, tag = "2")]
    pub exit_status: Option<u32>,
    /// The name of the signal that ended it.
    #[prost(string, optional, tag = "3")]
    pub signal: Option<String>,
    /// Whether it started other processes, which are not in the recording.
    #[prost(bool, tag = "4")]
    pub had_children: bool,
    /// Whether it replaced itself with another program, which is not in the recording.
    #[prost(bool, tag = "5")]
    pub replaced: bool,
    /// Libraries that it loaded after its start, which were not patched.
    #[prost(uint64, tag = "6")]
    pub late_libraries: u64,
    /// When the process was seen to have ended, whatever it had become by then.
    #[prost(uint64, tag = "7")]
    pub gone_ns: u64,
    /// What a reader of the samples and the polled values must know.
    #[prost(string, repeated, tag = "8")]
    pub notes: Vec<String>,
    /// Why the work of a GPU is missing.
    #[prost(string, repeated, tag = "9")]
    pub gpu_alerts: Vec<String>,
    /// For how long the program has paused the recording through MPI or ROCTx.
    #[prost(uint64, tag = "10")]
    pub paused_ns: u64,
    /// The most memory that one of its processes had resident, or 0 if that is not known.
    #[prost(uint64, tag = "11")]
    pub peak_resident_bytes: u64,
    /// If it has failed because of that.
    #[prost(message, optional, tag = "12")]
    pub out_of_memory: Option<OutOfMemory>,
}

/// A flight recorder was asked for what it had.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Snapshot {
    /// When that was.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
}
