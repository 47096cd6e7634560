//! Decides how the part of each rank fits into the timeline.

use rocsys_config::Settings;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::extent::Extent;
use super::shifts::Shifts;
use super::{MergeDirectory, clocks, diagnosis, matching};
use crate::analysis::history::Outline;
use crate::error::Error;
use crate::export::timeline::{Placement, Shift};
use crate::marks::{Durations, Filter};
use crate::summary::Messages;
use crate::window::Window;

/// Perfetto loses the clock of a sequence with a higher number.
const MAX_SEQUENCE: u32 = i32::MAX as u32;
/// Linux has no higher id for a process.
const MAX_PID: u32 = 1 << 22;

/// Its shift is stored apart.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub placement: Placement,
    pub filter: Filter,
    /// Its share of the marks, values and samples. 0 is no limit.
    pub max_points: u64,
}

pub fn name(rank: u32) -> String {
    format!("{rank}.plan")
}

/// What the planning has found out.
pub struct Plans {
    /// The earliest start of a rank on the timeline, and the time of day then.
    pub start_ns: u64,
    pub start_unix_ns: u64,
    /// What is added to each rank's time at its start.
    pub offsets_ns: Vec<i64>,
    pub messages: Messages,
    /// On the timeline's clock.
    pub outlines: Vec<Outline>,
}

/// A rank keeps the ids of its processes, unless an earlier one has any of them.
fn id_offsets(extents: &[Extent]) -> impl Iterator<Item = u32> {
    let (mut taken, mut next) = (FxHashSet::default(), MAX_PID);
    extents.iter().map(move |Extent { pids, .. }| {
        if !pids.iter().any(|pid| taken.contains(pid)) {
            taken.extend(pids.iter().copied());
            return 0;
        }
        let [lowest, highest] =
            [pids.iter().min(), pids.iter().max()].map(|pid| pid.copied().unwrap_or(0));
        let offset = next.wrapping_sub(lowest);
        next = next.wrapping_add(highest - lowest).wrapping_add(1);
        offset
    })
}

/// Keeps the longest calls of all ranks.
fn thinning(extents: &[Extent], max_slices: u64) -> Filter {
    let mut durations = Durations::default();
    extents.iter().for_each(|extent| durations.add_used(&extent.durations));
    let roots = extents.iter().map(|extent| extent.roots).fold(0, u64::saturating_add);
    if max_slices == 0 {
        Filter::ALL
    } else {
        durations.filter_for_longest(max_slices.saturating_sub(roots))
    }
}

impl Plans {
    /// Aligns the clocks, and for a timeline leaves a plan for each rank in the merge directory.
    pub fn make(
        extents: &[Extent],
        window: Option<Window>,
        settings: &Settings,
        merge_dir: &MergeDirectory,
        has_timeline: bool,
    ) -> Result<Self, Error> {
        let (mut messages, mut precedences) = (Messages::default(), Vec::new());
        // A rank whose matching has failed gets a note later.
        for (own, sample) in extents.iter().flat_map(|it| matching::outcome(it.rank, merge_dir)) {
            messages.matched += own.matched;
            messages.unmatched += own.unmatched;
            precedences.extend(sample);
        }
        let shifts = clocks::align(extents, &precedences);
        Shifts::store(&shifts, merge_dir)?;
        let starts = Vec::from_iter(
            extents.iter().zip(&shifts).map(|(extent, shift)| shift.apply(extent.start_ns)),
        );
        let start_ns = starts.iter().copied().min().unwrap_or(0);
        let plans = Self {
            start_ns,
            start_unix_ns: extents[0].start_unix_ns.saturating_sub(starts[0] - start_ns),
            offsets_ns: extents
                .iter()
                .zip(starts)
                .map(|(extent, start_ns)| start_ns.wrapping_sub(extent.start_ns) as i64)
                .collect(),
            messages,
            outlines: diagnosis::prepare(extents.iter().map(|it| &it.outline), &shifts, merge_dir)?,
        };
        if !has_timeline {
            return Ok(plans);
        }

        let (parts, max_slices) =
            (extents.len() as u32, if window.is_some() { 0 } else { settings.timeline.max_slices });
        let mut longest = thinning(extents, max_slices);
        let within = |Window { from_ns, to_ns }, shift: &Shift| {
            let [from_ns, to_ns] =
                [from_ns, to_ns].map(|ns| shift.undo(start_ns.saturating_add(ns)));
            Filter::window(from_ns, to_ns)
        };
        let each = extents.iter().zip(shifts).zip(id_offsets(extents));
        for (number, ((extent, shift), id_offset)) in (1..).zip(each) {
            let filter = window.map_or_else(
                || longest.share_for(&extent.durations),
                |window| within(window, &shift),
            );
            let placement = Placement {
                rank: Some(extent.rank),
                first_number: number * (MAX_SEQUENCE / (parts + 1)),
                id_offset,
                shift: Shift::default(),
            };
            merge_dir.store(
                &name(extent.rank),
                &Plan { placement, filter, max_points: max_slices.div_ceil(parts.into()) },
            )?;
        }
        Ok(plans)
    }
}
