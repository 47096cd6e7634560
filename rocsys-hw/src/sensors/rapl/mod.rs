//! The processors' energy counters (RAPL), through the kernel's powercap files.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocsys_core::component::Unavailable;

use super::sysfs::{self, NumberFile};

/// Two ways to the same counters, of which only one is used. AMD's processors have the first too.
const INTERFACES: [&str; 2] = ["intel-rapl:", "intel-rapl-mmio:"];

/// One RAPL domain, from [`energy_counters`](super::energy_counters).
#[derive(Debug)]
pub struct EnergyCounter {
    name: String,
    adds_to_total: bool,
    file: NumberFile,
    /// These three are in microjoules.
    range: u64,
    latest: u64,
    total: u64,
}

impl EnergyCounter {
    /// A name that no other has, such as `package-0`, `package-0 dram` or `psys`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it belongs in a sum that counts nothing twice. Packages and their memory do. `core`
    /// and `uncore` are part of a package, and `psys` contains all, so it counts only without them.
    pub fn adds_to_total(&self) -> bool {
        self.adds_to_total
    }

    /// How long a region must last for the counter to say anything about it.
    pub fn resolution(&self) -> Duration {
        // The processor updates it about this often.
        Duration::from_millis(1)
    }

    /// The energy since it was opened. A failed reading loses none: the next one makes up for it.
    ///
    /// The counter can wrap around within minutes, and two turns look like one. So read it at least
    /// once a minute.
    pub fn joules(&mut self) -> Option<f64> {
        let now = self.file.read().filter(|&now: &u64| now <= self.range)?;
        let step = now.checked_sub(self.latest).unwrap_or_else(|| self.range - self.latest + now);
        (self.latest, self.total) = (now, self.total.saturating_add(step));
        Some(self.total as f64 / 1e6)
    }

    fn open(zone: &Path) -> io::Result<Self> {
        let file = NumberFile::open(&zone.join("energy_uj"))?;
        let range = NumberFile::open(&zone.join("max_energy_range_uj"))?.read();
        let described = || {
            let (range, own) = (range?, sysfs::line(&zone.join("name"))?);
            let latest = file.read().filter(|&latest| latest <= range)?;
            let adds_to_total = own.starts_with("package") || own == "dram";
            let name = match parent(zone) {
                Some(parent) => format!("{} {own}", sysfs::line(&parent.join("name"))?),
                None => own,
            };
            Some(Self { name, adds_to_total, file, range, latest, total: 0 })
        };
        described().ok_or_else(|| io::Error::other("it holds no valid count"))
    }
}

/// `intel-rapl:1:0` is within `intel-rapl:1`.
fn parent(zone: &Path) -> Option<PathBuf> {
    let (parent, _) = sysfs::name(zone).rsplit_once(':')?;
    parent.contains(':').then(|| zone.with_file_name(parent))
}

fn zones(powercap: &Path, interface: &str) -> Vec<PathBuf> {
    let mut zones = sysfs::entries(powercap, interface);
    zones.sort_by_cached_key(|zone| -> Vec<u32> {
        sysfs::name(zone).split(':').filter_map(|part| u32::from_str_radix(part, 16).ok()).collect()
    });
    zones
}

pub fn counters(powercap: &Path) -> Result<Vec<EnergyCounter>, Unavailable> {
    let mut failure = None;
    for interface in INTERFACES {
        let mut counters = Vec::<EnergyCounter>::new();
        for zone in zones(powercap, interface) {
            match EnergyCounter::open(&zone) {
                Ok(mut counter) => {
                    if counters.iter().any(|earlier| earlier.name == counter.name) {
                        counter.name = format!("{} ({})", counter.name, sysfs::name(&zone));
                    }
                    counters.push(counter);
                }
                Err(error) => failure = failure.or(Some((zone, error))),
            }
        }
        if !counters.iter().any(EnergyCounter::adds_to_total) {
            counters.iter_mut().for_each(|one| one.adds_to_total = one.name.starts_with("psys"));
        }
        if !counters.is_empty() {
            return Ok(counters);
        }
    }
    Err(explain(powercap, failure))
}

fn explain(powercap: &Path, failure: Option<(PathBuf, io::Error)>) -> Unavailable {
    let powercap = powercap.display();
    match failure {
        None => Unavailable::Absent(format!(
            "there are no RAPL energy counters in {powercap}; load the intel_rapl_msr module, \
             or run outside a virtual machine or container that hides them"
        )),
        Some((_, error)) if error.kind() == io::ErrorKind::PermissionDenied => {
            Unavailable::Refused(format!(
                "only root may read the RAPL energy counters; ask for read access to \
             {powercap}/intel-rapl:*/energy_uj, or run as root"
            ))
        }
        Some((zone, error)) => Unavailable::Failed(format!(
            "the RAPL energy counter {} cannot be read ({error}); see what `dmesg` says of RAPL",
            zone.display()
        )),
    }
}

#[cfg(test)]
mod tests;
