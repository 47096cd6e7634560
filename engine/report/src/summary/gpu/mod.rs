//! The kernels and copies of GPUs, and the time for which they had none.

mod text;

use std::collections::BTreeMap;

use rocsys_abi::fact::{Deed, work};
use rocsys_format::recording::Process;
use serde::{Deserialize, Serialize};

use super::spread::Who;
use crate::energy::OfKernel;
use crate::replay::Profile;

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
    user: Who,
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
    pub idle_in: BTreeMap<String, u64>,
}

impl Gpu {
    pub fn of(profile: &Profile, main: &Process) -> Self {
        let mut this = Self::default();
        for (key, amounts) in
            profile.facts.sums().filter(|(key, _)| matches!(key.deed, Deed::Work | Deed::Span))
        {
            let rows = match key.tag as u32 {
                work::KERNEL => &mut this.kernels,
                work::RANGE => &mut this.ranges,
                _ => &mut this.copies,
            };
            let sum = match key.deed {
                Deed::Work => Sum {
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
        for (kernel, counter, values) in profile.activity.launches.counters() {
            let [kernel, counter] =
                [kernel, counter].map(|name| profile.names[name as usize].text.to_string());
            let counted = Counted { launches: values.count(), total: values.sum() };
            this.counters.entry(kernel).or_default().entry(counter).or_default().add(counted);
        }
        for (&(program, device), busy) in &profile.activity.devices {
            let pci = profile.address_of(program, device).map(str::to_owned);
            let user =
                Who { thread: None, ..Who::thread(main, profile.programs[program].record.pid, 0) };
            this.devices.push(Device {
                user,
                device,
                pci,
                busy_ns: busy.busy_ns,
                idle_ns: busy.idle_ns,
            });
        }
        this
    }

    pub fn add_energy(&mut self, kernels: BTreeMap<String, OfKernel>) {
        for (name, OfKernel { joules, resolution_ns }) in kernels {
            let sum = self.kernels.entry(name).or_default();
            sum.energy =
                Some(Energy { joules, too_short: sum.total_ns / sum.count.max(1) < resolution_ns });
        }
    }

    pub fn notes(profile: &Profile) -> impl Iterator<Item = String> {
        let mut devices = profile.activity.devices.values();
        let notes = [
            (
                profile.tail.is_some() && devices.len() > 0,
                "the busy and idle times of GPUs, their launches and their counters cover only the events that the flight recorder kept",
            ),
            (
                devices.any(|it| it.is_rough),
                "some records of a GPU came far out of order, so its idle time is too long",
            ),
        ];
        notes.into_iter().filter(|it| it.0).map(|it| it.1.into())
    }

    pub fn add_rank(&mut self, other: Self) {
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
}
