//! The sensors of GPUs, and the energy counters of the processors.

use rocsys_config::{GpuMetrics, Ids, Settings};
use rocsys_core::component::Unavailable;
use rocsys_format::recording::{Metric, Series};
use rocsys_hw::sensors::{self, EnergyCounter, Gpu};
use rocsys_profile::description::{Sensor, Source};

use super::{Log, Probe};
use crate::sys;

/// The sensors that have a component.
const GPU_METRICS: [(Sensor, sensors::Metric); 4] = [
    (Sensor::GpuBusy, sensors::Metric::Busy),
    (Sensor::GpuMemory, sensors::Metric::Memory),
    (Sensor::GpuPower, sensors::Metric::Power),
    (Sensor::GpuTemperature, sensors::Metric::Temperature),
];

/// The word for a sensor in `ROCM_SMI_METRICS`, and what it is recorded as.
fn known_as(sensed: sensors::Metric) -> (&'static str, Metric) {
    match sensed {
        sensors::Metric::Busy => ("busy", Metric::GpuBusyPercent),
        sensors::Metric::Memory => ("mem_usage", Metric::GpuBytes),
        sensors::Metric::Power => ("power", Metric::GpuWatts),
        sensors::Metric::Temperature => ("temp", Metric::GpuCelsius),
        sensors::Metric::Clock => ("gfx_clock", Metric::GpuHertz),
        sensors::Metric::MemoryClock => ("mem_clock", Metric::GpuMemoryHertz),
        sensors::Metric::PcieTraffic => ("pcie", Metric::GpuPcieBytesPerSecond),
        sensors::Metric::XgmiReads => ("xgmi", Metric::GpuXgmiReadBytesPerSecond),
        sensors::Metric::XgmiWrites => ("xgmi", Metric::GpuXgmiWrittenBytesPerSecond),
    }
}

fn has(gpus: &[Gpu], metric: sensors::Metric) -> Result<(), Unavailable> {
    let lacking =
        || Unavailable::Absent("no GPU here has that sensor; choose another component".into());
    gpus.iter().any(|gpu| gpu.metrics().contains(&metric)).then_some(()).ok_or_else(lacking)
}

pub struct Energy(Vec<EnergyCounter>);

impl Probe for Energy {
    fn poll(&mut self, log: &Log) {
        for (number, counter) in (0..).zip(&mut self.0) {
            let Some(joules) = log.count(counter.name().into(), counter.joules()) else { continue };
            log.add((Metric::Joules, number), sys::monotonic_ns(), joules, || Series {
                name: counter.name().into(),
                source: "RAPL".into(),
                resolution_ns: counter.resolution().as_nanos() as u64,
                overlaps: !counter.adds_to_total(),
                ..Series::default()
            });
        }
    }

    /// A counter must not wrap around twice unseen.
    fn period_ns(&self, general_ns: u64, _: bool) -> u64 {
        general_ns.min(10_000_000_000)
    }
}

pub struct Gpus {
    wanted: Ids,
    metrics: GpuMetrics,
    /// Unless they were asked for, the program does not wait for them to be opened.
    found: Option<Vec<Gpu>>,
}

impl Gpus {
    pub fn is_open(&self) -> bool {
        self.found.is_some()
    }

    fn find(wanted: &Ids) -> Result<Vec<Gpu>, Unavailable> {
        let mut gpus = sensors::gpus()?;
        gpus.retain(|gpu| wanted.contains(gpu.index() as u32));
        Ok(gpus)
    }

    /// `None` if there are none.
    pub fn opened(self) -> Option<Self> {
        let found =
            self.found.or_else(|| Self::find(&self.wanted).ok()).filter(|gpus| !gpus.is_empty())?;
        Some(Self { found: Some(found), ..self })
    }
}

impl Probe for Gpus {
    fn poll(&mut self, log: &Log) {
        for gpu in self.found.iter_mut().flatten() {
            for sensed in sensors::Metric::ALL {
                let (name, metric) = known_as(sensed);
                if !gpu.metrics().contains(&sensed) || !self.metrics.has(name) {
                    continue;
                }
                let sensor = format!("GPU {} {sensed:?}", gpu.index());
                let Some(value) = log.count(sensor, gpu.read(sensed)) else { continue };
                log.add((metric, gpu.index() as u32), sys::monotonic_ns(), value, || Series {
                    name: gpu.name().into(),
                    source: format!(
                        "{}, {} sensor, {}",
                        gpu.pci_address(),
                        gpu.sensor(sensed).unwrap_or_default(),
                        gpu.route()
                    ),
                    resolution_ns: gpu.power_resolution().as_nanos() as u64,
                    second_die: gpu
                        .second_die()
                        .filter(|_| metric == Metric::GpuWatts)
                        .map(Into::into),
                    ..Series::default()
                });
            }
        }
    }
}

/// What is missing is warned of only if it was asked for.
pub fn open(
    settings: &Settings,
    named: &[Sensor],
    warnings: &mut Vec<String>,
) -> (Option<Energy>, Option<Gpus>) {
    let (counters, wanted) = (sensors::energy_counters(), settings.polling.gpus.clone());
    let asked_metrics = Vec::from_iter(GPU_METRICS.iter().filter(|it| named.contains(&it.0)));
    let is_on = settings.polling.polls_gpus.0 != Some(false) && !wanted.is_empty();
    let asks_gpus = settings.polling.polls_gpus.0 == Some(true)
        || wanted != Ids::Default
        || !asked_metrics.is_empty();
    let asks_energy = named.contains(&Sensor::Energy);
    let found = (is_on && (asks_gpus || asks_energy)).then(|| Gpus::find(&wanted));

    let gpus = found.as_ref().and_then(|found| found.as_deref().ok()).unwrap_or_default();
    let absent = wanted.listed().find(|&index| gpus.iter().all(|gpu| gpu.index() as u32 != index));
    let unsensed = asked_metrics.iter().find(|it| has(gpus, it.1).is_err());
    warnings.extend(match (found.as_ref().filter(|_| asks_gpus), absent, unsensed) {
        (None, ..) | (Some(Ok(_)), None, None) => None,
        (Some(Err(reason)), ..) => Some(format!("leaving out GPU metrics: {reason}")),
        (_, Some(index), _) => {
            Some(format!("SAMPLING_GPUS names GPU {index}, but there is no such GPU here"))
        }
        (.., Some(&&(sensor, _))) => {
            let registry = rocsys_hw::registry(&Default::default(), settings);
            let mut all = registry.iter().map(|component| component.describe());
            let named = all.find(|it| it.source == Source::Polling(sensor));
            named.map(|it| format!("leaving out {}: no GPU here has that sensor", it.name))
        }
    });
    if !gpus.is_empty() {
        let further = sensors::Metric::ALL.into_iter().skip(GPU_METRICS.len());
        let lacking = further.filter(|&it| has(gpus, it).is_err()).map(|it| known_as(it).0);
        let mut lacking =
            Vec::from_iter(lacking.filter(|name| settings.polling.gpu_metrics.has(name)));
        lacking.dedup();
        warnings.extend((!lacking.is_empty()).then(|| {
            format!("leaving out {}: no GPU here reports that. Traffic needs AMD SMI and an MI300 or later", lacking.join(", "))
        }));
    }
    if let (true, Err(reason)) = (asks_energy, &counters) {
        let what = if has(gpus, sensors::Metric::Power).is_ok() {
            "the processors' energy"
        } else {
            "energy"
        };
        warnings.push(format!("leaving out {what}: {reason}"));
    }
    match &counters {
        Ok(counters) => ::log::info!("polling {} energy counters", counters.len()),
        Err(reason) => ::log::info!("no energy counter can be polled: {reason}"),
    }
    let found = found.map(Result::unwrap_or_default);
    (
        counters.ok().map(Energy),
        is_on.then_some(Gpus { wanted, metrics: settings.polling.gpu_metrics.clone(), found }),
    )
}
