//! Where loops are in their source files.

use std::fmt;

use rustc_hash::FxHashMap;

use super::DebugInfo;
use crate::{Plan, SiteKind};

/// The first and the last line and column of some code.
#[derive(Clone, Copy, Debug)]
pub struct SourceRange {
    first: (u32, u32),
    last: (u32, u32),
}

impl fmt::Display for SourceRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last } = self;
        write!(f, "{{{},{}}}-{{{},{}}}", first.0, first.1, last.0, last.1)
    }
}

/// The range of each loop that has one, by the index of its site.
pub fn loop_ranges(debug_info: &DebugInfo, plan: &Plan) -> FxHashMap<usize, SourceRange> {
    (plan.sites().iter().enumerate())
        .filter(|(_, site)| site.kind() == SiteKind::Loop)
        .filter_map(|(index, _)| Some((index, range(debug_info, plan, index)?)))
        .collect()
}

/// Inlined code counts for the place of its call, so that the range lies within the function.
fn range(debug_info: &DebugInfo, plan: &Plan, site: usize) -> Option<SourceRange> {
    let location = |address| debug_info.outermost_frame(address)?.location;
    let function = &plan.functions()[plan.sites()[site].function as usize];
    let file = location(function.address.into())?.file;
    let rows = plan.site_extents(site).flat_map(|extent| {
        let (start, end) = (u64::from(extent.start), u64::from(extent.end));
        let rows = debug_info.lines().find_location_range(start, end).into_iter().flatten();
        rows.map(move |(address, ..)| address.max(start))
    });
    rows.filter_map(location)
        .filter(|location| location.file == file)
        .filter_map(|it| Some((it.line.filter(|&line| line != 0)?, it.column.unwrap_or(0))))
        .map(|place| SourceRange { first: place, last: place })
        .reduce(|a, b| SourceRange { first: a.first.min(b.first), last: a.last.max(b.last) })
}
