//! Sampled call stacks. The field numbers are part of the stored format.
//!
//! Texts, modules, locations, stacks and threads are each numbered from 0, in the order in which
//! the recording defines them.

use prost::Message;

use super::Module;

/// How stacks were sampled.
#[derive(Clone, PartialEq, Message)]
pub struct Sampling {
    /// `perf` or `timer`.
    #[prost(string, tag = "1")]
    pub backend: String,
    /// What causes samples.
    #[prost(message, repeated, tag = "2")]
    pub triggers: Vec<Trigger>,
    /// Whether waiting counts among the samples of which shares are given.
    #[prost(bool, tag = "3")]
    pub is_real_time: bool,
    /// How long the program took to load, which was before the start.
    #[prost(uint64, tag = "4")]
    pub loading_ns: u64,
    /// Whether the samples were not asked for, and only tell the time of Python's lines.
    #[prost(bool, tag = "40")]
    pub is_for_lines: bool,
}

/// What a [`Trigger`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum TriggerKind {
    /// Nanoseconds for which a thread ran.
    Running = 0,
    /// Nanoseconds for which it did not.
    Waiting = 1,
    /// The event of `SAMPLING_OVERFLOW_EVENT`.
    Overflow = 2,
    /// An event of `PAPI_EVENTS`.
    Counter = 3,
}

/// Something that causes samples.
#[derive(Clone, PartialEq, Message)]
pub struct Trigger {
    /// What it counts.
    #[prost(enumeration = "TriggerKind", tag = "1")]
    pub kind: i32,
    /// The name of its event, if it has one.
    #[prost(string, tag = "2")]
    pub event: String,
    /// What it counts from one sample to the next, or 0 if that varies.
    #[prost(uint64, tag = "3")]
    pub period: u64,
    /// Whether it counts nanoseconds.
    #[prost(bool, tag = "4")]
    pub is_clock: bool,
}

/// More samples, after what they refer to.
#[derive(Clone, PartialEq, Message)]
pub struct Samples {
    /// Each replaces any earlier one with its id.
    #[prost(message, repeated, tag = "1")]
    pub processes: Vec<SampledProcess>,
    /// New threads, and new names of earlier ones.
    #[prost(message, repeated, tag = "2")]
    pub threads: Vec<SampledThread>,
    /// The names of functions and of source files.
    #[prost(string, repeated, tag = "3")]
    pub texts: Vec<String>,
    /// The files that hold code.
    #[prost(message, repeated, tag = "4")]
    pub modules: Vec<Module>,
    /// Places in the code.
    #[prost(message, repeated, tag = "5")]
    pub locations: Vec<Location>,
    /// Call stacks.
    #[prost(message, repeated, tag = "6")]
    pub stacks: Vec<Stack>,
    /// The samples.
    #[prost(message, repeated, tag = "7")]
    pub samples: Vec<Sample>,
}

/// The launched process, or one that descends from it.
#[derive(Clone, PartialEq, Message)]
pub struct SampledProcess {
    /// Its id.
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// The words of its command.
    #[prost(string, repeated, tag = "2")]
    pub command: Vec<String>,
    /// The base name of its program.
    #[prost(string, tag = "3")]
    pub name: String,
}

/// A thread that has samples.
#[derive(Clone, PartialEq, Message)]
pub struct SampledThread {
    /// Its number in the recording.
    #[prost(uint32, tag = "1")]
    pub index: u32,
    /// The id of its process.
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// The kernel's id for it.
    #[prost(uint32, tag = "3")]
    pub tid: u32,
    /// How many threads its process had made before it.
    #[prost(uint32, tag = "4")]
    pub number: u32,
    /// The kernel's name for it.
    #[prost(string, tag = "5")]
    pub name: String,
    /// The CPUs on which it was last seen to be allowed, as in `0-3,8`, or nothing.
    #[prost(string, tag = "6")]
    pub cpus: String,
}

/// An instruction, or a stand-in such as `[kernel]`.
#[derive(Clone, PartialEq, Message)]
pub struct Location {
    /// The number of its module, if it has one.
    #[prost(uint32, optional, tag = "1")]
    pub module: Option<u32>,
    /// Its address in that file. For a caller, it lies within the call instruction.
    #[prost(uint64, tag = "2")]
    pub address: u64,
    /// Its function, and then those that are inlined there, from the outermost.
    #[prost(message, repeated, tag = "3")]
    pub frames: Vec<Frame>,
    /// Whether its function looks as if it was compiled without optimisation.
    #[prost(bool, tag = "4")]
    pub is_unoptimised: bool,
    /// See [`Function::longer_labels`](super::Function::longer_labels).
    #[prost(string, repeated, tag = "30")]
    pub longer_labels: Vec<String>,
}

/// A place in the source of a function.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Frame {
    /// The number of the function's name.
    #[prost(uint32, tag = "1")]
    pub function: u32,
    /// The number of the file's name, if it is known.
    #[prost(uint32, optional, tag = "2")]
    pub file: Option<u32>,
    /// The line, or 0.
    #[prost(uint32, tag = "3")]
    pub line: u32,
}

/// A location on top of another stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Stack {
    /// The number of that stack, if there is one.
    #[prost(uint32, optional, tag = "1")]
    pub caller: Option<u32>,
    /// The number of the location.
    #[prost(uint32, tag = "2")]
    pub location: u32,
}

/// Samples of one thread with one stack.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Sample {
    /// The number of the thread.
    #[prost(uint32, tag = "1")]
    pub thread: u32,
    /// The place of its trigger in [`Sampling::triggers`].
    #[prost(uint32, tag = "2")]
    pub trigger: u32,
    /// When the last was taken, after the sample before it in this record, or else after 0.
    #[prost(sint64, tag = "3")]
    pub delay_ns: i64,
    /// How many they are.
    #[prost(uint64, tag = "4")]
    pub count: u64,
    /// What the trigger counted for them all.
    #[prost(uint64, tag = "5")]
    pub value: u64,
    /// The number of the stack.
    #[prost(uint32, tag = "6")]
    pub stack: u32,
    /// Whether the thread was in the kernel without having made a system call.
    #[prost(bool, tag = "7")]
    pub is_fault: bool,
    /// For a wait, how long it has lasted since its last samples. 0 if that is not known.
    #[prost(uint64, tag = "8")]
    pub wait_ns: u64,
}

impl Samples {
    /// Each sample with its time.
    pub fn timed(&self) -> impl Iterator<Item = (u64, &Sample)> {
        self.samples.iter().scan(0_u64, |time_ns, sample| {
            *time_ns = time_ns.wrapping_add_signed(sample.delay_ns);
            Some((*time_ns, sample))
        })
    }
}

/// The labels of frames that stand for no function.
pub mod stand_in {
    /// The thread was in the kernel.
    pub const KERNEL: &str = "[kernel]";
    /// It ran, but no sample was taken.
    pub const UNSAMPLED: &str = "[unsampled]";
    /// It could have run, but had no CPU.
    pub const RUNNABLE: &str = "[runnable]";
    /// It waited, and its stack could not be read in time.
    pub const WAITING: &str = "[waiting]";
    /// The callers are not known.
    pub const CUT: &str = "[cut]";
    /// Code that is in no file and no perf map.
    pub const UNKNOWN: &str = "[unknown]";
    /// It spun in a parallel runtime, waiting for other threads or ranks.
    pub const SPINNING: &str = "[spinning]";
    /// It is a worker that had nothing to do.
    pub const IDLE: &str = "[idle]";
    /// The code that rocsys has put in the program.
    pub const INTERNAL: &str = "[rocsys]";
}
