//! Where the samples say that the time went, over all threads and processes.

mod merge;
mod text;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rocsys_format::recording::{Process, TriggerKind, stand_in};
use rocsys_sort::DynSort;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::spread::{RankOrThread, Spreads};
use crate::analysis::Analysis;
use crate::analysis::totals::Totals;
use crate::run::Run;
use crate::sampled::lines::LineAmounts;
use crate::sampled::{Sampled, is_libc, is_start_up};
use crate::shares::{Basis, SampleShares, Share, percent};

/// The callers that are named of a wait.
const WAIT_CALLERS: usize = 3;

/// The amounts are nanoseconds, or events if there is an `event`.
#[derive(Default, Serialize, Deserialize)]
pub struct HotSpots {
    pub backend: String,
    /// Of running threads.
    pub count: u64,
    pub event: Option<String>,
    pub running: u64,
    pub waiting_ns: u64,
    pub threads: usize,
    pub processes: usize,
    pub shares: Basis,
    /// The largest first, as are the others.
    pub functions: Vec<Function>,
    pub lines: Vec<Line>,
    pub waits: Vec<Wait>,
    #[serde(skip)]
    merged: merge::Merged,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub module: Option<String>,
    #[serde(rename = "self")]
    pub own: u64,
    pub total: u64,
    #[serde(flatten)]
    pub share: Share,
    /// Its callers in its first stack, by which equals are ordered.
    pub depth: usize,
    #[serde(default, skip_serializing_if = "Spreads::is_empty")]
    pub across: Spreads,
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
    pub function: String,
    #[serde(flatten)]
    pub amounts: LineAmounts,
    pub self_percent: f64,
    pub total_percent: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Wait {
    /// From the innermost.
    pub frames: Vec<String>,
    /// The name of the threads.
    pub thread: String,
    pub is_main_thread: bool,
    /// Whether the threads idled there while others worked.
    pub is_idle: bool,
    pub ns: u64,
}

/// A function and its module. A stand-in also has the function that it is in, and the program's
/// function that called that one.
type Place<'a> = (&'a str, Option<&'a str>, [Option<&'a str>; 2]);

/// The libraries of the languages and of OpenMP, by how their names start.
const RUNTIMES: [&str; 8] =
    ["libgomp", "libomp", "libiomp", "libgfortran", "libstdc++", "libc++", "libm.so", "[vdso]"];

/// Whether a function is labelled by its file and its offset, as in `libm.so.6+0x2f10`.
pub fn is_nameless(label: &str) -> bool {
    label
        .rsplit_once("+0x")
        .is_some_and(|(_, offset)| offset.bytes().all(|it| it.is_ascii_hexdigit()))
}

pub fn is_nameless_in_library(label: &str) -> bool {
    is_nameless(label) && label.contains(".so")
}

/// Whether a frame says where in the program a thread is.
fn is_telling(&(name, module, _): &Place<'_>) -> bool {
    let is_runtime =
        |module: &str| is_libc(module) || RUNTIMES.iter().any(|it| module.starts_with(it));
    !is_start_up(name)
        && !is_nameless_in_library(name)
        && module.map_or(!name.starts_with('['), |module| !is_runtime(module))
}

fn places(sampled: &Sampled, stack: u32) -> Vec<Place<'_>> {
    let place = |frame: (u32, usize)| {
        (&**sampled.text(sampled.frame(frame).function), sampled.module_name(frame.0), [None; 2])
    };
    let mut places = Vec::from_iter(sampled.path(stack).into_iter().map(place));
    for depth in 0..places.len() {
        let telling = || places[..depth].iter().rfind(|it| is_telling(it)).map(|it| it.0);
        // A plain `[kernel]` beside the rows that name a caller would look like their sum.
        let caller = places[..depth].last().map_or("an unknown caller", |it| it.0);
        places[depth].2 = match places[depth].0 {
            stand_in::KERNEL => [Some(caller), telling().filter(|&it| it != caller)],
            stand_in::SPINNING => [telling(), None],
            _ => continue,
        };
    }
    places
}

/// Of the C library's frames, only that which the program called says anything.
fn wait_frames<'a>(places: &[Place<'a>]) -> Vec<&'a str> {
    let is_libc = |place: &Place<'_>| place.1.is_some_and(is_libc);
    let entry =
        places.iter().rposition(|place| !is_libc(place)).map_or(places.len(), |caller| caller + 2);
    let frames = places[..entry.min(places.len())].iter().rev().map(|place| place.0);
    let is_runnable = places.last().is_some_and(|top| top.0 == stand_in::RUNNABLE);
    frames.take(if is_runnable { 1 } else { 1 + WAIT_CALLERS }).collect()
}

impl Function {
    /// Its own and its total amount, without what is left out of the shares.
    pub fn kept(&self) -> [u64; 2] {
        self.share.kept([self.own, self.total])
    }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

fn functions(sampled: &Sampled, shares: &SampleShares<'_>, main: &Process) -> Vec<Function> {
    let (mut functions, mut of_threads) =
        (FxHashMap::<_, Function>::default(), BTreeMap::<_, [u64; 2]>::new());
    for (key, tally) in sampled.tallies().into_iter().filter(|it| sampled.tells_of_running(it.0)) {
        let (places, is_left_out) = (places(sampled, key.stack), shares.leaves_out(key));
        let mut seen = FxHashSet::default();
        for (depth, &place) in places.iter().enumerate().filter(|it| seen.insert(*it.1)) {
            let own = if Some(&place) == places.last() { tally.value } else { 0 };
            let function =
                functions.entry(place).or_insert_with(|| Function { depth, ..Function::default() });
            add(&mut function.own, own);
            add(&mut function.total, tally.value);
            if is_left_out {
                function.share.leave_out([own, tally.value]);
            } else if sampled.threads.len() > 1 {
                let sums = of_threads.entry((key.thread, place)).or_default();
                add(&mut sums[0], own);
                add(&mut sums[1], tally.value);
            }
        }
    }
    for ((thread, place), amounts) in of_threads {
        let thread = &sampled.threads[thread as usize];
        let who = RankOrThread::thread(main, thread.pid, thread.number);
        functions.entry(place).or_default().across.add_thread(amounts, who);
    }
    let mut functions = Vec::from_iter(functions);
    functions.dyn_sort_by_key(|(place, function)| (Reverse(function.total), *place));
    let named = |((name, module, callers), function): (Place<'_>, _)| Function {
        name: match callers {
            [Some(caller), Some(above)] => format!("{name} in {caller} < {above}"),
            [Some(caller), None] => format!("{name} in {caller}"),
            [None, _] => name.to_owned(),
        },
        module: module.map(str::to_owned),
        ..function
    };
    functions.into_iter().map(named).collect()
}

fn waits(sampled: &Sampled, shares: &SampleShares<'_>, main: &Process) -> Vec<Wait> {
    let mut waits = BTreeMap::<_, u64>::new();
    for (key, tally) in sampled.tallies() {
        if sampled.kind(key) == TriggerKind::Waiting {
            let thread = &sampled.threads[key.thread as usize];
            let frames = wait_frames(&places(sampled, key.stack));
            let wait = (thread.tid == main.pid, &*thread.name, frames, shares.is_idle_wait(key));
            add(waits.entry(wait).or_default(), tally.ns);
        }
    }
    let wait =
        |((is_main_thread, thread, frames, is_idle), ns): ((_, &str, Vec<&str>, _), _)| Wait {
            frames: frames.into_iter().map(str::to_owned).collect(),
            thread: thread.into(),
            is_main_thread,
            is_idle,
            ns,
        };
    waits.into_iter().map(wait).collect()
}

impl HotSpots {
    fn of(sampled: &Sampled, main: &Process) -> Self {
        let shares = SampleShares::of(sampled, main.pid);
        let line = |((file, line, function), amounts)| Line {
            file,
            line,
            function,
            amounts,
            self_percent: 0.0,
            total_percent: 0.0,
        };
        let mut spots = Self {
            backend: sampled.sampling.backend.clone(),
            threads: sampled.threads.len(),
            processes: BTreeSet::from_iter(sampled.threads.iter().map(|thread| thread.pid)).len(),
            event: sampled.event(),
            shares: shares.of_running(),
            functions: functions(sampled, &shares, main),
            lines: sampled.lines(|key| shares.leaves_out(key)).into_iter().map(line).collect(),
            waits: waits(sampled, &shares, main),
            ..Self::default()
        };
        for (key, tally) in sampled.tallies() {
            if sampled.kind(key) == TriggerKind::Waiting {
                add(&mut spots.waiting_ns, tally.ns);
            } else if sampled.tells_of_running(key) {
                add(&mut spots.count, tally.count);
                add(&mut spots.running, tally.value);
            }
        }
        spots.settle();
        spots
    }

    /// Gives the rows their shares and their order, once all are there.
    fn settle(&mut self) {
        for function in &mut self.functions {
            function.share.settle([function.own, function.total], &self.shares);
        }
        for line in &mut self.lines {
            [line.self_percent, line.total_percent] = [line.amounts.own, line.amounts.total]
                .map(|amount| percent(amount as f64, self.shares.whole as f64));
        }
        self.functions.dyn_sort_by_key(|function| Reverse(function.kept()[0]));
        self.lines.dyn_sort_by_key(|line| line.amounts.order());
        self.waits.dyn_sort_by_key(|wait| Reverse(wait.ns));
    }
}

impl Analysis for Option<HotSpots> {
    fn finish(&mut self, run: &Run, _: &[Totals]) {
        *self = run.process.sampling.as_ref().map(|_| HotSpots::of(&run.sampled, &run.process));
    }

    fn merge(&mut self, other: Self, ranks: &[u32]) {
        let Some(spots) = other else { return };
        let blank = || HotSpots {
            backend: spots.backend.clone(),
            event: spots.event.clone(),
            ..HotSpots::default()
        };
        self.get_or_insert_with(blank).add_rank(spots, ranks);
    }

    fn finish_job(&mut self, ranks: &[u32]) {
        if let Some(spots) = self {
            spots.settle_job(ranks);
        }
    }
}
