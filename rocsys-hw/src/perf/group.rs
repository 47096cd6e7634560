//! One group of events, open for the calling thread.

use std::io;
use std::time::{Duration, Instant};

use perf_event::events::Software;
use perf_event::{Builder, Counter, ReadFormat};
use rocsys_core::component::read_uncounted;

use super::descriptor::Descriptor;
use super::page::Page;
use super::scale::Estimate;
use super::{PerfEvent, Source};

/// A read gives the number of events, the two times, and then each event's count and id. A lone
/// event is read as itself, in two thirds of the time: its count, the two times, and its id.
const HEADER_WORDS: usize = 3;
/// The kernel's clock for events drifts a little from ours, so it is asked at least this often.
const MAX_ESTIMATE: Duration = Duration::from_micros(100);

/// What keeps an event alive. A page takes none of the program's descriptors.
enum Hold {
    Page(Page),
    Descriptor(#[allow(dead_code, reason = "it is only held")] Descriptor),
}

struct Member {
    place: usize,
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
    missed_ns: u64,
    buffer: Vec<[u8; 8]>,
}

fn builder(event: PerfEvent, cpu: Option<usize>, is_alone: bool) -> Builder<'static> {
    let mut builder = Builder::new(Software::DUMMY);
    (builder.attrs_mut().type_, builder.attrs_mut().config) = (event.kind, event.config);
    builder.exclude_kernel(!event.happens_in_kernel());
    let fields = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING | ReadFormat::ID;
    builder.read_format(if is_alone { fields } else { fields | ReadFormat::GROUP });
    if let Some(cpu) = cpu {
        builder.one_cpu(cpu);
    }
    builder
}

impl Member {
    fn new((place, event): (usize, PerfEvent), counter: &Counter) -> io::Result<Self> {
        let hold = match Page::map(counter) {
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
    fn give(&mut self, count: u64, readings: &mut [u64]) {
        self.latest = if self.is_clock { self.latest.max(count) } else { count };
        readings[self.place] = self.estimate.total(self.latest);
    }
}

impl Group {
    /// Each event has the place of its reading. With a `cpu`, they count only there.
    pub fn open(events: &[(usize, PerfEvent)], cpu: Option<usize>) -> io::Result<Self> {
        let (&first, others) = events.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut leader = builder(first.1, cpu, others.is_empty()).build()?;
        let mut members = vec![Member::new(first, &leader)?];
        for &other in others {
            let counter =
                builder(other.1, cpu, false).enabled(true).build_with_group(&mut leader)?;
            members.push(Member::new(other, &counter)?);
        }
        leader.enable()?;
        let words = HEADER_WORDS + if others.is_empty() { 1 } else { 2 * members.len() };
        Ok(Self {
            buffer: vec![[0; 8]; words],
            members,
            leader: Descriptor::out_of_the_way(&leader)?,
            is_ours: true,
            source: first.1.source(),
            asked: None,
            missed_ns: 0,
        })
    }

    /// The kernel accepts a group that needs every counter, though its watchdog may hold one.
    pub fn gets_counted(&mut self) -> bool {
        const PATIENCE: Duration = Duration::from_millis(20);
        let start = Instant::now();
        while self.ask_kernel().is_ok() && start.elapsed() < PATIENCE {
            if self.word(2) > 0 {
                return true;
            }
        }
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

    /// `None` if `rdpmc` is not allowed, and after the group has lost a turn.
    #[inline]
    fn read_counters(&mut self, readings: &mut [u64]) -> Option<()> {
        for (index, member) in self.members.iter_mut().enumerate() {
            let is_current = |&(_, missed_ns): &_| index > 0 || missed_ns == self.missed_ns;
            member.give(member.page()?.read().filter(is_current)?.0, readings);
        }
        Some(())
    }

    /// `None` unless the thread has been running ever since the kernel was asked.
    #[inline]
    fn read_by_clock(&mut self, now: Instant, readings: &mut [u64]) -> Option<()> {
        let (sequence, asked) = self.asked?;
        let elapsed = now.duration_since(asked);
        (elapsed < MAX_ESTIMATE && self.members[0].page()?.sequence() == sequence).then(|| {
            for member in &mut self.members {
                let more = if member.is_clock { elapsed.subsec_nanos().into() } else { 0 };
                member.give(member.told + more, readings);
            }
        })
    }

    fn read_by_kernel(&mut self, readings: &mut [u64]) -> io::Result<()> {
        let page = self.members[0].page().filter(|_| self.source == Source::Scheduler);
        let sequence = page.map(Page::sequence);
        self.ask_kernel()?;
        self.asked = sequence.map(|sequence| (sequence, Instant::now()));
        let running_ns = self.word(2);
        let gap_ns = self.word(1).saturating_sub(running_ns).saturating_sub(self.missed_ns);
        self.missed_ns += gap_ns;
        for index in 0..self.members.len() {
            let ((count, _), member) = (self.answer(index), &mut self.members[index]);
            if gap_ns > 0 {
                member.estimate.fill(gap_ns, count, running_ns);
            }
            member.told = count;
            member.give(count, readings);
        }
        Ok(())
    }

    /// Puts each count in its place. Returns for how long in all the counts are estimates.
    #[inline]
    pub fn read(&mut self, now: Instant, readings: &mut [u64]) -> io::Result<u64> {
        let without_system_call = match self.source {
            Source::Processor => self.read_counters(readings),
            Source::Scheduler => self.read_by_clock(now, readings),
            Source::Faults => None,
        };
        without_system_call.map_or_else(|| self.read_by_kernel(readings), Ok)?;
        Ok(self.missed_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::perf::SOFTWARE;

    fn allowed_processors() -> Vec<usize> {
        // SAFETY: zeros are an empty set, and the size is its own.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&set), &mut set);
            (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
        }
    }

    fn move_to(cpu: usize) {
        // SAFETY: as above.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::CPU_SET(cpu, &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
        }
    }

    #[test]
    #[ignore = "needs perf events"]
    fn a_clock_keeps_to_the_kernels_count_across_naps() {
        let clock = [(0, PerfEvent { kind: SOFTWARE, config: 1 })];
        let mut group = Group::open(&clock, None).unwrap();
        for round in 0..5_000 {
            if round % 20 == 0 {
                std::thread::sleep(Duration::from_nanos(1));
            }
            let mut reading = [0];
            group.read(Instant::now(), &mut reading).unwrap();
            group.ask_kernel().unwrap();
            assert!(reading[0] <= group.answer(0).0 + 1_000, "{reading:?} counts a nap");
        }
    }

    /// To the kernel, an event that is bound to another processor is one that has lost its turn.
    #[test]
    #[ignore = "needs perf events and two cores"]
    fn time_without_a_counter_is_estimated_and_reported() {
        let clock = [(0, PerfEvent { kind: SOFTWARE, config: 1 })];
        let [here, there, ..] = allowed_processors()[..] else { panic!("there is one core") };
        let mut always = Group::open(&clock, None).unwrap();
        move_to(here);
        let mut partly = Group::open(&clock, Some(here)).unwrap();
        let mut spin = |duration_ns| {
            let mut now = [0];
            assert_eq!(always.read(Instant::now(), &mut now).unwrap(), 0);
            let start = now[0];
            while now[0] < start + duration_ns {
                always.read(Instant::now(), &mut now).unwrap();
            }
            (now[0] - start) as f64
        };
        let counted = spin(30_000_000);
        move_to(there);
        let missed = spin(60_000_000);

        let mut estimate = [0];
        let missed_ns = partly.read(Instant::now(), &mut estimate).unwrap();
        assert!((missed_ns as f64 / missed - 1.0).abs() < 0.2, "{missed_ns} for {missed}");
        assert!((estimate[0] as f64 / (counted + missed) - 1.0).abs() < 0.2, "{estimate:?}");
    }
}
