//! Names call paths and writes the records. Reading debug information can take long, so this has a
//! thread apart from those that drain the rings.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use rocsys_format::recording::{Record, Resources, Samples, Stack};
use rustc_hash::FxHashMap;

use super::call_paths::Unnamed;
use crate::output::Output;
use crate::sample::{Locations, Module};

/// Keeps a record well within the size of a chunk.
const PATHS_PER_RECORD: usize = 5000;

/// A record, after the modules and the call paths that it is to define.
pub type Batch = (Vec<Arc<Module>>, Vec<Unnamed>, Resources);

pub struct Writer {
    batches: Sender<Batch>,
    thread: JoinHandle<()>,
}

struct Namer {
    locations: Locations,
    stacks: FxHashMap<Stack, u32>,
}

impl Namer {
    fn stack_of(&mut self, path: &Unnamed, unwritten: &mut Samples) -> u32 {
        let of_python = path
            .python
            .iter()
            .map(|(calls, line)| self.locations.of_python(&calls.callee, *line, unwritten));
        let mut locations = Vec::from_iter(of_python);
        locations
            .extend(path.frames.iter().map(|&frame| self.locations.number(0, frame, unwritten)));
        let stack = locations.into_iter().fold(None, |caller, location| {
            let (stack, fresh) = (Stack { caller, location }, self.stacks.len() as u32);
            let number = *self.stacks.entry(stack).or_insert(fresh);
            unwritten.stacks.extend((number == fresh).then_some(stack));
            Some(number)
        });
        stack.unwrap_or(0)
    }

    fn write(&mut self, (modules, paths, record): Batch, output: &Output) {
        modules.into_iter().for_each(|module| self.locations.add_module(module));
        for paths in paths.chunks(PATHS_PER_RECORD) {
            let mut stacks = Samples::default();
            let call_paths = paths.iter().map(|path| self.stack_of(path, &mut stacks)).collect();
            output.write(Record::Resources(Resources {
                stacks: Some(stacks),
                call_paths,
                ..Resources::default()
            }));
        }
        output.write(Record::Resources(record));
    }
}

impl Writer {
    pub fn start(output: Output, merges_namesakes: bool) -> io::Result<Self> {
        let (batches, received) = mpsc::channel();
        let write = move || {
            let mut namer = Namer {
                locations: Locations::new(merges_namesakes, true),
                stacks: FxHashMap::default(),
            };
            received.into_iter().for_each(|batch| namer.write(batch, &output));
        };
        Ok(Self { batches, thread: thread::Builder::new().name("call-paths".into()).spawn(write)? })
    }

    pub fn send(&self, batch: Batch) {
        let _ = self.batches.send(batch);
    }

    /// Returns whether all was written.
    pub fn finish(self) -> bool {
        drop(self.batches);
        self.thread.join().is_ok()
    }
}
