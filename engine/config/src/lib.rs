//! The settings of rocsys. Flags, variables, config files and presets come in, under rocsys's names
//! or upstream's. A group of typed options goes out for each part, which needs to know none of that.

mod assign;
#[cfg_attr(not(feature = "files"), allow(dead_code))]
mod defaults;
mod derived;
mod error;
#[cfg(feature = "files")]
pub mod files;
#[cfg_attr(not(feature = "files"), allow(dead_code))]
mod implied;
mod keys;
#[cfg(feature = "files")]
mod layers;
mod paths;
#[cfg(feature = "files")]
pub mod presets;
mod table;
mod upstream;
mod values;
mod windows;

pub use defaults::Defaults;
pub use error::{Error, nearest_setting};
#[cfg(feature = "files")]
pub use files::{ConfigError, config_line, read_config};
pub use keys::{ALL_KEYS, Launch};
#[cfg(feature = "files")]
pub use layers::{Gathered, LayerError, Layers};
pub use paths::OutputNames;
pub use table::*;
pub use values::{
    Amount, Backend, CausalMode, Clock, Explicit, GpuMetrics, Hertz, Ids, MemoryUnit, Mode,
    Override, Seconds, TimeUnit, WindowClock,
};
pub use windows::Windows;

/// The names of some settings, with their values.
pub type Values = Vec<(&'static str, String)>;
