//! NVIDIA's GPUs, through NVML.

mod declarations;
mod nvml;

use std::path::Path;

use nvml::Device;
use rocsys_core::component::Unavailable;

use super::gpu::{Gpu, Metric, Route, Sensor};
use super::{loader, quiet};

/// Any of these shows that there is a driver. The last is that of WSL.
const DRIVER_FILES: [&str; 3] = ["/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg"];

type Query = fn(Device) -> Option<f64>;

/// Of two for one metric, the first is better.
const QUERIES: [(Metric, &str, Query); 7] = [
    (Metric::Busy, "gpu", Device::busy),
    (Metric::Memory, "vram", Device::allocated_memory),
    (Metric::Memory, "vram", Device::allocated_and_reserved_memory),
    (Metric::Power, Sensor::INSTANT, Device::instant_power),
    (Metric::Power, Sensor::AVERAGE, Device::average_power),
    (Metric::Temperature, "die", Device::temperature),
    (Metric::Temperature, "die", Device::temperature_from_an_old_driver),
];

/// The list is empty if the machine has no driver, and the user has supplied no NVML either.
pub fn gpus() -> Result<Vec<Gpu>, Unavailable> {
    let has_driver = DRIVER_FILES.iter().any(|file| Path::new(file).exists());
    let has_library = |directory: &Path| directory.join(nvml::SONAME).exists();
    if !has_driver && !loader::listed_directories().iter().any(|path| has_library(path)) {
        return Ok(Vec::new());
    }
    let gpus: Vec<_> = nvml::devices()?.iter().filter_map(open).collect();
    if gpus.is_empty() {
        return Err(Unavailable::Absent(
            "NVML shows no NVIDIA GPU that can be read; ask the batch system or the container \
             for one, and see that `nvidia-smi` shows values"
                .into(),
        ));
    }
    Ok(gpus)
}

fn open(found: &nvml::Found) -> Option<Gpu> {
    let device = found.device;
    let best_sensor = |wanted| {
        QUERIES.into_iter().filter(|&(metric, ..)| metric == wanted).find_map(|(_, name, query)| {
            Sensor::probe(wanted, name, move || quiet::run(move || query(device))?)
        })
    };
    let sensors = Metric::ALL.into_iter().filter_map(best_sensor).collect();
    Gpu::new(found.name.clone(), found.address, Route::Nvml, sensors)
}
