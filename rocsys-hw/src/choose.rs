//! From the settings to the components that are measured.

use rocsys_config::Settings;
use rocsys_core::component::built_in::NetworkStats;
use rocsys_core::component::{self, Selection, Unavailable};
use rocsys_core::{Component, Registry};

use crate::error::Error;
use crate::{Counters, components};

/// Every component of both crates, with these counters and this `NETWORK_INTERFACE`.
pub fn registry(counters: &Counters, settings: &Settings) -> Registry {
    let mut registry = Registry::with_built_in();
    registry.replace(NetworkStats::of(&settings.components.network_interface));
    components::register(&mut registry);
    for is_vector in [false, true] {
        let mut named = counters.clone();
        named.is_vector = is_vector;
        registry.replace(named);
    }
    registry
}

/// What some settings ask for.
#[non_exhaustive]
pub struct Chosen {
    /// The components. Whether they can be opened is not known yet.
    pub selection: Selection,
    /// The events that can be counted.
    pub counters: Counters,
    /// The others, each with the reason.
    pub lacking_events: Vec<(String, Unavailable)>,
}

/// The components of `TIMEMORY_COMPONENTS`. If `PAPI_EVENTS` has events that can be counted, and
/// neither `papi_array` nor `papi_vector` is named, the first is added.
///
/// ```
/// let mut settings = rocsys_config::Settings::default();
/// settings.set("timemory_components", "wall_clock peak_rss")?;
/// rocsys_core::measure_regions(rocsys_hw::choose(&settings)?.selection)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn choose(settings: &Settings) -> Result<Chosen, Error> {
    choose_with(settings, |_| {})
}

/// Does what [`choose`] does, after `register` has added the program's own components.
pub fn choose_with(
    settings: &Settings,
    register: impl FnOnce(&mut Registry),
) -> Result<Chosen, Error> {
    let (counters, lacking_events) = Counters::available(settings)?;
    let mut registry = registry(&counters, settings);
    register(&mut registry);
    let counts = |description: &component::Description| {
        description.categories.contains(&component::Category::HardwareCounter)
    };
    let mut names = settings.components.names.0.clone();
    let has_events = counters.names().next().is_some();
    if has_events && !registry.select(&names)?.layout().descriptions().iter().any(counts) {
        names.push(counters.describe().name);
    }
    // The events have been reported already.
    let is_void = !has_events && !lacking_events.is_empty();
    let selection =
        registry.select(&names)?.filtered(|description, _| !(is_void && counts(description)));
    Ok(Chosen { selection, counters, lacking_events })
}
