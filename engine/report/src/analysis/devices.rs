//! What the GPUs did, and the energy of the run.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use rocsys_format::recording::Metric;
use rocsys_profile::description::Unit;
use rocsys_text::printable;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::analysis::totals::Totals;
use crate::run::Run;
use crate::units::{amount, duration};

type Show = fn(f64) -> String;

const GPU_METRICS: [(Metric, &str, Show); 9] = [
    (Metric::GpuBusyPercent, "busy", |it| amount(it, Unit::Percent)),
    (Metric::GpuBytes, "memory", |it| amount(it, Unit::Bytes)),
    (Metric::GpuWatts, "power", |it| amount(it, Unit::Watts)),
    (Metric::GpuCelsius, "temperature", |it| amount(it, Unit::Celsius)),
    (Metric::GpuHertz, "clock", frequency),
    (Metric::GpuMemoryHertz, "memory_clock", frequency),
    (Metric::GpuPcieBytesPerSecond, "pcie", rate),
    (Metric::GpuXgmiReadBytesPerSecond, "xgmi_reads", rate),
    (Metric::GpuXgmiWrittenBytesPerSecond, "xgmi_writes", rate),
];

fn frequency(hertz: f64) -> String {
    format!("{:.0} MHz", hertz / 1e6)
}

fn rate(bytes: f64) -> String {
    format!("{}/s", amount(bytes, Unit::Bytes))
}

#[derive(Serialize)]
struct Level {
    mean: f64,
    min: f64,
    max: f64,
    source: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_of_both_dies: bool,
}

#[derive(Default, Serialize)]
struct Gpu {
    index: u32,
    name: String,
    #[serde(flatten)]
    levels: BTreeMap<&'static str, Level>,
}

#[derive(Serialize)]
struct Meter {
    name: String,
    joules: f64,
    /// From its first reading to its last.
    measured_ns: u64,
    resolution_ns: u64,
    is_in_total: bool,
}

#[derive(Serialize)]
struct Energy {
    joules: f64,
    devices: Vec<Meter>,
}

#[derive(Default, Serialize)]
pub struct Devices {
    gpus: Vec<Gpu>,
    energy: Option<Energy>,
}

impl Display for Devices {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        for Gpu { index, name, levels } in &self.gpus {
            let show = |(_, name, show): (_, &str, Show)| {
                let Level { mean, max, is_of_both_dies, .. } = *levels.get(name)?;
                let scope = if is_of_both_dies { " of both dies" } else { "" };
                Some(format!(
                    "{}{scope} {} (peak {})",
                    name.replace('_', " "),
                    show(mean),
                    show(max)
                ))
            };
            let levels = Vec::from_iter(GPU_METRICS.into_iter().filter_map(show)).join(", ");
            writeln!(output, "GPU {index:<5} {}: {levels}", printable(name))?;
        }
        let Some(Energy { joules, devices }) = &self.energy else { return Ok(()) };
        let show = |meter: &Meter| {
            format!("{} {}", printable(&meter.name), amount(meter.joules, Unit::Joules))
        };
        let parts = Vec::from_iter(devices.iter().filter(|meter| meter.is_in_total).map(show));
        let is_rough = devices.iter().any(|meter| meter.measured_ns < meter.resolution_ns);
        let mark = if is_rough { "~" } else { "" };
        writeln!(output, "Energy    {mark}{}: {}", amount(*joules, Unit::Joules), parts.join(", "))
    }
}

impl Analysis for Devices {
    fn finish(&mut self, run: &Run, _: &[Totals]) {
        let polled = &run.polled;
        let mut gpus = BTreeMap::<u32, Gpu>::new();
        for (metric, name, _) in GPU_METRICS {
            for totals in polled.of(metric) {
                let (series, values) = (&totals.series, totals.values);
                let gpu = gpus.entry(series.subject).or_default();
                (gpu.index, gpu.name) = (series.subject, series.name.clone());
                let source = series.source.clone();
                gpu.levels.insert(
                    name,
                    Level {
                        mean: values.mean(),
                        min: values.min(),
                        max: values.max(),
                        source,
                        is_of_both_dies: series.second_die.is_some(),
                    },
                );
            }
        }
        let devices = Vec::from_iter(polled.meters().map(|(_, totals, used)| Meter {
            name: totals.label(),
            joules: used.joules,
            measured_ns: used.to_ns.saturating_sub(used.from_ns),
            resolution_ns: totals.resolution_ns(),
            is_in_total: !totals.series.overlaps,
        }));
        let joules = devices.iter().filter(|it| it.is_in_total).map(|it| it.joules).sum();
        *self = Self {
            gpus: gpus.into_values().collect(),
            energy: (!devices.is_empty()).then_some(Energy { joules, devices }),
        };
    }

    /// Tells if the energy is that of only a part of the run.
    fn notes(&self, run: &Run) -> Vec<String> {
        let (meters, run_ns) = (self.energy.iter().flat_map(|it| &it.devices), run.elapsed_ns());
        let briefest_ns =
            meters.map(|it| it.measured_ns).min().filter(|&ns| ns < run_ns - run_ns / 20);
        Vec::from_iter(
            briefest_ns
                .map(|ns| format!("energy was measured for only {} of the run", duration(ns))),
        )
    }
}
