//! The types of settings.

use std::fmt::{self, Display, Formatter};

use jiff::ZonedDateTime;

use crate::recorder::Category;

pub(super) trait Value: Sized + Display {
    const EXPECTED: &'static str;
    const IS_SWITCH: bool = false;
    const IS_LIST: bool = false;
    fn parse(text: &str) -> Option<Self>;
}

pub(super) fn word(text: &str) -> String {
    text.trim().to_ascii_lowercase()
}

/// The items of a list, which blanks, commas and semicolons all separate.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    let separates = |character: char| character.is_whitespace() || ",;".contains(character);
    text.split(separates).filter(|item| !item.is_empty())
}

impl Value for bool {
    const EXPECTED: &'static str = "on or off";
    const IS_SWITCH: bool = true;

    fn parse(text: &str) -> Option<Self> {
        match word(text).as_str() {
            "on" | "true" | "yes" | "y" | "t" => Some(true),
            "off" | "false" | "no" | "n" | "f" => Some(false),
            digits => digits.parse::<u64>().ok().map(|number| number != 0),
        }
    }
}

impl Value for String {
    const EXPECTED: &'static str = "text";

    fn parse(text: &str) -> Option<Self> {
        Some(text.to_owned())
    }
}

macro_rules! numbers {
    ($($type:ty: $expected:literal),*) => {$(
        impl Value for $type {
            const EXPECTED: &'static str = $expected;

            fn parse(text: &str) -> Option<Self> {
                text.trim().parse().ok()
            }
        }
    )*};
}

numbers!(u8: "a number from 0 to 255", u32: "a count", u64: "a count", i32: "a whole number");

/// A number that is not negative, and need not be whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount(pub f64);

impl Display for Amount {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Value for Amount {
    const EXPECTED: &'static str = "a number of 0 or more";

    fn parse(text: &str) -> Option<Self> {
        text.trim().parse().ok().filter(|number| (0.0..f64::INFINITY).contains(number)).map(Self)
    }
}

/// Some names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct List(pub Vec<String>);

impl Display for List {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0.join(","))
    }
}

impl Value for List {
    const EXPECTED: &'static str = "a list of names";
    const IS_LIST: bool = true;

    fn parse(text: &str) -> Option<Self> {
        Some(Self(items(text).map(str::to_owned).collect()))
    }
}

/// Some of the categories of regions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Categories(Vec<Category>);

impl Display for Categories {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(|category| category.name()).collect();
        formatter.pad(&names.join(","))
    }
}

impl Value for Categories {
    const EXPECTED: &'static str = "a list of upstream's categories, such as host and user";
    const IS_LIST: bool = true;

    fn parse(text: &str) -> Option<Self> {
        let named = |item| Category::all().filter(move |known| known.name() == word(item));
        let is_valid = items(text).all(|item| named(item).next().is_some());
        is_valid.then(|| Self(items(text).flat_map(named).collect()))
    }
}

impl super::Settings {
    /// Whether `ENABLE_CATEGORIES` and `DISABLE_CATEGORIES` let this category be recorded.
    pub fn records(&self, category: Category) -> bool {
        let (enabled, disabled) = (&self.enable_categories.0, &self.disable_categories.0);
        (enabled.is_empty() || enabled.contains(&category)) && !disabled.contains(&category)
    }
}

/// On or off, or `None` to let rocsys decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice(pub Option<bool>);

impl Display for Choice {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(is_on) => is_on.fmt(formatter),
            None => formatter.pad("auto"),
        }
    }
}

impl Value for Choice {
    const EXPECTED: &'static str = "on, off or auto";
    const IS_SWITCH: bool = true;

    fn parse(text: &str) -> Option<Self> {
        Some(Self(if word(text) == "auto" { None } else { Some(Value::parse(text)?) }))
    }
}

/// A valid `strftime` format.
#[derive(Clone, Debug, PartialEq)]
pub struct TimeFormat(String);

impl TimeFormat {
    pub(super) fn format(&self, time: &ZonedDateTime) -> String {
        jiff::fmt::strtime::format(&self.0, time).unwrap_or_default()
    }
}

impl Display for TimeFormat {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl Value for TimeFormat {
    const EXPECTED: &'static str = "a strftime format";

    fn parse(text: &str) -> Option<Self> {
        jiff::fmt::strtime::format(text, &ZonedDateTime::default())
            .ok()
            .map(|_| Self(text.to_owned()))
    }
}

/// The clock that probes read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// The TSC where the kernel trusts it, otherwise `CLOCK_MONOTONIC`.
    Auto,
    /// The TSC, on the user's word that it is steady and the same on all processors.
    Tsc,
    /// `CLOCK_MONOTONIC`.
    Monotonic,
}

impl Display for Clock {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Value for Clock {
    const EXPECTED: &'static str = "auto, tsc or monotonic";

    fn parse(text: &str) -> Option<Self> {
        [Self::Auto, Self::Tsc, Self::Monotonic]
            .into_iter()
            .find(|clock| clock.to_string() == word(text))
    }
}
