//! Opens the events, with rings as large as the limit on locked memory allows.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsRawFd;

use nix::sys::resource::{Resource, getrlimit};
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, SampleFlag};
use rocsys_core::component::Unavailable;
use rocsys_hw::PerfEvent;

use super::{Pace, Ring, Rings, Wanted, records};
use crate::affinity::allowed_cpus;
use crate::procfs::online_cpus;

const MAX_STACK_BYTES: usize = 32 << 10;
const MIN_STACK_BYTES: usize = 8 << 10;
/// A ring holds at least this many samples, unless their stacks would be too short.
const MIN_SAMPLES: usize = 32;
const RING_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=8 << 20;
const MAX_TOTAL_BYTES: usize = 128 << 20;
/// For all processes of a host that share it.
const MAX_HOST_BYTES: usize = 2 << 30;
/// What a user may lock for each CPU of the host, beside each process's limit.
const ALLOWANCE_BYTES: usize = 512 << 10;
/// A ring should hold the samples of this long, in case the collector gets no CPU.
const RESERVE_SECONDS: f64 = 0.2;

/// Who is sampled, beside all threads and processes that they start.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// The children that the calling thread starts from now on, from their `exec`.
    Children,
    /// These threads, from now on.
    Threads(&'a [u32]),
}

/// What one of so many processes may lock, so that the first to start leave enough for the others.
fn share_of_host(processes: usize) -> usize {
    let limit = getrlimit(Resource::RLIMIT_MEMLOCK).map_or(0, |(soft, _)| soft as usize);
    let allowance = ALLOWANCE_BYTES * online_cpus().len() / processes;
    limit.saturating_add(allowance).min(MAX_HOST_BYTES / processes)
}

impl Target<'_> {
    fn threads(&self) -> &[u32] {
        if let Self::Threads(threads) = self { threads } else { &[0] }
    }
}

fn record_bytes(ring_bytes: usize) -> usize {
    (ring_bytes / 4).min(512 << 10)
}

enum Failure {
    Event(PerfEvent, io::Error),
    Memory,
}

fn builder(target: Target<'_>, thread: u32, cpu: u32, ring_bytes: usize) -> Builder<'static> {
    let mut builder = Builder::new(Software::DUMMY);
    match target {
        Target::Children => builder.enable_on_exec(true),
        Target::Threads(_) => builder.observe_pid(thread as i32).enabled(true),
    };
    builder
        .one_cpu(cpu as usize)
        .inherit(true)
        .clockid(Clock::MONOTONIC)
        .sample(SampleFlag::IDENTIFIER | SampleFlag::TID | SampleFlag::TIME)
        .sample_id_all(true)
        .wakeup_watermark(ring_bytes / 4);
    builder
}

/// Gives a thread periods of its own. When it switches between threads with the same inherited events,
/// the kernel lets the period run on, so samples can fall in step with the time slices and keep finding
/// one thread. It no longer does that once a thread has had an event of its own, however briefly.
pub fn separate_periods(tid: u32) {
    // It fails if the thread has ended, or may no longer be sampled.
    let _ = Builder::new(Software::DUMMY).observe_pid(tid as i32).build();
}

impl Rings {
    /// Opens these triggers, on the CPUs that the target may use. A [`Snapshot`](super::Snapshot)
    /// gives the place of its own among them. So many `processes` of this host do the same.
    pub fn open(
        target: Target<'_>,
        triggers: &[Wanted],
        processes: usize,
        mut may_slow_down: bool,
    ) -> Result<Self, Unavailable> {
        let rate = |&Wanted { event, pace, .. }: &Wanted| match pace {
            Pace::Frequency(rate) => rate as f64,
            Pace::Period(period) if event.is_clock() => 1e9 / period as f64,
            Pace::Period(_) => f64::INFINITY,
        };
        let allowed = target.threads().iter().filter_map(|&it| allowed_cpus(it)).flatten();
        let mut cpus = Vec::from_iter(BTreeSet::from_iter(allowed));
        if cpus.is_empty() {
            cpus = online_cpus();
        }
        let share = if processes > 1 { share_of_host(processes) } else { usize::MAX };
        let wanted = triggers.iter().map(rate).sum::<f64>() * RESERVE_SECONDS;
        let mut ring_bytes = ((wanted.max(MIN_SAMPLES as f64) * MAX_STACK_BYTES as f64) as usize)
            .min(MAX_TOTAL_BYTES / cpus.len().max(1))
            .clamp(*RING_BYTES.start(), *RING_BYTES.end())
            .next_power_of_two();
        let (first_stack_bytes, mut sees_kernel) = (stack_bytes(ring_bytes), true);
        let is_bound = cpus.len() < online_cpus().len();
        loop {
            // A bound thread may move to another CPU, as in `MPI_Init`, and that needs a ring too.
            let has_slack = ring_bytes > *RING_BYTES.start()
                && stack_bytes(ring_bytes / 2) == first_stack_bytes;
            let rings = cpus.len() + usize::from(has_slack && is_bound);
            let attempt = match rings * (ring_bytes + record_bytes(ring_bytes)) <= share {
                true => {
                    Self::attempt(target, (triggers, may_slow_down), &cpus, ring_bytes, sees_kernel)
                }
                false => Err(Failure::Memory),
            };
            match attempt {
                Ok(rings) => {
                    return Ok(Self { is_cramped: rings.stack_bytes < first_stack_bytes, ..rings });
                }
                Err(Failure::Event(..)) if sees_kernel => sees_kernel = false,
                // The spare events may have taken the last descriptors.
                Err(Failure::Event(..)) if may_slow_down => may_slow_down = false,
                Err(Failure::Event(event, error)) => return Err(event.refusal(&error)),
                Err(Failure::Memory) if ring_bytes > *RING_BYTES.start() => ring_bytes /= 2,
                Err(Failure::Memory) => {
                    return Err(Unavailable::Exhausted(format!(
                        "perf's buffers for {} CPUs do not fit the limit on locked memory; raise it \
                         (ulimit -l), or bind the program to fewer",
                        cpus.len()
                    )));
                }
            }
        }
    }

    fn attempt(
        target: Target<'_>,
        (triggers, may_slow_down): (&[Wanted], bool),
        cpus: &[u32],
        ring_bytes: usize,
        sees_kernel: bool,
    ) -> Result<Self, Failure> {
        let mut opened = Self {
            rings: Vec::new(),
            others: Vec::new(),
            spares: may_slow_down.then(BTreeSet::new),
            triggers: Default::default(),
            wanted: triggers.into(),
            leaders: Default::default(),
            ring_bytes,
            cpus: BTreeSet::new(),
            stack_bytes: stack_bytes(ring_bytes),
            sees_kernel,
            is_cramped: false,
        };
        opened.open_on(target, cpus).map(|()| opened)
    }

    fn open_on(&mut self, target: Target<'_>, cpus: &[u32]) -> Result<(), Failure> {
        let (sample_bytes, record_bytes) = (self.ring_bytes, record_bytes(self.ring_bytes));
        self.cpus.extend(cpus);
        for &cpu in cpus {
            for &thread in target.threads() {
                let mut tasks = builder(target, thread, cpu, record_bytes);
                tasks.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true);
                tasks.context_switch(true);
                let id =
                    self.add(tasks.build(), PerfEvent::CPU_CLOCK, (cpu, false, record_bytes))?;
                self.leaders.extend(id.map(|id| (id, None)));
                for group in BTreeSet::from_iter(self.wanted.iter().filter_map(|it| it.group)) {
                    self.open_group(group, (target, thread, cpu))?;
                }
                let all = self.wanted.clone().into_iter().enumerate();
                for (place, Wanted { event, pace, .. }) in all.filter(|it| it.1.group.is_none()) {
                    // The spare comes first, so that no new thread inherits only the other.
                    let spare = self.spares.is_some().then(|| (pace.slower(), true));
                    for (pace, is_spare) in spare.into_iter().chain([(pace, false)]) {
                        let mut samples = builder(target, thread, cpu, sample_bytes);
                        self.configure(&mut samples, event, pace);
                        if is_spare {
                            samples.enabled(false).enable_on_exec(false);
                        }
                        let id = self.add(samples.build(), event, (cpu, true, sample_bytes))?;
                        self.triggers.extend(id.map(|id| (id, (place, pace))));
                        self.spares.iter_mut().for_each(|it| it.extend(id.filter(|_| is_spare)));
                    }
                }
            }
        }
        Ok(())
    }

    /// The events of a group, with the leader first. `kind` is that of the PMU of a hybrid processor's CPU.
    fn build_group(
        &self,
        members: &[usize],
        kind: Option<u32>,
        (target, thread, cpu): (Target<'_>, u32, u32),
    ) -> io::Result<Vec<Counter>> {
        let mut counters = Vec::<Counter>::new();
        for &Wanted { event, pace, .. } in members.iter().map(|&place| &self.wanted[place]) {
            let event = kind.map_or(Some(event), |kind| event.on_cores(kind));
            let mut samples = builder(target, thread, cpu, self.ring_bytes);
            self.configure(&mut samples, event.ok_or(io::ErrorKind::NotFound)?, pace);
            let built = match counters.first_mut() {
                Some(leader) => samples.enabled(true).build_with_group(leader),
                None => samples.build(),
            };
            counters.push(built?);
        }
        Ok(counters)
    }

    fn open_group(&mut self, group: usize, place: (Target<'_>, u32, u32)) -> Result<(), Failure> {
        let members = Vec::from_iter(
            (0..self.wanted.len()).filter(|&it| self.wanted[it].group == Some(group)),
        );
        let Wanted { event, kinds_of_core, .. } = self.wanted[members[0]].clone();
        // Only the PMU of this CPU's kind accepts it, and none does if that lacks one of the events.
        let counters = match kinds_of_core
            .iter()
            .find_map(|&it| self.build_group(&members, Some(it), place).ok())
        {
            None if kinds_of_core.is_empty() => self.build_group(&members, None, place),
            found => Ok(found.unwrap_or_default()),
        };
        let counters = match counters {
            Ok(counters) => Vec::from_iter(counters.into_iter().map(Ok)),
            Err(error) => vec![Err(error)],
        };
        for (&member, counter) in members.iter().zip(counters) {
            let id = self.add(counter, event, (place.2, true, self.ring_bytes))?;
            self.triggers.extend(id.map(|id| (id, (member, self.wanted[member].pace))));
            self.leaders.extend(id.filter(|_| member == members[0]).map(|id| (id, Some(group))));
        }
        Ok(())
    }

    /// Whether it was opened for this processor.
    pub fn covers(&self, cpu: u32) -> bool {
        self.cpus.contains(&cpu)
    }

    /// Opens the same for these threads on further CPUs. False if some could not be.
    pub fn extend(&mut self, threads: &[u32], cpus: &[u32]) -> bool {
        self.open_on(Target::Threads(threads), cpus).is_ok()
    }

    fn configure(&self, builder: &mut Builder<'_>, event: PerfEvent, pace: Pace) {
        event.configure(builder);
        builder
            .exclude_kernel(!(event.happens_in_kernel() || self.sees_kernel && event.is_clock()))
            .sample(SampleFlag::REGS_USER | SampleFlag::STACK_USER)
            .sample_regs_user(records::REGISTER_MASK)
            .sample_stack_user(self.stack_bytes as u32);
        match pace {
            // With the period in each sample, a software event would ignore this one.
            Pace::Period(period) => builder.sample_period(period),
            Pace::Frequency(rate) => builder.sample_frequency(rate).sample(SampleFlag::PERIOD),
        };
    }

    /// Has an event write to the ring of this processor and kind, which is made if need
    /// be. Returns its id, unless its thread has ended.
    fn add(
        &mut self,
        built: io::Result<Counter>,
        event: PerfEvent,
        (cpu, holds_samples, bytes): (u32, bool, usize),
    ) -> Result<Option<u64>, Failure> {
        let counter = match built {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(None),
            built => built.map_err(|error| Failure::Event(event, error))?,
        };
        let id = counter.id();
        match self.rings.iter().rfind(|it| (it.cpu, it.holds_samples) == (cpu, holds_samples)) {
            Some(ring) => {
                redirect(&counter, &ring.sampler).map_err(|error| Failure::Event(event, error))?;
                self.others.push(counter);
            }
            None => {
                let sampler = counter.sampled(bytes).map_err(|_| Failure::Memory)?;
                self.rings.push(Ring { sampler, cpu, bytes, holds_samples, is_pollable: true });
            }
        }
        Ok(Some(id))
    }
}

fn stack_bytes(ring_bytes: usize) -> usize {
    (ring_bytes / MIN_SAMPLES).clamp(MIN_STACK_BYTES, MAX_STACK_BYTES)
}

fn redirect(event: &Counter, to: &Counter) -> io::Result<()> {
    const PERF_EVENT_IOC_SET_OUTPUT: libc::Ioctl = 0x2405;
    // SAFETY: the request takes a descriptor, and touches no memory.
    let result =
        unsafe { libc::ioctl(event.as_raw_fd(), PERF_EVENT_IOC_SET_OUTPUT, to.as_raw_fd()) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
