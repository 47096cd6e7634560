//! The rows of a table in a shape that Hatchet can load.

use std::borrow::Cow;

use rocsys_profile::table::{Cell, Row, Table};
use rocsys_profile::{CallTree, NodeId};
use rustc_hash::FxHashMap;

/// The most nodes that the tree may have once its gaps are filled.
const MAX_FILLED_NODES: usize = 200_000;
/// A tree of more nodes than the first number may have only so many times the table's rows.
const FEW_NODES: usize = 5_000;
const MAX_GROWTH: usize = 3;
/// Python's JSON reader fails on a tree that is not much deeper.
const MAX_DEPTH: usize = 400;

pub struct Tree {
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
}

/// Hatchet would take parts of the labels of runtimes for a file and a line, and confuse the rows that
/// differ only in those. Of `[name][file]` it keeps the name whole.
pub fn protected(label: &str) -> Cow<'_, str> {
    let has_place =
        ["ompt_", "MPI_"].iter().any(|it| label.starts_with(it)) && label.contains([':', '/']);
    let has_prefix = label.starts_with('[') && ["] ", "]["].iter().all(|it| label.contains(it));
    if has_place || has_prefix { format!("[{label}][]").into() } else { label.into() }
}

impl Tree {
    /// Of siblings with one label, Hatchet would keep only the last, so they are merged.
    pub fn of(table: &Table) -> Self {
        let (mut table, mut notes) = (table.by_path_and_thread(), Vec::new());
        if table.rows().iter().any(|row| row.depth > MAX_DEPTH) {
            table = table.cut_below(MAX_DEPTH);
            notes.push(format!(
                "the tree for Hatchet stops at depth {MAX_DEPTH}, about the most that Python reads"
            ));
        }
        let rows = filled(&table).unwrap_or_else(|| {
            notes.push("the tree for Hatchet has the threads merged, since their call paths differ too much".into());
            table.by_path().rows().to_vec()
        });
        Self { rows, notes }
    }
}

/// Every path for every thread, with blank cells where the thread never took it. Under pandas 3,
/// Hatchet fails on gaps; otherwise it fills them with zeros itself.
fn filled(table: &Table) -> Option<Vec<Row>> {
    let threads: Vec<_> =
        table.rows().chunk_by(|a, b| a.thread == b.thread).map(|rows| rows[0].thread).collect();
    if threads.len() < 2 {
        return Some(table.rows().to_vec());
    }
    let (mut paths, mut numbers) = (CallTree::<Option<&Row>>::new(), FxHashMap::default());
    let (mut above, mut taken) = (vec![paths.root()], FxHashMap::<(u32, NodeId), &Row>::default());
    let most = (MAX_GROWTH * table.rows().len()).clamp(FEW_NODES, MAX_FILLED_NODES);
    for row in table.rows() {
        let fresh = numbers.len() as u32;
        let node = paths.child(above[row.depth], *numbers.entry(&row.label).or_insert(fresh));
        above.truncate(row.depth + 1);
        above.push(node);
        paths[node] = Some(row);
        taken.insert((row.thread, node), row);
        if paths.paths() * threads.len() > most {
            return None;
        }
    }
    let blank = vec![Cell::default(); table.description().columns.len()];
    let row = |thread, node| {
        let (model, own) = (paths[node]?, taken.get(&(thread, node)));
        let unused = || Row::new(thread, model.depth, model.label.clone(), &blank);
        Some(own.map_or_else(unused, |&row| row.clone()))
    };
    let of_thread =
        |thread| paths.walk(paths.root()).filter_map(move |(node, _)| row(thread, node));
    Some(threads.into_iter().flat_map(of_thread).collect())
}
