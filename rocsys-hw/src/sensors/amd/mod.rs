//! AMD's GPUs. The driver's files say which there are, and each metric comes from ROCm SMI if that
//! gives it and from those files if not.

mod card;
pub mod find;
mod smi;

use card::Card;
use rocsys_core::component::Unavailable;
use smi::{Device, Query};

use super::gpu::{Gpu, Metric, Route, Sensor};

/// The list is empty if the machine has none.
pub fn gpus() -> Result<Vec<Gpu>, Unavailable> {
    let cards = Card::all();
    let Some(first) = cards.first() else { return Ok(Vec::new()) };
    let devices = smi::devices();
    let open = |card: &Card| open(card, devices.iter().find(|one| one.address == card.address));
    let gpus: Vec<_> = cards.iter().filter_map(open).collect();
    if gpus.is_empty() {
        return Err(Unavailable(format!(
            "no sensor of the AMD GPU at {} can be read; see that the amdgpu driver runs it, \
             and that `rocm-smi` shows values",
            first.address
        )));
    }
    Ok(gpus)
}

fn open(card: &Card, device: Option<&Device>) -> Option<Gpu> {
    let mut route = Route::Sysfs;
    let mut best_sensor = |metric| {
        let queries = Query::ALL.into_iter().filter(|query| query.metric() == metric);
        let of_library = queries.filter_map(|query| through_library(card, *device?, query)).next();
        of_library.inspect(|_| route = Route::RocmSmi).or_else(|| card.best_sensor(metric))
    };
    let sensors = Metric::ALL.into_iter().filter_map(&mut best_sensor).collect();
    let name = card.product_name().or_else(|| device?.name()).unwrap_or_else(|| card.model());
    Gpu::new(name, card.address, route, sensors)
}

fn through_library(card: &Card, device: Device, query: Query) -> Option<Sensor> {
    let (metric, name) = (query.metric(), query.sensor());
    // The library reads this file too. Without it, version 5.2 may abort and 7.0 may answer 0.
    let file = card.file(metric, name)?;
    Sensor::probe(metric, name, move || match device.read(query)? {
        // It also answers 0 when the file gives nothing, as while the GPU is being reset.
        0.0 => file.read(),
        value => Some(value),
    })
}
