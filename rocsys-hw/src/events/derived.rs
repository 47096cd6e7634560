//! The ratios that follow from a set of events.

use rocsys_core::component::{Column, Quantity, Unit};

/// The name of a ratio, and the keys that can be above and below its line.
#[rustfmt::skip]
const NAMED: [(&str, Unit, &[&str], &[&str]); 3] = [
    ("IPC", Unit::Ratio, &["PAPI_TOT_INS", "INSTRUCTIONS"], &["PAPI_TOT_CYC", "CPU-CYCLES"]),
    ("branch_miss_rate", Unit::Percent, &["PAPI_BR_MSP", "BRANCH-MISSES"], &["PAPI_BR_INS", "BRANCH-INSTRUCTIONS"]),
    ("cache_miss_rate", Unit::Percent, &["CACHE-MISSES"], &["CACHE-REFERENCES"]),
];

/// For the misses of a cache: how the name of their rate starts, and the key of the accesses.
fn accesses_for(key: &str) -> Option<(String, String)> {
    let (start, accesses) = match key.strip_suffix("-MISSES") {
        Some(start) => {
            (start, format!("{start}{}", if start.ends_with("FETCH") { "ES" } else { "S" }))
        }
        None => {
            let start = key.strip_suffix('M').filter(|start| start.ends_with('C'))?;
            (start.strip_prefix("PAPI_")?, format!("{start}A"))
        }
    };
    Some((start.replace('-', "_"), accesses))
}

/// `keys` are those of the events, in the order of their readings.
pub fn ratios(keys: &[&str]) -> Vec<Column> {
    let place = |wanted: &[&str]| keys.iter().position(|key| wanted.contains(key));
    let named = NAMED.into_iter().filter_map(|(name, unit, above, below)| {
        Some(Column::new(name, unit, Quantity::Ratio(place(above)?, place(below)?)))
    });
    let of_caches = keys.iter().enumerate().filter_map(|(misses, key)| {
        let (start, accesses) = accesses_for(key)?;
        let quantity = Quantity::Ratio(misses, place(&[&accesses])?);
        Some(Column::new(format!("{start}_miss_rate"), Unit::Percent, quantity))
    });
    named.chain(of_caches).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::Names;

    #[test]
    fn a_ratio_appears_when_both_of_its_events_do_by_any_name() {
        let names = [
            "cycles",
            "PAPI_TOT_INS",
            "PAPI_BR_MSP",
            "PAPI_L2_DCM",
            "PAPI_L2_DCA",
            "LLC-loads",
            "perf::LLC-LOAD-MISSES",
            "perf::BRANCHES",
            "cache-misses",
            "PAPI_L1_ICM",
        ];
        let known = Names::new(&Default::default()).unwrap();
        let keys = names.map(|name| known.meaning(name).unwrap().key);
        let found: Vec<_> = (ratios(&keys.each_ref().map(String::as_str)).into_iter())
            .map(|column| format!("{} {:?}", column.name, column.quantity))
            .collect();
        let expected = [
            "IPC Ratio(1, 0)",
            "branch_miss_rate Ratio(2, 7)",
            "L2_DC_miss_rate Ratio(3, 4)",
            "LLC_LOAD_miss_rate Ratio(6, 5)",
        ];
        assert_eq!(found, expected);
    }
}
