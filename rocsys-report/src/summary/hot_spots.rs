//! Where the samples say that the time went, over all threads and processes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use rocsys_format::recording::{Process, TriggerKind, stand_in};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::spread::{Spreads, Who};
use crate::sampled::{Key, Sampled};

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
    /// The largest first, as are the others.
    pub functions: Vec<Function>,
    pub lines: Vec<Line>,
    pub waits: Vec<Wait>,
}

#[derive(Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub module: Option<String>,
    #[serde(rename = "self")]
    pub own: u64,
    pub total: u64,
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
    #[serde(rename = "self")]
    pub own: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Wait {
    /// From the innermost.
    pub frames: Vec<String>,
    /// The name of the threads.
    pub thread: String,
    pub is_main_thread: bool,
    pub ns: u64,
}

struct Sums<K>(FxHashMap<K, u64>);

impl<K: Hash + Ord> Sums<K> {
    fn new() -> Self {
        Self(FxHashMap::default())
    }

    fn add(&mut self, key: K, amount: u64) {
        let sum = self.0.entry(key).or_default();
        *sum = sum.saturating_add(amount);
    }

    fn largest_first(self) -> impl Iterator<Item = (K, u64)> {
        let mut sums = Vec::from_iter(self.0.into_iter().map(|(key, sum)| (Reverse(sum), key)));
        sums.sort_unstable();
        sums.into_iter().map(|(Reverse(sum), key)| (key, sum))
    }
}

/// A function, its module, and for a stand-in the function that it is in.
type Place<'a> = (&'a str, Option<&'a str>, Option<&'a str>);

fn places(sampled: &Sampled, stack: u32) -> Vec<Place<'_>> {
    let place = |frame: (u32, usize)| {
        (&**sampled.text(sampled.frame(frame).function), sampled.module_name(frame.0), None)
    };
    let mut places = Vec::from_iter(sampled.path(stack).into_iter().map(place));
    if let [.., caller, top] = &mut places[..]
        && top.0 == stand_in::KERNEL
    {
        top.2 = Some(caller.0);
    }
    places
}

/// Of the C library's frames, only that which the program called says anything.
fn wait_frames<'a>(places: &[Place<'a>]) -> Vec<&'a str> {
    let is_libc = |place: &Place<'_>| {
        place.1.is_some_and(|it| it.starts_with("libc.so") || it.starts_with("libpthread"))
    };
    let entry =
        places.iter().rposition(|place| !is_libc(place)).map_or(places.len(), |caller| caller + 2);
    let frames = places[..entry.min(places.len())].iter().rev().map(|place| place.0);
    let is_runnable = places.last().is_some_and(|top| top.0 == stand_in::RUNNABLE);
    frames.take(if is_runnable { 1 } else { 1 + WAIT_CALLERS }).collect()
}

impl HotSpots {
    pub fn of(sampled: &Sampled, main: &Process) -> Self {
        let mut spots = Self {
            backend: sampled.sampling.backend.clone(),
            threads: sampled.threads.len(),
            processes: BTreeSet::from_iter(sampled.threads.iter().map(|thread| thread.pid)).len(),
            ..Self::default()
        };
        let (mut own, mut total, mut lines, mut waits) =
            (Sums::new(), Sums::new(), Sums::new(), Sums::new());
        let (mut depths, mut of_threads) = (FxHashMap::default(), BTreeMap::<_, [u64; 2]>::new());
        for (key @ Key { stack, .. }, tally) in sampled.tallies() {
            let (places, thread) = (places(sampled, stack), &sampled.threads[key.thread as usize]);
            if sampled.kind(key) == TriggerKind::Waiting {
                spots.waiting_ns = spots.waiting_ns.saturating_add(tally.ns);
                waits.add((thread.tid == main.pid, &*thread.name, wait_frames(&places)), tally.ns);
            } else if sampled.tells_of_running(key) {
                let trigger = &sampled.sampling.triggers[key.trigger as usize];
                spots.event = (!trigger.is_clock).then(|| trigger.event.clone());
                spots.count = spots.count.saturating_add(tally.count);
                spots.running = spots.running.saturating_add(tally.value);
                places.last().into_iter().for_each(|&top| own.add(top, tally.value));
                places
                    .iter()
                    .enumerate()
                    .for_each(|(depth, &place)| _ = depths.entry(place).or_insert(depth));
                let innermost = places.last().copied();
                for place in FxHashSet::from_iter(places) {
                    total.add(place, tally.value);
                    if spots.threads > 1 {
                        let [own, total] = of_threads.entry((key.thread, place)).or_default();
                        *own = own.saturating_add(if Some(place) == innermost {
                            tally.value
                        } else {
                            0
                        });
                        *total = total.saturating_add(tally.value);
                    }
                }
                let top =
                    sampled.locations_of(stack).next().map(|top| &sampled.locations[top as usize]);
                if let Some(frame) =
                    top.and_then(|top| top.frames.last()).filter(|frame| frame.line > 0)
                    && let Some(file) = frame.file
                {
                    lines.add(
                        (sampled.text(file), frame.line, sampled.text(frame.function)),
                        tally.value,
                    );
                }
            }
        }
        let mut spreads = FxHashMap::<_, Spreads>::default();
        for ((thread, place), amounts) in of_threads {
            let thread = &sampled.threads[thread as usize];
            spreads
                .entry(place)
                .or_default()
                .add_thread(amounts, Who::thread(main, thread.pid, thread.number));
        }
        let function = |(place @ (name, module, caller), total)| Function {
            name: Option::<&str>::map_or(caller, str::to_owned(name), |caller| {
                format!("{name} in {caller}")
            }),
            module: Option::map(module, str::to_owned),
            own: own.0.get(&place).copied().unwrap_or(0),
            total,
            depth: depths[&place],
            across: spreads.remove(&place).unwrap_or_default(),
        };
        spots.functions = total.largest_first().map(function).collect();
        spots.functions.sort_by_key(|function| Reverse(function.own));
        spots.lines.extend(lines.largest_first().map(|((file, line, function), own)| Line {
            file: file.to_string(),
            line,
            function: function.to_string(),
            own,
        }));
        spots.waits.extend(waits.largest_first().map(|((is_main_thread, thread, frames), ns)| {
            Wait {
                frames: frames.into_iter().map(str::to_owned).collect(),
                thread: thread.into(),
                is_main_thread,
                ns,
            }
        }));
        spots
    }
}
