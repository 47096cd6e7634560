//! The types of settings.

use std::fmt::{self, Display, Formatter};

use jiff::ZonedDateTime;
use rocsys_abi::Category;

use super::{Value, items, word};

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

    fn choices() -> Vec<&'static str> {
        vec!["on", "off", "true", "false", "yes", "no"]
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

/// The names of events. That of perf's form `cpu/event=1,umask=2/` has commas of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Events(pub Vec<String>);

impl Display for Events {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0.join(","))
    }
}

impl Value for Events {
    const EXPECTED: &'static str = List::EXPECTED;
    const IS_LIST: bool = true;

    fn parse(text: &str) -> Option<Self> {
        let mut names = Vec::<String>::new();
        let is_open = |name: &&mut String| name.matches('/').count() == 1 && !name.contains("::");
        for item in items(text) {
            match names.last_mut().filter(is_open) {
                Some(name) => *name += &format!(",{item}"),
                None => names.push(item.into()),
            }
        }
        Some(Self(names))
    }
}

/// Lines of the form `NAME = EXPRESSION`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Formulas(pub Vec<String>);

impl Display for Formulas {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0.join("; "))
    }
}

impl Value for Formulas {
    const EXPECTED: &'static str = "NAME = EXPRESSION, with ; between several";

    fn parse(text: &str) -> Option<Self> {
        let lines = text.split([';', '\n']).map(str::trim).filter(|it| !it.is_empty());
        let mut seen = std::collections::HashSet::new();
        Some(Self(lines.filter(|&it| seen.insert(it)).map(str::to_owned).collect()))
    }
}

/// Some of the categories of regions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Categories(pub(crate) Vec<Category>);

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

    fn choices() -> Vec<&'static str> {
        Category::all().map(Category::name).collect()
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

    fn choices() -> Vec<&'static str> {
        [bool::choices(), vec!["auto"]].concat()
    }
}

/// A valid `strftime` format.
#[derive(Clone, Debug, PartialEq)]
pub struct TimeFormat(String);

impl TimeFormat {
    pub(crate) fn format(&self, time: &ZonedDateTime) -> String {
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
    /// The TSC, on the user's word that it is steady and the same on all CPUs.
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

    fn choices() -> Vec<&'static str> {
        vec!["auto", "tsc", "monotonic"]
    }
}

/// A value that wins over a more general one only if the user has given it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Explicit<T> {
    /// The value, or the default.
    pub value: T,
    /// Whether the user has given it.
    pub is_given: bool,
}

impl<T: Display> Display for Explicit<T> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        self.value.fmt(formatter)
    }
}

impl<T: Value> Value for Explicit<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn parse(text: &str) -> Option<Self> {
        T::parse(text).map(|value| Self { value, is_given: true })
    }

    fn default_of(text: &str) -> Self {
        Self { value: T::default_of(text), is_given: false }
    }
}
