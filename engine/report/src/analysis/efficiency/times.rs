//! The times of one rank from which efficiencies follow.

use rocsys_abi::fact::FactKind;
use serde::{Deserialize, Serialize};

use crate::names::{starts_or_ends, waits_for_ranks};
use crate::programs::ThreadId;
use crate::replay::Profile;
use crate::run::{Run, is_filtered, is_of_samples};

/// Of one rank or of several. A thread's time is useful outside MPI and the runtime of OpenMP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Times {
    pub ranks: u64,
    pub threads: u64,
    pub has_mpi: bool,
    pub has_openmp: bool,
    /// From the end of `MPI_Init` to `MPI_Finalize`, on the rank where that is longest.
    pub elapsed_ns: u64,
    /// Of all threads together, and of the one that has most.
    pub useful_ns: u64,
    pub most_useful_ns: u64,
    /// Each rank's time outside MPI, once for each of its threads; and the most of one rank.
    pub outside_mpi_ns: u64,
    pub most_outside_mpi_ns: u64,
    /// The part of that in which workers idled outside parallel regions.
    pub serial_idle_ns: u64,
}

/// What the own time of a call path is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// In no parallel region.
    Outside,
    Task,
    Runtime,
    Mpi,
    StartOrEnd,
}

/// The nanoseconds of one thread.
#[derive(Default)]
struct Thread {
    in_tasks: f64,
    in_runtime: f64,
    in_mpi: f64,
    opens_regions: bool,
    /// The largest team that it has opened.
    team: u64,
}

impl State {
    fn below(self, category: &str, label: &str) -> Self {
        let starts_with = |starts: &[&str]| starts.iter().any(|it| label.starts_with(it));
        match self {
            Self::Mpi | Self::StartOrEnd => self,
            _ if starts_or_ends(category, label) => Self::StartOrEnd,
            _ if waits_for_ranks(category) => Self::Mpi,
            _ if category != "ompt" => self,
            Self::Outside if !starts_with(&["ompt_parallel", "ompt_implicit_task"]) => self,
            _ if starts_with(&["ompt_implicit_task", "ompt_task"]) => Self::Task,
            // A task group lasts from the creation of its tasks.
            _ if starts_with(&["ompt_sync_region_taskgroup"]) => self,
            _ if starts_with(&["ompt_parallel", "ompt_sync_region", "ompt_mutex_wait"]) => {
                Self::Runtime
            }
            _ => self,
        }
    }
}

fn team_of(label: &str) -> Option<u64> {
    label.split_once("[parallelism=")?.1.split_once(']')?.0.parse().ok()
}

fn thread(profile: &Profile, categories: &[&str], id: ThreadId) -> Thread {
    let (mut thread, mut states) = (Thread::default(), vec![State::Outside]);
    for (node, depth) in profile.tree.walk(profile.threads[&id].node).skip(1) {
        let (label, cell) = (profile.tree.label(node) as usize, &profile.tree[node]);
        let (category, label) = (categories[label], &*profile.labels[label]);
        states.truncate(depth);
        let state = states[states.len() - 1].below(category, label);
        states.push(state);
        match state {
            State::Task => thread.in_tasks += cell.exclusive.sum(),
            State::Runtime => thread.in_runtime += cell.exclusive.sum(),
            State::Mpi => thread.in_mpi += cell.exclusive.sum(),
            State::Outside | State::StartOrEnd => {}
        }
        if category == "ompt" && label.starts_with("ompt_parallel") && cell.inclusive.count() > 0 {
            thread.opens_regions = true;
            thread.team = thread.team.max(team_of(label).unwrap_or(u64::MAX));
        }
    }
    thread
}

fn between_start_and_end_ns(profile: &Profile) -> Option<u64> {
    let label = profile.labels.iter().position(|it| &**it == "MPI_Finalize")?;
    let (finalize_ns, _) = profile.latencies.by_label[label].slowest?;
    finalize_ns.checked_sub(profile.facts.init_ns?)
}

/// Otherwise some of the time in the runtimes is not known.
fn is_whole(run: &Run) -> bool {
    run.end.as_ref().is_some_and(|end| end.paused_ns == 0)
        && run.profile().tail.is_none()
        && !is_filtered(&run.process)
        && run.losses().keys().all(|cause| is_of_samples(cause))
}

impl Times {
    /// `None` unless one thread starts MPI or opens all parallel regions, and all of that is recorded.
    pub fn of(run: &Run) -> Option<Self> {
        let profile = Some(run.profile()).filter(|_| is_whole(run))?;
        let start = profile.facts.kept(FactKind::Init).next().map(|key| key.thread);
        let categories = profile.categories();
        // Ranks without MPI may wait for each other in ways that are not seen.
        (start.is_some() || run.process.job.is_none() && categories.contains(&"ompt"))
            .then_some(())?;

        let threads = Vec::from_iter(
            profile.threads.keys().map(|&id| (id, thread(profile, &categories, id))),
        );
        let mut masters = threads.iter().filter(|it| it.1.opens_regions || Some(it.0) == start);
        let (id, master) = masters.next().filter(|_| masters.next().is_none())?;
        let elapsed_ns = match start {
            Some(_) => between_start_and_end_ns(profile)?,
            None => profile.span_ns(*id),
        };
        let workers = threads.iter().filter(|it| it.0.program == id.program && it.0 != *id);
        let workers_ns =
            Vec::from_iter(workers.map(|it| it.1.in_tasks as u64).filter(|&ns| ns > 0));
        // A runtime may replace its workers when the size of the team changes.
        let count = (workers_ns.len() as u64 + 1).min(master.team.max(1));
        let outside_mpi_ns = elapsed_ns.saturating_sub(master.in_mpi as u64);
        let master_ns = outside_mpi_ns.saturating_sub(master.in_runtime as u64);
        let serial_ns = master_ns.saturating_sub(master.in_tasks as u64);
        Some(Self {
            ranks: 1,
            threads: count,
            has_mpi: start.is_some(),
            has_openmp: master.opens_regions,
            elapsed_ns,
            useful_ns: workers_ns.iter().fold(master_ns, |sum, &ns| sum.saturating_add(ns)),
            most_useful_ns: workers_ns.into_iter().fold(master_ns, u64::max),
            outside_mpi_ns: outside_mpi_ns.saturating_mul(count),
            most_outside_mpi_ns: outside_mpi_ns,
            serial_idle_ns: serial_ns.saturating_mul(count - 1),
        })
    }

    /// Those of the ranks of both.
    pub fn with(self, other: Self) -> Self {
        Self {
            ranks: self.ranks.saturating_add(other.ranks),
            threads: self.threads.saturating_add(other.threads),
            has_mpi: self.has_mpi || other.has_mpi,
            has_openmp: self.has_openmp || other.has_openmp,
            elapsed_ns: self.elapsed_ns.max(other.elapsed_ns),
            useful_ns: self.useful_ns.saturating_add(other.useful_ns),
            most_useful_ns: self.most_useful_ns.max(other.most_useful_ns),
            outside_mpi_ns: self.outside_mpi_ns.saturating_add(other.outside_mpi_ns),
            most_outside_mpi_ns: self.most_outside_mpi_ns.max(other.most_outside_mpi_ns),
            serial_idle_ns: self.serial_idle_ns.saturating_add(other.serial_idle_ns),
        }
    }
}
