//! The sampled stacks of a recording, added up by thread, stack and trigger.

pub mod lines;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;

use rocsys_format::recording::checkpoint::SampleTotals;
use rocsys_format::recording::{
    Error, Frame, Location, SampledProcess, SampledThread, Samples, Sampling, Stack, TriggerKind,
};
use rustc_hash::FxHashMap;

use crate::window::Cut;

/// Samples that have one thread, stack and trigger.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u64,
    /// What the trigger counted.
    pub value: u64,
    /// The time for which they stand.
    pub ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub thread: u32,
    pub stack: u32,
    pub trigger: u32,
}

/// Samples, and the stretch of time for which they stand.
#[derive(Clone, Copy)]
pub struct Span {
    pub key: Key,
    pub tally: Tally,
    pub end_ns: u64,
    /// Whether the thread was in the kernel without having made a system call.
    pub is_fault: bool,
    /// For a wait, how long it has really lasted, if that is known.
    pub wait_ns: Option<u64>,
}

#[derive(Default)]
pub struct Sampled {
    pub sampling: Sampling,
    includes_inlines: bool,
    pub cut: Option<Cut>,
    /// For each trigger, the share of the time in which its event had a counter, if any needs one.
    pub counted_shares: Vec<f64>,
    pub processes: BTreeMap<u32, SampledProcess>,
    pub threads: Vec<SampledThread>,
    pub texts: Vec<Arc<str>>,
    pub modules: Vec<rocsys_format::recording::Module>,
    pub locations: Vec<Location>,
    stacks: Vec<Stack>,
    tallies: FxHashMap<Key, Tally>,
    /// When each thread last had a sample of each trigger that is no clock.
    last_ns: FxHashMap<(u32, u32), u64>,
    /// When each thread last had any sample.
    ends_ns: FxHashMap<u32, u64>,
}

/// Whether a frame is one of those with which every stack of a thread starts.
pub fn is_start_up(label: &str) -> bool {
    const START_UP: [&str; 8] = [
        "_start",
        "__libc_start_main",
        "__libc_start_main_impl",
        "__libc_start_call_main",
        "clone",
        "clone3",
        "__clone3",
        "start_thread",
    ];
    // It may have been lengthened with its file.
    let name = label.split_once(" [").map_or(label, |(name, _)| name);
    START_UP.contains(&name) || label == rocsys_format::recording::stand_in::CUT
}

pub fn is_libc(module: &str) -> bool {
    module.starts_with("libc.so") || module.starts_with("libpthread")
}

impl Sampled {
    pub fn new(sampling: Option<&Sampling>, includes_inlines: bool) -> Self {
        Self {
            sampling: sampling.cloned().unwrap_or_default(),
            includes_inlines,
            ..Self::default()
        }
    }

    fn define(&mut self, samples: Samples) -> Option<()> {
        let is_among = |number: u32, count: usize| (number as usize) < count;
        self.processes.extend(samples.processes.into_iter().map(|process| (process.pid, process)));
        for thread in samples.threads {
            match self.threads.get_mut(thread.index as usize) {
                Some(known) => *known = thread,
                None => self.threads.push(thread),
            }
        }
        self.texts.extend(samples.texts.into_iter().map(Arc::from));
        self.modules.extend(samples.modules);
        for location in samples.locations {
            let mut texts =
                location.frames.iter().flat_map(|it| it.file.into_iter().chain([it.function]));
            let fits = !location.frames.is_empty()
                && texts.all(|text| is_among(text, self.texts.len()))
                && location.module.is_none_or(|module| is_among(module, self.modules.len()));
            self.locations.push(fits.then_some(location)?);
        }
        for stack in samples.stacks {
            let fits = is_among(stack.location, self.locations.len())
                && stack.caller.is_none_or(|caller| is_among(caller, self.stacks.len()));
            self.stacks.push(fits.then_some(stack)?);
        }
        Some(())
    }

    /// A long wait may lie partly in the window.
    fn within_cut(&self, key: Key, tally: Tally, end_ns: u64) -> Option<Tally> {
        let Some(Cut { from_ns, to_ns, threads }) = &self.cut else { return Some(tally) };
        let begin_ns = end_ns.saturating_sub(tally.ns);
        let ns = end_ns.min(*to_ns).checked_sub(begin_ns.max(*from_ns))?;
        let part = |whole: u64| {
            if ns == tally.ns {
                whole
            } else {
                (whole as f64 * ns as f64 / tally.ns as f64).round() as u64
            }
        };
        threads.contains(self.threads[key.thread as usize].number).then(|| Tally {
            count: part(tally.count).max(1),
            value: part(tally.value),
            ns,
        })
    }

    /// Returns the new samples.
    pub fn add(&mut self, mut samples: Samples) -> Result<Vec<Span>, Error> {
        let taken = Samples { samples: std::mem::take(&mut samples.samples), ..Samples::default() };
        let misfit = || Error::Damaged("its samples do not fit together");
        self.define(samples).ok_or_else(misfit)?;
        let mut spans = Vec::new();
        for (end_ns, sample) in taken.timed() {
            let key = Key { thread: sample.thread, stack: sample.stack, trigger: sample.trigger };
            self.threads
                .get(key.thread as usize)
                .zip(self.stacks.get(key.stack as usize))
                .ok_or_else(misfit)?;
            let ns =
                match self.sampling.triggers.get(key.trigger as usize).ok_or_else(misfit)?.is_clock
                {
                    true => sample.value,
                    false => {
                        let last_ns = self.last_ns.insert((key.thread, key.trigger), end_ns);
                        end_ns.saturating_sub(last_ns.unwrap_or(end_ns))
                    }
                };
            let Some(tally) = self.within_cut(
                key,
                Tally { count: sample.count, value: sample.value, ns },
                end_ns,
            ) else {
                continue;
            };
            let sum = self.tallies.entry(key).or_default();
            sum.count = sum.count.saturating_add(tally.count);
            sum.value = sum.value.saturating_add(tally.value);
            sum.ns = sum.ns.saturating_add(tally.ns);
            let last_ns = self.ends_ns.entry(key.thread).or_default();
            *last_ns = end_ns.min(self.cut.as_ref().map_or(end_ns, |it| it.to_ns)).max(*last_ns);
            let (is_fault, wait_ns) = (sample.is_fault, Some(sample.wait_ns).filter(|&ns| ns > 0));
            spans.push(Span { key, tally, end_ns, is_fault, wait_ns });
        }
        Ok(spans)
    }

    pub fn saved(&self) -> impl Iterator<Item = SampleTotals> {
        self.tallies().into_iter().map(
            |(Key { thread, stack, trigger }, Tally { count, value, ns })| {
                let last_ns = self.last_ns.get(&(thread, trigger)).copied();
                SampleTotals { thread, stack, trigger, count, value, ns, last_ns }
            },
        )
    }

    /// `None` if they refer to something unknown.
    pub fn restore(&mut self, totals: &SampleTotals) -> Option<()> {
        let SampleTotals { thread, stack, trigger, count, value, ns, last_ns } = *totals;
        self.threads.get(thread as usize)?;
        self.stacks.get(stack as usize)?;
        self.sampling.triggers.get(trigger as usize)?;
        let number = self.threads[thread as usize].number;
        if self.cut.as_ref().is_none_or(|cut| !cut.is_window() && cut.threads.contains(number)) {
            self.tallies.insert(Key { thread, stack, trigger }, Tally { count, value, ns });
        }
        self.last_ns.extend(last_ns.map(|last_ns| ((thread, trigger), last_ns)));
        Some(())
    }

    /// In the order in which the stacks first came.
    pub fn tallies(&self) -> Vec<(Key, Tally)> {
        let mut tallies = Vec::from_iter(self.tallies.iter().map(|(&key, &tally)| (key, tally)));
        tallies.sort_unstable_by_key(|&(key, _)| key);
        tallies
    }

    pub fn has_stack(&self, stack: u32) -> bool {
        (stack as usize) < self.stacks.len()
    }

    /// Whether a stack and a trigger have these numbers.
    pub fn has(&self, stack: u32, trigger: u32) -> bool {
        self.has_stack(stack) && (trigger as usize) < self.sampling.triggers.len()
    }

    pub fn kind(&self, key: Key) -> TriggerKind {
        self.sampling.triggers[key.trigger as usize].kind()
    }

    /// Whether these samples are of a running thread, and among those that tell where time goes.
    /// An overflow's do if there are no others.
    pub fn tells_of_running(&self, key: Key) -> bool {
        let has_timer =
            || self.sampling.triggers.iter().any(|it| it.kind() == TriggerKind::Running);
        self.kind(key) == TriggerKind::Running
            || self.kind(key) == TriggerKind::Overflow && !has_timer()
    }

    /// What the samples of running threads count, unless that is time.
    pub fn event(&self) -> Option<String> {
        let key = self.tallies.keys().find(|&&key| self.tells_of_running(key))?;
        let trigger = &self.sampling.triggers[key.trigger as usize];
        (!trigger.is_clock).then(|| trigger.event.clone())
    }

    /// Whether these samples are among those of which shares are given.
    pub fn has_a_share(&self, key: Key) -> bool {
        self.tells_of_running(key)
            || self.kind(key) == TriggerKind::Waiting && self.sampling.is_real_time
    }

    /// The numbers of a stack's locations, from the innermost.
    pub fn locations_of(&self, stack: u32) -> impl Iterator<Item = u32> {
        let caller = |&stack: &u32| self.stacks[stack as usize].caller;
        std::iter::successors(Some(stack), caller).map(|stack| self.stacks[stack as usize].location)
    }

    /// The frames that are shown of a stack, from the outermost: each one's location, and its place
    /// among the frames of that.
    pub fn path(&self, stack: u32) -> Vec<(u32, usize)> {
        let shown = |location: u32| {
            let count = if self.includes_inlines {
                self.locations[location as usize].frames.len()
            } else {
                1
            };
            (0..count).rev().map(move |place| (location, place))
        };
        let mut path = Vec::from_iter(self.locations_of(stack).flat_map(shown));
        path.reverse();
        path
    }

    pub fn frame(&self, (location, place): (u32, usize)) -> Frame {
        self.locations[location as usize].frames[place]
    }

    pub fn text(&self, number: u32) -> &Arc<str> {
        &self.texts[number as usize]
    }

    /// The time of a thread's last sample, or 0 if a flight recorder has dropped them all.
    pub fn end_ns(&self, thread: usize) -> u64 {
        self.ends_ns.get(&(thread as u32)).copied().unwrap_or(0)
    }

    /// The number of the name of the function that holds a location.
    pub fn function_at(&self, location: u32) -> u32 {
        self.frame((location, 0)).function
    }

    fn is_stand_in(&self, location: u32) -> bool {
        self.locations[location as usize].module.is_none()
            && self.text(self.function_at(location)).starts_with('[')
    }

    /// Whether a location is in the C library, or is a stand-in such as `[kernel]`.
    pub fn is_of_system(&self, location: u32) -> bool {
        self.is_stand_in(location) || self.module_name(location).is_some_and(is_libc)
    }

    /// Whether a stack ends with this stand-in, or with others below it.
    pub fn is_in(&self, stack: u32, stand_in: &str) -> bool {
        let mut top = self.locations_of(stack).take_while(|&it| self.is_stand_in(it));
        top.any(|location| &**self.text(self.function_at(location)) == stand_in)
    }

    /// The base name of the file that holds a location, if one does.
    pub fn module_name(&self, location: u32) -> Option<&str> {
        self.modules[self.locations[location as usize].module? as usize].path.rsplit('/').next()
    }
}

/// Ends the label of an auxiliary sample's function that has no row.
pub const NOT_TRACED: &str = " [not traced]";
