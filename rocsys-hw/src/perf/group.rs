//! One group of events, which the kernel counts at the same times.

use std::io;
use std::time::{Duration, Instant};

use perf_event::events::Software;
use perf_event::{Builder, Counter, ReadFormat};
use rocsys_core::component::read_uncounted;

use super::cpu::ASKS_FOR_USER_READS;
use super::descriptor::Descriptor;
use super::event::{PerfEvent, Source};
use super::page::Page;
use super::scale::Estimate;

/// A read gives the number of events, the two times, and then each event's count and id. A lone
/// event is read as itself, in two thirds of the time: its count, the two times, and its id.
const HEADER_WORDS: usize = 3;
/// The kernel's clock for events drifts a little from ours, so it is asked at least this often.
const MAX_ESTIMATE: Duration = Duration::from_micros(100);

/// What a group counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// The calling thread.
    Thread,
    /// This process from its next `exec`, with all threads and processes that it starts.
    Process(u32),
    /// All that runs on the socket of this CPU.
    Socket(usize),
}

/// For how long a group's target has run, and for how much of that the group has had counters.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub enabled_ns: u64,
    pub running_ns: u64,
}

impl Times {
    pub fn missed_ns(self) -> u64 {
        self.enabled_ns.saturating_sub(self.running_ns)
    }
}

/// What keeps an event alive. A page takes none of the program's descriptors.
enum Hold {
    Page(Page),
    Descriptor(#[allow(dead_code, reason = "it is only held")] Descriptor),
}

struct Member {
    /// That of its reading, unless it is there only to lead.
    place: Option<usize>,
    is_clock: bool,
    hold: Hold,
    estimate: Estimate,
    /// What the kernel last said, and the last reading, which may be ahead of that for a clock.
    told: u64,
    latest: u64,
}

pub struct Group {
    members: Vec<Member>,
    leader: Descriptor,
    /// False for good once the descriptor is found to be something else.
    is_ours: bool,
    source: Source,
    /// The sequence of the leader's page before the kernel was last asked, and the time after.
    asked: Option<(u32, Instant)>,
    /// What it said then.
    told: Times,
    buffer: Vec<[u8; 8]>,
}

fn builder(mut event: PerfEvent, target: Target, is_alone: bool) -> Builder<'static> {
    let mut builder = Builder::new(Software::DUMMY);
    match target {
        Target::Thread if event.is_hardware() => event.more[0] |= ASKS_FOR_USER_READS,
        Target::Thread => {}
        Target::Process(pid) => {
            _ = builder.observe_pid(pid as i32).inherit(true).enable_on_exec(true)
        }
        Target::Socket(cpu) => _ = builder.any_pid().one_cpu(cpu),
    }
    event.configure(&mut builder);
    let fields = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING | ReadFormat::ID;
    builder.read_format(if is_alone { fields } else { fields | ReadFormat::GROUP });
    builder
}

impl Member {
    fn new(
        (place, event): (Option<usize>, PerfEvent),
        counter: &Counter,
        target: Target,
    ) -> io::Result<Self> {
        let hold = match (target == Target::Thread).then(|| Page::map(counter)).flatten() {
            Some(page) => Hold::Page(page),
            None => Hold::Descriptor(Descriptor::out_of_the_way(counter)?),
        };
        Ok(Self {
            place,
            is_clock: event.is_clock(),
            hold,
            estimate: Estimate::default(),
            told: 0,
            latest: 0,
        })
    }

    #[inline]
    fn page(&self) -> Option<&Page> {
        if let Hold::Page(page) = &self.hold { Some(page) } else { None }
    }

    #[inline]
    fn take(&mut self, count: u64) {
        self.latest = if self.is_clock { self.latest.max(count) } else { count };
    }
}

impl Group {
    /// Each event has the place of its reading.
    pub fn open(events: &[(usize, PerfEvent)], target: Target) -> io::Result<Self> {
        let mut events = Vec::from_iter(events.iter().map(|&(place, event)| (Some(place), event)));
        // The kernel resets the slots and their fractions at each read, so only it may read them.
        let has_fractions = events.iter().any(|it| it.1.needs_slots);
        if has_fractions {
            let slots = events.iter().position(|it| it.1 == PerfEvent::SLOTS);
            let slots = slots.map_or((None, PerfEvent::SLOTS), |place| events.remove(place));
            events.insert(0, slots);
        }
        let (&first, others) = events.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut leader = builder(first.1, target, others.is_empty()).build()?;
        let mut members = vec![Member::new(first, &leader, target)?];
        for &other in others {
            let counter =
                builder(other.1, target, false).enabled(true).build_with_group(&mut leader)?;
            members.push(Member::new(other, &counter, target)?);
        }
        if !matches!(target, Target::Process(_)) {
            leader.enable()?;
        }
        let words = HEADER_WORDS + if others.is_empty() { 1 } else { 2 * members.len() };
        Ok(Self {
            buffer: vec![[0; 8]; words],
            members,
            leader: Descriptor::out_of_the_way(&leader)?,
            is_ours: true,
            source: if has_fractions { Source::Kernel } else { first.1.source() },
            asked: None,
            told: Times::default(),
        })
    }

    /// The kernel accepts a group that needs every counter, though its watchdog or PAPI may hold some.
    /// Where others take turns, the group may have to wait for its own.
    pub fn gets_counted(&mut self, patience: Duration) -> bool {
        let start = Instant::now();
        while self.ask_kernel().is_ok() && self.word(2) == 0 && start.elapsed() < patience {}
        self.word(2) > 0
    }

    #[inline]
    fn word(&self, index: usize) -> u64 {
        u64::from_ne_bytes(self.buffer[index])
    }

    /// The count and the id that the kernel last gave for a member.
    #[inline]
    fn answer(&self, index: usize) -> (u64, u64) {
        match self.members.len() {
            1 => (self.word(0), self.word(HEADER_WORDS)),
            _ => (self.word(HEADER_WORDS + 2 * index), self.word(HEADER_WORDS + 2 * index + 1)),
        }
    }

    #[inline]
    fn ask_kernel(&mut self) -> io::Result<()> {
        let bytes = self.buffer.as_flattened_mut();
        self.is_ours = self.is_ours
            && read_uncounted(self.leader.borrow(), bytes)
                .is_ok_and(|length| length == bytes.len())
            && self.answer(0).1 == self.leader.id();
        if self.is_ours { Ok(()) } else { Err(io::ErrorKind::NotConnected.into()) }
    }

    /// Reads the processor's counters. Gives for how long the group has had none, or `None` if it has
    /// none now or may not read them.
    #[inline]
    fn read_counters(&mut self) -> Option<u64> {
        let mut missed_ns = None;
        for member in &mut self.members {
            let (count, own_ns) = member.page()?.read()?;
            missed_ns.get_or_insert(own_ns);
            member.take(count);
        }
        missed_ns
    }

    /// The time since the kernel was asked, if it has neither stopped nor started the group since.
    #[inline]
    fn undisturbed_for(&self, now: Instant) -> Option<Duration> {
        let (sequence, asked) = self.asked?;
        (self.members[0].page()?.sequence() == sequence).then(|| now.duration_since(asked))
    }

    #[inline]
    fn read_by_clock(&mut self, now: Instant) -> Option<()> {
        let elapsed = self.undisturbed_for(now).filter(|&it| it < MAX_ESTIMATE)?;
        for member in &mut self.members {
            let more = if member.is_clock { elapsed.subsec_nanos().into() } else { 0 };
            member.take(member.told + more);
        }
        Some(())
    }

    /// Asks the kernel for the counts and the times.
    pub fn read_by_kernel(&mut self) -> io::Result<Times> {
        let sequence = self.members[0].page().map(Page::sequence);
        self.ask_kernel()?;
        self.asked = sequence.map(|sequence| (sequence, Instant::now()));
        let times = Times { enabled_ns: self.word(1), running_ns: self.word(2) };
        let gap_ns = times.missed_ns().saturating_sub(self.told.missed_ns());
        self.told = times;
        for index in 0..self.members.len() {
            let ((count, _), member) = (self.answer(index), &mut self.members[index]);
            if gap_ns > 0 {
                member.estimate.fill(gap_ns, count, times.running_ns);
            }
            member.told = count;
            member.take(count);
        }
        Ok(times)
    }

    /// For a group that should always have its counters. It puts each count in its place, with an
    /// estimate for any time in which another program took them, and returns how long that was in all.
    #[inline]
    pub fn read_filled(&mut self, now: Instant, readings: &mut [u64]) -> io::Result<u64> {
        let is_read = match self.source {
            Source::Processor => self.read_counters() == Some(self.told.missed_ns()),
            Source::Scheduler => self.read_by_clock(now).is_some(),
            Source::Kernel => false,
        };
        // There is nothing to estimate from.
        if !is_read && self.read_by_kernel()?.running_ns == 0 && self.told.enabled_ns > 0 {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        for member in &self.members {
            member.place.inspect(|&place| readings[place] = member.estimate.total(member.latest));
        }
        Ok(self.told.missed_ns())
    }

    /// For a group that takes turns with others. It also says whether the enabled time is current,
    /// which it is not while the group waits for its turn.
    #[inline]
    pub fn read_in_turns(&mut self, now: Instant) -> io::Result<(Times, bool)> {
        if self.source == Source::Processor {
            let is_waiting = self.members[0].page().is_some_and(Page::is_waiting);
            if (is_waiting || self.read_counters().is_some())
                && let Some(elapsed) = self.undisturbed_for(now)
            {
                let more_ns = if is_waiting { 0 } else { elapsed.as_nanos() as u64 };
                let Times { enabled_ns, running_ns } = self.told;
                let times =
                    Times { enabled_ns: enabled_ns + more_ns, running_ns: running_ns + more_ns };
                return Ok((times, !is_waiting));
            }
        }
        Ok((self.read_by_kernel()?, true))
    }

    /// The place of each event, and what it had counted at the last reading.
    #[inline]
    pub fn counts(&self) -> impl Iterator<Item = (usize, u64)> {
        self.members.iter().filter_map(|member| Some((member.place?, member.latest)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::perf::SOFTWARE;

    #[test]
    #[ignore = "needs perf events"]
    fn a_clock_keeps_to_the_kernels_count_across_naps() {
        let mut group = Group::open(&[(0, PerfEvent::new(SOFTWARE, 1))], Target::Thread).unwrap();
        for round in 0..5_000 {
            if round % 20 == 0 {
                std::thread::sleep(Duration::from_nanos(1));
            }
            let mut reading = [0];
            group.read_filled(Instant::now(), &mut reading).unwrap();
            group.ask_kernel().unwrap();
            assert!(reading[0] <= group.answer(0).0 + 1_000, "{reading:?} counts a nap");
        }
    }
}
