//! What each thread did in OpenMP, at any recent moment. The stack of a worker does not tell who
//! opened its parallel region, nor why it is in the runtime, but the events do.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rocsys_abi::runtimes::TeamLink;
use rocsys_format::recording::Step;
use rustc_hash::FxHashMap;

use crate::lock;

/// The most changes of a thread, and the most teams, that wait for samples which may never come.
const MAX_HISTORY: usize = 1 << 19;
/// No sample asks about an earlier time than this before the latest.
const MAX_LAG_NS: u64 = 3_000_000_000;
const MAX_NESTING: usize = 16;

/// A process, and the key of one of its parallel regions.
type TeamId = (u32, u32);

struct Team {
    master_tid: u32,
    call_path: u32,
    end_ns: u64,
}

/// What a thread does from some time on.
#[derive(Clone, Copy, Default)]
struct State {
    since_ns: u64,
    /// The last team that it has joined as a worker.
    team: Option<u32>,
    /// The number of its innermost region, or else of its last.
    region: u32,
    is_in_region: bool,
}

#[derive(Default)]
struct History {
    /// By the numbers of the recording.
    labels: Vec<Option<Arc<str>>>,
    threads: FxHashMap<u32, VecDeque<State>>,
    teams: FxHashMap<TeamId, Team>,
    /// In the order of their ends.
    ended: VecDeque<(u64, TeamId)>,
    asked_ns: u64,
}

#[derive(Default)]
pub struct Teams {
    history: Mutex<History>,
    has_any: AtomicBool,
    /// Every event before this time has been followed.
    complete_ns: AtomicU64,
}

/// The open regions of one thread, each with the key of the team that it has formed.
#[derive(Default)]
pub struct TeamFollower {
    open: Vec<(u32, Option<u32>)>,
    state: State,
}

pub enum Activity {
    /// A worker between parallel regions.
    Idle,
    /// In the region with this label.
    Working(Arc<str>),
    Waiting(Arc<str>),
}

/// What a thread did at one moment.
pub struct Moment {
    pub activity: Activity,
    /// For a worker: the ids of the call paths that opened its regions, from the outermost.
    pub call_paths: Vec<u32>,
    /// The thread of the first of those, or else its own.
    pub master_tid: u32,
    /// For a worker: when its team ends.
    pub end_ns: u64,
}

fn is_wait(label: &str) -> bool {
    let is_reduction = label.starts_with("ompt_sync_region_reduction");
    label.starts_with("ompt_mutex_wait_") || label.starts_with("ompt_sync_region_") && !is_reduction
}

impl History {
    fn state(&self, tid: u32, time_ns: u64) -> Option<State> {
        let states = self.threads.get(&tid)?;
        states.get(states.partition_point(|it| it.since_ns <= time_ns).checked_sub(1)?).copied()
    }

    fn forget_before(&mut self, tid: u32, time_ns: u64) {
        if let Some(states) = self.threads.get_mut(&tid) {
            let old = states.partition_point(|it| it.since_ns <= time_ns).saturating_sub(1);
            states.drain(..old.max(states.len().saturating_sub(MAX_HISTORY)));
        }
        while let Some(&(end_ns, id)) = self.ended.front()
            && (end_ns < time_ns || self.ended.len() > MAX_HISTORY)
        {
            self.ended.pop_front();
            self.teams.remove(&id);
        }
    }
}

impl Teams {
    pub fn add_region(&self, number: u32, label: &str) {
        let labels = &mut lock(&self.history).labels;
        labels.resize(labels.len().max(number as usize + 1), None);
        labels[number as usize] = Some(label.into());
        self.has_any.store(true, SeqCst);
    }

    /// `links` belong to the steps with these indices.
    pub fn follow(
        &self,
        TeamFollower { open, state }: &mut TeamFollower,
        (pid, tid): (u32, u32),
        (steps, times_ns): (&[Step], &[u64]),
        links: &[(usize, TeamLink)],
    ) {
        if !self.has_any.load(SeqCst) {
            return;
        }
        let history = &mut *lock(&self.history);
        let History { labels, threads, teams, ended, .. } = history;
        let (states, mut links) = (threads.entry(tid).or_default(), links.iter().peekable());
        let is_known = |number: u32| labels.get(number as usize).is_some_and(Option::is_some);
        for (index, (&step, &time_ns)) in steps.iter().zip(times_ns).enumerate() {
            let link = links.next_if(|it| it.0 == index).map(|it| it.1);
            match step {
                Step::Enter(number) if is_known(number) => {
                    if let Some(TeamLink { key, call_path, opens: true }) = link {
                        teams.insert(
                            (pid, key),
                            Team { master_tid: tid, call_path, end_ns: u64::MAX },
                        );
                    } else if open.is_empty() {
                        state.team = link.map(|it| it.key);
                    }
                    if open.is_empty() && link.is_some_and(|it| it.opens) {
                        state.team = None;
                    }
                    open.push((number, link.filter(|it| it.opens).map(|it| it.key)));
                }
                Step::Pop(number) if is_known(number) => {
                    let Some(place) = open.iter().rposition(|it| it.0 == number) else { continue };
                    if let Some(key) = open.remove(place).1 {
                        teams.entry((pid, key)).and_modify(|team| team.end_ns = time_ns);
                        ended.push_back((time_ns, (pid, key)));
                    }
                }
                _ => continue,
            }
            state.since_ns = state.since_ns.max(time_ns);
            (state.region, state.is_in_region) =
                open.last().map_or((state.region, false), |it| (it.0, true));
            states.push_back(*state);
        }
        history.forget_before(tid, history.asked_ns.saturating_sub(MAX_LAG_NS));
    }

    /// Whether OpenMP has told of any region.
    pub fn has_any(&self) -> bool {
        self.has_any.load(SeqCst)
    }

    pub fn complete_until(&self, time_ns: u64) {
        self.complete_ns.store(time_ns, SeqCst);
    }

    pub fn forget(&self, tid: u32) {
        lock(&self.history).threads.remove(&tid);
    }

    /// `None` outside all regions, unless the thread is a worker. This waits for the events up to the
    /// time, which come within some milliseconds.
    pub fn at(&self, pid: u32, tid: u32, time_ns: u64) -> Option<Moment> {
        while self.complete_ns.load(SeqCst) < time_ns {
            std::thread::sleep(Duration::from_millis(5));
        }
        let history = &mut *lock(&self.history);
        history.asked_ns = history.asked_ns.max(time_ns);
        let state =
            history.state(tid, time_ns).filter(|it| it.is_in_region || it.team.is_some())?;
        let team_of = |state: State| history.teams.get(&(pid, state.team?));
        let outer = |team: &&Team| team_of(history.state(team.master_tid, time_ns)?);
        let teams = Vec::from_iter(std::iter::successors(team_of(state), outer).take(MAX_NESTING));
        let end_ns = teams.first().map_or(0, |team| team.end_ns);
        let label = history.labels[state.region as usize].clone()?;
        let activity = match label.strip_prefix("ompt_implicit_task") {
            // libomp tells a worker of the end only when the next region begins.
            _ if state.team.is_some() && end_ns <= time_ns => Activity::Idle,
            // libgomp's workers wait for the end where no wrapper sees them.
            Some(place) if !state.is_in_region => Activity::Waiting(
                format!("ompt_sync_region_barrier_implicit_parallel{place}").into(),
            ),
            _ if is_wait(&label) => Activity::Waiting(label),
            _ => Activity::Working(label),
        };
        Some(Moment {
            activity,
            call_paths: teams.iter().rev().map(|team| team.call_path).collect(),
            master_tid: teams.last().map_or(tid, |team| team.master_tid),
            end_ns,
        })
    }
}
