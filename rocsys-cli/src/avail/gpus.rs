//! The table of GPUs.

use std::collections::BTreeMap;

use rocsys_hw::{amd, sensors};

use super::Arguments;
use super::sheet::Sheet;
use crate::terminal;

/// What the sensors and the HSA runtime tell, joined by PCI address.
pub fn devices(arguments: &Arguments) -> Sheet {
    let (sensed, agents, mut rows) =
        (sensors::gpus(), amd::agents(), BTreeMap::<_, [String; 6]>::new());
    for gpu in sensed.iter().flatten() {
        let metrics =
            Vec::from_iter(gpu.metrics().iter().map(|it| format!("{it:?}").to_lowercase()))
                .join(", ");
        let row = rows.entry(gpu.pci_address()).or_default();
        (row[0], row[2], row[5]) =
            (gpu.index().to_string(), gpu.name().into(), format!("{metrics} ({})", gpu.route()));
    }
    for agent in agents.iter().flatten() {
        let row = rows.entry(agent.pci_address.as_str()).or_default();
        (row[2], row[3], row[4]) =
            (agent.name.clone(), agent.architecture.clone(), agent.compute_units.to_string());
    }
    match (&sensed, &agents) {
        (Err(reason), _) if rows.is_empty() => terminal::warn(reason),
        (Ok(gpus), Err(reason)) if gpus.iter().any(|gpu| gpu.route() != sensors::Route::Nvml) => {
            terminal::warn(reason)
        }
        _ => {}
    }
    let has_agents = agents.is_ok();
    let columns = [
        ("GPU", true),
        ("PCI ADDRESS", true),
        ("NAME", true),
        ("ARCHITECTURE", has_agents),
        ("COMPUTE UNITS", has_agents),
        ("SENSORS", true),
    ];
    let rows = rows.into_iter().map(|(address, mut row)| {
        row[1] = address.into();
        row
    });
    Sheet::new(columns, rows, arguments.alphabetical)
}
