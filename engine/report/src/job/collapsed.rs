//! The profile of a job in which ranks are merged.

use std::path::PathBuf;

use rocsys_config::{OutputNames, Settings};
use rocsys_profile::description::{Description, Rules};
use rocsys_profile::table::Table;

use crate::RunProfile;
use crate::error::Error;
use crate::export::profile;

/// Each group of ranks has its rows where a thread would.
pub fn write(
    groups: &[RunProfile],
    settings: &Settings,
    names: &OutputNames,
) -> Vec<Result<PathBuf, Error>> {
    let mut rules = Rules::SUM;
    (rules.mean, rules.self_share) = (true, true);
    let tables = groups.iter().take(1).flat_map(|first| &first.measures).map(|model| {
        let rows = (0..).zip(groups).flat_map(|(number, run_profile)| {
            run_profile
                .measure(Some(model.name()))
                .into_iter()
                .flat_map(move |it| it.rows(&run_profile.labels, number))
        });
        let description =
            Description::new(model.name(), &format!("{} of all ranks", model.name()), model.unit);
        Table::new(description.stem(&model.name().replace('/', "_")).rules(rules), rows.collect())
    });
    tables
        .flat_map(|table| {
            profile::write_alone(&table.shaped(&settings.tables), "", settings, names)
        })
        .collect()
}
