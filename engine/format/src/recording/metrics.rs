//! Values that were polled. The field numbers are part of the stored format.

use prost::Message;

/// What a [`Series`] measures. Counts, times and energies add up from some start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[allow(missing_docs)]
pub enum Metric {
    /// One that this release does not know.
    Unknown = 0,
    ResidentBytes = 1,
    VirtualBytes = 2,
    PeakResidentBytes = 3,
    ContextSwitches = 4,
    PageFaults = 5,
    UserSeconds = 6,
    KernelSeconds = 7,
    CpuMegahertz = 8,
    GpuBusyPercent = 9,
    GpuBytes = 10,
    GpuWatts = 11,
    GpuCelsius = 12,
    /// Of a domain of RAPL.
    Joules = 13,
    GpuHertz = 14,
    GpuMemoryHertz = 15,
    GpuPcieBytesPerSecond = 16,
    GpuXgmiReadBytesPerSecond = 17,
    GpuXgmiWrittenBytesPerSecond = 18,
    /// The live bytes of a process's heap, and of its blocks on GPUs.
    HeapBytes = 19,
    GpuHeapBytes = 20,
}

/// One metric of one process, CPU or device.
#[derive(Clone, PartialEq, Message)]
pub struct Series {
    /// What it measures.
    #[prost(enumeration = "Metric", tag = "1")]
    pub metric: i32,
    /// The id of the process, or the number of the CPU or device.
    #[prost(uint32, tag = "2")]
    pub subject: u32,
    /// The name of the device.
    #[prost(string, tag = "3")]
    pub name: String,
    /// Where the device is, and how it was read.
    #[prost(string, tag = "4")]
    pub source: String,
    /// For power and energy: the shortest time of which the sensor can tell anything.
    #[prost(uint64, tag = "5")]
    pub resolution_ns: u64,
    /// For energy: whether another series counts the same.
    #[prost(bool, tag = "6")]
    pub overlaps: bool,
    /// For a GPU's power: the PCI address of another GPU whose power it includes.
    #[prost(string, optional, tag = "7")]
    pub second_die: Option<String>,
}

/// More readings. The three columns have one entry for each.
#[derive(Clone, PartialEq, Message)]
pub struct Metrics {
    /// New series. They are numbered from 0, in the order in which the recording defines them.
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<Series>,
    /// The number of the series.
    #[prost(uint32, repeated, tag = "2")]
    pub numbers: Vec<u32>,
    /// The time after the reading before it in this record, or else after 0.
    #[prost(sint64, repeated, tag = "3")]
    pub delays_ns: Vec<i64>,
    /// The value.
    #[prost(double, repeated, tag = "4")]
    pub values: Vec<f64>,
}

impl Metrics {
    /// The series, the time and the value of each reading.
    pub fn readings(&self) -> impl Iterator<Item = (usize, u64, f64)> {
        let times = self.delays_ns.iter().scan(0_u64, |time_ns, &delay_ns| {
            *time_ns = time_ns.wrapping_add_signed(delay_ns);
            Some(*time_ns)
        });
        (self.numbers.iter().zip(times).zip(&self.values))
            .map(|((&number, time_ns), &value)| (number as usize, time_ns, value))
    }
}
