//! The profile as timemory's JSON: a flat list of rows, and the tree that Hatchet reads.

use std::hash::BuildHasher;
use std::io::{self, Write};
use std::ops::Not;

use rayon::prelude::*;
use rocsys_config::Settings;
use rocsys_format::recording::Process;
use rocsys_profile::Statistics;
use rocsys_profile::description::{Column, Description};
use rocsys_profile::table::{Cell, Row, ShownUnit, Table};
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde_json::{Number, json};

use super::hatchet::{self, Tree};

/// A component of several columns has a list wherever the others have one value.
#[derive(Clone, Serialize)]
#[serde(untagged)]
enum PerColumn<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> PerColumn<T> {
    fn new(mut values: impl ExactSizeIterator<Item = T>) -> Self {
        match values.len() {
            1 => values.next().map_or(Self::Many(Vec::new()), Self::One),
            _ => Self::Many(values.collect()),
        }
    }
}

type Figure = Option<PerColumn<f64>>;

#[derive(Serialize)]
struct Entry {
    laps: u64,
    value: PerColumn<Option<Number>>,
    accum: PerColumn<Option<Number>>,
    repr_data: PerColumn<f64>,
    repr_display: PerColumn<f64>,
}

/// Without the figures that make no sense for the component.
#[derive(Serialize)]
struct Stats {
    #[serde(skip_serializing_if = "Option::is_none")]
    sum: Figure,
    count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Figure,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Figure,
    #[serde(skip_serializing_if = "Option::is_none")]
    sqr: Figure,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean: Figure,
    #[serde(skip_serializing_if = "Option::is_none")]
    stddev: Figure,
}

#[derive(Serialize)]
struct Measure {
    entry: Entry,
    stats: Stats,
}

#[derive(Serialize)]
struct FlatRow {
    hash: u64,
    prefix: String,
    depth: usize,
    entry: Entry,
    stats: Stats,
    rolling_hash: u64,
    /// Marks a function of which some calls were only counted, and says how many of this row's.
    #[serde(skip_serializing_if = "Option::is_none")]
    counted_calls: Option<u64>,
    #[serde(skip_serializing_if = "Not::not")]
    estimated: bool,
}

#[derive(Serialize)]
struct Node<'a> {
    hash: u64,
    prefix: &'a str,
    tid: [u32; 1],
    pid: [u32; 1],
    depth: usize,
    is_dummy: bool,
    inclusive: Measure,
    exclusive: Measure,
    #[serde(skip_serializing_if = "Option::is_none")]
    counted_calls: Option<u64>,
    #[serde(skip_serializing_if = "Not::not")]
    estimated: bool,
}

/// Never 0, which Hatchet takes for a node to pass over, and exact in any JSON reader.
fn hash(value: impl std::hash::Hash) -> u64 {
    (FxBuildHasher.hash_one(value) >> 11).max(1)
}

/// Which of a cell's values are meant, and their total.
type Side = fn(&Cell, &Column) -> (Statistics, f64);
const INCLUSIVE: Side = |cell, column| (cell.inclusive, cell.total(column));
const EXCLUSIVE: Side = |cell, column| (cell.exclusive, cell.own(column));

struct Writer<'a> {
    description: &'a Description,
    /// What the values of each column are divided by.
    sizes: Vec<f64>,
    process: &'a Process,
    is_marked: &'a (dyn Fn(&str) -> bool + Sync),
}

pub fn write(
    output: &mut dyn Write,
    table: &Table,
    tree: Option<&Tree>,
    process: &Process,
    settings: &Settings,
) -> io::Result<()> {
    let (description, rows) = (table.description(), table.rows());
    let units =
        || description.columns.iter().map(|column| ShownUnit::of(column.unit, &settings.tables));
    let threads = rows.chunk_by(|a, b| a.thread == b.thread).count();
    let header = json!({
        "properties": {"enum": description.name.to_uppercase(), "id": description.name, "ids": Vec::from_iter(description.names())},
        "type": PerColumn::new(description.columns.iter().map(|column| &column.name)),
        "description": description.summary,
        "unit_value": PerColumn::new(units().map(|unit| unit.size)),
        "unit_repr": PerColumn::new(units().map(|unit| unit.name)),
        "thread_scope_only": !description.is_shared, "notes": Vec::from_iter(table.notes()),
        "thread_count": threads, "concurrency": threads,
        "mpi_size": process.job.as_ref().map_or(1, |job| job.size.max(process.rank + 1)), "upcxx_size": 1, "process_count": 1, "num_ranks": 1,
    });
    // The rest is streamed into this object, since a tree can be too large and too deep to build.
    let header = header.to_string();
    write!(output, "{{\"timemory\":{{{}:{}", json!(description.stem), &header[..header.len() - 1])?;
    let sizes = units().map(|unit| unit.size as f64).collect();
    let is_marked = &table.counted_labels();
    let writer = Writer { description, sizes, process, is_marked };
    writer.flat(output, table)?;
    tree.map_or(Ok(()), |tree| writer.tree(output, &tree.rows))?;
    writeln!(output, "}}}}}}")
}

/// Encodes the rows with these numbers on all CPUs, and writes them in order.
fn write_rows(
    output: &mut dyn Write,
    count: usize,
    encode: impl Fn(usize, &mut Vec<u8>) -> io::Result<()> + Sync,
) -> io::Result<()> {
    const ROWS_PER_PIECE: usize = 64;
    const PIECES: usize = 32;
    let mut pieces = vec![Vec::new(); PIECES.min(count.div_ceil(ROWS_PER_PIECE))];
    for first in (0..count).step_by(PIECES * ROWS_PER_PIECE) {
        pieces.par_iter_mut().enumerate().try_for_each(|(number, piece)| {
            let rows = (first + number * ROWS_PER_PIECE..count).take(ROWS_PER_PIECE);
            piece.clear();
            rows.into_iter().try_for_each(|index| encode(index, piece))
        })?;
        pieces.iter().try_for_each(|piece| output.write_all(piece))?;
    }
    Ok(())
}

impl Writer<'_> {
    fn counted_calls(&self, row: &Row) -> Option<u64> {
        (self.is_marked)(&row.label).then_some(row.counted)
    }

    fn measure(&self, row: &Row, side: Side) -> Measure {
        let columns = || {
            row.cells.iter().zip(&self.description.columns).map(|(cell, column)| side(cell, column))
        };
        let shown = |of: &dyn Fn(&Statistics, f64) -> f64, power| {
            PerColumn::new(
                columns()
                    .zip(&self.sizes)
                    .map(|((values, total), size)| of(&values, total) / size.powi(power)),
            )
        };
        let raw = PerColumn::new(columns().map(|(_, total)| match total.fract() == 0.0 {
            true => Some((total as i64).into()),
            false => Number::from_f64(total),
        }));
        let (rules, total) = (self.description.rules, shown(&|_, total| total, 1));
        let figure = |is_allowed: bool, of: fn(&Statistics) -> f64, power| {
            is_allowed.then(|| shown(&|values, _| of(values), power))
        };
        let count = row.all_calls();
        Measure {
            stats: Stats {
                sum: rules.sum.then(|| total.clone()),
                count,
                min: figure(rules.extremes, Statistics::min, 1),
                max: figure(rules.extremes, Statistics::max, 1),
                sqr: figure(rules.spread, Statistics::sum_of_squares, 2),
                mean: figure(rules.mean, Statistics::mean, 1),
                stddev: figure(rules.spread, |values| values.variance().sqrt(), 1),
            },
            entry: Entry {
                laps: count,
                value: raw.clone(),
                accum: raw,
                repr_data: total.clone(),
                repr_display: total,
            },
        }
    }

    fn flat(&self, output: &mut dyn Write, table: &Table) -> io::Result<()> {
        let (rank, rows, decorations) = (self.process.rank, table.rows(), table.decorations());
        let size = rows.len();
        write!(output, ",\n\"ranks\":[{{\"rank\":{rank},\"graph_size\":{size},\"graph\":[")?;
        let mut path_hashes = Vec::new();
        let rolling_hashes = Vec::from_iter(rows.iter().map(|row| {
            path_hashes.truncate(row.depth);
            let rolling_hash = hash((path_hashes.last(), &row.label));
            path_hashes.push(rolling_hash);
            rolling_hash
        }));
        write_rows(output, size, |index, bytes| {
            let row = &rows[index];
            let Measure { entry, stats } = self.measure(row, INCLUSIVE);
            let flat = FlatRow {
                hash: hash(&row.label),
                prefix: decorations.of(row.thread, row.depth) + &row.label,
                depth: row.depth,
                entry,
                stats,
                rolling_hash: rolling_hashes[index],
                counted_calls: self.counted_calls(row),
                estimated: row.is_estimate,
            };
            bytes.extend(if index == 0 { "\n" } else { ",\n" }.as_bytes());
            Ok(serde_json::to_writer(bytes, &flat)?)
        })?;
        write!(output, "]}}]")
    }

    fn open_node(&self, hash: u64, row: &Row, bytes: &mut Vec<u8>) -> io::Result<()> {
        let node = Node {
            hash,
            prefix: &hatchet::protected(&row.label),
            tid: [row.thread],
            pid: [self.process.pid],
            depth: row.depth,
            is_dummy: row.all_calls() == 0 && !row.is_estimate,
            estimated: row.is_estimate,
            counted_calls: self.counted_calls(row),
            inclusive: self.measure(row, INCLUSIVE),
            exclusive: self.measure(row, EXCLUSIVE),
        };
        bytes.extend(b"\n{\"node\":");
        serde_json::to_writer(&mut *bytes, &node)?;
        bytes.write_all(b",\"children\":[")
    }

    fn tree(&self, output: &mut dyn Write, rows: &[Row]) -> io::Result<()> {
        // Hatchet takes threads only under the key for ranks.
        let has_threads = rows.iter().any(|row| row.thread != 0);
        write!(output, ",\n\"{}\":[[", if has_threads { "mpi" } else { "graph" })?;
        // It passes over a top-level node without children, so one of hash 0 holds the roots.
        let top = Row::new(0, 0, "".into(), &vec![Cell::default(); self.sizes.len()]);
        write_rows(output, 1, |_, bytes| self.open_node(0, &top, bytes))?;
        let open_before = |index: usize| rows[..index].last().map_or(0, |row| row.depth + 1);
        write_rows(output, rows.len(), |index, bytes| {
            let row = &rows[index];
            if let closed @ 1.. = open_before(index).saturating_sub(row.depth) {
                write!(bytes, "{},", "]}".repeat(closed))?;
            }
            self.open_node(hash(&row.label), row, bytes)
        })?;
        write!(output, "{}]]", "]}".repeat(open_before(rows.len()) + 1))
    }
}
