//! A rank's messages and collective calls one by one, sorted for matching them with those of the others.

use std::io::{self, Write};
use std::iter::Peekable;
use std::ops::Range;
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use rocsys_abi::fact::{ANY, Fact, FactKind, pattern};
use rustc_hash::FxHashSet;

use crate::external::{Sorter, TableWriter, next_if};

/// A bit of a flow that ends in a call which began before the send. Perfetto turns such a flow round,
/// unless it ends at a mark of its own.
pub const ENDS_AT_MARK: u64 = 1 << 63;

/// The sections of a log's table. The sends to each peer have its rank as their key.
pub const RECEIVES: u64 = 1 << 32;
pub const COLLECTIVES: Range<u64> = 2 << 32..3 << 32;

/// The bits of [`Entry::flags`].
pub mod flag {
    /// Its call is in the recording.
    pub const SHOWN: u32 = 1;
    pub const BLOCKING: u32 = 1 << 1;
    /// A receive was seen to take its message, at its end or by a probe.
    pub const TAKEN: u32 = 1 << 2;
    /// It knows the size of that.
    pub const SIZED: u32 = 1 << 3;
    pub const COMPLETED: u32 = 1 << 4;
    /// It follows a wildcard that never ended, after which nothing tells which message is which.
    pub const DOUBTFUL: u32 = 1 << 5;
    /// It only waited for a message.
    pub const PROBE: u32 = 1 << 6;
    /// The receive ends an exchange, in which its rank has sent first.
    pub const EXCHANGE: u32 = 1 << 7;
}

/// Calls with no more between them follow each other at once.
pub const MAX_GAP_NS: u64 = 100_000;

/// One end of a message. They sort by channel, and then in the order in which MPI matches them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub peer: i32,
    pub communicator: u32,
    pub tag: i64,
    order: u64,
    /// Its place among the facts of the log.
    pub index: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    /// For a receive, the start of the call that posted it.
    pub posted_ns: u64,
    /// Of the bytes, on which both ends agree.
    pub checksum: u32,
    pub flags: u32,
}

impl Entry {
    pub fn channel(&self) -> (i32, u32, i64) {
        (self.peer, self.communicator, self.tag)
    }

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    fn with(self, flags: u32) -> Self {
        Self { flags: self.flags | flags, ..self }
    }
}

/// The post or the end of a receive, which one thread may begin and another end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Half {
    order: u64,
    kind: u64,
    entry: Entry,
}

/// A rank's part in a collective call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Collective {
    pub communicator: u64,
    pub order: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub root: i32,
    pub pattern: i32,
}

pub struct Sorters {
    sends: Sorter<Entry>,
    halves: Sorter<Half>,
    receives: Sorter<Entry>,
    collectives: Sorter<Collective>,
    /// A receive that begins before this belongs to an exchange.
    exchange_end_ns: u64,
}

impl Sorters {
    pub fn new(directory: &Path) -> Self {
        Self {
            sends: Sorter::new(directory.into()),
            halves: Sorter::new(directory.into()),
            receives: Sorter::new(directory.into()),
            collectives: Sorter::new(directory.into()),
            exchange_end_ns: 0,
        }
    }

    /// `begin_ns` is `None` if the call is not in the recording.
    pub fn add(&mut self, index: u64, fact: &Fact, begin_ns: Option<u64>, end_ns: u64) {
        let Fact { kind, peer, tag, communicator, amount, order, .. } = *fact;
        let mut flags = if begin_ns.is_some() { flag::SHOWN } else { 0 };
        let (begin_ns, checksum) = (begin_ns.unwrap_or(end_ns), (amount ^ amount >> 32) as u32);
        match kind {
            // Work may lie between a send that does not block and the end of its exchange.
            FactKind::Send => self.exchange_end_ns = u64::MAX,
            FactKind::BlockingSend => self.exchange_end_ns = end_ns.saturating_add(MAX_GAP_NS),
            FactKind::Receive if begin_ns < self.exchange_end_ns => {
                flags |= flag::EXCHANGE;
                self.exchange_end_ns = end_ns.saturating_add(MAX_GAP_NS);
            }
            _ => {}
        }
        let entry = Entry {
            peer,
            communicator,
            tag: tag.into(),
            order,
            index,
            begin_ns,
            end_ns,
            posted_ns: 0,
            checksum,
            flags,
        };
        match kind {
            FactKind::Send | FactKind::BlockingSend if peer < 0 => {}
            FactKind::Send => self.sends.push(entry),
            FactKind::BlockingSend => self.sends.push(entry.with(flag::BLOCKING)),
            FactKind::Probe => self.receives.push(entry.with(flag::PROBE)),
            FactKind::Post | FactKind::Match | FactKind::Receive | FactKind::Cancel => {
                self.halves.push(Half { order, kind: kind as u64, entry })
            }
            FactKind::Collective if tag != pattern::LOOSE && entry.has(flag::SHOWN) => {
                let (communicator, root, pattern) = (communicator.into(), peer, tag);
                self.collectives.push(Collective {
                    communicator,
                    order,
                    begin_ns,
                    end_ns,
                    root,
                    pattern,
                });
            }
            _ => {}
        }
    }

    pub fn write(mut self, table: &mut TableWriter<impl Write>) -> io::Result<()> {
        for send in self.sends.finish()? {
            send.and_then(|send| table.push(send.peer as u64, &send))?;
        }
        join_halves(self.halves, &mut self.receives)?;
        self.receives.finish()?.try_for_each(|receive| table.push(RECEIVES, &receive?))?;
        for call in self.collectives.finish()? {
            call.and_then(|call| table.push(COLLECTIVES.start + call.communicator, &call))?;
        }
        Ok(())
    }
}

/// A receive that was never seen to end may still have taken a message, so its post stands for it.
fn join_halves(halves: Sorter<Half>, receives: &mut Sorter<Entry>) -> io::Result<()> {
    let (mut halves, mut doubts) = (halves.finish()?.peekable(), FxHashSet::default());
    while let Some(first) = halves.next().transpose()? {
        let second = next_if(&mut halves, |it| it.order == first.order)?;
        let find = |kind: FactKind| {
            [Some(first), second].into_iter().flatten().find(|it| it.kind == kind as u64)
        };
        let [post, probe, end, cancel] =
            [FactKind::Post, FactKind::Match, FactKind::Receive, FactKind::Cancel]
                .map(|kind| find(kind).map(|it| it.entry));
        let receive = match (probe, end, post) {
            _ if cancel.is_some() => continue,
            (Some(probe), Some(_), _) => probe.with(flag::TAKEN | flag::COMPLETED),
            (Some(probe), ..) => probe.with(flag::TAKEN),
            (_, Some(end), _) => end.with(flag::TAKEN | flag::SIZED | flag::COMPLETED),
            (.., Some(post)) if post.peer != ANY && post.tag != i64::from(ANY) => post,
            _ => {
                doubts.insert(first.entry.channel());
                continue;
            }
        };
        let ((peer, communicator, tag), any) = (receive.channel(), i64::from(ANY));
        let is_doubtful = [(ANY, any), (peer, any), (ANY, tag)]
            .iter()
            .any(|&(peer, tag)| doubts.contains(&(peer, communicator, tag)));
        receives.push(Entry {
            posted_ns: post.unwrap_or(receive).begin_ns,
            ..receive.with(if is_doubtful { flag::DOUBTFUL } else { 0 })
        });
    }
    Ok(())
}

/// The ids of a rank's flows. Every send begins one, and only a receive that is matched ends it.
pub struct Flows {
    /// That of the first fact of the log, were it a send.
    pub first: u64,
    /// The index and the flow of each receive, in order.
    pub of_receives: Peekable<Box<dyn Iterator<Item = (u64, u64)> + Send + Sync>>,
}

#[derive(Default)]
pub struct Log {
    /// `None` if the facts are only counted.
    pub sorters: Option<Box<Sorters>>,
    /// Once the ranks have been matched.
    pub flows: Option<Flows>,
    /// The first program to use MPI.
    program: Option<u32>,
    /// Without the start of MPI, nothing tells which message is which. Other threads' entries may come first.
    has_start: bool,
    count: u64,
}

impl Log {
    pub fn open(&mut self, program: u32) {
        self.has_start |= *self.program.get_or_insert(program) == program;
    }

    pub fn is_open(&self) -> bool {
        self.has_start
    }

    /// Returns the fact's flow, or 0.
    #[inline]
    pub fn add(&mut self, program: u32, fact: &Fact, begin_ns: Option<u64>, end_ns: u64) -> u64 {
        if *self.program.get_or_insert(program) != program {
            return 0;
        }
        let index = self.count;
        self.count += 1;
        self.sorters.iter_mut().for_each(|sorters| sorters.add(index, fact, begin_ns, end_ns));
        let Some(Flows { first, of_receives }) = &mut self.flows else { return 0 };
        match fact.kind {
            FactKind::Send | FactKind::BlockingSend => *first + index,
            _ => of_receives.next_if(|it| it.0 == index).map_or(0, |it| it.1),
        }
    }
}
