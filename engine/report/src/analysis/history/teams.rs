//! Finds the threads that share work, so that one's idling is a loss. A helper's is not.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::reservoir::Sample;
use super::sites::Sites;
use super::thread::{Team, Thread};

/// A thread shares the work of the busiest if that one spends this part of its time in the other's
/// main function. A thread that spends it in locks has to do with others too.
const MIN_SHARE: f64 = 0.05;

#[derive(Clone, Default)]
struct Work<'a> {
    by_function: FxHashMap<&'a str, u64>,
    all_ns: u64,
    in_locks_ns: u64,
}

impl Work<'_> {
    /// `company_ns` is the time in which the process had several threads.
    fn is_like(&self, busiest: &Self, company_ns: u64) -> bool {
        // The threads of a daemon look alike in the few samples that they get.
        if busiest.all_ns.max(self.in_locks_ns) as f64 <= MIN_SHARE * company_ns as f64 {
            return false;
        }
        let main = self.by_function.iter().max_by_key(|it| (it.1, it.0));
        let shared_ns = main.and_then(|it| busiest.by_function.get(it.0)).copied().unwrap_or(0);
        shared_ns.max(self.in_locks_ns) as f64 > MIN_SHARE * busiest.all_ns as f64
    }
}

/// The times in which some of these threads live, each with the most that do at once.
fn batches(pid: u32, threads: &[&Thread], has_first: bool) -> Vec<Team> {
    let changes = threads.iter().flat_map(|it| [(it.life.start, 1), (it.life.end, -1)]).sorted();
    let (mut teams, mut alive, mut present_ns) = (Vec::<Team>::new(), 0_i32, 0_u64);
    for (time_ns, change) in changes {
        if alive == 0 {
            teams.push(Team { pid, times_ns: time_ns..time_ns, size: 0, masters: 1, absent_ns: 0 });
            present_ns = 0;
        }
        let Some(team) = teams.last_mut() else { continue };
        present_ns =
            present_ns.saturating_add((time_ns - team.times_ns.end).saturating_mul(alive as u64));
        alive += change;
        (team.times_ns.end, team.size) = (time_ns, team.size.max(alive as u32));
        team.absent_ns = (time_ns - team.times_ns.start)
            .saturating_mul(team.size.into())
            .saturating_sub(present_ns);
    }
    teams.iter_mut().for_each(|it| it.size += u32::from(has_first));
    teams
}

/// Marks the threads, and returns their teams by process and time. `openmp_threads` is the size of
/// that runtime's team, if it is known.
pub fn find(
    threads: &mut [Thread],
    samples: &[Sample],
    sites: &Sites,
    openmp_threads: Option<u32>,
) -> Vec<Team> {
    let (mut processes, mut teams) = (BTreeMap::<u32, Vec<usize>>::new(), Vec::new());
    for (number, thread) in
        threads.iter().enumerate().filter(|it| it.1.device.is_none() && !it.1.life.is_empty())
    {
        processes.entry(thread.pid).or_default().push(number);
    }
    let is_first = |it: &Thread| it.who.thread == Some(0);
    // What the first thread does while it is alone says nothing of its part in a team.
    let company = FxHashMap::from_iter(processes.iter().map(|(&pid, numbers)| {
        let others = numbers.iter().map(|&it| &threads[it]).filter(|it| !is_first(it));
        (pid, batches(pid, &Vec::from_iter(others), false))
    }));
    let mut works = vec![Work::default(); threads.len()];
    for sample in samples {
        let batches = company.get(&threads[sample.thread as usize].pid).map_or(&[][..], |it| it);
        let batch = batches.get(batches.partition_point(|it| it.times_ns.end < sample.to_ns));
        if batch.is_none_or(|it| it.times_ns.start > sample.from_ns.midpoint(sample.to_ns)) {
            continue;
        }
        let work = &mut works[sample.thread as usize];
        match Activity::ALL[sample.activity as usize] {
            Activity::Lock => work.in_locks_ns += sample.ns,
            activity if activity.is_work() && sample.is_blocked == 0 => {
                *work.by_function.entry(sites.label(sites[sample.site].code)).or_default() +=
                    sample.ns;
                work.all_ns += sample.ns;
            }
            _ => {}
        }
    }
    for (pid, numbers) in processes {
        let count =
            |is: fn(&Thread) -> bool| numbers.iter().filter(|&&it| is(&threads[it])).count() as u32;
        let masters = count(|it| it.opens_regions).max(1);
        // Without workers, each region is only a call of its own thread.
        let of_openmp = Some(count(|it| it.is_of_openmp)).filter(|&it| it > masters).unwrap_or(0);
        let busiest = numbers.iter().map(|&it| &works[it]).max_by_key(|it| it.all_ns);
        let times = company[&pid].iter().map(|it| it.times_ns.end - it.times_ns.start);
        let company_ns = times.fold(0, u64::saturating_add);
        for &number in &numbers {
            threads[number].is_in_teams = match of_openmp {
                0 => busiest.is_some_and(|it| works[number].is_like(it, company_ns)),
                _ => threads[number].is_of_openmp,
            };
        }
        let members = numbers.iter().map(|&it| &threads[it]).filter(|it| it.is_in_teams);
        let (first, others): (Vec<_>, Vec<_>) = members.partition(|it| is_first(it));
        match of_openmp {
            0 => teams.extend(batches(pid, &others, !first.is_empty())),
            count => teams.push(Team {
                pid,
                times_ns: 0..u64::MAX,
                size: count.min(openmp_threads.unwrap_or(count)).max(masters),
                masters,
                absent_ns: 0,
            }),
        }
        if teams.last().is_none_or(|it| it.pid != pid) {
            numbers.iter().for_each(|&it| threads[it].is_in_teams = false);
        }
    }
    teams
}
