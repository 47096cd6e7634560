//! Components whose values do not come from readings at a region's start and stop. The registry
//! has their names and their rules for reports.

use std::sync::Arc;

use crate::component::Category::{Gpu, Memory, Power, Sampling, Timing};
use crate::component::Quantity::AtStop;
use crate::component::{Category, Component, Description, Reader, Rules, Unavailable, Unit};

/// A component whose values the collector gets by sampling stacks or by polling devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampled {
    /// `sampling_wall_clock`
    WallClock,
    /// `sampling_cpu_clock`
    CpuClock,
    /// `sampling_percent`
    Percent,
    /// `sampling_counters`
    Counters,
    /// `sampling_gpu_busy_percent`
    GpuBusy,
    /// `sampling_gpu_memory_usage`
    GpuMemory,
    /// `sampling_gpu_power`
    GpuPower,
    /// `sampling_gpu_temperature`
    GpuTemperature,
    /// `energy`
    Energy,
}

impl Sampled {
    /// Those that come from sampled stacks.
    pub const OF_STACKS: [Self; 4] =
        [Self::WallClock, Self::CpuClock, Self::Percent, Self::Counters];

    const ALL: [Self; 9] = [
        Self::WallClock,
        Self::CpuClock,
        Self::Percent,
        Self::Counters,
        Self::GpuBusy,
        Self::GpuMemory,
        Self::GpuPower,
        Self::GpuTemperature,
        Self::Energy,
    ];

    /// The one that this describes.
    pub fn of(description: &Description) -> Option<Self> {
        Self::ALL.into_iter().find(|sampled| sampled.describe().name == description.name)
    }
}

impl Component for Sampled {
    fn describe(&self) -> Description {
        let timed = |name, summary, unit| {
            Description::new(name, summary, unit).categories(&[Sampling, Timing])
        };
        let gpu_level = |name, summary, unit, categories: &[Category]| {
            Description::new(name, summary, unit)
                .categories(&[&[Sampling, Gpu], categories].concat())
                .quantity(AtStop(0))
                .rules(Rules::LEVEL)
                .shared()
        };
        match self {
            Self::WallClock => timed(
                "sampling_wall_clock",
                "Elapsed time of each sampled stack",
                Unit::Nanoseconds,
            ),
            Self::CpuClock => {
                timed("sampling_cpu_clock", "CPU time of each sampled stack", Unit::Nanoseconds)
            }
            Self::Percent => {
                timed("sampling_percent", "Share of the samples", Unit::Percent).rules(Rules::SUM)
            }
            Self::Counters => {
                Description::new("sampling_counters", "Events of each sampled stack", Unit::Count)
                    .categories(&[Sampling])
                    .rules(Rules { self_share: true, ..Rules::SUM })
            }
            Self::GpuBusy => {
                gpu_level("sampling_gpu_busy_percent", "How busy a GPU is", Unit::Percent, &[])
                    .aliases(&["sampling_gpu_busy", "sampling_gpu_util"])
            }
            Self::GpuMemory => gpu_level(
                "sampling_gpu_memory_usage",
                "Memory in use on a GPU",
                Unit::Bytes,
                &[Memory],
            ),
            Self::GpuPower => {
                gpu_level("sampling_gpu_power", "Power that a GPU draws", Unit::Watts, &[Power])
            }
            Self::GpuTemperature => gpu_level(
                "sampling_gpu_temperature",
                "Temperature of a GPU",
                Unit::Celsius,
                &[Power],
            )
            .aliases(&["sampling_gpu_temp"]),
            Self::Energy => {
                Description::new("energy", "Energy of the processors and GPUs", Unit::Joules)
                    .categories(&[Sampling, Power])
                    .rules(Rules { spread: false, ..Rules::ALL })
                    .shared()
            }
        }
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        Err(Unavailable("it is sampled from outside the program; use `rocsys sample`".into()))
    }
}

/// A component whose values come from a GPU's runtime, whenever that is traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum OfDevice {
    /// `roctracer`
    AmdTime,
    /// `rocprofiler`
    AmdCounter,
    /// `cupti`
    NvidiaTime,
}

impl OfDevice {
    const ALL: [Self; 3] = [Self::AmdTime, Self::AmdCounter, Self::NvidiaTime];

    /// The one that this describes.
    pub fn of(description: &Description) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.describe().name == description.name)
    }
}

impl Component for OfDevice {
    fn describe(&self) -> Description {
        let (name, summary, unit) = match self {
            Self::AmdTime => (
                "roctracer",
                "Time on AMD's GPUs, by the calls that launched the work",
                Unit::Nanoseconds,
            ),
            Self::AmdCounter => (
                "rocprofiler",
                "A counter of an AMD GPU, by the calls that launched the kernels",
                Unit::Count,
            ),
            Self::NvidiaTime => (
                "cupti",
                "Time on NVIDIA's GPUs, by the calls that launched the work",
                Unit::Nanoseconds,
            ),
        };
        Description::new(name, summary, unit).categories(&[Gpu])
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        Err(Unavailable("it is written whenever a GPU is traced, and need not be named".into()))
    }
}

/// `coroutine_latency`, whose values come from the hook in Python.
#[derive(Clone, Copy, Debug)]
pub struct CoroutineLatency;

impl Component for CoroutineLatency {
    fn describe(&self) -> Description {
        let summary = "Time of each Python coroutine from its start to its finish";
        Description::new("coroutine_latency", summary, Unit::Nanoseconds).categories(&[Timing])
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        Err(Unavailable("it is measured in Python's hook; use `rocsys python`".into()))
    }
}

/// One of upstream's that rocsys lacks, and what to use instead.
struct Replaced(Description, &'static str);

impl Component for Replaced {
    fn describe(&self) -> Description {
        self.0.clone().categories(&[Gpu])
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        Err(Unavailable(self.1.into()))
    }
}

pub(super) fn family() -> Vec<Arc<dyn Component>> {
    let replaced = [
        Replaced(
            Description::new(
                "hip_event",
                "Time between two events of a HIP stream",
                Unit::Nanoseconds,
            ),
            "rocsys puts no events into streams; the roctracer profile has the time on the GPU of each region",
        ),
        Replaced(
            Description::new("roctx_marker", "Passes regions on to ROCTx", Unit::Count)
                .aliases(&["roctx"]),
            "rocsys passes no regions on; call ROCTx, whose ranges both it and AMD's tools record",
        ),
    ];
    let sampled = Sampled::ALL.into_iter().map(|it| Arc::new(it) as _);
    sampled
        .chain(OfDevice::ALL.map(|it| Arc::new(it) as _))
        .chain([Arc::new(CoroutineLatency) as _])
        .chain(replaced.map(|it| Arc::new(it) as _))
        .collect()
}
