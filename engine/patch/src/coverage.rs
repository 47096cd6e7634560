//! What the coverage outputs say of each point.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rocsys_format::recording::{Lines, Point};

use crate::names::{DebugInfo, Description};
use crate::{Binary, Selector, SiteKind};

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
    selector: &Selector,
    is_wanted: &dyn Fn(usize) -> bool,
) -> Vec<CoveragePoint> {
    let debug_info = binary.read_debug_info();
    let debug_info = debug_info.as_ref();
    let sites: Vec<_> = (binary.plan().sites().iter().enumerate())
        .filter(|(_, site)| site.kind() == SiteKind::Coverage && is_wanted(site.function as usize))
        .collect();
    let mut points = Vec::with_capacity(sites.len());
    for sites in sites.chunk_by(|a, b| a.1.function == b.1.function) {
        let common = of_function(binary, debug_info, sites[0].1.function as usize, selector);
        points.extend(sites.iter().map(|&(index, site)| {
            let first_line = || {
                let location = debug_info?.outermost_frame(site.address.into())?.location?;
                location.line.filter(|_| location.file == Some(&common.file))
            };
            let extents = binary.plan().site_extents(index);
            CoveragePoint {
                site: index,
                address: site.address,
                is_probed: site.is_probed(),
                counts_calls: site.counts_calls(),
                line: if site.counts_calls() { common.line } else { first_line().unwrap_or(0) },
                lines: debug_info.map(|debug_info| lines(debug_info, extents)).unwrap_or_default(),
                ..common.clone()
            }
        }));
    }
    points
}

/// What the points of a function have in common.
fn of_function(
    binary: &Binary,
    debug_info: Option<&DebugInfo>,
    index: usize,
    selector: &Selector,
) -> CoveragePoint {
    let function = &binary.plan().functions()[index];
    let source = debug_info.and_then(|debug_info| debug_info.source(function.address.into()));
    let symbol = binary.symbol_name(function);
    let description = Description::new(
        binary.label(function, selector.lengthens_labels()),
        symbol,
        source.as_ref(),
        binary.name(),
    );
    CoveragePoint {
        binary: binary.path().to_owned(),
        function_address: function.address,
        symbol: String::from_utf8_lossy(symbol.unwrap_or_default()).into_owned(),
        label: description.label(selector.label),
        module: description.module.to_owned(),
        file: description.file.to_owned(),
        line: description.line,
        function: description.name,
        ..CoveragePoint::default()
    }
}

fn lines(
    debug_info: &DebugInfo,
    extents: impl Iterator<Item = Range<u32>>,
) -> Vec<(String, Vec<u32>)> {
    let mut files = BTreeMap::<&str, BTreeSet<u32>>::new();
    for extent in extents {
        let rows = debug_info.lines().find_location_range(extent.start.into(), extent.end.into());
        // A row without bytes stands for a statement that has no code here.
        for (.., location) in rows.into_iter().flatten().filter(|&(_, size, _)| size > 0) {
            if let Some((file, line @ 1..)) = location.file.zip(location.line) {
                files.entry(file).or_default().insert(line);
            }
        }
    }
    files.into_iter().map(|(file, lines)| (file.to_owned(), Vec::from_iter(lines))).collect()
}

impl Binary {
    /// Describes the coverage sites of the functions whose indices are wanted, in their order.
    pub fn coverage_points(
        &self,
        selector: &Selector,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Vec<CoveragePoint> {
        coverage_points(self, selector, &is_wanted)
    }
}
