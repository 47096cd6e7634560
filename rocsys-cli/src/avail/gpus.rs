//! The table of GPUs.

use std::collections::BTreeMap;

use rocsys_hw::{amd, sensors};

use super::Arguments;
use super::sheet::Sheet;
use crate::{Error, terminal};

/// The parts of ROCm that are traced, each with its operations. The runtimes name their own calls.
pub const DOMAINS: [(&str, &str); 6] = [
    ("hip_runtime_api", "hip*"),
    ("hsa_api", "hsa_*"),
    ("marker_api", "roctxMarkA roctxRangePushA roctxRangePop roctxRangeStartA roctxRangeStop"),
    ("rccl_api", "nccl*"),
    ("kernel_dispatch", "KERNEL_DISPATCH"),
    ("memory_copy", "HOST_TO_DEVICE DEVICE_TO_HOST DEVICE_TO_DEVICE HOST_TO_HOST"),
];

/// Those of the domains that `words` name.
pub fn operations(words: &str) -> Result<Vec<&'static str>, Error> {
    let mut settings = rocsys_config::Settings::default();
    settings.set("rocm_domains", words)?;
    Ok(DOMAINS
        .iter()
        .filter(|it| settings.gpu.domains.has(it.0))
        .flat_map(|it| it.1.split(' '))
        .collect())
}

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
