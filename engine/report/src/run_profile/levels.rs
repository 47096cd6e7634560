//! Ratios and levels, such as a utilisation or a peak, which do not add up along call paths.

use std::collections::BTreeMap;

use rocsys_profile::Statistics;
use rocsys_profile::description::{Column, Quantity};
use rocsys_profile::table::Table;

use super::{Amount, Identity, Labels, Measure, RunProfile};

/// One column's values for each label, without callees and with them.
pub struct Level {
    identity: Identity,
    column: Column,
    by_label: BTreeMap<std::sync::Arc<str>, [Statistics; 2]>,
}

impl Level {
    /// The columns of a table that [`RunProfile::add_table`] passes over.
    pub fn of(table: &Table) -> impl Iterator<Item = Self> {
        let description = table.description();
        let columns = description.columns.iter().enumerate().filter(|(_, it)| !it.is_additive());
        columns.filter(|_| table.has_values()).map(move |(place, column)| {
            let identity = Identity::of(description, column);
            let mut level = Self { identity, column: column.clone(), by_label: BTreeMap::new() };
            for row in table.rows().iter().filter(|row| row.calls() > 0) {
                let [own, total] = level.by_label.entry(row.label.clone()).or_default();
                own.merge(&row.cells[place].exclusive);
                total.merge(&row.cells[place].inclusive);
            }
            level
        })
    }

    fn into_measure(self, labels: &mut Labels) -> Measure {
        let mut measure = Measure::new(self.identity, self.column.unit, false);
        measure.adds_up = false;
        let is_ratio = matches!(self.column.quantity, Quantity::Ratio(..));
        measure.add_rows(self.by_label.iter().map(|(label, [own, total])| {
            let figure = |values| Some(self.column.total(values)).filter(|it| it.is_finite());
            let own = figure(if is_ratio { own } else { total }).unwrap_or(0.0);
            let (calls, total) = (total.count(), figure(total).unwrap_or(0.0));
            (0, labels.number(label), Amount { calls, own, total, ..Amount::default() })
        }));
        measure
    }
}

impl RunProfile {
    /// Makes a measure of each, with those of the same name together.
    pub(super) fn add_levels(&mut self, levels: Vec<Level>) {
        let mut merged = Vec::<Level>::new();
        for level in levels {
            let Some(sum) = merged.iter_mut().find(|it| it.identity.name == level.identity.name)
            else {
                merged.push(level);
                continue;
            };
            for (label, values) in level.by_label {
                for (sum, values) in sum.by_label.entry(label).or_default().iter_mut().zip(values) {
                    sum.merge(&values);
                }
            }
        }
        self.measures.extend(merged.into_iter().map(|it| it.into_measure(&mut self.labels)));
    }
}
