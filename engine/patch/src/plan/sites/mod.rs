//! Probes for loops, and counters or probes for coverage and work.
//!
//! They are added to a finished arrangement, so a site that has no room never costs its function
//! the probes at its entry and exits.
//!
//! 1. `flow` divides the code into blocks and joins them, with `tables` and `no_return`.
//! 2. `loops` finds the loops, and the ways into and out of them.
//! 3. `placer` chooses where each probe goes, and `mover` makes room for it.
//! 4. `work` chooses the blocks that get a counter, and `liveness` what each may overwrite.

mod executions;
mod flow;
mod liveness;
mod loops;
mod mover;
mod no_return;
mod placer;
mod probes;
mod site;
mod tables;
mod work;

use std::iter;

use rocsys_abi::event::Kind as Event;

pub use self::executions::Executions;
use self::flow::Flow;
use self::liveness::Liveness;
use self::loops::Loops;
use self::no_return::NoReturn;
use self::placer::Placer;
pub use self::probes::{Action, Place, Probes};
pub use self::site::{Granularity, Options, Site, SiteKind, Span};
pub use self::work::Arc;
use self::work::Counting;
use super::Plan;
use super::body::Body;
use super::windows::Arrangement;
use crate::Error;
use crate::survey::Survey;
use crate::x86_64::counter::Amount;

/// Adds the sites of a file's functions to their plans.
pub struct SiteFinder<'a> {
    survey: &'a Survey<'a>,
    options: Options,
    no_return: NoReturn,
}

/// What a coverage point counts.
#[derive(Clone, Copy)]
enum Counted {
    /// The calls that come to this entry.
    Calls(usize),
    /// The runs of this block.
    Runs(usize),
}

/// The sites of a body, by their indices in the plan.
struct Found {
    flow: Flow,
    points: Vec<(u32, Counted)>,
    loops: Loops,
    /// The other loops follow it.
    first_loop: u32,
}

impl<'a> SiteFinder<'a> {
    /// `None` if no sites are wanted.
    pub fn new(survey: &'a Survey<'a>, options: Options) -> Result<Option<Self>, Error> {
        if !options.has_sites() {
            return Ok(None);
        }
        Ok(Some(Self { survey, options, no_return: NoReturn::find(survey)? }))
    }

    pub fn finds_loops(&self) -> bool {
        self.options.loops
    }

    /// For a body that has no stub.
    pub fn add_unprobed(&self, body: &Body, plan: &mut Plan) {
        self.find(body, plan);
    }

    /// For the body whose unit is written next. Returns the probes that `arrangement` now has room for.
    pub fn add(&self, body: &Body, arrangement: &mut Arrangement, plan: &mut Plan) -> Probes {
        let (first_site, Options { coverage, work, has_counters, .. }) =
            (plan.sites.len(), self.options);
        let Found { flow, points, loops, first_loop } = self.find(body, plan);
        if plan.sites.len() == first_site && !work {
            return Probes::default();
        }
        let mut placer = Placer::new(body, &flow, &loops, arrangement);
        if work || coverage == Some(Granularity::BasicBlock) {
            placer.move_what_has_room();
        }
        let mut liveness = has_counters.then(|| Liveness::find(self.survey.elf, body, &flow));
        let (mut probes, mut is_probed) = (Vec::new(), vec![true; plan.sites.len() - first_site]);
        if let Some(liveness) = liveness.as_mut().filter(|_| work) {
            let (flow, placer, probes) = (&flow, &mut placer, &mut probes);
            let cramped = Counting { body, flow, placer, liveness, plan, probes }.add();
            let sites = plan.sites[first_site..].iter();
            is_probed = sites.map(|site| !cramped.contains(&site.function)).collect();
        }
        for (site, counted) in points {
            let places = match (counted, &mut liveness) {
                (Counted::Calls(entry), _) => Some(vec![placer.for_calls(entry)]),
                (Counted::Runs(block), None) => placer.for_runs(block),
                (Counted::Runs(block), Some(liveness)) => {
                    placer.for_counter(block, |places| liveness.cheapest(places))
                }
            };
            is_probed[site as usize - first_site] = places.is_some();
            for place in places.into_iter().flatten() {
                let counter = liveness.as_mut().map(|it| it.counter_at(place, Amount::One));
                probes.push((
                    place,
                    counter.map_or(Action::Write(Event::Site), Action::Count),
                    site,
                ));
            }
        }
        for crossing in &loops.crossings {
            let place = placer.for_crossing(crossing);
            let ends = crossing.ends.map(|index| (Event::LoopEnd, first_loop + index));
            let begins = crossing.begins.map(|index| (Event::Site, first_loop + index));
            for (event, site) in ends.into_iter().chain(begins) {
                is_probed[site as usize - first_site] &= place.is_some() || crossing.is_rare;
                probes.extend(place.map(|place| (place, Action::Write(event), site)));
            }
        }
        placer.finish(arrangement);

        probes.retain(|&(.., site)| is_probed[site as usize - first_site]);
        for (site, _) in plan.sites[first_site..].iter_mut().zip(is_probed).filter(|it| it.1) {
            site.set_unit(plan.units.len());
        }
        Probes::new(probes)
    }

    fn find(&self, body: &Body, plan: &mut Plan) -> Found {
        let flow = Flow::read(self.survey, &self.no_return, body);
        let points = match self.options.coverage {
            Some(granularity) => self.add_points(body, &flow, granularity, plan),
            None => Vec::new(),
        };
        let loops = if self.options.loops { Loops::find(body, &flow) } else { Loops::default() };
        let first_loop = plan.sites.len() as u32;
        let first_of = |blocks: &[usize]| &body.instructions[flow.blocks[blocks[0]].first()];
        for own in loops.blocks.chunk_by(|a, b| first_of(a).function == first_of(b).function) {
            for (number, blocks) in (0..).zip(own) {
                let first = first_of(blocks);
                let code = blocks.iter().map(|&block| flow.blocks[block].addresses(body));
                plan.add_site(Site::of_loop(first.function, first.address, number), code);
            }
        }
        Found { flow, points, loops, first_loop }
    }

    fn add_points(
        &self,
        body: &Body,
        flow: &Flow,
        granularity: Granularity,
        plan: &mut Plan,
    ) -> Vec<(u32, Counted)> {
        let (mut points, has_blocks) = (Vec::new(), granularity == Granularity::BasicBlock);
        for (index, block) in flow.blocks.iter().enumerate() {
            let first = &body.instructions[block.first()];
            let is_entry = body.entries.contains(&block.first());
            // A first block that is also the start of a loop runs more often than it is called.
            let runs_per_call = is_entry && !first.targeted;
            if is_entry {
                let group = &self.survey.groups[first.function as usize];
                let address = self.survey.parts[group.parts[0]].range.start;
                let code = (has_blocks && runs_per_call).then(|| block.addresses(body));
                let site = Site::point(first.function, address, true);
                points.push((plan.add_site(site, code.into_iter()), Counted::Calls(block.first())));
            }
            if has_blocks && !runs_per_call && block.does_work(body) {
                let site = Site::point(first.function, first.address, false);
                let site = plan.add_site(site, iter::once(block.addresses(body)));
                points.push((site, Counted::Runs(index)));
            }
        }
        points
    }
}
