//! The ways to look at a study.

use regex::Regex;
use rocsys_core::component::Unit;
use rocsys_core::{CallTree, NodeId};
use serde_json::{Map, json};

use crate::sheet::Cell;
use crate::study::{Amount, Measure};
use crate::summary::amount;
use crate::{Error, Sheet, Study};

/// How far up the callers of a function are followed.
const MAX_CALLERS: usize = 64;

/// What the rows are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    /// Call paths, from the top down.
    Tree,
    /// Functions.
    Flat,
    /// The call paths to this function, from the bottom up.
    Callers(String),
    /// Lines of the source.
    Lines,
}

/// What rows are sorted by: the largest first, and names in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The amount without callees.
    Own,
    /// The amount with them.
    Total,
    /// The number of calls or samples.
    Calls,
    /// The name.
    Name,
    /// This percentile of the times of single calls, with 100 for the slowest.
    Percentile(u64),
}

/// What is wanted of a study.
#[derive(Clone, Debug)]
pub struct Query {
    /// The kind of rows.
    pub view: View,
    /// By default, the one that says most about where the time goes.
    pub component: Option<String>,
    /// By default, a tree goes by totals and a list by own amounts.
    pub order: Option<Order>,
    /// The most rows.
    pub limit: usize,
    /// For the names. A tree keeps the callers and the callees of those that match.
    pub filter: Option<Regex>,
}

impl Query {
    fn admits(&self, name: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.is_match(name))
    }
}

/// The cells that every view has, and their columns.
fn figures(measure: &Measure, sum: f64, it: Amount) -> Vec<Cell> {
    let share = |value: f64| {
        if sum > 0.0 { Cell::Amount(100.0 * value / sum, Unit::Percent) } else { Cell::Blank }
    };
    vec![
        Cell::Amount(it.total, measure.unit),
        share(it.total),
        Cell::Amount(it.own, measure.unit),
        share(it.own),
        Cell::Count(it.all_calls()),
        Cell::Count(it.counted),
    ]
}

fn figure_columns(measure: &Measure) -> Vec<(&'static str, &'static str)> {
    let calls = if measure.is_sampled { ("samples", "Samples") } else { ("calls", "Calls") };
    vec![
        ("total", "Total"),
        ("total_percent", "%"),
        ("self", "Self"),
        ("self_percent", "%"),
        calls,
        ("counted_calls", ""),
    ]
}

impl Study {
    fn percentile(&self, label: u32, percent: u64) -> Option<u64> {
        let latency = self.latencies.get(&label)?;
        if percent == 100 {
            Some(latency.max_ns)
        } else {
            latency.histogram.percentile(percent).map(|ns| ns.min(latency.max_ns))
        }
    }

    fn sort<T>(&self, rows: &mut [T], order: Order, describe: impl Fn(&T) -> (u32, Amount)) {
        rows.sort_by_cached_key(|row| {
            let (label, amount) = describe(row);
            let size = match order {
                Order::Own => amount.own,
                Order::Total => amount.total,
                Order::Calls => amount.all_calls() as f64,
                Order::Name => 0.0,
                Order::Percentile(percent) => self.percentile(label, percent).unwrap_or(0) as f64,
            };
            (std::cmp::Reverse(size.abs().to_bits()), self.labels.text(label))
        });
    }

    fn blank_sheet(&self, what: &str, name: &str, unit: Unit, sum: f64) -> Sheet {
        let about = Map::from_iter([
            ("component".into(), json!(name)),
            ("unit".into(), json!(unit.name())),
            ("sum".into(), json!(sum)),
            ("notes".into(), json!(self.notes)),
        ]);
        Sheet {
            title: format!("{what} by {name}, of {} in all", amount(sum, unit)),
            about,
            columns: Vec::new(),
            rows: Vec::new(),
            omitted: 0,
        }
    }

    pub(crate) fn flat(&self, measure: &Measure, query: &Query) -> Sheet {
        let (mut flat, sum, has_latencies) =
            (measure.flat(), measure.sum(), self.has_latencies(measure));
        flat.retain(|it| query.admits(self.labels.text(it.0)));
        self.sort(&mut flat, query.order.unwrap_or(Order::Own), |&it| it);
        let mut columns = figure_columns(measure);
        if has_latencies {
            columns.extend([
                ("median", "Median"),
                ("p95", "95%"),
                ("p99", "99%"),
                ("max", "Slowest"),
                ("max_at_seconds", "At"),
                ("max_on", "On"),
            ]);
        }
        columns.push(("name", "Name"));
        let row = |&(label, amount): &(u32, Amount)| {
            let mut row = figures(measure, sum, amount);
            if has_latencies {
                row.extend([50, 95, 99, 100].map(|it| {
                    self.percentile(label, it)
                        .map_or(Cell::Blank, |ns| Cell::Amount(ns as f64, Unit::Nanoseconds))
                }));
                let slowest = self.latencies.get(&label).map(|it| it.slowest);
                row.extend(slowest.map_or([Cell::Blank, Cell::Blank], |(unix_ns, who)| {
                    [Cell::Seconds(self.seconds(unix_ns)), Cell::Text(who.to_string())]
                }));
            }
            row.push(Cell::Name(self.labels.text(label).into(), 0, amount.counted > 0));
            row
        };
        let (rows, omitted) = (
            flat.iter().take(query.limit).map(row).collect(),
            flat.len().saturating_sub(query.limit),
        );
        Sheet {
            columns,
            rows,
            omitted,
            ..self.blank_sheet("Functions", &measure.name, measure.unit, sum)
        }
    }

    /// Whether each path matches, lies below one that does, or leads to one.
    pub(crate) fn matching_paths(&self, measure: &Measure, query: &Query) -> Vec<bool> {
        let (tree, names) =
            (&measure.tree, Vec::from_iter(self.labels.all().iter().map(|it| query.admits(it))));
        let (mut is_kept, paths) =
            (vec![false; tree.paths() + 1], Vec::from_iter(measure.paths().map(|it| it.0)));
        paths.iter().for_each(|&node| {
            is_kept[node.index()] =
                is_kept[tree.parent(node).index()] || names[tree.label(node) as usize]
        });
        paths
            .iter()
            .rev()
            .for_each(|&node| is_kept[tree.parent(node).index()] |= is_kept[node.index()]);
        is_kept
    }

    fn tree(&self, what: &str, measure: &Measure, sum: f64, query: &Query) -> Sheet {
        let (tree, is_wanted, mut wanted) = (&measure.tree, self.matching_paths(measure, query), 0);
        let mut widths = measure.widths(|it| it.own.abs());
        measure.paths().for_each(|(node, _)| {
            widths[node.index()] = tree[node].total.abs().max(if tree[node].calls == 0 {
                widths[node.index()]
            } else {
                0.0
            })
        });
        let is_shown = measure.widest(&widths, |node, _| {
            wanted += usize::from(is_wanted[node.index()]);
            is_wanted[node.index()] && wanted <= query.limit
        });
        let (mut callees, mut rows) = (measure.callees(), Vec::new());
        let mut below = |node: NodeId, depth: usize| {
            let mut nodes = std::mem::take(&mut callees[node.index()]);
            nodes.retain(|it| is_shown[it.index()]);
            self.sort(&mut nodes, query.order.unwrap_or(Order::Total), |&it| {
                (tree.label(it), tree[it])
            });
            nodes.into_iter().rev().map(move |it| (it, depth))
        };
        let mut pending = Vec::from_iter(below(tree.root(), 0));
        while let Some((node, depth)) = pending.pop() {
            let name = Cell::Name(
                self.labels.text(tree.label(node)).into(),
                depth,
                tree[node].counted > 0,
            );
            rows.push(
                [figures(measure, sum, tree[node]), vec![Cell::Count(depth as u64), name]].concat(),
            );
            pending.extend(below(node, depth + 1));
        }
        let omitted = measure.paths().filter(|it| is_wanted[it.0.index()]).count() - rows.len();
        let columns = [figure_columns(measure), vec![("depth", ""), ("name", "Name")]].concat();
        Sheet { columns, rows, omitted, ..self.blank_sheet(what, &measure.name, measure.unit, sum) }
    }

    /// Each caller has the part of the function's amounts that came through it.
    fn callers(&self, measure: &Measure, name: &str) -> Result<Measure, Error> {
        let (tree, exact, mut callers) =
            (&measure.tree, self.labels.find(name), CallTree::<Amount>::new());
        let is_meant = |label| {
            exact.map_or_else(|| self.labels.text(label).contains(name), |exact| exact == label)
        };
        for (node, amount) in measure.without_recursion().filter(|it| is_meant(tree.label(it.0))) {
            let upwards = std::iter::successors(Some(node), |&it| {
                Some(tree.parent(it)).filter(|&it| it != tree.root())
            });
            upwards.take(1 + MAX_CALLERS).fold(callers.root(), |callee, above| {
                let caller = callers.child(callee, tree.label(above));
                callers[caller] += amount;
                caller
            });
        }
        if callers.paths() == 0 {
            Err(self.no_function(name))
        } else {
            Ok(measure.with_tree(callers))
        }
    }

    pub(crate) fn lines(&self, query: &Query) -> Result<Sheet, Error> {
        self.lines.first_key_value().ok_or(Error::NoLines)?;
        let sum = self
            .measures
            .iter()
            .find(|it| it.name == "sampling_cpu_clock")
            .map_or(0.0, Measure::sum);
        let mut lines = Vec::from_iter(
            self.lines
                .iter()
                .filter(|((file, _, name), _)| query.admits(name) || query.admits(file)),
        );
        if query.order != Some(Order::Name) {
            lines.sort_by_key(|(_, (_, ns))| std::cmp::Reverse(*ns));
        }
        let rows = lines.iter().take(query.limit).map(|&((file, line, name), &(samples, ns))| {
            let share = if sum > 0.0 {
                Cell::Amount(100.0 * ns as f64 / sum, Unit::Percent)
            } else {
                Cell::Blank
            };
            vec![
                Cell::Amount(ns as f64, Unit::Nanoseconds),
                share,
                Cell::Count(samples),
                Cell::Text(format!("{file}:{line}")),
                Cell::Name(name.clone(), 0, false),
            ]
        });
        let columns = vec![
            ("self", "Self"),
            ("self_percent", "%"),
            ("samples", "Samples"),
            ("line", "Line"),
            ("name", "Name"),
        ];
        Ok(Sheet {
            columns,
            rows: rows.collect(),
            omitted: lines.len().saturating_sub(query.limit),
            ..self.blank_sheet("Lines", "sampling_cpu_clock", Unit::Nanoseconds, sum)
        })
    }

    /// Fails if it has no such component, function or lines.
    pub fn sheet(&self, query: &Query) -> Result<Sheet, Error> {
        let measure = self.measure(query.component.as_deref())?;
        if matches!(query.order, Some(Order::Percentile(_)))
            && (query.view == View::Lines || !self.has_latencies(measure))
        {
            return Err(Error::NoPercentiles);
        }
        Ok(match &query.view {
            View::Flat => self.flat(measure, query),
            View::Tree => self.tree("Call paths", measure, measure.sum(), query),
            View::Callers(name) => self.tree(
                &format!("Callers of {name}"),
                &self.callers(measure, name)?,
                measure.sum(),
                query,
            ),
            View::Lines
                if query.component.is_some()
                    && (!measure.is_sampled || measure.name == "sampling_wall_clock") =>
            {
                return Err(Error::NoLinesOfComponent);
            }
            View::Lines => self.lines(query)?,
        })
    }
}
