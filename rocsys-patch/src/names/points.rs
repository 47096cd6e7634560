//! What the coverage outputs say of each point.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rocsys_format::recording::{Lines, Point};

use super::dwarf::{self, Context};
use super::{Description, LabelParts};
use crate::elf::Elf;
use crate::{Binary, SiteKind};

/// A function or a basic block whose visits are counted. What is not known is empty, or 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CoveragePoint {
    /// Its index in [`Plan::sites`](crate::Plan::sites).
    pub site: usize,
    /// Its address in the file.
    pub address: u32,
    /// Whether it has a probe. If not, nothing is known of its visits.
    pub is_probed: bool,
    /// Whether its visits are the calls of its function.
    pub counts_calls: bool,
    /// The path of its binary.
    pub binary: String,
    /// The address of its function.
    pub function_address: u32,
    /// The demangled name of its function, without parameters.
    pub function: String,
    /// The symbol of its function, which tells overloads apart.
    pub symbol: String,
    /// The label of its function.
    pub label: String,
    /// The base name of its function's source file, or else of the binary.
    pub module: String,
    /// The path of its function's source file.
    pub file: String,
    /// A line of that file: where the function is defined if it counts calls, else where it starts.
    pub line: u32,
    /// The lines that a block has code of, by file. Inlined code has the lines of its own source.
    pub lines: Vec<(String, Vec<u32>)>,
}

impl From<CoveragePoint> for Point {
    fn from(point: CoveragePoint) -> Self {
        Self {
            address: point.address.into(),
            function: point.function,
            binary: point.binary,
            function_address: point.function_address.into(),
            symbol: point.symbol,
            label: point.label,
            module: point.module,
            file: point.file,
            line: point.line,
            is_probed: point.is_probed,
            counts_calls: point.counts_calls,
            lines: point.lines.into_iter().map(|(file, numbers)| Lines { file, numbers }).collect(),
        }
    }
}

pub fn coverage_points(
    binary: &Binary,
    elf: &Elf<'_>,
    label: LabelParts,
    is_wanted: &dyn Fn(usize) -> bool,
) -> Vec<CoveragePoint> {
    let describe = |context: Option<&Context<'_>>| {
        let sites: Vec<_> = (binary.plan().sites().iter().enumerate())
            .filter(|(_, site)| {
                site.kind() == SiteKind::Coverage && is_wanted(site.function as usize)
            })
            .collect();
        let mut points = Vec::with_capacity(sites.len());
        for sites in sites.chunk_by(|a, b| a.1.function == b.1.function) {
            let common = of_function(binary, context, sites[0].1.function as usize, label);
            points.extend(sites.iter().map(|&(index, site)| {
                let first_line = || {
                    let location =
                        dwarf::outermost_frame(context?, site.address.into())?.location?;
                    location.line.filter(|_| location.file == Some(&common.file))
                };
                let extents = binary.plan().site_extents(index);
                CoveragePoint {
                    site: index,
                    address: site.address,
                    is_probed: site.is_probed(),
                    counts_calls: site.counts_calls(),
                    line: if site.counts_calls() { common.line } else { first_line().unwrap_or(0) },
                    lines: context.map(|context| lines(context, extents)).unwrap_or_default(),
                    ..common.clone()
                }
            }));
        }
        points
    };
    dwarf::with_context(elf, |context| describe(Some(context))).unwrap_or_else(|| describe(None))
}

/// What the points of a function have in common.
fn of_function(
    binary: &Binary,
    context: Option<&Context<'_>>,
    index: usize,
    label: LabelParts,
) -> CoveragePoint {
    let function = &binary.plan().functions()[index];
    let source = context.and_then(|context| dwarf::source(context, function.address.into()));
    let symbol = binary.symbol_name(function);
    let description =
        Description::new(binary.function_name(function), symbol, source.as_ref(), binary.name());
    CoveragePoint {
        binary: binary.path().to_owned(),
        function_address: function.address,
        symbol: String::from_utf8_lossy(symbol.unwrap_or_default()).into_owned(),
        label: description.label(label),
        module: description.module.to_owned(),
        file: description.file.to_owned(),
        line: description.line,
        function: description.name,
        ..CoveragePoint::default()
    }
}

fn lines(
    context: &Context<'_>,
    extents: impl Iterator<Item = Range<u32>>,
) -> Vec<(String, Vec<u32>)> {
    let mut files = BTreeMap::<&str, BTreeSet<u32>>::new();
    for extent in extents {
        let rows = context.find_location_range(extent.start.into(), extent.end.into());
        // A row without bytes stands for a statement that has no code here.
        for (.., location) in rows.into_iter().flatten().filter(|&(_, size, _)| size > 0) {
            if let Some((file, line @ 1..)) = location.file.zip(location.line) {
                files.entry(file).or_default().insert(line);
            }
        }
    }
    files.into_iter().map(|(file, lines)| (file.to_owned(), Vec::from_iter(lines))).collect()
}
