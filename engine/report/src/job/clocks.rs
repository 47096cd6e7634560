//! Aligns the clocks of ranks, so that nothing ends before what it needed has begun.
//!
//! The time of day gives a first guess, which stays wherever it contradicts no message. Then a
//! constant is added to each clock, and then straight lines over ever shorter stretches, for drift.
//! That is done first for whole hosts, and then for each rank, whose collector has made small errors
//! of its own in converting ticks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::extent::Extent;
use super::precedences::Precedence;
use crate::export::timeline::Shift;

/// By the clocks of both events: the shortest time between them.
type Slacks = FxHashMap<(u32, u32), i64>;

/// The stretches of each round.
const ROUNDS: [usize; 8] = [1, 4, 16, 64, 256, 1024, 2048, 2048];
/// The clocks of a large job get fewer stretches, so that all have about so many together.
const MAX_STRETCHES: usize = 1 << 22;
/// A clock that must move goes this far past the limit, since no message takes less.
const MARGIN_NS: i64 = 1000;
const MAX_PASSES: usize = 64;
/// Larger values come from a damaged recording, and sums of these cannot overflow.
const MAX_NS: i64 = 1 << 61;

fn bounded(ns: i128) -> i64 {
    ns.clamp((-MAX_NS).into(), MAX_NS.into()) as i64
}

fn lower(slacks: &mut Slacks, pair: (u32, u32), slack_ns: i64) {
    let least = slacks.entry(pair).or_insert(slack_ns);
    *least = slack_ns.min(*least);
}

/// Moves each clock to agree with one other: that to which it has the shortest round trip.
fn follow_neighbours(slacks: &Slacks, offsets: &mut [i64]) {
    let mut neighbours = vec![Vec::new(); offsets.len()];
    for (&(own, other), &there) in slacks {
        neighbours[own as usize].extend(
            slacks.get(&(other, own)).map(|&back| Reverse((there + back, other, own, there))),
        );
    }
    let (mut is_settled, mut queue) = (vec![false; offsets.len()], BinaryHeap::new());
    for root in 0..offsets.len() {
        if !std::mem::replace(&mut is_settled[root], true) {
            queue.extend(neighbours[root].drain(..));
        }
        while let Some(Reverse((round_trip, member, parent, there))) = queue.pop() {
            if std::mem::replace(&mut is_settled[member as usize], true) {
                continue;
            }
            let (lowest, offset) =
                (offsets[parent as usize] - there, &mut offsets[member as usize]);
            // The worse a guess is, the less it says about which end of the range is nearer the truth.
            let inside = |miss: i64| miss.max(MARGIN_NS).min(round_trip / 2);
            *offset = bounded(i128::from(match *offset - lowest {
                below @ ..0 => lowest + inside(-below),
                above if above > round_trip => {
                    lowest.saturating_add(round_trip - inside(above.saturating_sub(round_trip)))
                }
                _ => *offset,
            }));
            queue.extend(neighbours[member as usize].drain(..));
        }
    }
}

/// Puts clocks forward until every slack is met. `None` if that does not end.
fn push_forward(slacks: &Slacks, mut offsets: Vec<i64>) -> Option<Vec<i64>> {
    let mut links = Vec::from_iter(slacks.iter().map(|(&pair, &slack_ns)| (pair, slack_ns)));
    links.sort_unstable();
    for _ in 0..MAX_PASSES {
        let mut has_moved = false;
        for &((earlier, later), slack_ns) in &links {
            let lowest = (offsets[earlier as usize] - slack_ns).min(MAX_NS);
            has_moved |= offsets[later as usize] < lowest;
            offsets[later as usize] = offsets[later as usize].max(lowest);
        }
        if !has_moved {
            return Some(offsets);
        }
        // A chain in either direction then takes one pass.
        links.reverse();
    }
    None
}

/// Changes the offsets little, so that they meet the slacks or come near.
fn solve(slacks: &Slacks, offsets: &mut Vec<i64>) {
    if slacks.iter().any(|(&(earlier, later), slack_ns)| {
        offsets[later as usize] - offsets[earlier as usize] < -slack_ns
    }) {
        follow_neighbours(slacks, offsets);
        if let Some(met) = push_forward(slacks, offsets.clone()) {
            *offsets = met;
        }
    }
}

struct Aligner<'a> {
    extents: &'a [Extent],
    precedences: &'a [Precedence],
    /// The stretches of the last round.
    steps: usize,
    shifts: Vec<Shift>,
    /// For each member, the first of those that move with it.
    clocks: Vec<u32>,
}

impl Aligner<'_> {
    /// For each of so many stretches, unless all are met.
    fn measure(&self, stretches: usize) -> Option<Vec<Slacks>> {
        let (mut slacks, mut is_met) = (vec![Slacks::default(); stretches], true);
        for &Precedence { earlier, later, earlier_ns, later_ns } in self.precedences {
            let (pair, shift) = (
                (self.clocks[earlier as usize], self.clocks[later as usize]),
                &self.shifts[later as usize],
            );
            if pair.0 != pair.1 {
                let slack_ns = bounded(
                    i128::from(shift.signed(later_ns))
                        - i128::from(self.shifts[earlier as usize].signed(earlier_ns))
                        - 1,
                );
                is_met &= slack_ns >= 0;
                lower(
                    &mut slacks[shift.place(later_ns).0 * stretches / self.steps],
                    pair,
                    slack_ns,
                );
            }
        }
        (!is_met).then_some(slacks)
    }

    fn add_constants(&mut self, slacks: &Slacks) {
        let mut offsets = vec![0; self.shifts.len()];
        solve(slacks, &mut offsets);
        for (shift, &clock) in self.shifts.iter_mut().zip(&self.clocks) {
            shift.base_ns = bounded(
                i128::from(shift.base_ns) + i128::from(offsets[clock as usize] - offsets[0]),
            );
        }
    }

    /// The offsets at each border must meet the slacks on both sides of it. Then so do those between.
    fn add_lines(&mut self, slacks: &[Slacks]) {
        let (width, mut offsets) = (self.steps / slacks.len(), vec![0; self.shifts.len()]);
        for border in 0..=slacks.len() {
            let (before, mut near) = (offsets.clone(), Slacks::default());
            let sides = &slacks[border.saturating_sub(1)..slacks.len().min(border + 1)];
            sides.iter().flatten().for_each(|(&pair, &slack_ns)| lower(&mut near, pair, slack_ns));
            solve(&near, &mut offsets);
            for (shift, &clock) in self.shifts.iter_mut().zip(&self.clocks) {
                let (from, to) = (before[clock as usize], offsets[clock as usize]);
                for back in 0..width.min(border * width + 1) {
                    let offset = &mut shift.offsets_ns[border * width - back];
                    *offset = bounded(
                        i128::from(*offset + to)
                            - i128::from(to - from) * back as i128 / width as i128,
                    );
                }
            }
        }
        keep_order(&mut self.shifts);
    }

    fn run_rounds(&mut self) {
        for stretches in ROUNDS.map(|it| it.min(self.steps)) {
            if stretches > 1 && self.shifts[0].offsets_ns.is_empty() {
                if self.measure(1).is_none() {
                    return;
                }
                lay_out_steps(&mut self.shifts, self.extents, self.steps);
            }
            match self.measure(stretches).as_deref() {
                None => return,
                Some([slacks]) => self.add_constants(slacks),
                Some(slacks) => self.add_lines(slacks),
            }
        }
    }
}

fn lay_out_steps(shifts: &mut [Shift], extents: &[Extent], steps: usize) {
    let times = || {
        extents
            .iter()
            .zip(&*shifts)
            .flat_map(|(it, shift)| [it.start_ns, it.last_ns].map(|ns| shift.signed(ns)))
    };
    let [origin_ns, end_ns] =
        [times().min(), times().max()].map(|ns| bounded(ns.unwrap_or(0).into()));
    let step_bits =
        ((end_ns - origin_ns) as u64 / steps as u64 + 1).next_power_of_two().ilog2().min(50);
    for shift in shifts {
        *shift = Shift { offsets_ns: vec![0; steps + 1], origin_ns, step_bits, ..*shift };
    }
}

/// No clock may run slower than it did, or two events of a thread might get one time. So wherever one
/// would, all run faster.
fn keep_order(shifts: &mut [Shift]) {
    let mut common_ns = 0;
    for step in 1..shifts[0].offsets_ns.len() {
        let falls = shifts.iter().map(|it| it.offsets_ns[step - 1] - it.offsets_ns[step]);
        common_ns = falls.fold(common_ns, i64::max).min(MAX_NS);
        shifts
            .iter_mut()
            .for_each(|it| it.offsets_ns[step] = (it.offsets_ns[step] + common_ns).min(MAX_NS));
    }
}

/// The first rank keeps its clock, as far as it can.
pub fn align(extents: &[Extent], precedences: &[Precedence]) -> Vec<Shift> {
    let mut firsts = FxHashMap::default();
    let clocks = Vec::from_iter(
        (0..).zip(extents).map(|(member, it)| *firsts.entry(&it.clock).or_insert(member)),
    );
    let epoch = |member: u32| {
        i128::from(extents[member as usize].start_unix_ns)
            - i128::from(extents[member as usize].start_ns)
    };
    let shifts = clocks
        .iter()
        .map(|&clock| Shift { base_ns: bounded(epoch(clock) - epoch(0)), ..Shift::default() })
        .collect();
    let steps = (MAX_STRETCHES / extents.len()).next_power_of_two().clamp(64, ROUNDS[7]);
    let mut aligner = Aligner { extents, precedences, steps, shifts, clocks };
    aligner.run_rounds();
    aligner.clocks = (0..extents.len() as u32).collect();
    aligner.run_rounds();
    let mut shifts = aligner.shifts;
    // A timeline has no negative times.
    let earliest_ns = extents
        .iter()
        .zip(&shifts)
        .map(|(it, shift)| shift.signed(it.start_ns))
        .min()
        .unwrap_or(0)
        .clamp(-MAX_NS, 0);
    for shift in &mut shifts {
        (shift.base_ns, shift.origin_ns) =
            (shift.base_ns - earliest_ns, shift.origin_ns - earliest_ns);
    }
    shifts
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;
    const LATENCY_NS: u64 = 2000;

    /// Each clock has an offset and a drift, and a time of day that is wrong by that offset. In each
    /// millisecond, the ranks send along these links. Returns the largest error between two ranks.
    fn error_ns(clocks: &[(u64, f64)], links: &[(u32, u32)], seconds: u64) -> u64 {
        let read = |member: u32, ns: u64| {
            let (offset_ns, drift) = clocks[member as usize];
            // The drift changes with the temperature.
            let wander = (ns as f64 / 3e10).sin() * 1e9;
            (offset_ns + ns).saturating_add_signed(((ns as f64 + wander) * drift) as i64)
        };
        let extent = |member| {
            let (start_ns, last_ns) = (read(member, 0), read(member, seconds * SECOND));
            Extent {
                clock: member.to_string(),
                start_ns,
                start_unix_ns: start_ns,
                last_ns,
                ..Extent::default()
            }
        };
        let times = || (SECOND / 10..seconds * SECOND - SECOND / 10).step_by(5_000_000);
        let message = |ns, &(earlier, later): &(u32, u32)| {
            let (earlier_ns, later_ns) = (read(earlier, ns), read(later, ns + LATENCY_NS));
            Precedence { earlier, later, earlier_ns, later_ns }
        };
        let all =
            Vec::from_iter(times().flat_map(|ns| links.iter().map(move |it| message(ns, it))));
        let shifts = align(&Vec::from_iter((0..clocks.len() as u32).map(extent)), &all);
        for Precedence { earlier, later, earlier_ns, later_ns } in all {
            assert!(
                shifts[earlier as usize].apply(earlier_ns) < shifts[later as usize].apply(later_ns)
            );
        }
        assert!(shifts.iter().all(|shift| shift.offsets_ns.is_sorted()));
        let aligned = |member: u32, ns| shifts[member as usize].apply(read(member, ns));
        times()
            .flat_map(|ns| {
                links.iter().map(move |&(from, to)| aligned(from, ns).abs_diff(aligned(to, ns)))
            })
            .max()
            .unwrap()
    }

    fn ring(size: u32) -> Vec<(u32, u32)> {
        (0..size).flat_map(|it| [(it, (it + 1) % size), ((it + 1) % size, it)]).collect()
    }

    #[test]
    fn offsets_and_drifts_are_found_to_within_the_latency() {
        let offsets = [5 * SECOND, 7200 * SECOND, 0, 5 * SECOND + 40_000, 3];
        assert!(error_ns(&offsets.map(|it| (it, 0.0)), &ring(5), 2) < LATENCY_NS);
        let drifting = Vec::from_iter(offsets.into_iter().zip([0.0, 2e-5, -1e-5, 3e-6, 0.0]));
        assert!(error_ns(&drifting, &ring(5), 60) < LATENCY_NS);
    }

    #[test]
    fn messages_in_one_direction_move_only_the_clocks_that_contradict_them() {
        let clocks = [(SECOND, 0.0), (SECOND - 500, 0.0), (0, 0.0)];
        assert_eq!(error_ns(&clocks[..2], &[(0, 1)], 1), 500);
        assert_eq!(error_ns(&clocks, &[(0, 1), (1, 2)], 1), LATENCY_NS - 1);
    }
}
