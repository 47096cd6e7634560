//! The lines that give formulas their names.

use crate::description::Unit;
use crate::formula::{Error, TIME};

/// A line `NAME = EXPRESSION` or `NAME [UNIT] = EXPRESSION`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Definition {
    /// That of the metric.
    pub name: String,
    /// A plain number, unless the line names one.
    pub unit: Unit,
    /// Not parsed yet, since that needs the names that are known.
    pub expression: String,
}

impl Definition {
    /// Checks all but the expression.
    pub fn parse(line: &str) -> Result<Self, Error> {
        let line = line.trim();
        let fail = |offset, cause: &str| Err(Error::new(line, offset, cause.into()));
        let (name, after) = line.split_at(
            line.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(line.len()),
        );
        if name.starts_with(|it: char| it.is_ascii_digit())
            || name.is_empty()
            || name.len() > 64
            || name.eq_ignore_ascii_case(TIME)
        {
            return fail(
                0,
                "it must start with a name of up to 64 letters, digits and _, other than time",
            );
        }
        let bracketed = after.trim_start().strip_prefix('[').and_then(|it| it.split_once(']'));
        let (unit, after) = bracketed.unwrap_or((Unit::Ratio.name(), after));
        let unit = unit.trim().to_ascii_lowercase().replace('%', Unit::Percent.name());
        let Some(unit) = Unit::from_name(&unit).filter(|&it| it != Unit::Date) else {
            return fail(
                name.len(),
                "the units are count, percent, bytes, nanoseconds, per_second, bytes_per_second, \
                 flops_per_second, hertz, joules and watts",
            );
        };
        match after.trim_start().strip_prefix('=') {
            Some(rest) => Ok(Self { name: name.into(), unit, expression: rest.trim().into() }),
            None => fail(line.len() - after.trim_start().len(), "write it as NAME = EXPRESSION"),
        }
    }
}
