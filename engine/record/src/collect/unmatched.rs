//! The events of a thread that had no counterpart, with the functions or regions that they concern.

use rocsys_abi::runtimes::Derived;
use rustc_hash::FxHashMap;

use super::{DrainContext, Sink};

/// How many there were with each id.
#[derive(Default)]
pub struct UnmatchedEvents(FxHashMap<u32, u64>);

/// The label of the function with this id. The program may have overwritten the id.
pub fn function_label(id: u32, sink: &Sink) -> Option<String> {
    let (library, index) = sink.use_of(id).map(|_| sink.owner(id))?;
    Some(library.label(index))
}

/// The name with this id, without the place that may have been derived for it.
pub fn region_label(id: u32, drain_context: &DrainContext) -> Option<String> {
    let names = drain_context.memory.names();
    let (category, text) = names.read(id)?;
    let derived = Derived::from_bytes(&text).filter(|_| category == Derived::CATEGORY);
    let text = derived.map_or(Some(text), |it| Some(names.read(it.stem)?.1))?;
    Some(String::from_utf8_lossy(&text).into_owned())
}

impl UnmatchedEvents {
    #[cold]
    pub fn add(&mut self, id: u32) {
        *self.0.entry(id).or_default() += 1;
    }

    /// Counts them as losses, and forgets them.
    pub fn lose(&mut self, cause: &str, label: impl Fn(u32) -> Option<String>, sink: &Sink) {
        for (id, count) in self.0.drain() {
            sink.output.lose_in(cause, label(id), count);
        }
    }
}
