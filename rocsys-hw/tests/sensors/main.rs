//! The sensors on made-up machines: real ROCm SMI libraries read a fake sysfs, and NVML is a mock.

mod amd;
mod energy;
mod machine;
mod nvidia;

use rocsys_hw::sensors::{Gpu, Metric};

const GIB: f64 = (1_u64 << 30) as f64;

/// What both vendors report.
const COMMON: [Metric; 4] = [Metric::Busy, Metric::Memory, Metric::Power, Metric::Temperature];

fn readings(gpu: &mut Gpu) -> [Option<f64>; 4] {
    COMMON.map(|metric| gpu.read(metric))
}
