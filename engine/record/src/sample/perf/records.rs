//! The kernel's records, as `perf_event_open(2)` lays them out. The parser of `perf-event2` fails
//! on those of context switches, and would copy the unused part of every stack.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::Pace;

pub const HEADER_BYTES: usize = 8;
/// More than a sample takes without its stack.
pub const SAMPLE_BYTES: usize = 256;
/// The process, thread, time and id that end every record but a sample.
const TRAILER_BYTES: usize = 24;

/// `rax` to `rip`, and `r8` to `r15`, in perf's numbering.
pub const REGISTER_MASK: u64 = 0xff_01ff;
/// Where each register lies in a sample, in the order of their DWARF numbers.
const REGISTER_PLACES: [usize; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8];

const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const SWITCH: u32 = 14;

const MISC_MODE: u16 = 7;
const MISC_USER: u16 = 2;
/// For `COMM` it means `exec`, and for `SWITCH` that the thread leaves the CPU.
const MISC_FLAG: u16 = 1 << 13;
const MISC_PREEMPTED: u16 = 1 << 14;

/// Something that a thread did.
pub struct Record {
    /// In nanoseconds of `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// The CPU.
    pub cpu: u32,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// What happened.
    pub body: Body,
}

/// What a record tells.
pub enum Body {
    /// A trigger fired.
    Sample(Box<Snapshot>),
    /// The thread is new, and so is its process if they have the same id.
    Born {
        /// The process that made it.
        parent_pid: u32,
        /// The thread that made it.
        parent_tid: u32,
    },
    /// The process runs another program, of this name.
    Exec(String),
    /// The thread has a new name.
    Named(String),
    /// The process has new code.
    Mapped(Box<Mapping>),
    /// The thread has ended.
    Ended,
    /// It has a CPU.
    Arrived,
    /// It has none.
    Left {
        /// Whether it could go on running.
        is_runnable: bool,
    },
    /// The ring for samples is full, so any that follow may be lost.
    Full,
    /// This many samples found no room.
    SamplesLost(u64),
    /// This many other records found none.
    RecordsLost(u64),
    /// The kernel has paused a trigger, which fired too often.
    Throttled,
}

/// A thread, at the moment when a trigger fired.
pub struct Snapshot {
    /// The place of the trigger.
    pub trigger: usize,
    /// What it has counted since it last fired.
    pub value: u64,
    /// Whether the thread was in the kernel. The rest then tells where it entered.
    pub is_in_kernel: bool,
    /// In the order of their DWARF numbers. A thread of the kernel has none.
    pub registers: Option<[u64; 17]>,
    /// From the stack pointer upwards.
    pub stack: Vec<u8>,
}

impl Snapshot {
    /// Whether the thread is in a system call or has just left one, which puts its return address
    /// in `rcx`.
    pub fn is_at_system_call(&self) -> bool {
        const NEAR: u64 = 32;
        self.registers.is_some_and(|[_, _, rcx, .., rip]| rip.wrapping_sub(rcx) < NEAR)
    }

    /// Whether the thread has run no instruction since a system call.
    pub fn follows_system_call(&self) -> bool {
        self.registers.is_some_and(|[_, _, rcx, .., rip]| rip == rcx)
    }
}

/// Executable memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its first address.
    pub start: u64,
    /// The address after its last.
    pub end: u64,
    /// Where it starts in its file.
    pub offset: u64,
    /// That of its file, or 0.
    pub inode: u64,
    /// That of its file, or the kernel's word for it.
    pub path: PathBuf,
}

pub struct Header {
    pub kind: u32,
    pub misc: u16,
    pub cpu: u32,
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn words<const N: usize>(&mut self) -> Option<[u64; N]> {
        let mut words = [0; N];
        words.iter_mut().try_for_each(|word| self.word().map(|value| *word = value))?;
        Some(words)
    }

    fn pair(&mut self) -> Option<(u32, u32)> {
        self.word().map(|word| (word as u32, (word >> 32) as u32))
    }

    fn text(self) -> Option<&'a OsStr> {
        Some(OsStr::from_bytes(CStr::from_bytes_until_nul(self.0).ok()?.to_bytes()))
    }
}

/// `None` for a record that is of no use.
pub fn parse(
    header: Header,
    bytes: &[u8],
    trigger: impl Fn(u64) -> Option<(usize, Pace)>,
) -> Option<Record> {
    let Header { kind, misc, cpu } = header;
    if kind == SAMPLE {
        let mut fields = Fields(bytes);
        let (trigger, (pid, tid), time_ns) =
            (trigger(fields.word()?)?, fields.pair()?, fields.word()?);
        let body = Body::Sample(Box::new(snapshot(fields, trigger, misc)?));
        return Some(Record { time_ns, cpu, pid, tid, body });
    }
    let (own, trailer) = bytes.split_at(bytes.len().checked_sub(TRAILER_BYTES)?);
    let (mut fields, mut trailer) = (Fields(own), Fields(trailer));
    let ((mut pid, mut tid), time_ns) = (trailer.pair()?, trailer.word()?);
    let body = match kind {
        SWITCH if misc & MISC_FLAG == 0 => Body::Arrived,
        SWITCH => Body::Left { is_runnable: misc & MISC_PREEMPTED != 0 },
        FORK | EXIT => {
            let (parent_pid, parent_tid);
            ((pid, parent_pid), (tid, parent_tid)) = (fields.pair()?, fields.pair()?);
            if kind == FORK { Body::Born { parent_pid, parent_tid } } else { Body::Ended }
        }
        COMM => {
            (pid, tid) = fields.pair()?;
            let name = fields.text()?.to_string_lossy().into_owned();
            if misc & MISC_FLAG == 0 { Body::Named(name) } else { Body::Exec(name) }
        }
        MMAP2 => {
            let [_ids, start, length, offset, _device, inode, _generation, _flags] =
                fields.words()?;
            let (end, path) = (start.checked_add(length)?, fields.text()?.into());
            Body::Mapped(Box::new(Mapping { start, end, offset, inode, path }))
        }
        LOST => Body::SamplesLost(fields.words::<2>()?[1]),
        THROTTLE => Body::Throttled,
        _ => return None,
    };
    Some(Record { time_ns, cpu, pid, tid, body })
}

fn snapshot(mut fields: Fields<'_>, (trigger, pace): (usize, Pace), misc: u16) -> Option<Snapshot> {
    let value = if let Pace::Period(period) = pace { period } else { fields.word()? };
    let registers = match fields.word()? {
        0 => None,
        _ => fields.words::<17>().map(|words| REGISTER_PLACES.map(|place| words[place])),
    };
    let room = fields.word()? as usize;
    let copied = fields.0.split_off(..room)?;
    let stack = copied.get(..fields.word().unwrap_or(0) as usize)?.to_vec();
    Some(Snapshot { trigger, value, is_in_kernel: misc & MISC_MODE != MISC_USER, registers, stack })
}
