//! The energy of each kernel: what its GPU used meanwhile, shared equally with any other work on it.

use std::collections::BTreeMap;

use rocsys_abi::fact::work;
use rocsys_format::recording::{Metric, Series};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Energy;
use super::shares::Shares;
use crate::event::Event;
use crate::polled::Polled;
use crate::replay::Profile;
use crate::run::Run;

#[derive(Default)]
pub struct OfKernel {
    pub joules: f64,
    /// The shortest time of which its sensors can tell anything.
    pub resolution_ns: u64,
}

fn measures(series: &Series, address: &str) -> bool {
    series.metric() == Metric::GpuWatts
        && (series.source.starts_with(address) || series.second_die.as_deref() == Some(address))
}

/// How much of a meter's energy is that of the devices that were used. Other processes, such as
/// other ranks, may have the second die or the other partitions.
fn used_part(series: &Series, used: &[(u32, u32)], polled: &Polled, profile: &Profile) -> f64 {
    let is_used = |address: &str| {
        used.iter()
            .filter_map(|it| profile.address_of(it.0, it.1))
            .any(|it| address.starts_with(it))
    };
    if series.second_die.is_some() {
        let dies = polled.of(Metric::GpuBusyPercent).filter(|it| {
            it.series.source.split(',').next().is_some_and(|address| measures(series, address))
        });
        let busy = Vec::from_iter(dies.map(|it| (is_used(&it.series.source), it.values.mean())));
        let all: f64 = busy.iter().map(|it| it.1).sum();
        let own: f64 = busy.iter().filter(|it| it.0).map(|it| it.1).sum();
        // Short kernels may fall between the polls.
        return if all > 0.0 { own / all } else { 1.0 };
    }
    let Some(&(program, _)) = used.first() else { return 1.0 };
    let addresses = (0..).map_while(|device| profile.address_of(program, device));
    let partitions = addresses.filter(|it| measures(series, it)).count();
    let used = FxHashSet::from_iter(used.iter().map(|it| it.1)).len();
    used as f64 / partitions.max(used) as f64
}

/// The sensor of a device that was used.
struct Meter {
    shares: Shares,
    used_part: f64,
    resolution_ns: u64,
}

/// Gives each kernel its energy, in a second pass.
#[derive(Default)]
pub struct Kernels {
    meters: Vec<Meter>,
    /// By program and device.
    meter_of: FxHashMap<(u32, u32), usize>,
    /// By the numbers of their names.
    kernels: BTreeMap<u32, OfKernel>,
}

impl Kernels {
    /// `None` if no sensor was read of a GPU that worked.
    pub fn new(energy: &Energy, run: &Run) -> Option<Self> {
        let (mut this, profile) = (Self::default(), run.profile());
        for (series, totals, _) in run.polled.meters().filter(|_| profile.tail.is_none()) {
            let is_measured = |device: &(u32, u32)| {
                !this.meter_of.contains_key(device)
                    && profile
                        .address_of(device.0, device.1)
                        .is_some_and(|it| measures(&totals.series, it))
            };
            let used = Vec::from_iter(energy.devices.keys().copied().filter(is_measured));
            if !used.is_empty() {
                this.meter_of.extend(used.iter().map(|&it| (it, this.meters.len())));
                this.meters.push(Meter {
                    shares: energy.shares(
                        series,
                        &Vec::from_iter(used.iter().map(|it| &energy.devices[it])),
                        run,
                    ),
                    used_part: used_part(&totals.series, &used, &run.polled, profile),
                    resolution_ns: totals.resolution_ns(),
                });
            }
        }
        (!this.meters.is_empty()).then_some(this)
    }

    pub fn observe(&mut self, event: &Event) {
        if let Event::Work { program, work } = event
            && work.kind == work::KERNEL
            && let Some(&meter) = self.meter_of.get(&(*program, work.device))
        {
            let (Meter { shares, used_part, resolution_ns }, kernel) =
                (&self.meters[meter], self.kernels.entry(work.name).or_default());
            kernel.joules +=
                used_part * (shares.joules(work.end_ns) - shares.joules(work.begin_ns));
            kernel.resolution_ns = kernel.resolution_ns.max(*resolution_ns);
        }
    }

    /// By their labels.
    pub fn finish(self, profile: &Profile) -> BTreeMap<String, OfKernel> {
        let mut all = BTreeMap::<_, OfKernel>::new();
        for (name, kernel) in self.kernels {
            let Some(name) = profile.names.get(name as usize) else { continue };
            let sum = all.entry(name.text.to_string()).or_default();
            (sum.joules, sum.resolution_ns) =
                (sum.joules + kernel.joules, sum.resolution_ns.max(kernel.resolution_ns));
        }
        all
    }
}
