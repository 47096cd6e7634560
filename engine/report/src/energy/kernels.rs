//! The energy of each kernel: what its GPU used meanwhile, shared equally with any other work on it.

use std::collections::BTreeMap;

use rocsys_abi::fact::{Deed, work};
use rocsys_abi::gpu::Work;
use rocsys_format::recording::{self, Calls, Metric, Record, Series, Step};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shares::Shares;
use crate::gpu::occupies_device;
use crate::polled::Polled;
use crate::replay::Profile;
use crate::{Error, Recording};

#[derive(Default)]
pub struct OfKernel {
    pub joules: f64,
    /// The shortest time of which its sensors can tell anything.
    pub resolution_ns: u64,
}

/// Each step has so many `words` of readings.
fn for_each_work(
    calls: &Calls,
    words: usize,
    mut visit: impl FnMut(Work),
) -> Result<(), recording::Error> {
    let mut span = None;
    calls.for_each_step(|_, step, details| match step {
        Step::Readings => details.readings(words).map(drop),
        Step::Note => details.note().map(drop),
        Step::Fact => details.fact().map(|fact| match (fact, span.take()) {
            (Some((fact, _)), _) if fact.deed == Deed::Span => span = Some(fact),
            (Some((fact, _)), Some(span)) if fact.deed == Deed::Work => {
                visit(Work::from_facts(&span, &fact))
            }
            _ => {}
        }),
        _ => Ok(()),
    })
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

/// By their labels. `profile` is that of the whole recording, which this reads twice more.
pub fn of_kernels(
    recording: &Recording,
    polled: &Polled,
    profile: &Profile,
) -> Result<BTreeMap<String, OfKernel>, Error> {
    let meter_of = |&(program, device): &(u32, u32)| {
        let address = profile.address_of(program, device)?;
        let (meter, (_, totals, _)) = polled
            .meters()
            .enumerate()
            .find(|(_, (_, totals, _))| measures(&totals.series, address))?;
        Some(((program, device), (meter, totals.resolution_ns())))
    };
    let meters = FxHashMap::from_iter(profile.activity.devices.keys().filter_map(meter_of));
    if meters.is_empty() || profile.tail.is_some() {
        return Ok(BTreeMap::new());
    }
    let parts = Vec::from_iter(polled.meters().enumerate().map(|(meter, (_, totals, _))| {
        let used = meters.iter().filter(|it| it.1.0 == meter).map(|it| *it.0);
        used_part(&totals.series, &Vec::from_iter(used), polled, profile)
    }));
    let (words, end_ns) = (recording.words(), profile.last_ns);
    let shares = Shares::of(
        recording.reopen()?,
        polled,
        end_ns,
        |meter| meter,
        |calls, change| {
            for_each_work(calls, words, |work| {
                if let Some(&(meter, _)) =
                    meters.get(&(calls.program, work.device)).filter(|_| occupies_device(&work))
                {
                    change(meter, work.begin_ns, 1.0);
                    change(meter, work.end_ns, -1.0);
                }
            })
        },
    );
    let mut kernels = FxHashMap::<_, OfKernel>::default();
    recording.reopen()?.for_each(|record| {
        let Record::Calls(calls) = record else { return Ok(()) };
        for_each_work(&calls, words, |work| {
            let meter =
                meters.get(&(calls.program, work.device)).filter(|_| work.kind == work::KERNEL);
            if let Some((&(meter, resolution_ns), name)) =
                meter.zip(profile.names.get(work.name as usize))
            {
                let kernel = kernels.entry(&*name.text).or_default();
                kernel.joules += parts[meter]
                    * (shares.joules(meter, work.end_ns) - shares.joules(meter, work.begin_ns));
                kernel.resolution_ns = kernel.resolution_ns.max(resolution_ns);
            }
        })
    });
    Ok(kernels.into_iter().map(|(name, kernel)| (name.into(), kernel)).collect())
}
