//! What each site of a program has cost, in the terms of all rules. The costs of ranks add up.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::chart::Chart;
use crate::analysis::history::{Activity, Group, Sites};
use crate::analysis::spread::RankOrThread;

/// Of those who run some code on the critical path, so many are kept.
const MAX_OWNERS: usize = 16;

/// All are nanoseconds. A mean is over the threads that share the work, on all ranks.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cost {
    /// Of all threads together, and the mean.
    pub all: f64,
    pub mean: f64,
    /// On the critical path.
    pub path: f64,
    /// The square of the error that sampling makes in the time on the path less the mean.
    pub variance: f64,
    /// What sharing it among OpenMP's idle workers would save, and for how long they idled.
    pub serial: f64,
    pub idled: f64,
    /// On the path while a later part of that waited for a message, or for a lock.
    pub late: f64,
    pub locked: f64,
    /// On the path between the first and the last work of a device.
    pub beside_device: f64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.all += other.all;
        self.mean += other.mean;
        self.path += other.path;
        self.variance += other.variance;
        self.serial += other.serial;
        self.idled += other.idled;
        self.late += other.late;
        self.locked += other.locked;
        self.beside_device += other.beside_device;
    }
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub site: u32,
    pub activity: Activity,
    pub cost: Cost,
    /// Who ran it on the path, and for how long, the longest first.
    pub owners: Vec<(RankOrThread, f64)>,
}

pub fn add_owner(owners: &mut Vec<(RankOrThread, f64)>, who: RankOrThread, ns: f64) {
    match owners.iter_mut().find(|it| it.0 == who) {
        Some(known) => known.1 += ns,
        None => owners.push((who, ns)),
    }
    owners.dyn_sort_by(|a, b| b.1.total_cmp(&a.1));
    owners.truncate(MAX_OWNERS);
}

/// The threads of a host that may run on the same CPUs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Binding {
    pub host: String,
    pub cpus: String,
    pub usable_cpus: u32,
    /// Some of them, and how many they are.
    pub threads: Vec<RankOrThread>,
    pub count: u64,
    pub running_ns: f64,
    /// The part of that which was no spinning, and the most of one thread with its own sleep.
    pub useful_ns: f64,
    pub most_useful_ns: f64,
    /// How long they waited for a CPU, or in OpenMP and MPI slept until another had run.
    pub delayed_ns: f64,
}

impl Binding {
    /// The same host and CPUs, without a thread.
    pub fn emptied(&self) -> Self {
        Self { host: self.host.clone(), cpus: self.cpus.clone(), ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        self.threads
            .extend(other.threads.iter().take(MAX_OWNERS.saturating_sub(self.threads.len())));
        self.usable_cpus = self.usable_cpus.max(other.usable_cpus);
        self.count += other.count;
        self.running_ns += other.running_ns;
        self.useful_ns += other.useful_ns;
        self.most_useful_ns = self.most_useful_ns.max(other.most_useful_ns);
        self.delayed_ns += other.delayed_ns;
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Costs {
    pub sites: Sites,
    pub rows: Vec<Row>,
    #[serde(skip)]
    pub(super) places: FxHashMap<(u32, Activity), usize>,
    /// The elapsed time by what the working threads did in it, added up over ranks.
    pub elapsed: BTreeMap<Group, f64>,
    /// The waits of threads that share work, but not for locks or regions: of all together, and the mean.
    pub all_waits_ns: f64,
    pub mean_wait_ns: f64,
    /// By activity: the most time that one thread needs by itself without that. No run can be shorter.
    pub floors_ns: [f64; Activity::ALL.len()],
    pub bindings: Vec<Binding>,
    /// For the busiest device of each rank that has one: its idle time, and the time from its first work to its last.
    pub devices_ns: Vec<[u64; 2]>,
    pub messages: [u64; 2],
    /// Traced calls do not show the kernel and the C library.
    pub is_sampled: bool,
    /// The time for which most samples stand.
    pub resolution_ns: u64,
    /// The longer segments of the path, each with its start, its end and its thread.
    pub track: Vec<(u64, u64, String)>,
    pub chart: Chart,
}

impl Costs {
    pub fn row(&mut self, site: u32, activity: Activity) -> &mut Row {
        let place = *self.places.entry((site, activity)).or_insert(self.rows.len());
        if place == self.rows.len() {
            self.rows.push(Row { site, activity, cost: Cost::default(), owners: Vec::new() });
        }
        &mut self.rows[place]
    }

    pub fn add(&mut self, other: Self) {
        let sites = self.sites.merge(other.sites);
        for Row { site, activity, cost, owners } in other.rows {
            let row = self.row(sites[site as usize], activity);
            row.cost += cost;
            owners.into_iter().for_each(|(who, ns)| add_owner(&mut row.owners, who, ns));
        }
        other
            .elapsed
            .into_iter()
            .for_each(|(group, ns)| *self.elapsed.entry(group).or_default() += ns);
        self.all_waits_ns += other.all_waits_ns;
        self.mean_wait_ns += other.mean_wait_ns;
        self.floors_ns.iter_mut().zip(other.floors_ns).for_each(|(own, ns)| *own = own.max(ns));
        self.bindings.extend(other.bindings);
        self.devices_ns.extend(other.devices_ns);
        self.messages = [0, 1].map(|it| self.messages[it].saturating_add(other.messages[it]));
        self.is_sampled |= other.is_sampled;
        self.resolution_ns = self.resolution_ns.max(other.resolution_ns);
        self.track.extend(other.track);
        self.chart.add(other.chart, |site| sites[site as usize]);
    }

    /// That of all sites together.
    pub fn of(&self, activity: Activity) -> Cost {
        let mut sum = Cost::default();
        self.rows.iter().filter(|it| it.activity == activity).for_each(|it| sum += it.cost);
        sum
    }

    pub fn sum(&self, amount: impl Fn(&Row) -> f64) -> f64 {
        self.rows.iter().map(amount).sum()
    }
}
