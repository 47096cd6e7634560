//! Ratios and levels, such as a utilisation or a peak, which do not add up along call paths.

use std::collections::{BTreeMap, BTreeSet};

use rocsys_profile::Statistics;
use rocsys_profile::description::{Column, Quantity};
use rocsys_profile::table::{Row, Table};

use super::{Amount, Identity, Labels, Measure, RunProfile};
use crate::analysis::metrics::{Figure, Whole};

const WHOLE_RUN: &str = "[whole run]";

/// The ratios, levels and formulas of some ranks.
#[derive(Default)]
pub struct Levels {
    all: Vec<Level>,
    /// Those with formulas, with a row for each label. The formulas follow from the totals of all ranks.
    tables: Vec<Table>,
    /// The names of those whose ranks have different columns.
    unlike: Vec<String>,
    /// The names of those that come from samples, and of those that are scaled.
    sampled: BTreeSet<String>,
    scaled: BTreeSet<String>,
    /// What `rocsys stat` has counted for each rank.
    pub wholes: Vec<Whole>,
}

impl Levels {
    /// Takes the columns of a table that [`RunProfile::add_table`] passes over.
    pub fn add_table(&mut self, table: &Table, is_sampled: bool) {
        self.all.extend(Level::of(table, false));
        let columns = &table.description().columns;
        if columns.iter().any(|it| it.formula.is_some()) {
            let name = || table.description().name.clone();
            self.sampled.extend(is_sampled.then(name));
            self.scaled.extend(table.caveats().next().map(|_| name()));
            // A caveat is there only for the ranks where it holds.
            let kept =
                Vec::from_iter((0..columns.len()).filter(|&it| columns[it].caveat.is_none()));
            let row = |it: &Row| {
                Row::new(
                    0,
                    0,
                    it.label.clone(),
                    &Vec::from_iter(kept.iter().map(|&place| it.cells[place])),
                )
            };
            let description =
                table.description().clone().columns(kept.iter().map(|&it| columns[it].clone()));
            self.add_totals(Table::new(
                description,
                table.by_label().rows().iter().map(row).collect(),
            ));
        }
    }

    fn add_totals(&mut self, table: Table) {
        let name = &table.description().name;
        match self.tables.iter_mut().find(|it| it.description().name == *name) {
            Some(sum) if sum.description() == table.description() => {
                *sum = Table::new(table.description().clone(), [sum.rows(), table.rows()].concat())
                    .by_label();
            }
            Some(_) => self.unlike.push(name.clone()),
            None => self.tables.push(table),
        }
    }

    pub fn add(&mut self, mut other: Self) {
        self.all.append(&mut other.all);
        self.sampled.append(&mut other.sampled);
        self.scaled.append(&mut other.scaled);
        self.wholes.append(&mut other.wholes);
        other.tables.into_iter().for_each(|table| self.add_totals(table));
    }
}

/// One column's values for each label, without callees and with them.
struct Level {
    identity: Identity,
    column: Column,
    is_sampled: bool,
    is_estimate: bool,
    by_label: BTreeMap<std::sync::Arc<str>, [Statistics; 2]>,
}

impl Level {
    fn of(table: &Table, are_formulas: bool) -> impl Iterator<Item = Self> {
        let description = table.description();
        let columns = description.columns.iter().enumerate().filter(move |(_, it)| {
            !it.is_additive() && !it.is_operand && it.formula.is_some() == are_formulas
        });
        columns.filter(|_| table.has_values()).map(move |(place, column)| {
            let identity = Identity::of(description, column);
            let mut level = Self {
                identity,
                column: column.clone(),
                is_sampled: false,
                is_estimate: false,
                by_label: BTreeMap::new(),
            };
            for row in table.rows().iter().filter(|row| row.calls() > 0) {
                let [own, total] = level.by_label.entry(row.label.clone()).or_default();
                own.merge(&row.cells[place].exclusive);
                total.merge(&row.cells[place].inclusive);
            }
            level
        })
    }

    fn into_measure(self, labels: &mut Labels) -> Measure {
        let mut measure = Measure::new(self.identity, self.column.unit, self.is_sampled);
        measure.adds_up = false;
        let is_ratio = matches!(self.column.quantity, Quantity::Ratio(..));
        let is_formula = self.column.formula.is_some();
        let known = self
            .by_label
            .iter()
            .filter(|(_, [_, total])| !is_formula || !self.column.total(total).is_nan());
        measure.add_rows(known.map(|(label, [own, total])| {
            let figure = |values| Some(self.column.total(values)).filter(|it| it.is_finite());
            let own = match is_formula {
                true => self.column.total(own),
                false => figure(if is_ratio { own } else { total }).unwrap_or(0.0),
            };
            let (calls, total) = (total.count(), figure(total).unwrap_or(0.0));
            (
                0,
                labels.number(label),
                Amount { calls, own, total, is_estimate: self.is_estimate, ..Amount::default() },
            )
        }));
        measure
    }
}

impl RunProfile {
    /// Makes a measure of each, with those of the same name together.
    pub(super) fn add_levels(&mut self, levels: Levels) {
        let Levels { all, mut tables, unlike, sampled, scaled, wholes } = levels;
        tables.retain(|it| !unlike.contains(&it.description().name));
        self.notes.extend(unlike.iter().map(|name| {
            format!("the ranks have counted different events for {name}; choose some with --rank")
        }));
        let mut merged = Vec::<Level>::new();
        let formulas = tables.iter().flat_map(|table| {
            let [is_sampled, is_scaled] =
                [&sampled, &scaled].map(|it| it.contains(&table.description().name));
            Level::of(table, true).map(move |it| Level {
                is_sampled,
                is_estimate: is_sampled || is_scaled,
                ..it
            })
        });
        for level in all.into_iter().chain(formulas) {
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
        self.add_whole_run(wholes);
    }

    fn add_whole_run(&mut self, of_ranks: Vec<Whole>) {
        let mut whole = Whole::default();
        (0..).zip(of_ranks).for_each(|(rank, it)| whole.add(it, rank));
        whole.finish_job();
        for Figure { name, unit, value, is_event, is_estimate } in whole.figures() {
            let label = self.labels.number(&WHOLE_RUN.into());
            let amount =
                Amount { calls: 1, own: value, total: value, is_estimate, ..Amount::default() };
            let measure = self.measure_mut(Identity::named(name), unit, false);
            measure.adds_up = is_event;
            measure.add_rows([(0, label, amount)].into_iter());
        }
    }
}
