//! The files in which the amdgpu driver shows a GPU.

use std::path::{Path, PathBuf};

use rocsys_sort::DynSort;

use crate::sensors::gpu::{Metric, Sensor};
use crate::sensors::pci::PciAddress;
use crate::sensors::sysfs::{self, NumberFile};

const AMD: &str = "0x1002";

pub struct Card {
    pub address: PciAddress,
    directory: PathBuf,
}

/// The file of one sensor.
pub struct SensorFile {
    file: NumberFile,
    metric: Metric,
}

/// From what the driver gives, and ROCm SMI passes on, to the metric's unit.
pub fn convert(metric: Metric, raw: f64) -> f64 {
    match metric {
        Metric::Power => raw / 1e6,
        Metric::Temperature => raw / 1e3,
        _ => raw,
    }
}

impl SensorFile {
    pub fn read(&self) -> Option<f64> {
        self.file.read::<i64>().map(|raw| convert(self.metric, raw as f64))
    }
}

impl Card {
    /// By address. Connectors and the partitions of an MI300 are no PCI devices, and are left out.
    pub fn all() -> Vec<Self> {
        let entries = sysfs::entries(Path::new("/sys/class/drm"), "card");
        let mut cards: Vec<_> = entries.iter().filter_map(|entry| Self::at(entry)).collect();
        cards.dyn_sort_by_key(|card| card.address);
        cards.dedup_by_key(|card| card.address);
        cards
    }

    fn at(entry: &Path) -> Option<Self> {
        let directory = entry.join("device").canonicalize().ok()?;
        let address = PciAddress::parse(sysfs::name(&directory))?;
        (sysfs::line(&directory.join("vendor"))? == AMD).then_some(Self { address, directory })
    }

    /// Only cards for servers have one.
    pub fn product_name(&self) -> Option<String> {
        sysfs::line(&self.directory.join("product_name"))
    }

    /// A name made of the PCI device id.
    pub fn model(&self) -> String {
        sysfs::line(&self.directory.join("device"))
            .map_or("AMD GPU".into(), |id| format!("AMD GPU {id}"))
    }

    /// An MI250 or MI250X has two dies, which are a GPU each.
    pub fn is_one_of_two_dies(&self) -> bool {
        matches!(sysfs::line(&self.directory.join("device")).as_deref(), Some("0x7408" | "0x740c"))
    }

    pub fn best_sensor(&self, metric: Metric) -> Option<Sensor> {
        let names: &[_] = match metric {
            Metric::Busy => &["gpu"],
            // An MI300A has only the host's memory.
            Metric::Memory => &["vram", "gtt"],
            Metric::Power => &[Sensor::INSTANT, Sensor::AVERAGE],
            Metric::Temperature => &["junction", "edge"],
            Metric::Clock => &["sclk"],
            Metric::MemoryClock => &["mclk"],
            Metric::PcieTraffic | Metric::XgmiReads | Metric::XgmiWrites => &[],
        };
        names.iter().find_map(|name| {
            let file = self.file(metric, name)?;
            Sensor::probe(metric, name, move || file.read())
        })
    }

    pub fn file(&self, metric: Metric, sensor: &str) -> Option<SensorFile> {
        let path = match (metric, sensor) {
            (Metric::Busy, _) => self.directory.join("gpu_busy_percent"),
            (Metric::Memory, kind) => self.directory.join(format!("mem_info_{kind}_used")),
            (Metric::Power, Sensor::INSTANT) => self.monitor()?.join("power1_input"),
            (Metric::Power, _) => self.monitor()?.join("power1_average"),
            (Metric::Temperature, label) => self.thermometer(label)?,
            (Metric::Clock, _) => self.monitor()?.join("freq1_input"),
            (Metric::MemoryClock, _) => self.monitor()?.join("freq2_input"),
            (Metric::PcieTraffic | Metric::XgmiReads | Metric::XgmiWrites, _) => return None,
        };
        Some(SensorFile { file: NumberFile::open(&path).ok()?, metric })
    }

    fn monitor(&self) -> Option<PathBuf> {
        let mut monitors = sysfs::entries(&self.directory.join("hwmon"), "hwmon").into_iter();
        monitors.find(|path| sysfs::line(&path.join("name")).is_some_and(|name| name == "amdgpu"))
    }

    fn thermometer(&self, label: &str) -> Option<PathBuf> {
        let monitor = self.monitor()?;
        let has_label = |channel: &u8| {
            match sysfs::line(&monitor.join(format!("temp{channel}_label"))) {
                Some(written) => written == label,
                // Old kernels have one channel and no labels.
                None => (*channel, label) == (1, "edge"),
            }
        };
        (1..=3).find(has_label).map(|channel| monitor.join(format!("temp{channel}_input")))
    }
}
