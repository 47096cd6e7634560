//! The names of events.

mod derived;
mod generic;
mod presets;

pub use derived::ratios;
pub use generic::{Generic, all as generics};
pub use presets::{Preset, all as presets};

use crate::perf;

/// What rocsys itself knows of a name.
#[derive(Clone, Default)]
pub struct Meaning {
    /// A key that all names of one event share.
    pub key: String,
    pub perf: Option<perf::PerfEvent>,
    /// PAPI's definition is tuned to each processor, where perf's is only near it.
    pub prefers_papi: bool,
    pub is_known: bool,
}

pub fn meaning(name: &str) -> Meaning {
    if let Some(preset) = presets::find(name) {
        let perf = preset.through_perf().and_then(generic::find).map(|generic| generic.event);
        return Meaning {
            prefers_papi: preset.is_of_a_cache(),
            key: preset.name(),
            perf,
            is_known: true,
        };
    }
    match generic::find(name) {
        Some(Generic { mut names, event, .. }) => Meaning {
            key: names.swap_remove(0),
            perf: Some(event),
            prefers_papi: false,
            is_known: true,
        },
        None => Meaning { key: name.into(), ..Meaning::default() },
    }
}

/// The names to suggest for a misspelt one.
pub fn known_names() -> impl Iterator<Item = String> {
    let generic = generics().flat_map(|generic| generic.names).map(|name| format!("perf::{name}"));
    presets().map(Preset::name).chain(generic)
}

pub const MAX_EVENTS: usize = 64;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_event_means_the_same() {
        for (expected, names) in [
            (
                (0, 0),
                &[
                    "PAPI_TOT_CYC",
                    "papi_tot_cyc",
                    "perf::CYCLES",
                    "cpu-cycles",
                    "perf::PERF_COUNT_HW_CPU_CYCLES",
                ][..],
            ),
            ((1, 1), &["perf::TASK-CLOCK", "PERF::task_clock", "PERF_COUNT_SW_TASK_CLOCK"]),
            (
                (3, 0x1_0000),
                &[
                    "PAPI_L1_DCM",
                    "L1-dcache-load-misses",
                    "perf::PERF_COUNT_HW_CACHE_L1D:READ:MISS",
                ],
            ),
            ((3, 0x0102), &["perf::LLC-STORES"]),
            ((4, 0x01c2), &["perf::r01c2"]),
        ] {
            for name in names {
                let event = meaning(name).perf.unwrap();
                assert_eq!((event.kind, event.config), expected, "{name}");
            }
        }
        assert!(meaning("PAPI_FP_OPS").is_known && !meaning("PAPI_FP_OPZ").is_known);
        assert_eq!(presets().count(), 108);
        assert!(
            presets().filter_map(Preset::through_perf).all(|name| generic::find(name).is_some())
        );
    }
}
