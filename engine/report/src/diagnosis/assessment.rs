//! Lays the samples of one recording beside its waits and its part of the critical path.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::chart::{self, Bins, Cell, ON_PATH, Point};
use super::costs::{Binding, Cost, Costs, add_owner};
use super::critical_path::Segment;
use super::moments::{self, Moment};
use super::place::Place;
use crate::analysis::history::waits::{WaitTable, kind};
use crate::analysis::history::{Activity, Group, History, Sample, Team, Thread};
use crate::external::{Table, next_if};

/// A shorter segment than this part of the run has no slice on the timeline.
const MAX_SLICES: u64 = 10_000;

/// How one thread has spent its time.
#[derive(Default)]
struct Times {
    /// Of all that does not depend on other threads.
    own_ns: [f64; Activity::ALL.len()],
    running_ns: f64,
    useful_ns: f64,
    delayed_ns: f64,
    sleeping_ns: f64,
}

impl Times {
    fn add(
        &mut self,
        &Moment { ns, activity, is_blocked, lacks_cpu, .. }: &Moment,
        is_of_runtime: bool,
    ) {
        let is_own = !activity.depends_on_others();
        self.own_ns[activity as usize] += if is_own { ns } else { 0.0 };
        if !is_blocked {
            self.running_ns += ns;
            self.useful_ns += if is_own { ns } else { 0.0 };
        } else if lacks_cpu || !is_own && is_of_runtime {
            self.delayed_ns += ns;
        } else if is_own {
            self.sleeping_ns += ns;
        }
    }
}

/// Of one thread, with its part of the chart.
#[derive(Default)]
struct Assessment {
    times: Times,
    cells: Vec<Cell>,
    points: Vec<(Point, f64)>,
}

/// Any other wait of a thread that shares no work matters only on the critical path.
fn always_counts(activity: Activity) -> bool {
    matches!(activity, Activity::Lock | Activity::Gpu | Activity::GpuCopy | Activity::NoCpu)
}

struct Assessor<'a> {
    history: &'a History,
    place: &'a Place<'a>,
    waits: &'a WaitTable,
    costs: Costs,
    bins: Bins,
    /// The time of all threads that count, by bin and group.
    elapsed: Vec<[f64; Group::ALL.len()]>,
    /// From the first work of a device to the last, by process.
    device_times: FxHashMap<u32, Range<u64>>,
    sampled_wait_ns: f64,
}

impl<'a> Assessor<'a> {
    fn members(&self) -> f64 {
        self.place.ranks.len().max(1) as f64
    }

    /// The one in which a thread shares work at a time.
    fn team(&self, thread: &Thread, time_ns: u64) -> Option<&'a Team> {
        let teams = Some(&self.history.teams).filter(|_| thread.is_in_teams)?;
        let next = teams.partition_point(|it| (it.pid, it.times_ns.end) < (thread.pid, time_ns));
        teams.get(next).filter(|it| it.pid == thread.pid && it.times_ns.start <= time_ns)
    }

    fn add_waits(&mut self, number: u32, thread: &Thread) -> io::Result<()> {
        for wait in self.waits.of_thread(number)? {
            let (wait, members) = (wait?, self.members());
            let (size, ns) = (
                self.team(thread, wait.begin_ns.midpoint(wait.end_ns)).map(|it| f64::from(it.size)),
                wait.ns() as f64,
            );
            let share = match (wait.kind, size) {
                (
                    kind::LATE_SENDER | kind::LATE_RECEIVER | kind::COLLECTIVE | kind::EXCHANGE,
                    _,
                ) => 1.0,
                (kind::BARRIER | kind::JOIN | kind::SAMPLED, Some(size)) => 1.0 / size,
                _ => continue,
            };
            self.costs.all_waits_ns += ns;
            self.costs.mean_wait_ns += ns * share / members;
        }
        Ok(())
    }

    /// `segments` are the thread's own.
    fn add_thread(
        &mut self,
        number: u32,
        samples: &[Sample],
        segments: impl Iterator<Item = io::Result<Segment>>,
    ) -> io::Result<Assessment> {
        let History { threads, outline, .. } = self.history;
        let (thread, mut segments) = (&threads[number as usize], segments.peekable());
        let is_of_mpi = number == outline.mpi_thread && outline.finalize_ns.is_some();
        // Most threads of many programs only sleep.
        let is_needed = thread.is_in_teams
            || self.device_times.contains_key(&thread.pid)
            || is_of_mpi
            || segments.peek().is_some();
        let can_count = |it: &Sample| {
            is_needed || it.is_blocked == 0 || always_counts(Activity::ALL[it.activity as usize])
        };
        let samples = samples.iter().copied().filter(can_count);
        let mut assessment = Assessment::default();
        for moment in
            moments::of(samples, (number, thread), self.waits, segments, &self.place.times_ns)?
        {
            let team = self.team(thread, moment.time_ns);
            let shares_work = team.is_some() || is_of_mpi;
            if !moment.is_blocked
                || always_counts(moment.activity)
                || shares_work
                || moment.path_ns > 0.0
            {
                assessment.times.add(&moment, thread.is_of_openmp || is_of_mpi);
                self.add_cost(&moment, thread, team, shares_work);
                self.add_to_chart(&moment, thread, &mut assessment);
            }
        }
        Ok(assessment)
    }

    fn add_cost(
        &mut self,
        moment: &Moment,
        thread: &Thread,
        team: Option<&Team>,
        shares_work: bool,
    ) {
        let Moment { ns, path_ns, activity, .. } = *moment;
        let [size, masters] = team.map_or([1.0; 2], |it| [it.size, it.masters].map(f64::from));
        // A thread outside its parallel regions stands for its idle workers too.
        let idled = if moment.is_serial { ns * (size / masters - 1.0) } else { 0.0 };
        let [mean, serial] = [ns + idled, idled].map(|ns| ns / (size * self.members()));
        let is_beside_device = thread.device.is_none()
            && self.device_times.get(&thread.pid).is_some_and(|it| it.contains(&moment.time_ns));
        if activity == Activity::Waiting && shares_work {
            self.sampled_wait_ns += mean;
        }
        let [late, locked, beside_device] = [moment.is_late, moment.is_locked, is_beside_device]
            .map(|is| if is { path_ns } else { 0.0 });
        let variance = if moment.is_random { (path_ns - mean).powi(2) } else { 0.0 };
        let row = self.costs.row(moment.site, activity);
        row.cost += Cost {
            all: ns,
            mean,
            path: path_ns,
            variance,
            serial,
            idled,
            late,
            locked,
            beside_device,
        };
        if path_ns > 0.0 {
            add_owner(&mut row.owners, thread.who, path_ns);
        }
    }

    fn add_to_chart(
        &mut self,
        moment: &Moment,
        thread: &Thread,
        Assessment { cells, points, .. }: &mut Assessment,
    ) {
        let (group, on_path) = (moment.activity.group(), moment.path_ns / moment.ns.max(1.0));
        cells.resize(self.bins.count, Cell::default());
        for (bin, ns) in self.bins.parts(moment.time_ns, moment.ns) {
            cells[bin][group as usize] += (ns / 1e3).round() as u64;
            cells[bin][ON_PATH] += (on_path * ns / 1e3).round() as u64;
            self.elapsed[bin][group as usize] += if thread.device.is_none() { ns } else { 0.0 };
        }
        let parts = [(true, moment.path_ns), (false, moment.ns - moment.path_ns)];
        for (is_on_path, ns) in parts.into_iter().filter(|it| self.place.has_chart && it.1 > 0.0) {
            let point =
                Point(moment.site, group, is_on_path, (0, 0), self.bins.of(moment.time_ns) as u32);
            match points.last_mut() {
                Some((last, sum)) if *last == point => *sum += ns,
                _ => points.push((point, ns)),
            }
        }
    }

    fn add_floors(&mut self, times: &Times) {
        let all_ns: f64 = times.own_ns.iter().sum();
        for (floor_ns, ns) in self.costs.floors_ns.iter_mut().zip(times.own_ns) {
            *floor_ns = floor_ns.max(all_ns - ns);
        }
    }

    fn binding(&self, thread: &Thread, times: &Times) -> Option<Binding> {
        let mut times_ns = [times.running_ns, times.useful_ns, times.delayed_ns];
        if let Some([running_ns, runnable_ns]) = thread.usage_ns.map(|it| it.map(|ns| ns as f64)) {
            // Calls do not tell when it ran, so its waits get their part of its CPU time.
            let active_ns = (running_ns + runnable_ns).max(times.useful_ns).max(1.0);
            times_ns = [running_ns, running_ns * times.useful_ns / active_ns, runnable_ns];
        }
        let ([running_ns, useful_ns, delayed_ns], life) = (times_ns, &thread.life);
        let is_busy = running_ns > 0.05 * life.end.saturating_sub(life.start) as f64;
        (is_busy && !thread.cpus.is_empty()).then(|| Binding {
            host: self.history.host.clone(),
            cpus: thread.cpus.clone(),
            usable_cpus: self.history.usable_cpus,
            threads: vec![thread.who],
            count: 1,
            running_ns,
            useful_ns,
            most_useful_ns: useful_ns
                + if thread.usage_ns.is_some() { 0.0 } else { times.sleeping_ns },
            delayed_ns,
        })
    }

    fn add_totals(&mut self) {
        let (history, members) = (self.history, self.members());
        let mut largest = 1;
        for team in &history.teams {
            self.costs.all_waits_ns += team.absent_ns as f64;
            self.costs.mean_wait_ns += team.absent_ns as f64 / (f64::from(team.size) * members);
            largest = largest.max(team.size);
        }
        self.costs.all_waits_ns += history.untimed_waits_ns as f64;
        self.costs.mean_wait_ns += history.untimed_waits_ns as f64 / (f64::from(largest) * members);
        // Ranks without MPI wait for each other only in that their job lasts as long as the last.
        if history.outline.finalize_ns.is_none() {
            let rest_ns =
                self.place.times_ns.end.saturating_sub(history.outline.times_ns.end) as f64;
            self.costs.all_waits_ns += rest_ns;
            self.costs.mean_wait_ns += rest_ns / members;
        }
        self.costs.mean_wait_ns = self.costs.mean_wait_ns.max(self.sampled_wait_ns);
        // Each moment counts once, however many threads work in it.
        let capacity_ns = self.bins.ns.max(history.resolution_ns) as f64;
        for bins in self.elapsed.chunks((capacity_ns / self.bins.ns as f64 * 4.0) as usize) {
            let scale = (bins.len() as f64 * self.bins.ns as f64
                / bins.as_flattened().iter().sum::<f64>())
            .min(1.0);
            for (group, ns) in
                bins.iter().flat_map(|it| Group::ALL.into_iter().zip(it)).filter(|it| *it.1 > 0.0)
            {
                *self.costs.elapsed.entry(group).or_default() += ns * scale;
            }
        }
        let devices = history.threads.iter().filter(|it| it.device.is_some());
        let busiest = devices
            .filter_map(|it| Some((it.usage_ns?[0], it.life.end.checked_sub(it.life.start)?)))
            .max();
        self.costs
            .devices_ns
            .extend(busiest.map(|(busy_ns, span_ns)| [span_ns.saturating_sub(busy_ns), span_ns]));
        self.costs.resolution_ns = history.resolution_ns;
        (self.costs.messages, self.costs.is_sampled) = (history.messages, history.is_sampled);
    }
}

/// All times are on the clock of the job. `path` has the segments of all members.
pub fn assess(
    history: History,
    waits: &WaitTable,
    path: &Table,
    place: &Place<'_>,
) -> io::Result<Costs> {
    let (bins, members) = (Bins::new(&place.times_ns, place.ranks.len()), place.ranks.len().max(1));
    let mut device_times = FxHashMap::<u32, Range<u64>>::default();
    for Thread { pid, life, .. } in history.threads.iter().filter(|it| it.device.is_some()) {
        let all = device_times.entry(*pid).or_insert(life.clone());
        *all = all.start.min(life.start)..all.end.max(life.end);
    }
    let elapsed = vec![Default::default(); bins.count];
    let mut assessor = Assessor {
        history: &history,
        place,
        waits,
        costs: Costs::default(),
        bins,
        elapsed,
        device_times,
        sampled_wait_ns: 0.0,
    };
    let (mut segments, rows) =
        (path.section::<Segment>(place.member.into())?.peekable(), place.rows(&history));
    let (mut rest, mut bindings, mut track) =
        (&history.samples[..], BTreeMap::<_, Binding>::new(), Vec::new());
    let least_ns = place.times_ns.end.saturating_sub(place.times_ns.start) / MAX_SLICES;
    for (number, thread) in (0..).zip(&history.threads) {
        let samples =
            rest.split_off(..rest.partition_point(|it| it.thread == number)).unwrap_or_default();
        let own =
            std::iter::from_fn(|| next_if(&mut segments, |it| it.thread == number).transpose())
                .inspect(|it| {
                    let long = it.iter().filter(|it| it.to_ns - it.from_ns > least_ns);
                    track.extend(long.map(|it| (it.from_ns, it.to_ns, thread.title())));
                });
        let Assessment { times, cells, points } = assessor.add_thread(number, samples, own)?;
        assessor.add_waits(number, thread)?;
        assessor.add_floors(&times);
        if let Some(binding) = assessor.binding(thread, &times) {
            bindings.entry(&thread.cpus).or_insert_with(|| binding.emptied()).add(&binding);
        }
        if place.has_chart && !cells.is_empty() {
            let (id, title) = rows[number as usize].clone();
            let points = points
                .into_iter()
                .map(|(it, ns)| (Point(it.0, it.1, it.2, id, it.4), ns))
                .collect();
            let own = chart::Chart {
                bins,
                rows: BTreeMap::from([(id, chart::Row { title, cells })]),
                points,
            };
            assessor.costs.chart.add(own, |site| site);
        }
    }
    assessor.add_totals();
    let mut costs = Costs { bindings: bindings.into_values().collect(), track, ..assessor.costs };
    costs.chart.bins = bins;
    costs.chart.thin(members);
    Ok(Costs { sites: history.sites, ..costs })
}
