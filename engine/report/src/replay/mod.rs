//! Plays the steps of a recording back into a call tree, and into slices for the timeline.

mod call_values;
mod checkpoint;
mod costs;
mod cut;
mod declared;
mod estimate;
mod evidence;
mod extras;
mod fact;
mod inherited;
mod lanes;
mod latencies;
mod leaves;
mod occupancy;
mod open;
mod profile;
mod stack;
mod tables;
mod thread;
mod work;

use std::collections::BTreeMap;

pub use checkpoint::{Restorer, SEPARATE_THREADS};
pub use latencies::Histogram;
pub use profile::{MAX_SEPARATE_ROWS, Profile, Tail, Tallies};
use rocsys_abi::Category;
use rocsys_config::{Settings, TableOptions};
use rocsys_format::recording::{Calls, Error, Record, Step};
use rocsys_profile::description::Description;
use rocsys_profile::{Lap, NodeId, Readings};
use rustc_hash::FxHashMap;

use self::call_values::CallValues;
use self::profile::Root;
use self::thread::Thread;
use crate::event::Event;
use crate::marks::{Batch, Filter, Marks, Queue};
use crate::programs::ThreadId;

/// Where the calls go.
pub struct Outputs {
    pub profile: Profile,
    pub filter: Filter,
    /// What has happened since they were last taken.
    pub events: Vec<Event>,
    /// The units of the annotations, if slices get any.
    units: Option<TableOptions>,
    call_values: CallValues,
    max_points: u64,
    /// Whether the timeline has counters of the bytes that runtimes move.
    counts_bytes: bool,
    counts_bytes_of_rccl: bool,
    separates_queues: bool,
    /// By process and queue: when the last slice of each row ends.
    queue_rows: FxHashMap<(u32, Queue), Vec<u64>>,
}

impl Outputs {
    fn annotates(&self) -> bool {
        self.units.is_some()
    }

    fn keeps_point(&mut self, time_ns: u64) -> bool {
        self.filter.spans(time_ns) && self.takes_point()
    }

    fn takes_point(&mut self) -> bool {
        self.profile.tallies.points += 1;
        self.filter.keeps_any() && self.profile.tallies.points <= self.max_points
    }

    /// Adds a call's values to its node, and to the fields of a slice of this duration. Returns whether it has them all.
    #[inline(never)]
    fn measure(
        &mut self,
        node: NodeId,
        lap: &Lap,
        stop: &Readings,
        slice: Option<(u64, &mut Vec<u8>)>,
    ) -> bool {
        let (components, cells) = self.profile.cells_of(node);
        let slice = slice.zip(self.units.as_ref());
        let is_whole = components.layout.finish(lap, stop, |index, call| {
            cells[index].merge(&call);
            if slice.is_some() {
                self.call_values.set(index, call.inclusive.mean());
            }
        });
        if let Some(((duration_ns, fields), units)) = slice {
            self.call_values.annotate(duration_ns, units, fields);
        }
        is_whole
    }
}

/// Appends the readings for a time.
type Read = dyn Fn(u64, &mut Vec<u64>) + Send;

/// A component whose readings are known for any time, once a run has been read.
pub struct Clock {
    pub description: Description,
    pub read: Box<Read>,
}

/// Readings that take the place of the recorded ones.
struct ClockReadings {
    /// How many words the recorded ones have.
    recorded_words: usize,
    clocks: Vec<Clock>,
    words: Vec<u64>,
}

impl ClockReadings {
    fn give(&mut self, thread: &mut Thread, time_ns: u64) {
        self.words.clear();
        self.words.push(u64::MAX);
        self.clocks.iter().for_each(|clock| (clock.read)(time_ns, &mut self.words));
        thread.supply(&self.words);
    }
}

pub struct Replay {
    pub outputs: Outputs,
    /// The marks that are ready for the timeline.
    pub batches: Vec<Batch>,
    /// The emptied buffers of the last large batches. Fresh memory would cost a tenth of the timeline's time.
    pub spare_marks: Vec<Marks>,
    running: BTreeMap<ThreadId, Thread>,
    supply: Option<ClockReadings>,
    cutter: Option<cut::Cutter>,
    estimator: estimate::Estimator,
}

impl Replay {
    pub fn new(profile: Profile, filter: Filter, settings: &Settings, max_points: u64) -> Self {
        Self {
            outputs: Outputs {
                units: settings.timeline.annotations.then(|| settings.tables.clone()),
                events: Vec::new(),
                call_values: CallValues::new(&profile.components),
                queue_rows: FxHashMap::default(),
                profile,
                filter,
                max_points,
                counts_bytes_of_rccl: settings.gpu.rccl_bytes,
                separates_queues: settings.gpu.track_per_queue,
                counts_bytes: settings.records(Category::COMM_DATA),
            },
            batches: Vec::new(),
            spare_marks: Vec::new(),
            running: BTreeMap::new(),
            supply: None,
            cutter: None,
            estimator: estimate::Estimator::default(),
        }
    }

    /// The profile's components are these clocks, and not those of the recording.
    pub fn supply_readings(&mut self, recorded_words: usize, clocks: Vec<Clock>) {
        self.supply = Some(ClockReadings { recorded_words, clocks, words: Vec::new() });
    }

    fn thread(&mut self, id: ThreadId, tid: u32) -> Result<Thread, Error> {
        let mut thread = self.running.remove(&id).map_or_else(|| self.new_thread(id, tid), Ok)?;
        self.estimator.prepare(&mut thread);
        Ok(thread)
    }

    fn new_thread(&mut self, id: ThreadId, tid: u32) -> Result<Thread, Error> {
        let Profile { tree, threads, programs, facts, .. } = &mut self.outputs.profile;
        if id.program as usize >= programs.all.len() {
            return Err(Error::Damaged("it has calls of a program that it does not name"));
        }
        if threads.contains_key(&id) {
            return Err(Error::Damaged("a thread goes on after its end"));
        }
        facts.threads.insert((id.program, tid), id.number);
        let node = threads.entry(id).or_insert(Root::new(tree)).node;
        Ok(Thread::new(node, id, tid, &self.outputs.profile))
    }

    /// Takes in the records that concern calls, and passes over the others.
    pub fn add(&mut self, record: Record) -> Result<(), Error> {
        match record {
            Record::Functions(functions) => self.outputs.profile.add_functions(functions),
            Record::Program(program) => {
                let Outputs { profile, events, .. } = &mut self.outputs;
                events.push(Event::Program(profile.programs.all.len() as u32));
                profile.add_program(program);
            }
            Record::Calls(calls) => {
                let Some(mut cutter) = self.cutter.take() else { return self.add_calls(&calls) };
                let result = self.add_cut_calls(&mut cutter, &calls);
                self.cutter = Some(cutter);
                result?;
            }
            _ => {}
        }
        Ok(())
    }

    /// On an error, the steps before it still count.
    fn add_calls(&mut self, calls: &Calls) -> Result<(), Error> {
        let (id, before) = (ThreadId::of(calls), self.outputs.profile.tallies);
        let mut thread = self.thread(id, calls.tid)?;
        self.outputs.profile.costs.update(&calls.call_costs);
        let runs_backwards = calls.base_ns < thread.recorded_ns && !calls.operations.is_empty();
        let result = match (runs_backwards, &mut self.supply) {
            (true, _) => Err(Error::Damaged("a thread's time runs backwards")),
            (false, Some(supply)) => calls.for_each_step(|time_ns, step, details| {
                if step == Step::Readings {
                    return details.readings(supply.recorded_words).map(drop);
                }
                supply.give(&mut thread, time_ns);
                thread.step(time_ns, step, details, &mut self.outputs)
            }),
            (false, None) => {
                let marks = &mut thread.stacks[thread.current].marks;
                if let Some(spare) = self.spare_marks.pop_if(|_| marks.is_empty()) {
                    *marks = spare;
                }
                thread.play(calls, &mut self.outputs)
            }
        };
        thread.place_work(&mut self.outputs);
        let profile = &mut self.outputs.profile;
        let result = result.and_then(|()| profile.add_counted(id, &calls.counted));
        profile.programs.all[id.program as usize].has_calls |=
            profile.tallies.calls > before.calls || profile.tallies.counted > before.counted;
        self.set_aside(id, thread, calls.end_ns.filter(|_| result.is_ok()));
        result
    }

    fn set_aside(&mut self, id: ThreadId, mut thread: Thread, end_ns: Option<u64>) {
        if let Some(end_ns) = end_ns {
            self.estimator.prepare(&mut thread);
            let end_ns = end_ns.min(self.outputs.profile.programs[id.program].limit_ns);
            self.supply.iter_mut().for_each(|supply| supply.give(&mut thread, end_ns));
            thread.end(end_ns, &mut self.outputs);
        }
        self.estimator.follow(&mut thread, end_ns.is_some(), &mut self.outputs.profile);
        let Profile { programs, last_ns, threads, .. } = &mut self.outputs.profile;
        if let Some(root) = threads.get_mut(&id) {
            root.overhead_ns =
                root.overhead_ns.saturating_add(std::mem::take(&mut thread.overhead_ns));
        }
        for last_ns in [last_ns, &mut programs.all[id.program as usize].last_ns] {
            *last_ns = thread.last_ns.max(*last_ns);
        }
        thread.hand_over(&mut self.batches);
        thread.occupancy.hand_over((id, thread.tid), thread.last_ns, &mut self.outputs.events);
        if end_ns.is_none() {
            self.running.insert(id, thread);
        }
    }

    /// Ends the threads whose end the recording lacks, at the latest time that is known, which is
    /// at least `end_ns`. A program that is shown has a first thread, even if that has no step.
    pub fn finish(&mut self, end_ns: u64) {
        let end_ns = self.outputs.profile.last_ns.max(end_ns);
        self.outputs.profile.last_ns = end_ns;
        if let Some(cutter) = self.cutter.take() {
            self.finish_cut(cutter, end_ns);
        }
        for (id, thread) in std::mem::take(&mut self.running) {
            self.set_aside(id, thread, Some(end_ns));
        }
        for number in Vec::from_iter(self.outputs.profile.programs.shown()) {
            let (id, program) =
                (ThreadId::first_of(number), &self.outputs.profile.programs[number]);
            let end_ns = if number == 0 { end_ns } else { program.last_ns };
            if let Ok(first) = self.thread(id, program.record.pid) {
                self.set_aside(id, first, Some(end_ns));
            }
        }
    }
}
