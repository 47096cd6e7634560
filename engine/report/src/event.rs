//! What happened in a run, as the analyses and the exporters observe it.
//!
//! Single calls are too many to hand on. They go into the call tree, and into marks for the
//! exporters that want them.

use std::ops::Range;

use rocsys_abi::fact::Fact;
use rocsys_abi::gpu::Work;
use rocsys_format::recording::{SampledProcess, SampledThread};
use rocsys_profile::NodeId;

use crate::names::Role;
use crate::polled::Reading;
use crate::programs::ThreadId;
use crate::sampled::Span;

/// The events of one thread come in order, and those of different threads only roughly so.
pub enum Event {
    /// A process has begun the program with this number.
    Program(u32),
    /// A thread was inside calls. Brief calls within one [`TICK_BITS`] come as one stretch.
    InCalls {
        from_ns: u64,
        to_ns: u64,
    },
    /// The innermost calls of a thread whenever a tick passed, with the times between its steps there.
    Ticks {
        thread: ThreadId,
        tid: u32,
        ticks: Vec<(NodeId, Range<u64>)>,
    },
    /// A call with a role has ended. Parallel regions within others are left out, as are the
    /// implicit tasks of the threads that open regions.
    RuntimeCall {
        thread: ThreadId,
        tid: u32,
        role: Role,
        times_ns: Range<u64>,
    },
    /// A call of a runtime, on this call path, has sent, waited, launched or the like.
    Fact {
        thread: ThreadId,
        path: NodeId,
        fact: Fact,
        /// The number of the call's name, and the time from its start to the fact.
        call: u32,
        times_ns: Range<u64>,
    },
    /// A device has worked for the program with this number.
    Work {
        program: u32,
        work: Work,
    },
    /// The sampler has met these, or learnt their new names.
    SampledThreads {
        processes: Vec<SampledProcess>,
        threads: Vec<SampledThread>,
    },
    Samples(Vec<Span>),
    Polls(Vec<Reading>),
    /// Nothing follows.
    End,
}

/// Times that differ only in these low bits share a tick of about 1 ms. No sensor resolves less.
pub const TICK_BITS: u32 = 20;
