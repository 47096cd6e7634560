//! AMD's GPUs. The driver's files say which there are, and each metric comes from AMD SMI or ROCm SMI if that
//! gives it and from those files if not.

mod amd_smi;
mod card;
pub mod find;
mod rocm_smi;

use std::path::Path;

use card::Card;
use rocm_smi::Query;
use rocsys_core::component::Unavailable;

use super::gpu::{Gpu, Metric, Route, Sensor};

/// The list is empty if the machine has none.
pub fn gpus() -> Result<Vec<Gpu>, Unavailable> {
    let cards = Card::all();
    let Some(first) = cards.first() else { return Ok(Vec::new()) };
    let library = Library::start();
    let mut opened =
        Vec::from_iter(cards.iter().filter_map(|card| Some((card, library.open(card)?))));
    pair_dies(&mut opened);
    let gpus = Vec::from_iter(opened.into_iter().map(|(_, gpu)| gpu));
    if gpus.is_empty() {
        return Err(Unavailable::Failed(format!(
            "no sensor of the AMD GPU at {} can be read; see that the amdgpu driver runs it, \
             and that `amd-smi` or `rocm-smi` shows values",
            first.address
        )));
    }
    Ok(gpus)
}

/// The second die of a package follows the first, and reports no power or 0.
fn pair_dies(gpus: &mut [(&Card, Gpu)]) {
    let draws = |gpu: &mut Gpu| gpu.read(Metric::Power).is_some_and(|watts| watts > 0.0);
    for index in 1..gpus.len() {
        if let [.., (one, first), (other, second)] = &mut gpus[..=index]
            && one.is_one_of_two_dies()
            && other.is_one_of_two_dies()
            && draws(first)
            && !draws(second)
        {
            first.measure_power_of(second);
        }
    }
}

/// Only one is started, since AMD SMI contains ROCm SMI and they would share its state.
enum Library {
    Amd(&'static [amd_smi::Device]),
    Rocm(&'static [rocm_smi::Device]),
}

impl Library {
    fn start() -> Self {
        // Neither can start without the driver's compute interface.
        if !Path::new("/sys/class/kfd").exists() {
            return Self::Rocm(&[]);
        }
        amd_smi::devices().map_or_else(|| Self::Rocm(rocm_smi::devices()), Self::Amd)
    }

    fn sensor(&self, card: &Card, metric: Metric) -> Option<(Sensor, Route)> {
        match self {
            Self::Amd(devices) => {
                let device = devices.iter().find(|it| it.address == card.address)?;
                Some((device.sensor(metric)?, Route::AmdSmi))
            }
            Self::Rocm(devices) => {
                let device = devices.iter().find(|it| it.address == card.address)?;
                let mut queries = Query::ALL.into_iter().filter(|query| query.metric() == metric);
                Some((
                    queries.find_map(|query| through_rocm_smi(card, *device, query))?,
                    Route::RocmSmi,
                ))
            }
        }
    }

    fn open(&self, card: &Card) -> Option<Gpu> {
        let mut route = Route::Sysfs;
        let mut best_sensor = |metric| match self.sensor(card, metric) {
            Some((sensor, through)) => {
                route = through;
                Some(sensor)
            }
            None => card.best_sensor(metric),
        };
        let sensors = Metric::ALL.into_iter().filter_map(&mut best_sensor).collect();
        let known_name = || match self {
            Self::Amd(_) => None,
            Self::Rocm(devices) => devices.iter().find(|it| it.address == card.address)?.name(),
        };
        let name = card.product_name().or_else(known_name).unwrap_or_else(|| card.model());
        Gpu::new(name, card.address, route, sensors)
    }
}

fn through_rocm_smi(card: &Card, device: rocm_smi::Device, query: Query) -> Option<Sensor> {
    let (metric, name) = (query.metric(), query.sensor());
    // The library reads this file too. Without it, version 5.2 may abort and 7.0 may answer 0.
    let file = card.file(metric, name)?;
    Sensor::probe(metric, name, move || match device.read(query)? {
        // It also answers 0 when the file gives nothing, as while the GPU is being reset.
        0.0 => file.read(),
        value => Some(value),
    })
}
