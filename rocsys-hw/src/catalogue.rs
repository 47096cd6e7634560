//! Every event, and whether it can be counted.

use rocsys_config::Settings;
use rocsys_core::component::Unavailable;

use crate::papi::Papi;
use crate::{Counters, Error, PerfEvent, events};

/// An event of [`catalogue`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed {
    /// The name to ask for it by.
    pub name: String,
    /// Its other names.
    pub aliases: Vec<String>,
    /// What it counts.
    pub summary: String,
    /// Whether it was opened just now, or why not.
    pub availability: Result<(), Unavailable>,
}

/// PAPI's presets, perf's events, and PAPI's native events if it is installed. Only those whose
/// name, aliases and summary pass `is_wanted` are tried.
pub fn catalogue(settings: &Settings, mut is_wanted: impl FnMut(&Listed) -> bool) -> Vec<Listed> {
    let listed = |name, aliases, summary| Listed { name, aliases, summary, availability: Ok(()) };
    let presets =
        events::presets().map(|preset| listed(preset.name(), Vec::new(), preset.summary()));
    let generics = events::generics().map(|generic| {
        let mut names: Vec<_> = generic.names.iter().map(|name| format!("perf::{name}")).collect();
        listed(names.remove(0), names, generic.summary)
    });
    let natives = (Papi::get(&settings.counters.papi_library).into_iter())
        .flat_map(|papi| papi.natives().filter_map(|code| papi.describe(code)))
        .filter(|[name, _]| !events::meaning(name).is_known)
        .map(|[name, summary]| listed(name, Vec::new(), summary));

    let mut all: Vec<_> =
        presets.chain(generics).chain(natives).filter(|event| is_wanted(event)).collect();
    for event in &mut all {
        let incomplete = || {
            Err(Unavailable::NotSetUp(
                "PAPI needs more of its name; see `papi_native_avail`".into(),
            ))
        };
        event.availability = Counters::default()
            .plan(&events::meaning(&event.name), settings)
            .unwrap_or_else(incomplete);
    }
    all
}

impl PerfEvent {
    /// The event with one of perf's names, or that of a common preset, if it can be opened here.
    pub fn named(name: &str) -> Result<Self, Error> {
        let meaning = events::meaning(name.trim());
        let unavailable = |reason| Error::Unavailable { name: name.into(), reason };
        match meaning.perf {
            Some(event) => event.availability().map(|()| event).map_err(unavailable),
            None if meaning.is_known => Err(unavailable(Unavailable::Absent(
                "only PAPI has it; choose one of perf's events, or give its code as in perf::r01c2"
                    .into(),
            ))),
            None => Err(Error::UnknownEvent {
                name: name.into(),
                nearest: rocsys_text::nearest(name, events::known_names()),
                papi: None,
            }),
        }
    }
}
