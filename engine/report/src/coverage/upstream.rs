//! `coverage.txt` and `coverage.json`, in upstream's layout.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rocsys_text::printable;
use serde::Serialize;

use super::shares::Shares;
use super::{Covered, Point};

#[derive(Serialize)]
struct Detail<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    line: u32,
    address: u64,
    module: &'a str,
    function: &'a str,
    source: String,
}

impl<'a> Detail<'a> {
    fn of(covered: &'a Covered, point: &Point) -> Self {
        let function = &covered.functions[point.function];
        let label = if function.label.is_empty() { &function.name } else { &function.label };
        Self {
            count: point.visits(),
            line: point.line,
            address: point.address,
            module: &function.module,
            function: &function.name,
            source: match point.line {
                line @ 1.. if !point.counts_calls => format!("{label} [line {line}]"),
                _ => label.to_string(),
            },
        }
    }
}

#[derive(Serialize)]
struct Lists<'a> {
    addresses: Vec<u64>,
    modules: Vec<&'a str>,
    functions: Vec<&'a str>,
}

#[derive(Serialize)]
struct Fractions {
    total: f64,
    addresses: f64,
    modules: f64,
    functions: f64,
}

#[derive(Serialize)]
struct Summary<'a> {
    count: usize,
    size: usize,
    coverage: Fractions,
    covered: Lists<'a>,
    possible: Lists<'a>,
}

impl<'a> Summary<'a> {
    fn of(Shares { points, modules, functions }: Shares<'a>) -> Self {
        Self {
            count: points.covered.len(),
            size: points.possible.len(),
            coverage: Fractions {
                total: points.fraction(),
                addresses: points.fraction(),
                modules: modules.fraction(),
                functions: functions.fraction(),
            },
            covered: Lists {
                addresses: points.covered,
                modules: modules.covered,
                functions: functions.covered,
            },
            possible: Lists {
                addresses: points.possible,
                modules: modules.possible,
                functions: functions.possible,
            },
        }
    }
}

#[derive(Serialize)]
struct Contents<'a> {
    summary: Summary<'a>,
    details: Vec<Detail<'a>>,
    /// Upstream lacks these. Among the details they would pass for not visited.
    unprobed: Vec<Detail<'a>>,
}

/// A point without a probe has `?` for its count.
pub fn write_text(covered: &Covered, output: &mut impl Write) -> io::Result<()> {
    for point in covered.ranked() {
        let Detail { count, address, source, .. } = Detail::of(covered, point);
        let count = count.map_or("?".into(), |count| count.to_string());
        writeln!(output, "{count:>8}  {address:>#8x}  {}", printable(&source))?;
    }
    Ok(())
}

pub fn write_json(covered: &Covered, key: &str, output: &mut impl Write) -> io::Result<()> {
    let (details, unprobed) = (covered.ranked().into_iter())
        .map(|point| Detail::of(covered, point))
        .partition(|detail| detail.count.is_some());
    let contents = Contents { summary: Summary::of(Shares::of(covered)), details, unprobed };
    let nested = BTreeMap::from([(key, BTreeMap::from([("coverage", contents)]))]);
    serde_json::to_writer_pretty(&mut *output, &nested)?;
    writeln!(output)
}
