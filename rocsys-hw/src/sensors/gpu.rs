//! A GPU and its sensors, whoever made it.

use std::fmt;
use std::time::Duration;

use super::pci::PciAddress;

/// What a GPU can tell about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Metric {
    /// The share of the recent past in which it had work, in percent.
    Busy,
    /// Its own memory that is in use, in bytes.
    Memory,
    /// In watts.
    Power,
    /// In degrees Celsius.
    Temperature,
    /// Of its compute units, in hertz.
    Clock,
    /// In hertz.
    MemoryClock,
    /// Over its link to the host, in bytes a second.
    PcieTraffic,
    /// From other GPUs since the last reading, in bytes a second.
    XgmiReads,
    /// To other GPUs since the last reading, in bytes a second.
    XgmiWrites,
}

impl Metric {
    /// All of them.
    pub const ALL: [Self; 9] = [
        Self::Busy,
        Self::Memory,
        Self::Power,
        Self::Temperature,
        Self::Clock,
        Self::MemoryClock,
        Self::PcieTraffic,
        Self::XgmiReads,
        Self::XgmiWrites,
    ];

    /// Drivers mark a missing value with numbers such as 0xffff.
    fn is_possible(self, value: f64) -> bool {
        match self {
            Self::Busy => (0.0..=100.0).contains(&value),
            Self::Memory => (0.0..1e15).contains(&value),
            Self::Power => (0.0..1e4).contains(&value),
            Self::Temperature => (-273.0..500.0).contains(&value),
            Self::Clock | Self::MemoryClock => (0.0..5e10).contains(&value),
            Self::PcieTraffic | Self::XgmiReads | Self::XgmiWrites => (0.0..1e14).contains(&value),
        }
    }
}

/// How a GPU is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// Through AMD's library, and from the driver's files for a metric that it does not give.
    AmdSmi,
    /// From AMD's earlier library, ROCm SMI.
    RocmSmi,
    /// From the files of AMD's driver alone.
    Sysfs,
    /// Through NVIDIA's library.
    Nvml,
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::AmdSmi => "AMD SMI",
            Self::RocmSmi => "ROCm SMI",
            Self::Sysfs => "sysfs",
            Self::Nvml => "NVML",
        })
    }
}

/// A source of one metric, which has given a value at least once.
pub(super) struct Sensor {
    metric: Metric,
    name: &'static str,
    read: Box<dyn FnMut() -> Option<f64> + Send>,
}

impl Sensor {
    /// The name of a power sensor that gives the latest measurement.
    pub const INSTANT: &str = "instant";
    /// The name of a power sensor that gives a moving average.
    pub const AVERAGE: &str = "average";

    pub fn probe(
        metric: Metric,
        name: &'static str,
        read: impl FnMut() -> Option<f64> + Send + 'static,
    ) -> Option<Self> {
        let mut sensor = Self { metric, name, read: Box::new(read) };
        sensor.read().map(|_| sensor)
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn read(&mut self) -> Option<f64> {
        (self.read)().filter(|&value| self.metric.is_possible(value))
    }
}

/// A GPU, from [`gpus`](super::gpus).
pub struct Gpu {
    index: usize,
    name: String,
    pci_address: String,
    route: Route,
    metrics: Vec<Metric>,
    sensors: Vec<Sensor>,
    second_die: Option<String>,
}

impl Gpu {
    /// There is none without a sensor.
    pub(super) fn new(
        name: String,
        address: PciAddress,
        route: Route,
        sensors: Vec<Sensor>,
    ) -> Option<Self> {
        let metrics: Vec<_> = sensors.iter().map(|sensor| sensor.metric).collect();
        let pci_address = address.to_string();
        (!sensors.is_empty()).then_some(Self {
            index: 0,
            name,
            pci_address,
            route,
            metrics,
            sensors,
            second_die: None,
        })
    }

    /// For the two dies of one package, where this one's sensor measures the power of both.
    pub(super) fn measure_power_of(&mut self, second: &mut Self) {
        second.sensors.retain(|sensor| sensor.metric != Metric::Power);
        second.metrics.retain(|&metric| metric != Metric::Power);
        self.second_die = Some(second.pci_address.clone());
    }

    /// The address of another GPU whose power is included in this one's, as on an MI250.
    pub fn second_die(&self) -> Option<&str> {
        self.second_die.as_deref()
    }

    pub(super) fn numbered(self, index: usize) -> Self {
        Self { index, ..self }
    }

    /// Its place in [`gpus`](super::gpus). HIP and CUDA may number it otherwise.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The name of the product.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As the kernel writes it, such as `0000:c3:00.0`. This is what identifies it to other tools.
    pub fn pci_address(&self) -> &str {
        &self.pci_address
    }

    /// How it is read.
    pub fn route(&self) -> Route {
        self.route
    }

    /// Those that could be read when it was opened, in the order of [`Metric::ALL`].
    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// Which sensor gives a metric: `gpu` for busy, `vram` or `gtt` for memory, `instant` or `average` for
    /// power, `junction`, `edge` or `die` for temperature, `sclk` and `mclk` for the clocks, and `pcie` and `xgmi` for traffic.
    pub fn sensor(&self, metric: Metric) -> Option<&str> {
        self.sensors.iter().find(|sensor| sensor.metric == metric).map(Sensor::name)
    }

    /// How long a region must last for the power reading to say anything about it.
    pub fn power_resolution(&self) -> Duration {
        match (self.route, self.sensor(Metric::Power)) {
            // An A100 or H100 measures for only a quarter of each update period of 100 ms.
            (Route::Nvml, Some(Sensor::INSTANT)) => Duration::from_millis(100),
            // The driver repeats the firmware's answer for 1 ms, and AMD does not say how the
            // firmware filters it. So this is an estimate: ten fresh answers.
            (_, Some(Sensor::INSTANT)) => Duration::from_millis(10),
            // NVIDIA documents a window of one second. AMD's differs between chips and is not
            // documented, so the same cautious figure stands in for it.
            _ => Duration::from_secs(1),
        }
    }

    /// The present value, in the metric's unit. There is none if this reading failed.
    pub fn read(&mut self, metric: Metric) -> Option<f64> {
        self.sensors.iter_mut().find(|sensor| sensor.metric == metric)?.read()
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { index, name, pci_address, route, metrics, .. } = self;
        write!(formatter, "GPU {index}, {name} at {pci_address}, through {route}: {metrics:?}")
    }
}
