//! The kernels and copies of GPUs, and the time for which they had none.

pub mod busy;
mod launches;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use rocsys_abi::fact::{FactKind, work};
use rocsys_profile::description::{Description, Unit};
use rocsys_profile::table::Table;
use serde::{Deserialize, Serialize};

use self::busy::{Busy, Gaps};
use self::launches::Launches;
use super::energy::OfKernel;
use super::spread::RankOrThread;
use crate::analysis::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::components::Source;
use crate::event::Event;
use crate::replay::{Clock, Profile};
use crate::run::Run;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Sum {
    count: u64,
    total_ns: u64,
    max_ns: u64,
    bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    energy: Option<Energy>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Energy {
    joules: f64,
    /// Whether the kernel is shorter than the sensor resolves.
    too_short: bool,
}

/// Of one counter in one kernel.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Counted {
    launches: u64,
    total: f64,
}

impl Counted {
    fn add(&mut self, other: Self) {
        (self.launches, self.total) =
            (self.launches.saturating_add(other.launches), self.total + other.total);
    }
}

impl Sum {
    fn add(&mut self, other: Self) {
        (self.count, self.total_ns) =
            (self.count.saturating_add(other.count), self.total_ns.saturating_add(other.total_ns));
        (self.max_ns, self.bytes) =
            (self.max_ns.max(other.max_ns), self.bytes.saturating_add(other.bytes));
        if let Some(Energy { joules, too_short }) = other.energy {
            let own = self.energy.get_or_insert_default();
            (own.joules, own.too_short) = (own.joules + joules, own.too_short | too_short);
        }
    }
}

/// As one process used it, from its first work to its last.
#[derive(Serialize, Deserialize)]
struct Device {
    user: RankOrThread,
    device: u32,
    pci: Option<String>,
    busy_ns: u64,
    idle_ns: u64,
}

/// The sums go by their labels.
#[derive(Default, Serialize, Deserialize)]
pub struct Gpu {
    kernels: BTreeMap<String, Sum>,
    copies: BTreeMap<String, Sum>,
    ranges: BTreeMap<String, Sum>,
    /// By kernel, and then by counter.
    counters: BTreeMap<String, BTreeMap<String, Counted>>,
    devices: Vec<Device>,
    /// The idle time, by what the threads that launch work were in.
    idle_in: BTreeMap<String, u64>,
    #[serde(skip)]
    launches: Launches,
    /// By program and device.
    #[serde(skip)]
    busy: BTreeMap<(u32, u32), Busy>,
    #[serde(skip)]
    gaps: Gaps,
    #[serde(skip)]
    pub kernel_energy: BTreeMap<String, OfKernel>,
}

impl Gpu {
    /// The time for which devices had no work, if any thread has launched some.
    pub fn clock(&self, run: &Run) -> Option<Clock> {
        self.launches.threads().next().filter(|_| run.profile().tail.is_none())?;
        let idle_ns = self.gaps.clone().into_clock();
        let description = Description::new("idle", "", Unit::Nanoseconds);
        Some(Clock {
            description,
            read: Box::new(move |time_ns, words| words.push(idle_ns(time_ns))),
        })
    }

    /// Takes what a second pass has made of [`Gpu::clock`], on the threads that launch work.
    pub fn add_calls(&mut self, profile: &Profile, source: Source) {
        let launchers = BTreeSet::from_iter(self.launches.threads());
        for process in &profile.programs.processes {
            let launches = |number| {
                launchers
                    .iter()
                    .any(|it| it.number == number && process.programs.contains(&it.program))
            };
            for row in
                profile.table_of(source, process).rows().iter().filter(|row| launches(row.thread))
            {
                let sum = self.idle_in.entry(row.label.to_string()).or_default();
                *sum = sum.saturating_add(row.cells[0].exclusive.sum() as u64);
            }
        }
        self.idle_in.retain(|_, ns| *ns > 0);
    }
}

impl Analysis for Gpu {
    #[inline]
    fn observe(&mut self, event: &Event, _: &Run) {
        match *event {
            Event::Fact { thread, path, ref fact, .. } if fact.kind == FactKind::Launch => {
                self.launches.add(thread, path, fact.order)
            }
            Event::Work { program, ref work } if work.kind != work::RANGE => {
                self.launches.add_work(program, work);
                if work.occupies_device() {
                    let busy = self.busy.entry((program, work.device)).or_default();
                    self.gaps.begin_by(work.begin_ns);
                    busy.add(work.begin_ns, work.end_ns, |from, to| self.gaps.add(from, to));
                }
            }
            Event::End => {
                self.launches.give_up_on_orphans();
                self.busy
                    .values_mut()
                    .for_each(|busy| busy.settle(0, |from, to| self.gaps.add(from, to)));
            }
            _ => {}
        }
    }

    fn finish(&mut self, run: &Run, _: &[Totals]) {
        let (profile, main) = (run.profile(), &run.process);
        for (key, amounts) in profile
            .facts
            .sums()
            .filter(|(key, _)| matches!(key.kind, FactKind::Work | FactKind::Span))
        {
            let rows = match key.tag as u32 {
                work::KERNEL => &mut self.kernels,
                work::RANGE => &mut self.ranges,
                _ => &mut self.copies,
            };
            let sum = match key.kind {
                FactKind::Work => Sum {
                    count: amounts.count(),
                    total_ns: amounts.sum() as u64,
                    max_ns: amounts.max() as u64,
                    ..Sum::default()
                },
                _ => Sum { bytes: amounts.sum() as u64, ..Sum::default() },
            };
            profile
                .names
                .get(key.subject as usize)
                .inspect(|name| rows.entry(name.text.to_string()).or_default().add(sum));
        }
        for (kernel, counter, values) in self.launches.counters() {
            let [kernel, counter] =
                [kernel, counter].map(|name| profile.names[name as usize].text.to_string());
            let counted = Counted { launches: values.count(), total: values.sum() };
            self.counters.entry(kernel).or_default().entry(counter).or_default().add(counted);
        }
        for (&(program, device), busy) in &self.busy {
            let pci = profile.address_of(program, device).map(str::to_owned);
            let user = RankOrThread {
                thread: None,
                ..RankOrThread::thread(main, profile.programs[program].record.pid, 0)
            };
            self.devices.push(Device {
                user,
                device,
                pci,
                busy_ns: busy.busy_ns,
                idle_ns: busy.idle_ns,
            });
        }
        for (name, OfKernel { joules, resolution_ns }) in std::mem::take(&mut self.kernel_energy) {
            let sum = self.kernels.entry(name).or_default();
            sum.energy =
                Some(Energy { joules, too_short: sum.total_ns / sum.count.max(1) < resolution_ns });
        }
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        for (sums, rows) in [
            (&mut self.kernels, other.kernels),
            (&mut self.copies, other.copies),
            (&mut self.ranges, other.ranges),
        ] {
            rows.into_iter().for_each(|(name, row)| sums.entry(name).or_default().add(row));
        }
        for (kernel, counters) in other.counters {
            let own = self.counters.entry(kernel).or_default();
            counters
                .into_iter()
                .for_each(|(name, counted)| own.entry(name).or_default().add(counted));
        }
        self.devices.extend(other.devices);
        for (name, ns) in other.idle_in {
            let sum = self.idle_in.entry(name).or_default();
            *sum = sum.saturating_add(ns);
        }
    }

    fn profiles(&self, run: &Run) -> Vec<(u32, Table)> {
        self.launches.tables(run.profile()).collect()
    }

    fn notes(&self, run: &Run) -> Vec<String> {
        let mut devices = self.busy.values();
        let notes = [
            (
                run.profile().tail.is_some() && devices.len() > 0,
                "the busy and idle times of GPUs, their launches and their counters cover only the events that the flight recorder kept",
            ),
            (
                devices.any(|it| it.is_rough),
                "some records of a GPU came far out of order, so its idle time is too long",
            ),
        ];
        notes.into_iter().filter(|it| it.0).map(|it| it.1.into()).collect()
    }

    fn write_tables(&self, output: &mut Formatter<'_>, _: &Context) -> fmt::Result {
        self.write_work(output)
    }

    fn lines(&self, _: &Context) -> Vec<(&'static str, String)> {
        self.device_lines().map(|line| ("Device", line)).collect()
    }
}
