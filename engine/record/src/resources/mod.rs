//! Adds up the events of heaps and files as they come, so that memory and the recording grow only
//! with the call paths, the files and the live blocks.

mod call_paths;
mod files;
mod heap;
mod heaps;
mod writer;

use std::io;
use std::sync::{Arc, Mutex};

use rocsys_abi::event::{Event, Note};
use rocsys_abi::names::Names;
use rocsys_abi::resources::{
    Change, FileEvent, HeapEvent, MAX_FRAME_BYTES, MAX_PYTHON_FRAMES, PYTHON_FRAME,
};
use rocsys_abi::ring::Owner;
use rocsys_config::{ResourceOptions, Settings};
use rocsys_format::recording::Resources;

use self::call_paths::{CallPaths, Numbered, PythonFrame, UNKNOWN};
use self::files::Files;
use self::heaps::{Heaps, Received};
use self::writer::Writer;
use crate::monitor::Log;
use crate::{lock, python};

/// The time between two records is this part of the run's age, up to a limit. A growing heap does not wait.
const AGE_PER_PERIOD: u64 = 16;
const MAX_PERIOD_NS: u64 = 60_000_000_000;
/// The probes of a timed call and an event cost as much as so many allocations that are not recorded,
/// as profiles of `benches/resources.py` show.
const COST_OF_PROBES: u64 = 15;
const COST_OF_EVENT: u64 = 45;

/// What is kept for each thread.
pub struct OfThread {
    owner: Owner,
    /// Those of its next event.
    python_frames: Vec<PythonFrame>,
    /// Its time on files that are storage.
    io_ns: u64,
}

impl OfThread {
    pub fn new(owner: Owner) -> Self {
        Self { owner, python_frames: Vec::new(), io_ns: 0 }
    }
}

/// What an event needs beside its slots.
pub struct Context<'a, F> {
    pub time_ns: u64,
    /// The event's address as a span of time, for the events that have one there.
    pub span_ns: u64,
    pub names: Names<'a>,
    /// Gives the numbers of the thread's open regions, from the outermost.
    pub open_regions: F,
}

struct State {
    call_paths: CallPaths,
    heaps: Heaps,
    files: Files,
    main_thread_ns: u64,
    /// What the threads have paid, in allocations that are not recorded.
    cost: u64,
}

pub struct Tracker {
    state: Mutex<State>,
    python: Option<Arc<python::Stacks>>,
    log: Arc<Log>,
    writer: Writer,
    options: ResourceOptions,
    probes_ps: u64,
    start_ns: u64,
    due_ns: u64,
}

fn python_frame(
    header: Event,
    note: Note,
    slots: &mut impl Iterator<Item = Event>,
) -> Option<PythonFrame> {
    let [[a, b], [c, d], [e, f]] = [slots.next()?.0, slots.next()?.0, slots.next()?.0];
    let size = Some(note.value as usize).filter(|&it| it <= MAX_FRAME_BYTES)?;
    let words = slots.take(size.div_ceil(size_of::<Event>())).flat_map(|slot| slot.0);
    let copy = words.flat_map(u64::to_le_bytes).collect::<Vec<_>>().get(..size)?.into();
    Some(PythonFrame {
        depth: note.target as usize,
        stack_pointer: header.address(),
        saved: [a, b, c, d, e, f],
        copy,
    })
}

impl Tracker {
    /// `None` unless the settings ask for the heap or for files.
    pub fn start(
        settings: &Settings,
        log: Arc<Log>,
        python: Option<Arc<python::Stacks>>,
        probes_ps: u64,
        start_ns: u64,
    ) -> Option<io::Result<Self>> {
        (settings.resources.heap || settings.resources.files).then(|| {
            let (heaps, files) = Default::default();
            let state = Mutex::new(State {
                call_paths: CallPaths::new(),
                heaps,
                files,
                main_thread_ns: 0,
                cost: 0,
            });
            let writer = Writer::start(log.output.clone(), settings.defaults.merges_namesakes())?;
            Ok(Self {
                state,
                python,
                log,
                writer,
                options: settings.resources.clone(),
                probes_ps,
                start_ns,
                due_ns: 0,
            })
        })
    }

    /// Takes a note of one of the kinds in [`NOTES`](rocsys_abi::resources::NOTES). `None` if it makes no sense.
    #[inline]
    pub fn add(
        &self,
        thread: &mut OfThread,
        (header, note): (Event, Note),
        slots: &mut impl Iterator<Item = Event>,
        Context { time_ns, span_ns, names, open_regions }: Context<'_, impl FnOnce() -> Vec<u32>>,
    ) -> Option<()> {
        if note.kind == PYTHON_FRAME {
            let frame = python_frame(header, note, slots)?;
            return (thread.python_frames.len() < MAX_PYTHON_FRAMES)
                .then(|| thread.python_frames.push(frame));
        }
        let (State { call_paths, heaps, files, main_thread_ns, cost }, process) =
            (&mut *lock(&self.state), thread.owner.process);
        let python = self.python.as_deref().filter(|_| !thread.python_frames.is_empty());
        let Numbered { number: call_path, is_of_tool } = match (header.tag().payload(), python) {
            (0, _) => Numbered { number: UNKNOWN, is_of_tool: false },
            (id, None) => call_paths.of_native(id, process.pid, names),
            (id, Some(stacks)) => call_paths.of_python(
                (id, &thread.python_frames),
                (stacks, open_regions()),
                process.pid,
                names,
            ),
        };
        *cost += COST_OF_EVENT + COST_OF_PROBES * thread.python_frames.len() as u64;
        thread.python_frames.clear();
        if let Some(event) = FileEvent::from_slots(header, note) {
            let is_stored =
                !is_of_tool && files.add(&FileEvent { call_path, ..event }, span_ns, names)?;
            if is_stored && thread.owner.tid == process.pid {
                thread.io_ns = thread.io_ns.saturating_add(span_ns);
                *main_thread_ns = thread.io_ns.max(*main_thread_ns);
            }
            return Some(());
        }
        let event =
            HeapEvent { call_path, ..HeapEvent::from_slots(header, note, || slots.next())? };
        if event.change == Change::Allocate {
            *cost += u64::from(event.weight) / event.bytes.max(1);
        }
        // A runtime tells of a block on a GPU through rocsys's tool.
        if !is_of_tool || event.change == Change::AllocateOnDevice {
            heaps.add(
                (process.ticket, process.pid),
                Received { event, time_ns, tid: thread.owner.tid },
            );
        }
        Some(())
    }

    /// For after every ring has been drained once.
    pub fn end_round(&self) {
        lock(&self.state).heaps.end_round();
    }

    pub fn end_thread(&self, owner: &Owner) {
        lock(&self.state).heaps.end_thread(owner.process.ticket, owner.tid);
    }

    /// All its events must have been added.
    pub fn end_process(&self, ticket: u64) {
        lock(&self.state).heaps.end_process(ticket, &self.log);
    }

    /// Writes what has changed, if that is due.
    pub fn flush(&mut self, is_urgent: bool, now_ns: u64) {
        let State { call_paths, heaps, files, main_thread_ns, cost } = &mut *lock(&self.state);
        heaps.write_tracks(&self.log);
        self.log.write_if_due(now_ns);
        if is_urgent || now_ns >= self.due_ns || heaps.are_urgent() {
            self.due_ns =
                now_ns + (now_ns.saturating_sub(self.start_ns) / AGE_PER_PERIOD).min(MAX_PERIOD_NS);
            let ((files, uses), heaps) = (files.take_records(), heaps.take_records());
            if is_urgent || !uses.is_empty() || !heaps.is_empty() {
                let (modules, paths) = call_paths.take_new();
                let record = Resources {
                    files,
                    uses,
                    heaps,
                    main_thread_ns: *main_thread_ns,
                    has_heaps: self.options.heap,
                    has_files: self.options.files,
                    overhead_ns: (*cost / COST_OF_PROBES).saturating_mul(self.probes_ps) / 1000,
                    ..Resources::default()
                };
                self.writer.send((modules, paths, record));
            }
        }
    }

    /// For when all processes have ended.
    pub fn finish(mut self, now_ns: u64) {
        self.flush(true, now_ns);
        self.log.write_now();
        self.log.output.lose("call-paths-not-written", (!self.writer.finish()).into());
    }
}
