//! The PMUs that the kernel lists, with the layouts of their events.

use std::path::{Path, PathBuf};

use rocsys_text::nearest;

use crate::perf::{PerfEvent, RAW};
use crate::sensors::sysfs;

const DEVICES: &str = "/sys/bus/event_source/devices";
/// What perf calls the PMU of the cores, whatever its name is.
pub const CORE: &str = "cpu";
const CONFIGS: [&str; 3] = ["config", "config1", "config2"];

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    pub kind: u32,
    pub is_core: bool,
    /// For one that belongs to whole sockets: a CPU of each.
    pub cpus: Option<Vec<usize>>,
    directory: PathBuf,
    /// The fields of its events, if it has no directory.
    formats: &'static [(&'static str, &'static str)],
}

/// An event that a PMU has a name for.
pub struct Alias {
    pub terms: String,
    pub scale: f64,
    pub unit: String,
}

/// The numbers of a list such as `0-3,8`.
fn listed(text: &str) -> Option<Vec<usize>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse::<u16>().ok()?.into())
    };
    Some(text.split(',').map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

fn number(text: &str) -> Option<u64> {
    match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

impl Pmu {
    pub fn all() -> Vec<Self> {
        let open = |directory: PathBuf| {
            let name = sysfs::name(&directory).to_owned();
            Some(Self {
                kind: sysfs::line(&directory.join("type"))?.parse().ok()?,
                is_core: name == CORE || directory.join("cpus").exists(),
                cpus: sysfs::line(&directory.join("cpumask")).and_then(|it| listed(&it)),
                formats: &[],
                name,
                directory,
            })
        };
        sysfs::entries(Path::new(DEVICES), "").into_iter().filter_map(open).collect()
    }

    /// That of cores which this machine does not show.
    pub fn of_cores(formats: &'static [(&'static str, &'static str)]) -> Self {
        let directory = Path::new(DEVICES).join("none");
        Self { name: CORE.into(), kind: RAW, is_core: true, cpus: None, directory, formats }
    }

    /// Whether it has this name. `imc` and `uncore_imc` stand for every `uncore_imc_N`.
    pub fn is_called(&self, name: &str) -> bool {
        let stem = self.name.trim_end_matches(|it: char| it.is_ascii_digit()).strip_suffix('_');
        let names =
            [Some(self.name.as_str()), stem.filter(|_| !self.is_core)].into_iter().flatten();
        let mut names = names.flat_map(|it| [it, it.trim_start_matches("uncore_")]);
        names.any(|it| it.eq_ignore_ascii_case(name))
    }

    fn files(&self, directory: &str) -> Vec<String> {
        let paths = sysfs::entries(&self.directory.join(directory), "");
        paths
            .iter()
            .map(|path| sysfs::name(path).to_owned())
            .filter(|it| !it.contains('.'))
            .collect()
    }

    pub fn aliases(&self) -> Vec<String> {
        self.files("events")
    }

    pub fn alias(&self, name: &str) -> Option<Alias> {
        let name = self.aliases().into_iter().find(|it| it.eq_ignore_ascii_case(name))?;
        let line = |ending| sysfs::line(&self.directory.join(format!("events/{name}{ending}")));
        let scale = line(".scale").and_then(|it| it.parse().ok()).unwrap_or(1.0);
        Some(Alias { terms: line("")?, scale, unit: line(".unit").unwrap_or_default() })
    }

    /// The config that holds a field, and the field's bits from the lowest.
    fn field(&self, name: &str) -> Result<(usize, Vec<usize>), String> {
        let (mut fields, name) = (self.files("format"), name.to_ascii_lowercase());
        let layout = match self.formats.iter().find(|it| it.0 == name) {
            Some(format) => Some(format.1.to_owned()),
            None if CONFIGS.contains(&&*name) => Some(format!("{name}:0-63")),
            None if fields.contains(&name) => {
                sysfs::line(&self.directory.join("format").join(&name))
            }
            None => None,
        };
        let parsed = layout.and_then(|layout| {
            let (config, bits) = layout.split_once(':')?;
            let bits = listed(bits).filter(|bits| bits.iter().all(|&bit| bit < 64))?;
            Some((CONFIGS.iter().position(|it| *it == config)?, bits))
        });
        parsed.ok_or_else(|| {
            fields.extend(self.formats.iter().map(|it| it.0.to_owned()).chain(self.aliases()));
            let nearest = nearest(&name, fields).join(", ");
            format!("{} has no field or event '{name}'; the nearest are {nearest}", self.name)
        })
    }

    /// Encodes terms such as `event=0xc7,umask=1,edge`. An error says what is wrong with them.
    pub fn encode(&self, terms: &str) -> Result<PerfEvent, String> {
        let mut configs = [0_u64; 3];
        for term in terms.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let (name, value) = term.split_once('=').unwrap_or((term, "1"));
            // perf prints these among the terms, and they are no part of the encoding.
            if ["name", "period"].contains(&name) {
                continue;
            }
            let (config, bits) = self.field(name)?;
            let fits = |value: &u64| value.checked_shr(bits.len() as u32).is_none_or(|it| it == 0);
            let value = number(value).filter(fits).ok_or_else(|| {
                format!("'{name}' takes a number of {} bits, but is '{value}'", bits.len())
            })?;
            for (place, bit) in bits.into_iter().enumerate() {
                configs[config] = configs[config] & !(1 << bit) | (value >> place & 1) << bit;
            }
        }
        let [config, more @ ..] = configs;
        Ok(PerfEvent { more, ..PerfEvent::new(self.kind, config) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_may_lie_in_pieces_and_must_hold_its_value() {
        let pmu = Pmu::of_cores(&[("event", "config:0-7,32-35"), ("edge", "config:18")]);
        let event = pmu.encode("Event=0x1A0, edge,config1=7,period=9").unwrap();
        assert_eq!((event.config, event.more), (0x1_0004_00a0, [7, 0]));
        assert!(pmu.encode("event=0x1000").unwrap_err().contains("12 bits"));
        assert!(pmu.encode("evnt=1").unwrap_err().contains("nearest are event"));
    }
}
