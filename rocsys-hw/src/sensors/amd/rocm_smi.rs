//! Calls to ROCm SMI.

use std::sync::OnceLock;

use rocm_smi_lib_sys as sys;

use super::{card, find};
use crate::sensors::gpu::{Metric, Sensor};
use crate::sensors::pci::PciAddress;
use crate::sensors::{loader, quiet};

#[derive(Clone, Copy, Debug)]
pub enum Query {
    Busy,
    Memory,
    InstantPower,
    AveragePower,
    JunctionTemperature,
    EdgeTemperature,
}

impl Query {
    /// Of two for one metric, the first is better.
    pub const ALL: [Self; 6] = [
        Self::Busy,
        Self::Memory,
        Self::InstantPower,
        Self::AveragePower,
        Self::JunctionTemperature,
        Self::EdgeTemperature,
    ];

    pub fn metric(self) -> Metric {
        match self {
            Self::Busy => Metric::Busy,
            Self::Memory => Metric::Memory,
            Self::InstantPower | Self::AveragePower => Metric::Power,
            Self::JunctionTemperature | Self::EdgeTemperature => Metric::Temperature,
        }
    }

    pub fn sensor(self) -> &'static str {
        match self {
            Self::Busy => "gpu",
            Self::Memory => "vram",
            Self::InstantPower => Sensor::INSTANT,
            Self::AveragePower => Sensor::AVERAGE,
            Self::JunctionTemperature => "junction",
            Self::EdgeTemperature => "edge",
        }
    }
}

/// A GPU, or a partition of one, as the library knows it.
#[derive(Clone, Copy)]
pub struct Device {
    pub address: PciAddress,
    library: &'static sys::RocmSmi,
    index: u32,
}

/// There are none if the library is missing or does not start.
pub fn devices() -> &'static [Device] {
    static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();
    DEVICES.get_or_init(|| quiet::run_and_flush(start).flatten().unwrap_or_default())
}

fn start() -> Option<Vec<Device>> {
    // Other processes can hold the usual locks for ever, and reading needs none. Versions that
    // do not know this flag ignore it.
    const FLAGS: u64 = sys::RSMI_INIT_FLAG_THRAD_ONLY_MUTEX;
    let loaded = find::candidates("librocm_smi64.so").find_map(|path| loader::load(&path))?;
    // SAFETY: these functions have had the same signatures in every version that has them.
    let library = &*Box::leak(Box::new(unsafe { sys::RocmSmi::from_library(loaded) }.ok()?));
    let init = library.rsmi_init.as_ref().ok()?;
    let shut_down = *library.rsmi_shut_down.as_ref().ok()?;
    let count = library.rsmi_num_monitor_devices.as_ref().ok()?;
    let pci_id = library.rsmi_dev_pci_id_get.as_ref().ok()?;
    // SAFETY: it has no conditions.
    (unsafe { init(FLAGS) } == sys::RSMI_STATUS_SUCCESS).then_some(())?;
    // SAFETY: it was started once, and refuses any later query.
    quiet::at_exit(move || _ = unsafe { shut_down() });
    // SAFETY: the library is started, and the pointer is valid.
    let count = answer(|out| unsafe { count(out) })?;
    let device = |index| {
        // SAFETY: as above.
        let id = answer(|out| unsafe { pci_id(index, out) })?;
        Some(Device { address: PciAddress::of_smi(id), library, index })
    };
    Some((0..count).filter_map(device).collect())
}

fn answer<T: Default>(call: impl FnOnce(&mut T) -> sys::rsmi_status_t) -> Option<T> {
    let mut value = T::default();
    (call(&mut value) == sys::RSMI_STATUS_SUCCESS).then_some(value)
}

impl Device {
    pub fn name(self) -> Option<String> {
        let get = *self.library.rsmi_dev_name_get.as_ref().ok()?;
        let name = quiet::run(move || {
            let mut name = [0_u8; 256];
            // SAFETY: the buffer is longer than the library is told.
            let status = unsafe { get(self.index, name.as_mut_ptr().cast(), name.len() - 1) };
            loader::text(&name).filter(|_| status == sys::RSMI_STATUS_SUCCESS)
        });
        // It gives the id of a device that it has no name for.
        name?.filter(|name| !name.starts_with("0x"))
    }

    pub fn read(self, query: Query) -> Option<f64> {
        quiet::run(move || self.ask(query))?.map(|raw| card::convert(query.metric(), raw))
    }

    fn ask(self, query: Query) -> Option<f64> {
        let Self { library, index, .. } = self;
        match query {
            Query::Busy => {
                let get = library.rsmi_dev_busy_percent_get.as_ref().ok()?;
                // SAFETY: the library is started, and the pointer is valid.
                answer(|out| unsafe { get(index, out) }).map(f64::from)
            }
            Query::Memory => {
                let get = library.rsmi_dev_memory_usage_get.as_ref().ok()?;
                // SAFETY: as above.
                let bytes = answer(|out| unsafe { get(index, sys::RSMI_MEM_TYPE_VRAM, out) })?;
                Some(bytes as f64)
            }
            Query::InstantPower => {
                let get = library.rsmi_dev_power_get.as_ref().ok()?;
                // SAFETY: as above.
                let (power, kind) = answer(|(power, kind)| unsafe { get(index, power, kind) })?;
                (kind == sys::RSMI_CURRENT_POWER).then_some(power as f64)
            }
            Query::AveragePower => {
                let get = library.rsmi_dev_power_ave_get.as_ref().ok()?;
                // SAFETY: as above.
                answer(|out| unsafe { get(index, 0, out) }).map(|power| power as f64)
            }
            Query::JunctionTemperature => self.temperature(sys::RSMI_TEMP_TYPE_JUNCTION),
            Query::EdgeTemperature => self.temperature(sys::RSMI_TEMP_TYPE_EDGE),
        }
    }

    fn temperature(self, sensor: u32) -> Option<f64> {
        let get = self.library.rsmi_dev_temp_metric_get.as_ref().ok()?;
        // SAFETY: the library is started, and the pointer is valid.
        let value = answer(|out| unsafe { get(self.index, sensor, sys::RSMI_TEMP_CURRENT, out) })?;
        Some(value as f64)
    }
}
