//! Components that have values only in a recording.

use rocsys_core::Component;
use rocsys_core::component::Category::{Gpu, Memory, Sampling, Timing};
use rocsys_core::component::{
    Column, Description, Quantity, Reader, Rules, Source, Unavailable, Unit,
};

use crate::perf::PerfEvent;
use crate::sensors;

/// What the samples of call stacks stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampled {
    /// Elapsed time: `sampling_wall_clock`.
    WallClock,
    /// CPU time: `sampling_cpu_clock`.
    CpuClock,
    /// A share of all samples: `sampling_percent`.
    Percent,
    /// Hardware events: `sampling_counters`.
    Counters,
}

impl Sampled {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::WallClock, Self::CpuClock, Self::Percent, Self::Counters];
}

impl Component for Sampled {
    fn describe(&self) -> Description {
        let timed = |name, summary, unit| {
            Description::new(name, summary, unit).categories(&[Sampling, Timing])
        };
        let description = match self {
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
                let mut rules = Rules::SUM;
                rules.self_share = true;
                Description::new("sampling_counters", "Events of each sampled stack", Unit::Count)
                    .categories(&[Sampling])
                    .rules(rules)
            }
        };
        description.source(Source::Samples)
    }

    fn availability(&self) -> Result<(), Unavailable> {
        if *self == Self::Counters { PerfEvent::CPU_CLOCK.availability() } else { Ok(()) }
    }
}

/// What a GPU's runtime reports of the work that each call has launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceWork {
    /// The time on AMD's GPUs: `roctracer`.
    AmdTime,
    /// A counter of AMD's GPUs: `rocprofiler`.
    AmdCounter,
    /// The time on NVIDIA's GPUs: `cupti`.
    NvidiaTime,
}

impl DeviceWork {
    pub(super) const ALL: [Self; 3] = [Self::AmdTime, Self::AmdCounter, Self::NvidiaTime];
}

impl Component for DeviceWork {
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
        Description::new(name, summary, unit).categories(&[Gpu]).source(Source::Device)
    }

    fn availability(&self) -> Result<(), Unavailable> {
        sensors::gpus().map(drop)
    }
}

/// The time of each Python coroutine from its start to its finish: `coroutine_latency`.
#[derive(Clone, Copy, Debug)]
pub struct CoroutineLatency;

impl Component for CoroutineLatency {
    fn describe(&self) -> Description {
        let summary = "Time of each Python coroutine from its start to its finish";
        Description::new("coroutine_latency", summary, Unit::Nanoseconds)
            .categories(&[Timing])
            .source(Source::Python)
    }

    fn availability(&self) -> Result<(), Unavailable> {
        Ok(())
    }
}

/// What `rocsys instrument --count-work` counts in each function and loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountedWork {
    /// Floating-point operations, also by their precision and their width: `flops`.
    Flops,
    /// The bytes of loads and stores, also apart: `bytes_moved`.
    BytesMoved,
    /// Machine instructions: `instructions`.
    Instructions,
}

impl CountedWork {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Flops, Self::BytesMoved, Self::Instructions];
}

impl Component for CountedWork {
    fn describe(&self) -> Description {
        let (names, what, unit, categories): (&[_], _, _, &[_]) = match self {
            Self::Flops => (
                &[
                    "flops",
                    "flops_single",
                    "flops_double",
                    "flops_scalar",
                    "flops_128",
                    "flops_256",
                    "flops_512",
                ],
                "Floating-point operations",
                Unit::Count,
                &[],
            ),
            Self::BytesMoved => (
                &["bytes_moved", "bytes_loaded", "bytes_stored"],
                "Bytes of loads and stores",
                Unit::Bytes,
                &[Memory],
            ),
            Self::Instructions => (&["instructions"], "Instructions", Unit::Count, &[]),
        };
        let column =
            |(place, &name): (usize, &&str)| Column::new(name, unit, Quantity::Change(place));
        let mut rules = Rules::SUM;
        rules.self_share = true;
        Description::new(names[0], &format!("{what} of each function and loop"), unit)
            .columns(names.iter().enumerate().map(column))
            .categories(categories)
            .rules(rules)
            .source(Source::MachineCode)
    }

    fn availability(&self) -> Result<(), Unavailable> {
        Ok(())
    }
}

/// The memory that each call path has allocated, as `--heap` records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapUse {
    /// What was live when its process held most: `heap_peak`.
    Peak,
    /// What was live at the end: `heap_leaked`.
    Leaked,
    /// All of it: `heap_allocated`.
    Allocated,
    /// What was live on GPUs when its process held most there: `heap_gpu_peak`.
    GpuPeak,
}

impl HeapUse {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::Peak, Self::Leaked, Self::Allocated, Self::GpuPeak];
}

fn of_call_paths(name: &str, summary: &str, unit: Unit) -> Description {
    let mut rules = Rules::SUM;
    rules.self_share = true;
    Description::new(name, summary, unit).rules(rules).source(Source::CallPaths)
}

impl Component for HeapUse {
    fn describe(&self) -> Description {
        let (name, summary) = match self {
            Self::Peak => ("heap_peak", "Bytes that were live at the peak of the heap"),
            Self::Leaked => ("heap_leaked", "Bytes that were live at the end"),
            Self::Allocated => {
                ("heap_allocated", "Bytes that were allocated, whether freed or not")
            }
            Self::GpuPeak => ("heap_gpu_peak", "Bytes that were live on GPUs at their peak"),
        };
        of_call_paths(name, summary, Unit::Bytes).categories(&[Memory])
    }

    fn availability(&self) -> Result<(), Unavailable> {
        Ok(())
    }
}

/// The time and the bytes of each call path's calls on files, as `--io` records them: `file_io`.
#[derive(Clone, Copy, Debug)]
pub struct FileIo;

impl Component for FileIo {
    fn describe(&self) -> Description {
        let columns = [
            ("file_io", Unit::Nanoseconds),
            ("file_read_bytes", Unit::Bytes),
            ("file_written_bytes", Unit::Bytes),
        ];
        let column = |(place, (name, unit))| Column::new(name, unit, Quantity::Change(place));
        of_call_paths("file_io", "Time and bytes of the calls on files", Unit::Nanoseconds)
            .columns(columns.into_iter().enumerate().map(column))
    }

    fn availability(&self) -> Result<(), Unavailable> {
        Ok(())
    }
}

/// A component of upstream that rocsys lacks, and what to use instead.
pub(super) struct Unsupported {
    names: &'static [&'static str],
    summary: &'static str,
    unit: Unit,
    remedy: &'static str,
}

pub(super) const UNSUPPORTED: [Unsupported; 2] = [
    Unsupported {
        names: &["hip_event"],
        summary: "Time between two events of a HIP stream",
        unit: Unit::Nanoseconds,
        remedy: "rocsys puts no events into streams; the roctracer profile has the time on the GPU of each region",
    },
    Unsupported {
        names: &["roctx_marker", "roctx"],
        summary: "Passes regions on to ROCTx",
        unit: Unit::Count,
        remedy: "rocsys passes no regions on; call ROCTx, whose ranges both it and AMD's tools record",
    },
];

impl Component for Unsupported {
    fn describe(&self) -> Description {
        Description::new(self.names[0], self.summary, self.unit)
            .aliases(&self.names[1..])
            .categories(&[Gpu])
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        Err(Unavailable::Absent(self.remedy.into()))
    }
}
