//! The counters of one thread, while they are open.

use std::io;
use std::time::Instant;

use rocsys_core::component::{Reader, Unavailable};

use super::plan::Plan;
use crate::papi;
use crate::perf::{Group, Target, Times};

/// Events that take turns with others.
struct Scaled {
    /// One for each kind of core, with its times when all had been opened.
    groups: Vec<(Group, Times)>,
    /// As of the last reading. Estimates between the kernel's answers may be a little ahead of it.
    running_ns: u64,
}

pub struct Open {
    counts: usize,
    scaled: Vec<Scaled>,
    /// The groups that keep their counters.
    steady: Vec<Group>,
    sets: Vec<papi::Set>,
    origin: Instant,
    enabled_ns: u64,
    /// For each group, at the last reading.
    missed_ns: Vec<u64>,
    /// The longest gap of any group between two readings, added up.
    estimated_ns: u64,
}

impl Open {
    pub fn new(plan: &Plan) -> Result<Self, Unavailable> {
        // PAPI pins its events, so the others must see them from the start.
        let sets = plan.papi.iter().map(papi::Plan::open).collect::<Result<_, _>>()?;
        let mut groups = plan.open_groups(Target::Thread)?;
        let steady =
            groups.split_off(plan.scaled.min(groups.len())).into_iter().flatten().collect();
        let begin = |mut group: Group| {
            let origin = group.read_by_kernel().unwrap_or_default();
            (group, origin)
        };
        let scaled = |groups: Vec<_>| Scaled {
            groups: groups.into_iter().map(begin).collect(),
            running_ns: 0,
        };
        Ok(Self {
            counts: plan.counts,
            scaled: groups.into_iter().map(scaled).collect(),
            steady,
            sets,
            origin: Instant::now(),
            enabled_ns: 0,
            missed_ns: vec![0; plan.groups.len()],
            estimated_ns: 0,
        })
    }

    fn read_scaled(&mut self, now: Instant, counts: &mut [u64]) -> io::Result<()> {
        let mut is_current = false;
        for scaled in &mut self.scaled {
            let mut running_ns = 0;
            scaled.groups[0].0.counts().for_each(|(place, _)| counts[place] = 0);
            for (group, origin) in &mut scaled.groups {
                let (times, is_own_current) = group.read_in_turns(now)?;
                group
                    .counts()
                    .for_each(|(place, it)| counts[place] = counts[place].wrapping_add(it));
                running_ns += times.running_ns.saturating_sub(origin.running_ns);
                self.enabled_ns =
                    self.enabled_ns.max(times.enabled_ns.saturating_sub(origin.enabled_ns));
                is_current |= is_own_current;
            }
            scaled.running_ns = scaled.running_ns.max(running_ns);
        }
        if let Some(first) = self.scaled.first_mut().filter(|_| !is_current) {
            let (group, origin) = &mut first.groups[0];
            let enabled_ns = group.read_by_kernel()?.enabled_ns.saturating_sub(origin.enabled_ns);
            self.enabled_ns = self.enabled_ns.max(enabled_ns);
        }
        Ok(())
    }
}

impl Reader for Open {
    fn read(&mut self, readings: &mut [u64]) -> io::Result<()> {
        let Some((counts, [elapsed_ns, estimated_ns, turns @ ..])) =
            readings.split_at_mut_checked(self.counts)
        else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let (now, mut longest_gap_ns) = (Instant::now(), 0);
        self.read_scaled(now, counts)?;
        let of_scaled =
            self.scaled.iter().map(|it| Ok(self.enabled_ns.saturating_sub(it.running_ns)));
        let of_steady = self.steady.iter_mut().map(|group| group.read_filled(now, counts));
        for (missed_ns, known_ns) in of_scaled.chain(of_steady).zip(&mut self.missed_ns) {
            let missed_ns = missed_ns?.max(*known_ns);
            longest_gap_ns = longest_gap_ns.max(missed_ns - std::mem::replace(known_ns, missed_ns));
        }
        self.sets.iter_mut().try_for_each(|set| set.read(counts))?;
        self.estimated_ns += longest_gap_ns;
        *elapsed_ns = now.duration_since(self.origin).as_nanos() as u64;
        let is_all_estimated = self.sets.iter().any(papi::Set::is_multiplexed);
        *estimated_ns = if is_all_estimated { *elapsed_ns } else { self.estimated_ns };
        let times = [self.enabled_ns].into_iter().chain(self.scaled.iter().map(|it| it.running_ns));
        turns.iter_mut().zip(times).for_each(|(reading, ns)| *reading = ns);
        Ok(())
    }
}
