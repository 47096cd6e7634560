//! The metrics of one group for each function, with the totals from which those of a job follow.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocsys_profile::description::{Column, Unit};
use rocsys_profile::formula::Formula;
use rocsys_profile::table::{Cell, Row, Table};
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::tables::Origin;
use crate::analysis::rows::Rows;

/// By name. What is not known is not there.
pub type Values = BTreeMap<String, f64>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    /// Only where it is listed apart from that.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    unit: String,
    formula: String,
}

impl Definition {
    pub fn of(column: &Column) -> Option<Self> {
        let (name, unit) = (column.name.clone(), column.unit.name().into());
        Some(Self {
            name,
            group: String::new(),
            unit,
            formula: column.formula.as_ref()?.to_string(),
        })
    }

    pub fn in_group(self, group: &str) -> Self {
        Self { group: group.into(), ..self }
    }

    pub fn unit(&self) -> Unit {
        Unit::from_name(&self.unit).unwrap_or(Unit::Ratio)
    }

    pub fn formula(&self) -> Option<Formula> {
        Formula::from_stored(&self.formula)
    }
}

/// Gives a function that works these out in order, and adds them to the values.
pub fn evaluator<'a>(
    definitions: impl IntoIterator<Item = &'a Definition>,
) -> impl Fn(&mut Values) {
    let formulas = Vec::from_iter(
        definitions.into_iter().filter_map(|it| Some((it.name.clone(), it.formula()?))),
    );
    move |values| {
        for (name, formula) in &formulas {
            let value = formula.evaluate_named(|name| values.get(name).copied());
            values.extend(value.map(|value| (name.clone(), value)));
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub self_ns: u64,
    pub total_ns: u64,
    /// Whether most of its calls were only counted, so that its values cover few of them.
    pub mostly_counted: bool,
    /// The time of such calls below it, whose values are among its own.
    pub counted_callees_ns: u64,
    #[serde(rename = "self")]
    pub own: Values,
    pub total: Values,
}

#[derive(Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub source: Origin,
    /// Whether events took turns, so that the values are estimates.
    pub multiplexed: bool,
    pub metrics: Vec<Definition>,
    /// The events that took turns, as formulas of their counts and times.
    scaled: Vec<Definition>,
    /// The values that add up.
    sums: Vec<String>,
    /// By their own time, the largest first.
    pub functions: Vec<Function>,
    #[serde(skip)]
    merged: Rows<String, Function>,
}

impl Group {
    /// `table` has one row for each label, and `times` has their own and their total time.
    pub fn new(source: Origin, table: &Table, times: &FxHashMap<&str, [u64; 2]>) -> Self {
        let columns = &table.description().columns;
        let function = |row: &Row| {
            let [own, total] = [Cell::own, Cell::total].map(|side| {
                let known = columns.iter().zip(&row.cells).filter(|it| it.1.inclusive.count() > 0);
                let values = known.map(|(column, cell)| (column.name.clone(), side(cell, column)));
                values.filter(|it| it.1.is_finite()).collect()
            });
            let [self_ns, total_ns] = times.get(&*row.label).copied().unwrap_or_default();
            Function {
                name: row.label.to_string(),
                self_ns,
                total_ns,
                own,
                total,
                ..Function::default()
            }
        };
        let definitions = |are_operands| {
            columns
                .iter()
                .filter(|it| it.is_operand == are_operands)
                .filter_map(Definition::of)
                .collect()
        };
        let mut functions =
            Vec::from_iter(table.rows().iter().filter(|it| it.calls() > 0).map(function));
        functions.dyn_sort_by_key(|it| Reverse(it.self_ns));
        Self {
            name: table.description().name.clone(),
            source,
            multiplexed: table.caveats().next().is_some(),
            metrics: definitions(false),
            scaled: definitions(true),
            sums: columns.iter().filter(|it| it.is_additive()).map(|it| it.name.clone()).collect(),
            functions,
            merged: Rows::default(),
        }
    }

    /// Finds where the calls that were only counted are. `clock` has call paths.
    pub fn locate_counted_calls(&mut self, clock: &Table) {
        let flat = clock.by_label();
        let counted_share = |row: &Row| row.counted as f64 / row.all_calls().max(1) as f64;
        let shares =
            FxHashMap::from_iter(flat.rows().iter().map(|it| (&*it.label, counted_share(it))));
        let share_of = |label: &str| shares.get(label).copied().unwrap_or(0.0);
        let (mut above, mut hidden) = (Vec::<&str>::new(), FxHashMap::<&str, f64>::default());
        for row in clock.rows() {
            above.truncate(row.depth);
            if let Some(&caller) = above.last() {
                *hidden.entry(caller).or_default() +=
                    row.cells[0].total(&clock.description().columns[0]) * share_of(&row.label);
            }
            above.push(&row.label);
        }
        for function in &mut self.functions {
            function.mostly_counted = share_of(&function.name) > 0.5;
            function.counted_callees_ns = hidden.get(&*function.name).map_or(0, |&ns| ns as u64);
        }
    }

    /// Whether the totals of the two mean the same.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.source, &self.metrics, &self.scaled) == (other.source, &other.metrics, &other.scaled)
    }

    /// Adds the totals of these functions of one rank.
    pub fn add(&mut self, functions: Vec<Function>) {
        for Function { name, self_ns, total_ns, mostly_counted, counted_callees_ns, own, total } in
            functions
        {
            let sum = self.merged.row(name.clone(), || Function { name, ..Function::default() });
            (sum.self_ns, sum.total_ns) =
                (sum.self_ns.saturating_add(self_ns), sum.total_ns.saturating_add(total_ns));
            sum.mostly_counted |= mostly_counted;
            sum.counted_callees_ns = sum.counted_callees_ns.saturating_add(counted_callees_ns);
            for (sums, values) in [(&mut sum.own, own), (&mut sum.total, total)] {
                for (name, value) in values.into_iter().filter(|it| self.sums.contains(&it.0)) {
                    *sums.entry(name).or_default() += value;
                }
            }
        }
    }

    pub fn finish_job(&mut self) {
        self.functions = std::mem::take(&mut self.merged).rows;
        let evaluate = evaluator(self.scaled.iter().chain(&self.metrics));
        self.functions.iter_mut().flat_map(|it| [&mut it.own, &mut it.total]).for_each(evaluate);
        self.functions.dyn_sort_by_key(|it| Reverse(it.self_ns));
    }
}
