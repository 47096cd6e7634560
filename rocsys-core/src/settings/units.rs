//! The units in which values are shown.

use std::fmt::{self, Display, Formatter};

use super::Settings;
use super::value::{Value, word};
use crate::component::Unit;

macro_rules! units {
    (#[doc = $doc:literal] $type:ident, $expected:literal, $($name:literal $(| $alias:literal)* = $size:expr,)*) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $type {
            name: &'static str,
            size: u64,
        }

        impl Display for $type {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                formatter.pad(self.name)
            }
        }

        impl Value for $type {
            const EXPECTED: &'static str = $expected;

            fn parse(text: &str) -> Option<Self> {
                let text = word(text);
                $(if [$name $(, $alias)*].iter().any(|name| name.eq_ignore_ascii_case(&text)) {
                    return Some(Self { name: $name, size: $size });
                })*
                None
            }
        }
    };
}

units! {
    /// A unit in which times are shown.
    TimeUnit, "nsec, usec, msec, sec, min or hr",
    "nsec" | "ns" = 1,
    "usec" | "us" = 1_000,
    "msec" | "ms" = 1_000_000,
    "sec" | "s" = 1_000_000_000,
    "min" = 60_000_000_000,
    "hr" = 3_600_000_000_000,
}

units! {
    /// A unit in which sizes are shown.
    MemoryUnit, "B, KB, MB, GB, TB, KiB, MiB, GiB or TiB",
    "B" | "byte" | "bytes" = 1,
    "KB" = 1_000,
    "MB" = 1_000_000,
    "GB" = 1_000_000_000,
    "TB" = 1_000_000_000_000,
    "KiB" = 1 << 10,
    "MiB" = 1 << 20,
    "GiB" = 1 << 30,
    "TiB" = 1 << 40,
}

/// How the values of some [`Unit`] are shown.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShownUnit {
    /// Its name in tables, which is empty for plain numbers.
    pub name: String,
    /// What a value is divided by.
    pub size: u64,
    /// The decimals of a value.
    pub precision: usize,
    /// Its least width.
    pub width: usize,
    /// Whether it has an exponent.
    pub is_scientific: bool,
}

impl Settings {
    /// How values of this unit are shown.
    pub fn shown(&self, unit: Unit) -> ShownUnit {
        let (time, memory) = (self.timing_units, self.memory_units);
        let (name, size, precision) = match unit {
            Unit::Nanoseconds => (time.name.into(), time.size, self.timing_precision),
            Unit::Bytes => (memory.name.into(), memory.size, self.memory_precision),
            Unit::BytesPerSecond => (format!("{memory}/sec"), memory.size, self.memory_precision),
            Unit::Count => (String::new(), 1, 0),
            Unit::Ratio => (String::new(), 1, 3),
            Unit::Percent => ("%".into(), 1, 1),
            Unit::PerSecond => ("/sec".into(), 1, 0),
            Unit::Date => ("UTC".into(), 1_000_000_000, 6),
            Unit::Watts => ("watts".into(), 1, 1),
            Unit::Joules => ("joules".into(), 1, 6),
            Unit::Celsius => ("degC".into(), 1, 1),
        };
        /// More would only fill the table with blanks and zeros.
        const MOST: i32 = 64;
        let (own_precision, own_width, is_scientific) = match unit {
            Unit::Nanoseconds => ("timing_precision", self.timing_width, self.timing_scientific),
            Unit::Bytes | Unit::BytesPerSecond => {
                ("memory_precision", self.memory_width, self.memory_scientific)
            }
            _ => ("", -1, false),
        };
        let general = usize::try_from(self.precision.min(MOST))
            .ok()
            .filter(|_| !self.given.contains_key(own_precision));
        let width = if own_width < 0 { self.width } else { own_width }.clamp(0, MOST) as usize;
        ShownUnit {
            name,
            size,
            precision: general.unwrap_or(precision.into()),
            width,
            is_scientific: is_scientific || self.scientific,
        }
    }
}
