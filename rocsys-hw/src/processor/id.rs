//! Which processor this is, in perf's notation.

use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::io::{BufRead, BufReader};

const ARM: &str = "Arm";

/// On Arm, the family is the implementer, and the model is the part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Id {
    vendor: String,
    family: u32,
    model: u32,
}

fn hexadecimal(text: &str) -> Option<u32> {
    u32::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

impl Id {
    /// That of the first processor.
    pub fn of_machine() -> Option<Self> {
        let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
        let lines = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let value = |key: &str| {
            let mut pairs = lines.iter().filter_map(|line| line.split_once(':'));
            pairs.find(|it| it.0.trim() == key).map(|it| it.1.trim())
        };
        let (vendor, family, model) = match value("vendor_id") {
            Some(vendor) => {
                (vendor, value("cpu family")?.parse().ok()?, value("model")?.parse().ok()?)
            }
            None => {
                (ARM, hexadecimal(value("CPU implementer")?)?, hexadecimal(value("CPU part")?)?)
            }
        };
        Some(Self { vendor: vendor.into(), family, model })
    }

    /// Reads `GenuineIntel-6-8F`, with or without a stepping, or the value of Arm's `MIDR_EL1`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(register) = text.strip_prefix("0x").and_then(hexadecimal) {
            return Some(Self {
                vendor: ARM.into(),
                family: register >> 24,
                model: register >> 4 & 0xfff,
            });
        }
        let mut parts = text.split('-');
        let (vendor, family) = (parts.next()?.into(), parts.next()?.parse().ok()?);
        Some(Self { vendor, family, model: hexadecimal(parts.next()?)? })
    }

    /// The first and the last of `AuthenticAMD-25-10..1F`, or of a single one.
    pub fn parse_range(text: &str) -> Option<[Self; 2]> {
        let (first, last) = text.split_once("..").map_or((text, None), |it| (it.0, Some(it.1)));
        let first = Self::parse(first)?;
        let model = last.map_or(Some(first.model), hexadecimal)?;
        Some([first.clone(), Self { model, ..first }])
    }

    pub fn is_within(&self, [first, last]: &[Self; 2]) -> bool {
        self.vendor.eq_ignore_ascii_case(&first.vendor)
            && self.family == first.family
            && (first.model..=last.model).contains(&self.model)
    }

    /// The `format` directory of the PMU of such cores, as Linux has it.
    pub fn formats(&self) -> &'static [(&'static str, &'static str)] {
        const OF_INTEL: [(&str, &str); 10] = [
            ("event", "config:0-7"),
            ("umask", "config:8-15"),
            ("edge", "config:18"),
            ("pc", "config:19"),
            ("any", "config:21"),
            ("inv", "config:23"),
            ("cmask", "config:24-31"),
            ("offcore_rsp", "config1:0-63"),
            ("ldlat", "config1:0-15"),
            ("frontend", "config1:0-23"),
        ];
        const OF_AMD: [(&str, &str); 5] = [
            ("event", "config:0-7,32-35"),
            ("umask", "config:8-15"),
            ("edge", "config:18"),
            ("inv", "config:23"),
            ("cmask", "config:24-31"),
        ];
        match self.vendor.to_ascii_lowercase().as_str() {
            "genuineintel" => &OF_INTEL,
            "arm" => &[("event", "config:0-15")],
            _ => &OF_AMD,
        }
    }

    /// The value of perf's variable `PERF_CPUID`, which wants a stepping.
    pub fn for_perf(&self) -> String {
        format!("{self}-0")
    }
}

impl Display for Id {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}-{:X}", self.vendor, self.family, self.model)
    }
}
