//! The profiles `flops`, `bytes_moved` and `instructions`: each function, with its loops below it.

use std::collections::BTreeMap;

use rocsys_config::Ids;
use rocsys_core::Component;
use rocsys_format::recording::{Procedure, Work};
use rocsys_hw::components::CountedWork;
use rocsys_profile::table::{Cell, Row, Table};
use rocsys_sort::DynSort;

use crate::code::scope_suffixes;

/// A row, before it has the columns of a component.
struct Counted {
    thread: u32,
    depth: usize,
    label: String,
    passes: u64,
    /// Without the loops within it, and with them.
    own: Work,
    total: Work,
}

fn values(component: CountedWork, work: Work) -> Vec<u64> {
    match component {
        CountedWork::Flops => {
            [&[work.flops()][..], &work.flops_by_precision(), &work.flops_by_width()].concat()
        }
        CountedWork::BytesMoved => vec![work.bytes(), work.loaded, work.stored],
        CountedWork::Instructions => vec![work.instructions],
    }
}

/// By process and thread, each scope after the one around it.
fn rows_of(procedure: &Procedure, label: &str) -> BTreeMap<(u32, u32), Vec<Counted>> {
    let (scopes, mut depths) = (&procedure.scopes, vec![0]);
    scopes[1..].iter().for_each(|it| depths.push(depths[it.parent as usize] + 1));
    let (suffixes, mut threads) =
        (scope_suffixes(procedure), BTreeMap::<_, BTreeMap<usize, Counted>>::new());
    for (index, it) in scopes
        .iter()
        .enumerate()
        .flat_map(|(index, it)| it.threads.iter().map(move |it| (index, it)))
    {
        let (rows, work) =
            (threads.entry((it.pid, it.thread)).or_default(), Work::from_words(&it.work));
        let outwards =
            std::iter::successors(Some(index), |&at| (at > 0).then(|| scopes[at].parent as usize));
        for place in outwards {
            let row = rows.entry(place).or_insert_with(|| Counted {
                thread: it.thread,
                depth: depths[place],
                label: format!("{label}{}", suffixes[place]),
                passes: 0,
                own: Work::default(),
                total: Work::default(),
            });
            row.total += work;
            if place == index {
                row.own += work;
                row.passes = row.passes.saturating_add(it.passes);
            }
        }
    }
    threads.into_iter().map(|(who, rows)| (who, rows.into_values().collect())).collect()
}

fn row(component: CountedWork, it: &Counted) -> Option<Row> {
    let (own, total) = (values(component, it.own), values(component, it.total));
    let cell = |(own, total): (&u64, &u64)| {
        let mut cell = Cell::default();
        for (values, sum) in [(&mut cell.exclusive, own), (&mut cell.inclusive, total)] {
            values.add(*sum as f64);
            values.add_repeated(0.0, it.passes.saturating_sub(1));
        }
        cell
    };
    let cells = Vec::from_iter(own.iter().zip(&total).map(cell));
    (total[0] > 0).then(|| Row::new(it.thread, it.depth, it.label.as_str().into(), &cells))
}

/// Each with the id of its process.
pub fn tables(procedures: &[Procedure], labels: &[String], threads: &Ids) -> Vec<(u32, Table)> {
    let mut processes = BTreeMap::<u32, Vec<Counted>>::new();
    for ((pid, _), rows) in procedures.iter().zip(labels).flat_map(|(it, label)| rows_of(it, label))
    {
        let wanted = rows.into_iter().filter(|it| threads.contains(it.thread));
        processes.entry(pid).or_default().extend(wanted);
    }
    let mut tables = Vec::new();
    for (pid, mut rows) in processes {
        rows.dyn_sort_by_key(|it| it.thread);
        for component in CountedWork::ALL {
            let rows = Vec::from_iter(rows.iter().filter_map(|it| row(component, it)));
            tables
                .extend((!rows.is_empty()).then(|| (pid, Table::new(component.describe(), rows))));
        }
    }
    tables
}
