//! The recording, as the threads that drain rings share it.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocsys_core::recorder::Category;
use rocsys_format::names::Names;
use rocsys_format::recording::{Calls, Function, Functions, Record};
use rustc_hash::FxHashMap;

use super::Output;
use super::stacks::Call;
use crate::Instrumentation;

const UNNAMED: u32 = u32::MAX;
/// Keeps a record of names well within the size of a chunk.
const NAMES_PER_RECORD: usize = 1000;

/// What draining needs to know of a traced function.
struct Known {
    /// Its number in the recording, once it has been called.
    number: AtomicU32,
    entry_stack_offset: u32,
    frame_bytes: u32,
}

impl Known {
    #[inline]
    fn call(&self, id: u32, number: u32) -> Call {
        Call { id, number, frame_bytes: self.frame_bytes, stack_offset: self.entry_stack_offset }
    }
}

/// What draining needs to know of the name of a region or a note.
#[derive(Clone, Copy)]
pub struct Named {
    pub number: u32,
    pub category: Category,
}

#[derive(Default)]
struct Naming {
    unwritten: Vec<Function>,
    named: u32,
    /// By the id in events.
    texts: FxHashMap<u32, Named>,
}

pub struct Sink<'a> {
    /// In the order of their ids.
    instrumented: Vec<&'a Instrumentation>,
    /// By the id in events.
    functions: Vec<Known>,
    naming: Mutex<Naming>,
    pub output: Output,
}

impl Naming {
    fn add(&mut self, function: Function, output: &Output) -> u32 {
        self.unwritten.push(function);
        if self.unwritten.len() >= NAMES_PER_RECORD {
            self.write(output);
        }
        self.named += 1;
        self.named - 1
    }

    fn write(&mut self, output: &Output) {
        if !self.unwritten.is_empty() {
            let functions = std::mem::take(&mut self.unwritten);
            output.write(Record::Functions(Functions { functions }));
        }
    }
}

impl<'a> Sink<'a> {
    pub fn new(output: Output, instrumentation: &'a Instrumentation) -> Self {
        let mut sink = Self {
            instrumented: Vec::new(),
            functions: Vec::new(),
            naming: Mutex::default(),
            output,
        };
        sink.add(instrumentation);
        sink
    }

    /// Its ids follow those that are known.
    pub fn add(&mut self, instrumentation: &'a Instrumentation) {
        self.instrumented.push(instrumentation);
        self.functions.extend(instrumentation.traced.iter().map(|traced| {
            let planned = instrumentation
                .binary_of(traced)
                .map(|binary| &binary.plan().functions()[traced.function as usize]);
            Known {
                number: UNNAMED.into(),
                entry_stack_offset: planned.map_or(0, |function| function.entry_stack_offset),
                frame_bytes: planned.map_or(0, |function| function.frame_bytes),
            }
        }));
    }

    fn naming(&self) -> MutexGuard<'_, Naming> {
        self.naming.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a function that describes a call of a function that has been called before.
    #[inline]
    pub fn familiar_calls(&self) -> impl Fn(u32) -> Option<Call> {
        let functions = self.functions.as_slice();
        move |id| {
            let known = functions.get(id as usize)?;
            Some(known.call(id, known.number.load(Acquire))).filter(|call| call.number != UNNAMED)
        }
    }

    /// Describes a call, if there is such a function. Only those that are called get a name in
    /// the recording.
    pub fn call(&self, id: u32) -> Option<Call> {
        self.familiar_calls()(id).or_else(|| {
            let known = self.functions.get(id as usize)?;
            Some(known.call(id, self.name(id, known)))
        })
    }

    #[cold]
    fn name(&self, id: u32, known: &Known) -> u32 {
        let owner =
            self.instrumented[self.instrumented.partition_point(|it| it.first_id <= id) - 1];
        let traced = &owner.traced[(id - owner.first_id) as usize];
        let function = owner.binary_of(traced).map_or_else(Function::default, |binary| Function {
            label: owner.selector().label(binary, traced.function as usize),
            module: owner.first_module + traced.module,
            address: binary.plan().functions()[traced.function as usize].address.into(),
            category: String::new(),
        });
        let mut naming = self.naming();
        if known.number.load(Acquire) == UNNAMED {
            known.number.store(naming.add(function, &self.output), Release);
        }
        known.number.load(Acquire)
    }

    /// Gives a number to the text with this id, if there is one.
    #[cold]
    pub fn name_text(&self, id: u32, names: Names<'_>) -> Option<Named> {
        let mut naming = self.naming();
        naming.texts.get(&id).copied().or_else(|| {
            let (category, text) = names.read(id)?;
            let category = Category::from_number(category)?;
            let label = String::from_utf8_lossy(&text).into_owned();
            let number = naming.add(
                Function { label, category: category.name().into(), ..Function::default() },
                &self.output,
            );
            Some(*naming.texts.entry(id).or_insert(Named { number, category }))
        })
    }

    /// Writes steps among which `entered` calls begin.
    pub fn write_calls(&self, calls: io::Result<Calls>, entered: u64) {
        self.naming().write(&self.output);
        let calls = calls.map_err(|error| self.output.fail(error));
        self.output.write_calls(calls.unwrap_or_default(), entered);
    }

    pub fn lose(&self, cause: &str, count: u64) {
        self.output.lose(cause, count);
    }
}
