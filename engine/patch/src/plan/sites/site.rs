//! What a plan says of its sites.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::{Plan, Reason};

/// What coverage counts the visits of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Granularity {
    /// Each function.
    Function,
    /// Each basic block. A call ends one, since it need not return.
    BasicBlock,
}

/// The sites that a plan has, of which there are none by default, and how it may patch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// One for each loop that lies in no other.
    pub loops: bool,
    /// One for each function, or for each basic block.
    pub coverage: Option<Granularity>,
    /// Those that tell how often each basic block has run, and on how many elements.
    pub work: bool,
    /// Whether threads have counters, which then take the place of the probes for coverage. Work needs them.
    pub has_counters: bool,
    /// Whether functions do without the probes at their entries and exits. That needs counters.
    pub is_untimed: bool,
    /// Whether the code runs while it is patched, so that each patch must be valid without the next.
    pub is_running: bool,
}

impl Options {
    /// Whether a plan has any sites.
    pub fn has_sites(&self) -> bool {
        self.loops || self.coverage.is_some() || self.work
    }

    /// A number that no other options have.
    pub fn variant(&self) -> u32 {
        let Self { loops, coverage, work, has_counters, is_untimed, is_running } = *self;
        let switches = [loops, work, has_counters, is_untimed, is_running];
        let first = coverage.map_or(0, |it| 1 + it as u32);
        switches.into_iter().fold(first, |number, is_on| 2 * number + u32::from(is_on))
    }
}

/// What a [`Site`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    /// It has a `Site` probe on each way in, and a `LoopEnd` probe on each way out.
    Loop,
    /// Each visit passes one `Site` probe, or adds to its counter.
    Coverage,
    /// A basic block, or the elements of some instructions. [`Plan::executions`] tells their counts.
    Work,
}

/// A loop, a coverage point or a part of the work. Those of a function are neighbours in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    /// The index of its function.
    pub function: u32,
    /// Its lowest address in the file.
    pub address: u32,
    /// `CALLS`, `BLOCK`, `WORK`, or the number of a loop.
    role: u32,
    /// The unit that holds its probes, or `UNPROBED`.
    unit: u32,
}

const CALLS: u32 = u32::MAX;
const BLOCK: u32 = u32::MAX - 1;
const WORK: u32 = u32::MAX - 2;
const UNPROBED: u32 = u32::MAX;

impl Site {
    pub(super) fn point(function: u32, address: u32, counts_calls: bool) -> Self {
        Self { function, address, role: if counts_calls { CALLS } else { BLOCK }, unit: UNPROBED }
    }

    pub(super) fn of_work(function: u32, address: u32) -> Self {
        Self { function, address, role: WORK, unit: UNPROBED }
    }

    pub(super) fn of_loop(function: u32, address: u32, number: u32) -> Self {
        Self { function, address, role: number, unit: UNPROBED }
    }

    pub(super) fn set_unit(&mut self, unit: usize) {
        self.unit = unit as u32;
    }

    /// This site in a plan that has `count` more units before its own.
    pub(crate) fn after_units(self, count: u32) -> Self {
        Self { unit: self.unit.saturating_add(count), ..self }
    }

    pub(crate) fn unit(&self) -> Option<usize> {
        self.is_probed().then_some(self.unit as usize)
    }

    /// What it is.
    pub fn kind(&self) -> SiteKind {
        match self.role {
            CALLS | BLOCK => SiteKind::Coverage,
            WORK => SiteKind::Work,
            _ => SiteKind::Loop,
        }
    }

    /// Whether it has all its probes. Otherwise it has none.
    pub fn is_probed(&self) -> bool {
        self.unit != UNPROBED
    }

    /// Whether it is the coverage point whose visits are the calls of its function.
    pub fn counts_calls(&self) -> bool {
        self.role == CALLS
    }

    /// For a loop, how many loops of its function come before it.
    pub fn loop_number(&self) -> Option<u32> {
        (self.kind() == SiteKind::Loop).then_some(self.role)
    }
}

/// A stretch of a site's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    site: u32,
    start: u32,
    end: u32,
}

impl Span {
    /// This span in a plan that has `count` more sites before its own.
    pub fn after_sites(self, count: u32) -> Self {
        Self { site: self.site + count, ..self }
    }
}

impl Plan {
    /// Every loop and coverage point that its options asked for.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The code of the loop or basic block with this index among the sites.
    pub fn site_extents(&self, index: usize) -> impl Iterator<Item = Range<u32>> {
        let first = self.spans.partition_point(|span| (span.site as usize) < index);
        let own = self.spans[first..].iter().take_while(move |span| span.site as usize == index);
        own.map(|span| span.start..span.end)
    }

    /// Returns its index.
    pub(super) fn add_site(&mut self, site: Site, code: impl Iterator<Item = Range<u32>>) -> u32 {
        let index = self.sites.len() as u32;
        self.sites.push(site);
        for Range { start, end } in code {
            match self.spans.last_mut().filter(|last| last.site == index && last.end == start) {
                Some(last) => last.end = end,
                None => self.spans.push(Span { site: index, start, end }),
            }
        }
        index
    }

    /// A function whose code could not be followed still counts as one point without a probe.
    pub(crate) fn add_points_of_unread_functions(&mut self) {
        let mut has_point = vec![false; self.functions.len()];
        for site in self.sites.iter().filter(|site| site.counts_calls()) {
            has_point[site.function as usize] = true;
        }
        for ((index, function), has_point) in (0..).zip(&self.functions).zip(has_point) {
            if !has_point && function.flaw() != Some(Reason::ColdPart) {
                self.sites.push(Site::point(index, function.address, true));
            }
        }
    }
}
