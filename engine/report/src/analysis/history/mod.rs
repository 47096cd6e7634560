//! What each thread of a recording did over time, and for whom it waited. The diagnosis is made
//! from this, be the run sampled or traced.

mod activity;
mod causes;
mod frames;
mod observer;
mod reservoir;
mod sites;
mod teams;
mod thread;
pub mod waits;

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use rocsys_abi::fact::FactKind;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::activity::{Activity, Group, is_lock_call};
use self::causes::Causes;
use self::frames::State;
pub use self::observer::Observer;
use self::observer::is_sampled;
pub use self::reservoir::Sample;
pub use self::sites::{ROOT, Site, Sites};
pub use self::thread::{Team, Thread};
use self::waits::{ANY_THREAD, MIN_WAIT_NS, OWN_MEMBER, Wait, kind};
use super::efficiency::Times;
use super::spread::RankOrThread;
use crate::event::TICK_BITS;
use crate::external::Sorter;
use crate::output::spill_directory;
use crate::programs::ThreadId;
use crate::run::{Run, is_filtered, is_of_samples};

/// What the search for the critical path needs to know of a recording, beside its waits.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outline {
    pub times_ns: Range<u64>,
    /// When it called `MPI_Finalize`.
    pub finalize_ns: Option<u64>,
    /// The first thread of the launch, and the one that has started MPI or else the same.
    pub first_thread: u32,
    pub mpi_thread: u32,
    /// The time of that one in MPI, in rocsys, in brief waits and without a CPU.
    pub mpi_ns: u64,
    /// A shorter wait for a thread or a rank may be no more than that one's pause for a sample.
    pub least_wait_ns: u64,
    /// Whether nothing has left a part of its time out.
    pub is_whole: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    pub outline: Outline,
    pub threads: Vec<Thread>,
    /// By process and time.
    pub teams: Vec<Team>,
    pub sites: Sites,
    /// By thread and time.
    #[serde(skip)]
    pub samples: Vec<Sample>,
    /// The time for which most samples stand.
    pub resolution_ns: u64,
    /// The waits of workers of which only the lengths are known.
    pub untimed_waits_ns: u64,
    pub is_sampled: bool,
    pub host: String,
    pub usable_cpus: u32,
    /// How many messages it has sent, and their bytes.
    pub messages: [u64; 2],
}

/// A history, and its waits.
pub struct Observed {
    pub history: History,
    pub waits: io::Result<Sorter<Wait>>,
    /// For what does not fit in memory.
    pub directory: PathBuf,
}

fn is_whole(run: &Run) -> bool {
    let is_limiting = |name: &String| {
        name.starts_with("sampling_")
            && ["_delay", "_duration", "_tids"].iter().any(|it| name.ends_with(it))
    };
    let is_upstreams = run.process.settings.get("defaults").is_some_and(|it| it != "rocsys");
    run.profile().tail.is_none()
        && run.end.as_ref().is_none_or(|end| end.paused_ns == 0)
        && !is_filtered(&run.process)
        && !(is_sampled(run) && (is_upstreams || run.process.settings.keys().any(is_limiting)))
        && !run.losses().keys().any(|it| {
            it.starts_with("calls-") && it != "calls-not-measured"
                || it.ends_with("-limit") && is_of_samples(it)
        })
}

impl Observer {
    /// Gives the threads their names, lives and CPUs. Returns those that were traced.
    fn describe_threads(&mut self, run: &Run) -> FxHashMap<ThreadId, u32> {
        let (profile, main, mut traced) = (run.profile(), &run.process, FxHashMap::default());
        let usages =
            FxHashMap::from_iter(run.tally.threads.iter().map(|it| ((it.program, it.tid), it)));
        let mut all = Vec::from_iter(&profile.facts.threads);
        all.sort_unstable();
        for (&(program, tid), &number) in all {
            let (id, pid) = (ThreadId { program, number }, profile.programs[program].record.pid);
            let own = self.thread(pid, if number == 0 { pid } else { tid });
            let (thread, end_ns) = (
                &mut self.threads[own as usize],
                profile.threads.get(&id).map_or(0, |it| it.end_ns),
            );
            thread.who = RankOrThread::thread(main, pid, number);
            thread.life = thread.life.start.min(end_ns.saturating_sub(profile.span_ns(id)))
                ..thread.life.end.max(end_ns);
            if let Some(usage) = usages.get(&(program, tid)) {
                thread.cpus.clone_from(&usage.cpus);
                let times_ns =
                    [usage.active_ns.saturating_sub(usage.runnable_ns), usage.runnable_ns];
                thread.usage_ns = (!is_sampled(run)
                    && usage.read_ns > thread.life.start.midpoint(end_ns))
                .then_some(times_ns);
            }
            traced.insert(id, own);
        }
        for record in run.sampled.threads.iter().filter(|_| is_sampled(run)) {
            let own = self.thread(record.pid, record.tid);
            let thread = &mut self.threads[own as usize];
            thread.who = RankOrThread::thread(main, record.pid, record.number);
            if !record.cpus.is_empty() {
                thread.cpus.clone_from(&record.cpus);
            }
        }
        let rank = main.job.as_ref().map(|_| main.rank);
        self.threads.iter_mut().for_each(|it| it.who.rank = rank);
        traced
    }

    /// With their sites and activities.
    fn take_samples(&mut self, run: &Run, sites: &mut Sites) -> Vec<Sample> {
        let (profile, mut known) = (run.profile(), FxHashMap::default());
        let mut samples = std::mem::take(&mut self.samples.samples);
        for sample in &mut samples {
            let state = [State::Running, State::InFault, State::Blocked][sample.activity as usize];
            let (site, activity) = *known
                .entry((sample.site, sample.activity))
                .or_insert_with(|| self.stacks.site(&run.sampled, sample.site, state, sites));
            (sample.site, sample.activity) = (site, activity as u32);
        }
        let categories = profile.categories();
        for mut sample in std::mem::take(&mut self.ticks.samples) {
            let node = self.nodes[sample.site as usize];
            let (site, mut activity) = *known
                .entry((sample.site, 0))
                .or_insert_with(|| frames::site_of_call(profile, &categories, node, sites));
            let thread = &self.threads[sample.thread as usize];
            if sites[site].path == ROOT && thread.is_of_openmp && !thread.opens_regions {
                activity = Activity::Idle;
            }
            // Only the polls tell that a traced thread mostly slept.
            let span_ns = thread.life.end.saturating_sub(thread.life.start);
            let sleeps =
                thread.usage_ns.is_some_and(|it| it[0].saturating_add(it[1]) < span_ns / 5);
            if sleeps && activity == Activity::Compute {
                activity = Activity::Sleep;
            }
            (sample.site, sample.activity) = (site, activity as u32);
            sample.is_blocked = u32::from(sleeps || activity == Activity::Waiting);
            samples.push(sample);
        }
        for mut sample in std::mem::take(&mut self.works.samples) {
            let path = sites.callee(ROOT, &profile.names[sample.site as usize].text);
            sample.site = sites.number(Site { code: path, owner: path, path, ..Site::default() });
            samples.push(sample);
        }
        samples.sort_by_key(|it| (it.thread, it.from_ns));
        samples
    }

    fn resolve_waits(
        &mut self,
        causes: &Causes<'_>,
        threads: &[Thread],
        outline: &Outline,
        directory: PathBuf,
    ) -> io::Result<Sorter<Wait>> {
        let mut waits = Sorter::new(directory);
        self.waits
            .take()
            .map_or(Ok(()), |it| causes.resolve(it, outline.least_wait_ns, &mut waits))?;
        for ((number, thread), progress) in (0..).zip(threads).zip(&self.progress) {
            let wait = |kind, begin_ns, end_ns, cause| Wait {
                order: 0,
                begin_ns,
                end_ns,
                thread: number,
                kind,
                cause: [OWN_MEMBER, cause],
            };
            if thread.opens_regions {
                wait(kind::SERIAL, progress.region_end_ns, outline.times_ns.end, ANY_THREAD)
                    .file(&mut waits);
            }
            let is_worker = thread.is_of_openmp && !thread.opens_regions;
            if number != outline.first_thread
                && thread.device.is_none()
                && !is_worker
                && !thread.life.is_empty()
            {
                let of_process =
                    self.numbers.get(&(thread.pid, thread.pid)).copied().filter(|&it| it != number);
                let parent = of_process.or_else(|| causes.last_to_work(number, thread.life.start));
                wait(kind::BIRTH, 0, thread.life.start, parent.unwrap_or(outline.first_thread))
                    .file(&mut waits);
            }
        }
        Ok(waits)
    }

    pub fn into_history(mut self, run: &Run) -> Observed {
        let (profile, main, mut sites) = (run.profile(), &run.process, Sites::default());
        let (first_thread, traced) = (self.thread(main.pid, main.pid), self.describe_threads(run));
        let mut samples = self.take_samples(run, &mut sites);
        // A damaged recording may have any times, and their sums must not overflow.
        samples.iter_mut().for_each(|it| it.ns = it.ns.min(u64::MAX >> 18));
        let start_ns = main.start_ns.saturating_sub(
            main.sampling.as_ref().filter(|it| !it.is_for_lines).map_or(0, |it| it.loading_ns),
        );
        let mpi_thread =
            profile.facts.kept(FactKind::Init).next().and_then(|it| traced.get(&it.thread));
        let mpi_thread = mpi_thread.copied().unwrap_or(first_thread);
        // Recording each call of a loop that polls may take longer than MPI does.
        let is_lost = |it: u32| {
            use Activity::*;
            matches!(Activity::ALL[it as usize], Mpi | Rocsys | NoCpu | BriefWait | Unsampled)
        };
        let in_mpi = samples.iter().filter(|it| it.thread == mpi_thread && is_lost(it.activity));
        let outline = Outline {
            times_ns: start_ns..start_ns.saturating_add(run.elapsed_ns()),
            finalize_ns: self.finalize_ns,
            first_thread,
            mpi_thread,
            mpi_ns: in_mpi.map(|it| it.ns).sum(),
            least_wait_ns: run.tally.sample_ns.saturating_mul(3).max(MIN_WAIT_NS),
            is_whole: is_whole(run),
        };
        // The program was held between its loading and its start, which is no part of its time.
        if let Some(held_ns) =
            samples.iter().map(|it| it.to_ns).filter(|&it| it < main.start_ns).max()
        {
            for sample in samples.iter_mut().filter(|it| it.to_ns <= held_ns) {
                [sample.from_ns, sample.to_ns] =
                    [sample.from_ns, sample.to_ns].map(|it| it + (main.start_ns - held_ns));
            }
        }
        let mut threads = std::mem::take(&mut self.threads);
        threads[first_thread as usize].who = RankOrThread::thread(main, main.pid, 0);
        let period_ns = run
            .sampled
            .sampling
            .triggers
            .iter()
            .filter(|it| it.is_clock && is_sampled(run))
            .map(|it| it.period)
            .max();
        let resolution_ns =
            period_ns.unwrap_or(1 << TICK_BITS).max(self.samples.least_ns).max(self.ticks.least_ns);
        let launchers =
            self.launchers.iter().filter_map(|(&pid, id)| Some((pid, *traced.get(id)?)));
        let causes = Causes::new(&threads, &samples, resolution_ns, launchers.collect());
        let directory =
            if self.waits.is_some() { spill_directory(&run.path) } else { std::env::temp_dir() };
        let waits = self.resolve_waits(&causes, &threads, &outline, directory.clone());
        let teams =
            teams::find(&mut threads, &samples, &sites, Times::of(run).map(|it| it.threads as u32));
        let sends = profile
            .facts
            .sums()
            .filter(|it| matches!(it.0.kind, FactKind::Send | FactKind::BlockingSend));
        let history = History {
            outline,
            threads,
            teams,
            sites,
            samples,
            resolution_ns,
            untimed_waits_ns: self.untimed_waits_ns,
            is_sampled: is_sampled(run),
            host: main.info.get("HOSTNAME").cloned().unwrap_or_default(),
            usable_cpus: main.usable_cpus,
            messages: sends.fold([0_u64; 2], |[count, bytes], (_, it)| {
                [count.saturating_add(it.count()), bytes.saturating_add(it.sum() as u64)]
            }),
        };
        Observed { history, waits, directory }
    }
}
