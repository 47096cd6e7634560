//! The steps of a thread, packed as two columns: what happened, and when.
//!
//! Kept apart, the first column is nearly all repetition and the second has few distinct bytes,
//! which brings a call down to a byte or two.

use std::io;

use rocsys_abi::fact::Fact;
use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, ParamSwitch};

use self::operation::*;
use super::details::DetailEncoder;
use super::{Calls, Note};

/// The most steps in one [`Calls`] record.
pub const MAX_STEPS: usize = 1 << 18;
/// The unit of [`Step::Overhead`].
pub const OVERHEAD_UNIT_NS: u64 = 100;
/// The most that a step takes in either column.
const MAX_STEP_BYTES: usize = 10;
pub(super) const MAX_COLUMN_BYTES: usize = MAX_STEPS * MAX_STEP_BYTES;
/// A record is full with this many bytes of details, which leaves room for the last to be large.
const FULL_DETAIL_BYTES: usize = MAX_COLUMN_BYTES / 4;

/// The codes in the first column.
pub(super) mod operation {
    pub const RETURN: u64 = 0;
    pub const UNWIND: u64 = 1;
    pub const SWITCH: u64 = 2;
    pub const POP: u64 = 3;
    pub const READINGS: u64 = 4;
    pub const NOTE: u64 = 5;
    pub const CLOSING: u64 = 6;
    pub const FACT: u64 = 7;
    pub const OVERHEAD: u64 = 8;
    /// Operations below this one and above those are free for later use.
    pub const FIRST_ENTER: u64 = 16;
}

/// One thing that happens on a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The function with this number is called, or the region with this number begins.
    Enter(u32),
    /// The innermost call of a function returns.
    Return,
    /// The innermost call of a function is found to be over: an exception or `longjmp` left it.
    Unwind,
    /// The thread goes on with this stack: 0 is its own, and fibers count up from 1.
    Switch(u32),
    /// The innermost open region with this number ends.
    Pop(u32),
    /// The components have new readings, which hold for the steps that follow.
    Readings,
    /// The program made a [`Note`].
    Note,
    /// The thread is about to end, so its last readings hold for the calls that stay open.
    Closing,
    /// A runtime's call has a [`Fact`].
    Fact,
    /// Of the time since the last step, rocsys took so many of [`OVERHEAD_UNIT_NS`].
    Overhead(u32),
}

/// Compresses the columns. It holds much memory, so threads' encoders share one.
pub struct StepCompressor {
    operations: Compressor<'static>,
    delays: Compressor<'static>,
}

impl StepCompressor {
    /// Fails only for lack of memory.
    pub fn new() -> io::Result<Self> {
        // Repeats among delays are mere chance, and finding them takes most of the time. This
        // level all but skips the search, and leaves them to the Huffman coder.
        let mut delays = Compressor::new(zstd::zstd_safe::min_c_level())?;
        delays.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
        Ok(Self { operations: Compressor::new(1)?, delays })
    }
}

/// Collects steps for the next [`Calls`] record.
#[derive(Debug, Default)]
pub struct StepEncoder {
    operations: Vec<u8>,
    delays: Vec<u8>,
    details: DetailEncoder,
    count: usize,
    base_ns: u64,
    last_ns: u64,
}

/// Room for the varints of some steps.
struct Batch<'a> {
    bytes: &'a mut [u8; Batch::BYTES],
    length: usize,
}

impl Batch<'_> {
    const BYTES: usize = 4096;

    /// Not prost's, which takes several times as long for one byte.
    #[inline(always)]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.bytes[self.length % Self::BYTES] = byte;
        self.length += 1;
    }
}

/// Appends at most [`MAX_STEP_BYTES`] for each item.
#[inline(always)]
fn put_varints<T>(column: &mut Vec<u8>, items: &[T], mut encode: impl FnMut(&T, &mut Batch<'_>)) {
    let mut bytes = [0; Batch::BYTES];
    for items in items.chunks(Batch::BYTES / MAX_STEP_BYTES) {
        let mut batch = Batch { bytes: &mut bytes, length: 0 };
        items.iter().for_each(|item| encode(item, &mut batch));
        column.extend_from_slice(&batch.bytes[..batch.length]);
    }
}

#[inline(never)]
fn rare_operation(step: Step) -> [Option<u64>; 2] {
    match step {
        Step::Switch(stack) => [Some(SWITCH), Some(stack.into())],
        Step::Overhead(time) => [Some(OVERHEAD), Some(time.into())],
        Step::Readings => [Some(READINGS), None],
        Step::Note => [Some(NOTE), None],
        Step::Closing => [Some(CLOSING), None],
        _ => [Some(UNWIND), None],
    }
}

impl StepEncoder {
    /// An encoder for a thread whose first step is not before `start_ns`.
    pub fn new(start_ns: u64) -> Self {
        Self { base_ns: start_ns, last_ns: start_ns, ..Self::default() }
    }

    /// Adds steps, each with its time. One that is stamped before the last takes the time of the last.
    pub fn extend(&mut self, steps: &[Step], times_ns: &[u64]) {
        assert_eq!(steps.len(), times_ns.len());
        put_varints(&mut self.operations, steps, |&step, put| {
            // Not one `match`: many virtual machines do not predict the jump that it becomes.
            match step {
                Step::Enter(function) => return put.varint(FIRST_ENTER + u64::from(function)),
                Step::Return => return put.varint(RETURN),
                _ => {}
            }
            match std::hint::black_box(step) {
                Step::Pop(region) => {
                    put.varint(POP);
                    put.varint(region.into());
                }
                Step::Fact => put.varint(FACT),
                rare => {
                    rare_operation(rare).into_iter().flatten().for_each(|code| put.varint(code))
                }
            }
        });
        let mut last_ns = self.last_ns;
        put_varints(&mut self.delays, times_ns, |&time_ns, put| {
            put.varint(time_ns.saturating_sub(last_ns));
            last_ns = last_ns.max(time_ns);
        });
        self.last_ns = last_ns;
        self.count += steps.len();
    }

    /// Adds the details of a [`Step::Readings`], which must go into the same record.
    pub fn add_readings(&mut self, words: &[u64]) {
        self.details.add_readings(words);
    }

    /// Adds the details of a [`Step::Note`], which must go into the same record.
    pub fn add_note(&mut self, note: &Note) {
        self.details.add_note(note);
    }

    /// Adds the details of a [`Step::Fact`]. `is_shown` says that its region is in the recording.
    #[inline]
    pub fn add_fact(&mut self, fact: &Fact, is_shown: bool) {
        self.details.add_fact(fact, is_shown);
    }

    /// Whether the record should be taken before more details are added.
    #[inline]
    pub fn is_full_of_details(&self) -> bool {
        self.details.bytes.len() >= FULL_DETAIL_BYTES
    }

    /// Steps collected since the last record. The caller keeps this within [`MAX_STEPS`].
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The time of the last step.
    pub fn last_ns(&self) -> u64 {
        self.last_ns
    }

    /// Takes the collected steps as a record, whose thread is left for the caller to fill in.
    pub fn take(&mut self, compressor: &mut StepCompressor) -> io::Result<Calls> {
        let calls = Calls {
            base_ns: self.base_ns,
            operations: compressor.operations.compress(&self.operations)?,
            delays: compressor.delays.compress(&self.delays)?,
            details: match self.details.bytes.as_slice() {
                [] => Vec::new(),
                bytes => compressor.operations.compress(bytes)?,
            },
            ..Calls::default()
        };
        self.details.clear();
        self.operations.clear();
        self.delays.clear();
        self.count = 0;
        self.base_ns = self.last_ns;
        Ok(calls)
    }
}
