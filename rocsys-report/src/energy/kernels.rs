//! The energy of each kernel: what its GPU used meanwhile, shared equally with any other work on it.

use std::collections::BTreeMap;

use rocsys_format::fact::{Deed, work};
use rocsys_format::gpu::Work;
use rocsys_format::recording::{self, Calls, Metric, Record, Step};
use rustc_hash::FxHashMap;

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

/// By their labels. `profile` is that of the whole recording, which this reads twice more.
pub fn of_kernels(
    recording: &Recording,
    polled: &Polled,
    profile: &Profile,
) -> Result<BTreeMap<String, OfKernel>, Error> {
    let meter_of = |&(program, device): &(u32, u32)| {
        let address = profile.address_of(program, device)?;
        let (meter, (_, totals, _)) = polled.meters().enumerate().find(|(_, (_, totals, _))| {
            totals.series.metric() == Metric::GpuWatts && totals.series.source.starts_with(address)
        })?;
        Some(((program, device), (meter, totals.resolution_ns())))
    };
    let meters = FxHashMap::from_iter(profile.activity.devices.keys().filter_map(meter_of));
    if meters.is_empty() || profile.tail.is_some() {
        return Ok(BTreeMap::new());
    }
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
                kernel.joules +=
                    shares.joules(meter, work.end_ns) - shares.joules(meter, work.begin_ns);
                kernel.resolution_ns = kernel.resolution_ns.max(resolution_ns);
            }
        })
    });
    Ok(kernels.into_iter().map(|(name, kernel)| (name.into(), kernel)).collect())
}
