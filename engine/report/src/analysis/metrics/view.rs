//! What the terminal and the page show of the metrics.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use rocsys_profile::description::Unit;
use rocsys_profile::formula::ELAPSED;
use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};

use super::Metrics;
use super::functions::{Function, Group, Values};
use super::tables::Origin;
use super::top_down::{Bar, KINDS};
use super::whole::Whole;
use crate::units::{NAME_WIDTH, ROWS, amount, duration};

const BAR_WIDTH: usize = 40;
const MAX_BARS: usize = 5;
/// More ranks than this have only their least and their greatest values shown.
const MAX_RANK_COLUMNS: usize = 6;
/// The tables of a terminal are split at so many metrics.
const MAX_COLUMNS: usize = 6;
/// A function with less of the time has too few samples of each event.
const MIN_SAMPLED_SHARE: f64 = 0.01;

/// A table in words.
pub struct Grid {
    pub title: String,
    pub headings: Vec<String>,
    /// Each with its name.
    pub rows: Vec<(String, Vec<String>)>,
}

fn cell(value: Option<&f64>, unit: Unit, is_estimate: bool) -> String {
    value.map_or("-".into(), |&it| {
        format!("{}{}", if is_estimate { "~" } else { "" }, amount(it, unit))
    })
}

impl Grid {
    fn write(&self, output: &mut Formatter<'_>, columns: &[usize]) -> fmt::Result {
        let heading = (&self.title, &self.headings);
        let lines = || [heading].into_iter().chain(self.rows.iter().map(|it| (&it.0, &it.1)));
        let width =
            |&column: &usize| lines().map(|it| it.1[column].chars().count() + 2).max().unwrap_or(0);
        let widths = Vec::from_iter(columns.iter().map(width));
        writeln!(output)?;
        for (index, (name, cells)) in lines().enumerate() {
            for (&column, &width) in columns.iter().zip(&widths) {
                write!(output, "{:>width$}", cells[column])?;
            }
            writeln!(
                output,
                "  {}",
                shortened(&printable(name), if index == 0 { usize::MAX } else { NAME_WIDTH })
            )?;
        }
        Ok(())
    }
}

impl Whole {
    fn grid(&self) -> Option<Grid> {
        let of_ranks = |name: &str, unit, is_estimate| -> Vec<String> {
            let values =
                || self.ranks.iter().filter_map(|it| Some((it.values.get(name)?, it.rank)));
            if self.ranks.len() <= MAX_RANK_COLUMNS {
                return self
                    .ranks
                    .iter()
                    .map(|it| cell(it.values.get(name), unit, is_estimate))
                    .collect();
            }
            let extremes = [
                values().min_by(|a, b| a.0.total_cmp(b.0)),
                values().max_by(|a, b| a.0.total_cmp(b.0)),
            ];
            let text = |(value, rank)| format!("{} ({rank})", cell(Some(value), unit, is_estimate));
            extremes.map(|it| it.map_or("-".into(), text)).into()
        };
        let row = |name: &str, remark: String, unit, is_estimate| {
            let all = cell(self.values.get(name), unit, is_estimate);
            (format!("{name}{remark}"), [vec![all], of_ranks(name, unit, is_estimate)].concat())
        };
        let of_host = |is_of_host| if is_of_host { "  (whole sockets)" } else { "" };
        let metrics = self.metrics.iter().map(|it| {
            let is_of_host = self.events_of(it).iter().any(|it| it.is_of_host);
            let group =
                if it.group == it.name { String::new() } else { format!("  [{}]", it.group) };
            row(&it.name, group + of_host(is_of_host), it.unit(), self.is_estimate(it))
        });
        let events = self.events.iter().map(|it| {
            let turns = match it.counted_share {
                0.0 => "  (never had a counter)".into(),
                1.0.. => String::new(),
                share => format!("  (counted for {:.0}% of the time)", (100.0 * share).floor()),
            };
            row(&it.name, turns + of_host(it.is_of_host), it.unit(), it.counted_share < 1.0)
        });
        let ranks = match self.ranks.len() {
            ..=MAX_RANK_COLUMNS => {
                Vec::from_iter(self.ranks.iter().map(|it| format!("Rank {}", it.rank)))
            }
            _ => vec!["Least (rank)".into(), "Most (rank)".into()],
        };
        let elapsed = row(ELAPSED, String::new(), Unit::Nanoseconds, false);
        (!self.events.is_empty()).then(|| Grid {
            title: "Metrics and events of the whole run".into(),
            headings: [vec!["All".into()], ranks].concat(),
            rows: metrics.chain([elapsed]).chain(events).collect(),
        })
    }
}

impl Metrics {
    /// A region's work is all that it holds, while a function's callees have rows of their own.
    fn shows_own(&self, group: &Group) -> bool {
        self.has_functions || group.source == Origin::Samples
    }

    fn side<'a>(&self, group: &Group, function: &'a Function) -> (u64, &'a Values) {
        match self.shows_own(group) {
            true => (function.self_ns.saturating_add(function.counted_callees_ns), &function.own),
            false => (function.total_ns, &function.total),
        }
    }

    /// Each with the name to show.
    fn hottest<'a>(&self, group: &'a Group, most: usize) -> Vec<(String, &'a Function)> {
        let whole_ns: f64 = group.functions.iter().map(|it| it.self_ns as f64).sum();
        let is_telling = |it: &&Function| match group.source {
            Origin::Calls => !it.mostly_counted,
            Origin::Samples => {
                !it.name.starts_with('[') && it.self_ns as f64 >= MIN_SAMPLED_SHARE * whole_ns
            }
        };
        let named = |it: &'a Function| match self.shows_own(group)
            && it.counted_callees_ns > it.self_ns / 50
        {
            true => (format!("{} + its callees marked *", shortened(&it.name, NAME_WIDTH / 2)), it),
            false => (it.name.clone(), it),
        };
        let mut rows = Vec::from_iter(group.functions.iter().filter(is_telling));
        rows.dyn_sort_by_key(|it| Reverse(self.side(group, it).0));
        rows.into_iter().take(most).map(named).collect()
    }

    fn subject(&self, group: &Group) -> &'static str {
        match (group.source, self.shows_own(group)) {
            (Origin::Samples, _) => "of functions without their callees, from samples",
            (_, true) => "of functions without their callees",
            (_, false) => "of regions, with all that they hold",
        }
    }

    /// The user's own metrics share a table.
    fn grids_of_groups(&self, most: usize) -> Vec<Grid> {
        let is_own = |it: &Group| matches!(&it.metrics[..], [only] if only.name == it.name);
        let grid = |groups: &[Group]| {
            let metrics =
                || groups.iter().flat_map(|group| group.metrics.iter().map(move |it| (group, it)));
            let row = |(name, first): (String, &Function)| {
                let cells = metrics().map(|(group, metric)| {
                    let function = group.functions.iter().find(|it| it.name == first.name);
                    let values = function.map(|it| self.side(group, it).1);
                    let is_estimate = group.multiplexed || group.source == Origin::Samples;
                    cell(values.and_then(|it| it.get(&metric.name)), metric.unit(), is_estimate)
                });
                (
                    name,
                    [duration(self.side(&groups[0], first).0)].into_iter().chain(cells).collect(),
                )
            };
            let name = if is_own(&groups[0]) { "Metrics" } else { &groups[0].name };
            Grid {
                title: format!("{name} {}", self.subject(&groups[0])),
                headings: ["Time".into()]
                    .into_iter()
                    .chain(metrics().map(|it| printable(&it.1.name).into()))
                    .collect(),
                rows: self.hottest(&groups[0], most).into_iter().map(row).collect(),
            }
        };
        let all =
            self.groups.chunk_by(|a, b| is_own(a) && is_own(b) && a.source == b.source).map(grid);
        all.filter(|it| !it.rows.is_empty()).collect()
    }

    /// With so many functions at most.
    pub fn grids(&self, most: usize) -> Vec<Grid> {
        self.whole.grid().into_iter().chain(self.grids_of_groups(most)).collect()
    }

    /// What the bars are of, and the bars.
    pub fn bars(&self, most: usize) -> (String, Vec<Bar>) {
        let of_group = |group| {
            let rows = self.hottest(group, most).into_iter();
            let bars = Vec::from_iter(
                rows.filter_map(|(name, it)| Bar::of(&name, self.side(group, it).1)),
            );
            (!bars.is_empty()).then(|| (self.subject(group), bars))
        };
        let of_whole = || Some(("of the whole run", vec![Bar::of("", &self.whole.values)?]));
        let (subject, bars) =
            self.groups.iter().find_map(of_group).or_else(of_whole).unwrap_or_default();
        (format!("Top-down {subject}"), bars)
    }

    pub fn write(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let (title, bars) = self.bars(MAX_BARS);
        if !bars.is_empty() {
            let used = KINDS
                .iter()
                .filter(|&kind| bars.iter().any(|bar| bar.parts.iter().any(|it| it.0 == *kind)));
            let legend =
                Vec::from_iter(used.map(|it| format!("{} {}", it.letter, it.title))).join(", ");
            writeln!(output, "\n{title}: {legend}")?;
        }
        for bar in bars {
            let line = format!(
                "  {}  {}",
                bar.letters(BAR_WIDTH),
                shortened(&printable(&bar.name), NAME_WIDTH)
            );
            writeln!(output, "{}\n    {}", line.trim_end(), bar.meaning)?;
        }
        if let Some(grid) = self.whole.grid() {
            grid.write(output, &Vec::from_iter(0..grid.headings.len()))?;
        }
        for grid in self.grids_of_groups(ROWS) {
            let metrics = Vec::from_iter(1..grid.headings.len());
            let width = metrics.len().div_ceil(metrics.len().div_ceil(MAX_COLUMNS).max(1)).max(1);
            metrics
                .chunks(width)
                .try_for_each(|part| grid.write(output, &[&[0], part].concat()))?;
        }
        Ok(())
    }
}
