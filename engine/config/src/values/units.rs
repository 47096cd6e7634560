//! The units in which values are shown.

use std::fmt::{self, Display, Formatter};

use super::{Value, word};

macro_rules! units {
    (#[doc = $doc:literal] $type:ident, $expected:literal, $($name:literal $(| $alias:literal)* = $size:expr,)*) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $type {
            /// Its name in tables.
            pub name: &'static str,
            /// How many nanoseconds or bytes it has.
            pub size: u64,
        }

        impl Display for $type {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                formatter.pad(self.name)
            }
        }

        impl Value for $type {
            const EXPECTED: &'static str = $expected;

            fn choices() -> Vec<&'static str> {
                vec![$($name),*]
            }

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
