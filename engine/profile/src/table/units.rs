//! The units in which values are shown.

use rocsys_config::{Explicit, TableOptions};

use crate::description::Unit;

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

impl ShownUnit {
    /// How values of this unit are shown.
    pub fn of(unit: Unit, options: &TableOptions) -> Self {
        /// More would only fill the table with blanks and zeros.
        const MOST: i32 = 64;
        let (time, memory) = (options.time_unit, options.memory_unit);
        let (name, size, precision) = match unit {
            Unit::Nanoseconds => (time.name.into(), time.size, 0),
            Unit::Bytes => (memory.name.into(), memory.size, 0),
            Unit::BytesPerSecond => (format!("{memory}/sec"), memory.size, 0),
            Unit::Count => (String::new(), 1, 0),
            Unit::Ratio => (String::new(), 1, 3),
            Unit::Percent => ("%".into(), 1, 1),
            Unit::PerSecond => ("/sec".into(), 1, 0),
            Unit::FlopsPerSecond => ("MFLOP/s".into(), 1_000_000, 3),
            Unit::Hertz => ("MHz".into(), 1_000_000, 1),
            Unit::Date => ("UTC".into(), 1_000_000_000, 6),
            Unit::Watts => ("watts".into(), 1, 1),
            Unit::Joules => ("joules".into(), 1, 6),
            Unit::Celsius => ("degC".into(), 1, 1),
        };
        let (own, width, is_scientific) = match unit {
            Unit::Nanoseconds => {
                (options.time_precision, options.time_width, options.time_scientific)
            }
            Unit::Bytes | Unit::BytesPerSecond => {
                (options.memory_precision, options.memory_width, options.memory_scientific)
            }
            _ => (Explicit { value: precision, is_given: false }, -1, false),
        };
        let general = usize::try_from(options.precision.min(MOST)).ok().filter(|_| !own.is_given);
        Self {
            name,
            size,
            precision: general.unwrap_or(own.value.into()),
            width: if width < 0 { options.width } else { width }.clamp(0, MOST) as usize,
            is_scientific: is_scientific || options.scientific,
        }
    }
}
