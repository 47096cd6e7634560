//! Aligns the clocks of ranks, so that nothing ends before what it needed has begun.
//!
//! The time of day gives a first guess, which stays wherever it contradicts no message. Then a
//! constant is added to each clock, and then straight lines over ever shorter stretches, for drift.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::digest::Extent;
use crate::timeline::Shift;

/// The members and times of an earlier event and a later one.
pub type Precedence = [(u32, u64); 2];
type Precedences<'a> = &'a dyn Fn(&mut dyn FnMut(Precedence));
/// By the members of both events: the shortest time between them.
type Slacks = FxHashMap<(u32, u32), i64>;

/// The stretches of the last round.
const STEPS: usize = 2048;
const ROUNDS: [usize; 8] = [1, 4, 16, 64, 256, 1024, STEPS, STEPS];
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
            let margin = MARGIN_NS.min(round_trip / 2);
            *offset = bounded(i128::from(match *offset - lowest {
                ..0 => lowest + margin,
                above if above > round_trip => lowest.saturating_add(round_trip - margin),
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
        push_forward(slacks, offsets.clone()).map(|met| *offsets = met);
    }
}

/// For each of so many stretches, unless all are met.
fn measure(
    shifts: &[Shift],
    stretches: usize,
    precedences: Precedences<'_>,
) -> Option<Vec<Slacks>> {
    let slack_of = |[(earlier, earlier_ns), (later, later_ns)]: Precedence| {
        bounded(
            i128::from(shifts[later as usize].signed(later_ns))
                - i128::from(shifts[earlier as usize].signed(earlier_ns))
                - 1,
        )
    };
    let mut is_met = true;
    precedences(&mut |precedence| is_met &= slack_of(precedence) >= 0);
    let mut slacks = (!is_met).then(|| vec![Slacks::default(); stretches])?;
    precedences(&mut |precedence @ [(earlier, _), (later, later_ns)]| {
        let stretch = shifts[later as usize].place(later_ns).0 * stretches / STEPS;
        lower(&mut slacks[stretch], (earlier, later), slack_of(precedence));
    });
    Some(slacks)
}

/// The offsets at each border must meet the slacks on both sides of it. Then so do those between.
fn add_lines(shifts: &mut [Shift], slacks: &[Slacks]) {
    let (width, mut offsets) = (STEPS / slacks.len(), vec![0; shifts.len()]);
    for border in 0..=slacks.len() {
        let (before, mut near) = (offsets.clone(), Slacks::default());
        let sides = &slacks[border.saturating_sub(1)..slacks.len().min(border + 1)];
        sides.iter().flatten().for_each(|(&pair, &slack_ns)| lower(&mut near, pair, slack_ns));
        solve(&near, &mut offsets);
        for ((shift, &from), &to) in shifts.iter_mut().zip(&before).zip(&offsets) {
            for back in 0..width.min(border * width + 1) {
                let offset = &mut shift.offsets_ns[border * width - back];
                *offset = bounded(
                    i128::from(*offset + to) - i128::from(to - from) * back as i128 / width as i128,
                );
            }
        }
    }
}

fn lay_out_steps(shifts: &mut [Shift], extents: &[Extent]) {
    let times = || {
        extents
            .iter()
            .zip(&*shifts)
            .flat_map(|(it, shift)| [it.start_ns, it.last_ns].map(|ns| shift.signed(ns)))
    };
    let [origin_ns, end_ns] =
        [times().min(), times().max()].map(|ns| bounded(ns.unwrap_or(0).into()));
    let step_bits =
        ((end_ns - origin_ns) as u64 / STEPS as u64 + 1).next_power_of_two().ilog2().min(50);
    for shift in shifts {
        *shift = Shift { offsets_ns: vec![0; STEPS + 1], origin_ns, step_bits, ..*shift };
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

/// By the time of day. Ranks that read one clock get one offset.
fn guess(extents: &[Extent]) -> Vec<Shift> {
    let (epoch, mut known) = (
        |it: &Extent| i128::from(it.start_unix_ns) - i128::from(it.start_ns),
        FxHashMap::default(),
    );
    let mut base = |it: &Extent| {
        *known.entry(it.clock.clone()).or_insert(bounded(epoch(it) - epoch(&extents[0])))
    };
    extents.iter().map(|it| Shift { base_ns: base(it), ..Shift::default() }).collect()
}

/// The first rank keeps its clock, as far as it can.
pub fn align(extents: &[Extent], precedences: Precedences<'_>) -> Vec<Shift> {
    let mut shifts = guess(extents);
    for stretches in ROUNDS {
        let Some(slacks) = measure(&shifts, stretches, precedences) else { break };
        if let [slacks] = &slacks[..] {
            let mut offsets = vec![0; shifts.len()];
            solve(slacks, &mut offsets);
            let moved = |shift: &Shift, offset: i64| {
                bounded(i128::from(shift.base_ns) + i128::from(offset - offsets[0]))
            };
            shifts
                .iter_mut()
                .zip(&offsets)
                .for_each(|(shift, &offset)| shift.base_ns = moved(shift, offset));
            continue;
        }
        let slacks = if shifts[0].offsets_ns.is_empty() {
            lay_out_steps(&mut shifts, extents);
            measure(&shifts, stretches, precedences).unwrap_or(slacks)
        } else {
            slacks
        };
        add_lines(&mut shifts, &slacks);
        keep_order(&mut shifts);
    }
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
        let precedences = |visit: &mut dyn FnMut(Precedence)| {
            for (ns, &(from, to)) in times().flat_map(|ns| links.iter().map(move |link| (ns, link)))
            {
                visit([(from, read(from, ns)), (to, read(to, ns + LATENCY_NS))]);
            }
        };
        let shifts = align(&Vec::from_iter((0..clocks.len() as u32).map(extent)), &precedences);
        assert!(measure(&shifts, 1, &precedences).is_none());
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
