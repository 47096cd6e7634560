//! The ways to look at a run profile.

use std::cmp::Reverse;

use regex::Regex;
use rocsys_profile::description::Unit;
use rocsys_profile::{CallTree, NodeId};
use rocsys_sort::DynSort;
use serde_json::json;

use crate::analysis::files::Counts;
use crate::error::Error;
use crate::run_profile::{Amount, CRITICAL_PATH, Labels, Lines, Measure};
use crate::sampled::lines::{Line, LineAmounts};
use crate::shares::{Basis, percent};
use crate::sheet::Cell;
use crate::units::amount;
use crate::{RunProfile, Sheet};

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
    /// Libraries and executables.
    Modules,
    /// The files that the program has used.
    Files,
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

/// What is wanted of a run profile.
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

/// Whether a label has been lengthened from `name`, as `f(int)`, `f [a.c]` and `f or g` are from `f`.
fn is_label_of(label: &str, name: &str) -> bool {
    let mut rests = label.split(" or ").filter_map(|part| part.strip_prefix(name));
    rests.any(|rest| rest.is_empty() || rest.starts_with([' ', '(']) && !rest.contains(")::"))
}

fn share(value: f64, whole: f64) -> Cell {
    if whole > 0.0 { Cell::Amount(percent(value, whole), Unit::Percent) } else { Cell::Blank }
}

/// The cells with which the rows of a measure begin.
fn figures(measure: &Measure, whole: f64, it: Amount) -> Vec<Cell> {
    let whole = if it.is_left_out() { 0.0 } else { whole };
    let cell = if it.is_estimate { Cell::Estimate } else { Cell::Amount };
    vec![
        cell(it.total, measure.unit),
        share(it.kept_total(), whole),
        cell(it.own, measure.unit),
        share(it.kept_own(), whole),
        Cell::Count(it.all_calls()),
        Cell::Count(it.counted),
    ]
}

fn figure_columns(measure: &Measure) -> Vec<(&'static str, &'static str)> {
    let calls = match measure.is_sampled {
        _ if measure.name() == CRITICAL_PATH => ("calls", ""),
        true => ("samples", "Samples"),
        false => ("calls", "Calls"),
    };
    let share = if measure.adds_up { "%" } else { "" };
    vec![
        ("total", "Total"),
        ("total_percent", share),
        ("self", "Self"),
        ("self_percent", share),
        calls,
        ("counted_calls", ""),
    ]
}

/// A sheet of a measure's rows. Each row comes with its amount, for the columns that they all end with.
fn sheet_of(
    what: &str,
    measure: &Measure,
    mut columns: Vec<(&'static str, &'static str)>,
    rows: Vec<(Vec<Cell>, Amount)>,
) -> Sheet {
    let needs_explaining = rows.iter().any(|(_, it)| it.left_out[1] > it.total.abs() / 100.0);
    columns.extend([
        ("left_out_total", if needs_explaining { "Left out" } else { "" }),
        ("left_out_self", ""),
        ("estimated", ""),
    ]);
    let complete = |(mut row, it): (Vec<Cell>, Amount)| {
        row.extend([1, 0].map(|side| Cell::Amount(it.left_out[side], measure.unit)));
        row.push(Cell::Flag(it.is_estimate));
        row
    };
    let shares = measure.basis.as_ref().map_or(json!({"of": measure.whole()}), |it| json!(it));
    let about = [
        ("component", json!(measure.name())),
        ("unit", json!(measure.unit.name())),
        ("sum", json!(measure.adds_up.then(|| measure.sum()))),
        ("shares", json!(measure.adds_up.then_some(shares))),
    ];
    Sheet {
        preface: vec![format!("{what} by {}. {}", measure.name(), measure.statement())],
        remarks: measure.left_out().into_iter().collect(),
        about: about.into_iter().map(|(key, value)| (key.into(), value)).collect(),
        columns,
        rows: rows.into_iter().map(complete).collect(),
        omitted: 0,
    }
}

impl RunProfile {
    fn percentile(&self, label: u32, percent: u64) -> Option<u64> {
        let latency = self.latencies.get(&label)?;
        if percent == 100 {
            Some(latency.max_ns)
        } else {
            latency.histogram.percentile(percent).map(|ns| ns.min(latency.max_ns))
        }
    }

    fn sort<T>(
        &self,
        rows: &mut [T],
        labels: &Labels,
        order: Order,
        describe: impl Fn(&T) -> (u32, Amount),
    ) {
        rows.sort_by_cached_key(|row| {
            let (label, amount) = describe(row);
            let size = match order {
                Order::Own => amount.kept_own(),
                Order::Total => amount.kept_total(),
                Order::Calls => amount.all_calls() as f64,
                Order::Name => 0.0,
                Order::Percentile(percent) => self.percentile(label, percent).unwrap_or(0) as f64,
            };
            let is_last = amount.is_left_out() && order != Order::Name;
            (is_last, Reverse(size.abs().max(0.0).to_bits()), labels.text(label))
        });
    }

    pub(crate) fn flat(&self, measure: &Measure, query: &Query) -> Sheet {
        self.list("Functions", &self.labels, measure, query, self.has_latencies(measure))
    }

    pub(crate) fn modules(&self, measure: &Measure, query: &Query) -> Sheet {
        let (labels, measure) = self.by_module(measure);
        self.list("Modules", &labels, &measure, query, false)
    }

    fn list(
        &self,
        what: &str,
        labels: &Labels,
        measure: &Measure,
        query: &Query,
        has_latencies: bool,
    ) -> Sheet {
        let (mut flat, whole) = (measure.flat(), measure.whole());
        flat.retain(|it| query.admits(labels.text(it.0)));
        self.sort(&mut flat, labels, query.order.unwrap_or(Order::Own), |&it| it);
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
            let mut row = figures(measure, whole, amount);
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
            row.push(Cell::Name(labels.text(label).into(), 0, amount.counted > 0));
            (row, amount)
        };
        let (rows, omitted) = (
            flat.iter().take(query.limit).map(row).collect(),
            flat.len().saturating_sub(query.limit),
        );
        Sheet { omitted, ..sheet_of(what, measure, columns, rows) }
    }

    /// Whether each path matches, or lies below one that does.
    pub(crate) fn paths_within_matches(&self, measure: &Measure, query: &Query) -> Vec<bool> {
        let (tree, names) =
            (&measure.tree, Vec::from_iter(self.labels.all().iter().map(|it| query.admits(it))));
        let mut is_kept = vec![false; tree.paths() + 1];
        for (node, _) in measure.paths() {
            is_kept[node.index()] =
                is_kept[tree.parent(node).index()] || names[tree.label(node) as usize];
        }
        is_kept
    }

    /// `measure` has the paths, and `of_whole` is what their shares are of.
    fn tree(&self, what: &str, measure: &Measure, of_whole: &Measure, query: &Query) -> Sheet {
        let whole = of_whole.whole();
        let (tree, mut is_wanted, mut wanted) =
            (&measure.tree, self.paths_within_matches(measure, query), 0);
        for (node, _) in Vec::from_iter(measure.paths()).into_iter().rev() {
            is_wanted[tree.parent(node).index()] |= is_wanted[node.index()];
        }
        let mut widths = measure.widths(|it| it.kept_own().abs());
        for (node, _) in measure.paths().filter(|it| tree[it.0].has_values()) {
            widths[node.index()] = tree[node].kept_total().abs();
        }
        let is_shown = measure.widest(&widths, |node, _| {
            wanted += usize::from(is_wanted[node.index()]);
            is_wanted[node.index()] && wanted <= query.limit
        });
        let (mut callees, mut rows) = (measure.callees(), Vec::new());
        let mut below = |node: NodeId, depth: usize| {
            let mut nodes = std::mem::take(&mut callees[node.index()]);
            nodes.retain(|it| is_shown[it.index()]);
            self.sort(&mut nodes, &self.labels, query.order.unwrap_or(Order::Total), |&it| {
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
            let row = [figures(measure, whole, tree[node]), vec![Cell::Count(depth as u64), name]];
            rows.push((row.concat(), tree[node]));
            pending.extend(below(node, depth + 1));
        }
        let omitted = measure.paths().filter(|it| is_wanted[it.0.index()]).count() - rows.len();
        let columns = [figure_columns(measure), vec![("depth", ""), ("name", "Name")]].concat();
        Sheet { omitted, ..sheet_of(what, of_whole, columns, rows) }
    }

    /// Each caller has the part of the function's amounts that came through it.
    fn callers(&self, measure: &Measure, name: &str) -> Result<Measure, Error> {
        let (tree, mut callers) = (&measure.tree, CallTree::<Amount>::new());
        let is_named = |label| is_label_of(self.labels.text(label), name);
        let exact = self.labels.find(name);
        let is_any_named = measure.without_recursion().any(|it| is_named(tree.label(it.0)));
        let is_meant = |label| match exact {
            Some(exact) => exact == label,
            None if is_any_named => is_named(label),
            None => self.labels.text(label).contains(name),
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

    /// Those of a measure of the heap or of files, or else of samples.
    pub(crate) fn lines(&self, measure: Option<&Measure>, query: &Query) -> Result<Sheet, Error> {
        let Lines { event, basis, amounts } = &self.lines;
        let other = measure.and_then(|it| Some((it, self.other_lines.get(it.name())?)));
        let amounts = other.map_or(amounts, |it| it.1);
        amounts.first_key_value().ok_or(if other.is_some() {
            Error::NoDebugLines
        } else {
            Error::NoLines
        })?;
        let is_wanted = |(file, _, name): &Line| query.admits(name) || query.admits(file);
        let mut lines = Vec::from_iter(amounts.iter().filter(|it| is_wanted(it.0)));
        match query.order {
            Some(Order::Name) => {}
            Some(Order::Total) => lines.dyn_sort_by_key(|it| Reverse(it.1.total)),
            Some(_) => lines.dyn_sort_by_key(|it| Reverse(it.1.own)),
            None => lines.dyn_sort_by_key(|it| it.1.order()),
        }
        let (unit, basis) = match other {
            Some((measure, _)) => {
                (measure.unit, &Basis { whole: measure.whole() as u64, ..Basis::default() })
            }
            None => (if event.is_some() { Unit::Count } else { Unit::Nanoseconds }, basis),
        };
        let whole = basis.whole as f64;
        let row = |&((file, line, name), it): &(&Line, &LineAmounts)| {
            let [own, total, innermost] = [it.own, it.total, it.innermost].map(|it| it as f64);
            vec![
                Cell::Amount(own, unit),
                share(own, whole),
                Cell::Count(it.samples),
                Cell::Text(format!("{file}:{line}")),
                Cell::Name(name.clone(), 0, false),
                Cell::Amount(total, unit),
                share(total, whole),
                Cell::Amount(innermost, unit),
            ]
        };
        let in_words = |it| amount(it as f64, unit);
        let (name, statement) = match (other, event.as_deref()) {
            (Some((measure, _)), _) => (measure.name(), measure.statement()),
            (None, event) => (
                event.unwrap_or("sampling_cpu_clock"),
                basis.statement(event.unwrap_or("CPU time"), in_words),
            ),
        };
        let about = [
            ("component", json!(name)),
            ("unit", json!(unit.name())),
            ("sum", json!(basis.whole)),
            ("shares", json!(basis)),
        ];
        let lineless = basis
            .whole
            .saturating_sub(amounts.values().map(|it| it.innermost).fold(0, u64::saturating_add));
        let lineless = (other.is_some() && lineless > basis.whole / 100).then(|| {
            format!(
                "{} is in call paths without lines, which the other views have",
                in_words(lineless)
            )
        });
        Ok(Sheet {
            preface: vec![format!("Lines by {name}. {statement}")],
            remarks: Vec::from_iter(
                basis
                    .left_out(in_words)
                    .map(|it| format!("Left out of the shares: {it}"))
                    .into_iter()
                    .chain(lineless),
            ),
            about: about.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            columns: vec![
                ("self", "Self"),
                ("self_percent", "%"),
                ("samples", ""),
                ("line", "Line"),
                ("name", "Name"),
                ("total", "Total"),
                ("total_percent", "%"),
                ("innermost", "Innermost"),
            ],
            rows: lines.iter().take(query.limit).map(row).collect(),
            omitted: lines.len().saturating_sub(query.limit),
        })
    }

    pub(crate) fn files(&self, query: &Query) -> Result<Sheet, Error> {
        let key: fn(&Counts) -> u64 = match query.order {
            Some(Order::Percentile(_)) => return Err(Error::NoPercentiles),
            Some(Order::Name) => |_| 0,
            Some(Order::Calls) => |it| it.requests().saturating_add(it.metadata_calls()),
            Some(Order::Own | Order::Total) | None => |it| it.ns,
        };
        let sheet = || self.files.sheet(|path| query.admits(path), key, query.limit);
        self.files.are_recorded().then(sheet).ok_or(Error::NoFiles)
    }

    /// Fails if it has no such component, function, lines or files.
    pub fn sheet(&self, query: &Query) -> Result<Sheet, Error> {
        let mut sheet = if query.view == View::Files {
            self.files(query)?
        } else {
            self.sheet_of_measure(query)?
        };
        sheet.about.insert("notes".into(), json!(self.notes));
        Ok(sheet)
    }

    fn sheet_of_measure(&self, query: &Query) -> Result<Sheet, Error> {
        let measure = self.measure(query.component.as_deref())?;
        if matches!(query.order, Some(Order::Percentile(_)))
            && (matches!(query.view, View::Lines | View::Modules) || !self.has_latencies(measure))
        {
            return Err(Error::NoPercentiles);
        }
        let of_lines = self.lines.event.as_deref().unwrap_or("sampling_cpu_clock");
        let mut sheet = match &query.view {
            View::Flat | View::Files => self.flat(measure, query),
            View::Lines if self.other_lines.contains_key(measure.name()) => {
                self.lines(Some(measure), query)?
            }
            View::Lines if query.component.is_some() && !measure.name().ends_with(of_lines) => {
                return Err(Error::NoLinesOfComponent);
            }
            View::Lines => self.lines(None, query)?,
            _ if !measure.adds_up => return Err(Error::NotAdditive(measure.name().into())),
            View::Modules => self.modules(measure, query),
            View::Tree => self.tree("Call paths", measure, measure, query),
            View::Callers(name) => self.tree(
                &format!("Callers of {name}"),
                &self.callers(measure, name)?,
                measure,
                query,
            ),
        };
        let columns = query.component.iter().flat_map(|name| self.measures_called(name));
        let others = Vec::from_iter(columns.skip(1).map(Measure::name));
        if !others.is_empty() {
            sheet.remarks.push(format!("--component also takes its {}", others.join(", ")));
        }
        Ok(sheet)
    }
}
