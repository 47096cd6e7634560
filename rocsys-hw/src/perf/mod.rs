//! Counting through perf, in groups that are read at one moment.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod cpu;
mod descendants;
mod descriptor;
mod event;
mod group;
mod page;
mod scale;

pub use descendants::Descendants;
pub use descriptor::event_id;
pub use event::{CACHE, HARDWARE, Mode, PerfEvent, RAW, SOFTWARE};
pub use group::{Group, Target, Times};
use rocsys_core::component::Unavailable;

pub fn too_few_counters() -> Unavailable {
    Unavailable::Exhausted("the processor has too few counters for all the events; turn PAPI_MULTIPLEXING on, or choose fewer".into())
}

impl PerfEvent {
    /// Whether it can be opened for the calling thread.
    pub fn availability(self) -> Result<(), Unavailable> {
        Group::open(&[(0, self)], Target::Thread).map(drop).map_err(|error| self.refusal(&error))
    }
}
