//! The types of the settings for causal profiling.

use std::fmt::{self, Display, Formatter};

use super::{Value, items, word};

/// What an experiment speeds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CausalMode {
    /// A function.
    Function,
    /// A line of the source.
    Line,
}

impl Display for CausalMode {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Value for CausalMode {
    const EXPECTED: &'static str = "function or line";

    fn parse(text: &str) -> Option<Self> {
        match word(text).as_str() {
            "function" | "func" => Some(Self::Function),
            "line" => Some(Self::Line),
            _ => None,
        }
    }

    fn choices() -> Vec<&'static str> {
        vec!["function", "line"]
    }
}

/// Some speedups, in percent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Speedups(pub Vec<u8>);

impl Display for Speedups {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&Vec::from_iter(self.0.iter().map(u8::to_string)).join(","))
    }
}

impl Value for Speedups {
    const EXPECTED: &'static str = "percentages up to 100, and ranges such as 20-50 or 0-40:10";
    const IS_LIST: bool = true;

    fn parse(text: &str) -> Option<Self> {
        let percent =
            |text: &str| text.trim_end_matches('%').parse().ok().filter(|&it: &u8| it <= 100);
        let range = |item: &str| {
            let (range, step) = item.split_once(':').unwrap_or((item, "5"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let range = Some(percent(first)?..=percent(last)?).filter(|range| !range.is_empty())?;
            Some(range.step_by(percent(step).filter(|&step| step > 0)?.into()))
        };
        Some(Self(
            items(text).map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speedups_are_values_and_ranges() {
        let parsed = Speedups::parse("0, 10%;20-30 40-100:30").unwrap();
        assert_eq!(parsed.0, [0, 10, 20, 25, 30, 40, 70, 100]);
        assert_eq!(
            ["101", "-5", "30-20", "0-10:0", "half"].map(Speedups::parse),
            [const { None }; 5]
        );
    }
}
