//! The components that need only the kernel. Each is a type, for use in a [`Meter`](crate::Meter).
//!
//! To add one, add an entry to the `components!` of its family's file.

mod clocks;
mod files;
mod memory;
mod network;
mod resources;
mod thread_clock;

use std::ffi::CStr;
use std::sync::Arc;

pub use clocks::*;
pub use files::*;
pub use memory::*;
pub use network::NetworkStats;
pub use resources::*;

use super::{Component, Unavailable};

/// Defines a type for each entry, and `family`, which lists them. An entry gives the type of a
/// region's value, the start of a [`Description`](super::Description), and the result of `open`.
macro_rules! components {
    ($(
        #[doc = $summary:literal]
        $type:ident -> $value:ty: ($name:literal, $unit:ident) $(.$more:ident($($argument:expr)?))*
            => $open:expr;
    )*) => {
        $(
            #[doc = concat!($summary, ": `", $name, "`.")]
            #[derive(Clone, Copy, Debug, Default)]
            pub struct $type;

            impl $crate::Component for $type {
                fn describe(&self) -> $crate::component::Description {
                    let unit = $crate::component::Unit::$unit;
                    $crate::component::Description::new($name, $summary.trim_ascii(), unit)
                        $(.$more($($argument)?))*
                }

                fn open(
                    &self,
                ) -> Result<Box<dyn $crate::component::Reader>, $crate::component::Unavailable> {
                    $open
                }
            }

            impl $crate::Typed for $type {
                type Value = $value;
            }
        )*

        pub(super) fn family() -> Vec<std::sync::Arc<dyn $crate::Component>> {
            vec![$(std::sync::Arc::new($type),)*]
        }
    };
}
use components;

pub(super) fn all() -> impl Iterator<Item = Arc<dyn Component>> {
    let families = [
        clocks::family(),
        memory::family(),
        resources::family(),
        files::family(),
        vec![Arc::new(NetworkStats::default())],
    ];
    families.into_iter().flatten()
}

fn require(path: &CStr) -> Result<(), Unavailable> {
    let path = path.to_string_lossy();
    std::fs::File::open(&*path).map(drop).map_err(|error| {
        Unavailable::Absent(format!(
            "{path} cannot be read ({error}); mount /proc, or use a kernel that has this file"
        ))
    })
}
