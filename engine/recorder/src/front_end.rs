//! What only rocsys's own libraries ask of the guest.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rocsys_abi::Category;
use rocsys_abi::event::Note;

use crate::link::Guest;
use crate::{Name, Recorder, StartError, Switch, start};

/// What a front-end adds to each call that it records, including its [`Recorder::push`] and
/// [`Recorder::pop`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CallCost {
    /// The part between the times of those two.
    pub inside_ns: f64,
    /// The part around them, which lies in the time of the caller.
    pub outside_ns: f64,
}

/// The rest of a [`Recorder`].
pub trait FrontEnd: Sized {
    /// What an earlier [`Recorder::find`] has found.
    fn known() -> Option<Self>;

    /// Begins a recording with this `rocsys` command, for a process that has no launcher. The
    /// command gets those of the variables that the environment lacks.
    fn start(command: &Path, defaults: &[(OsString, OsString)]) -> Result<Self, StartError>;

    /// Begins a recording with the socket and the shared memory of a collector that is running.
    fn join(socket: OwnedFd, memory: OwnedFd) -> Option<Self>;

    /// Ends a recording that the process has begun itself, and waits for its outputs.
    fn leave(self);

    /// Switches part of the recording on or off.
    fn switch(self, switch: Switch, is_on: bool);

    /// Begins a region at this reading of the TSC, or now if that is 0.
    fn push_at(self, name: Name, tsc: u64);

    /// Ends a region at this reading of the TSC, or now if that is 0.
    fn pop_at(self, name: Name, tsc: u64);

    /// Begins a region whose [`Name`] is not kept, with one call into the guest.
    fn push_text(self, text: &[u8], category: Category);

    /// Ends a region whose [`Name`] is not kept, with one call into the guest.
    fn pop_text(self, text: &[u8], category: Category);

    /// Records the readings of the component with this declaration, just after the start of a
    /// region and again just before its end.
    fn add_readings(self, declaration: Name, region: Name, readings: &[u64]);

    /// Has the profile take this cost out of each later call of the category, in all threads.
    fn set_call_cost(self, category: Category, cost: CallCost);

    /// Has the profile take this time, which the calling thread has just spent on profiling, out
    /// of its open calls.
    fn add_overhead(self, time: Duration);

    /// Sends a note of a kind on which the front-end and the collector agree.
    fn note_for_collector(self, kind: u32, name: Name, bits: u64);

    /// Gives the bytes that the calling thread has asked of `malloc`, if the guest counts them.
    fn allocation_counter(self) -> Option<extern "C" fn() -> u64>;
}

#[doc(hidden)]
impl FrontEnd for Recorder {
    #[inline]
    fn known() -> Option<Self> {
        Guest::known().map(Self)
    }

    fn start(command: &Path, defaults: &[(OsString, OsString)]) -> Result<Self, StartError> {
        let (socket, memory) = start::collector(command, defaults)?;
        Self::join(socket, memory).ok_or(StartError::CollectorFailed)
    }

    fn join(socket: OwnedFd, memory: OwnedFd) -> Option<Self> {
        Guest::look_up().filter(|guest| guest.join(socket, memory)).map(Self)
    }

    fn leave(self) {
        (self.0.leave)();
    }

    fn switch(self, switch: Switch, is_on: bool) {
        (self.0.switch)(switch as u32, is_on);
    }

    #[inline]
    fn push_at(self, name: Name, tsc: u64) {
        (self.0.push)(name.0, tsc);
    }

    #[inline]
    fn pop_at(self, name: Name, tsc: u64) {
        (self.0.pop)(name.0, tsc);
    }

    #[inline]
    fn push_text(self, text: &[u8], category: Category) {
        self.0.push_text(text, category.number());
    }

    #[inline]
    fn pop_text(self, text: &[u8], category: Category) {
        self.0.pop_text(text, category.number());
    }

    fn add_readings(self, declaration: Name, region: Name, readings: &[u64]) {
        for &reading in readings.iter().filter(|_| region != Name::default()) {
            self.0.note_number(Note::READING, declaration.0, region.0, reading);
        }
    }

    fn set_call_cost(self, category: Category, cost: CallCost) {
        let [inside, outside] =
            [cost.inside_ns, cost.outside_ns].map(|ns| u64::from((ns * 1e3) as u32));
        let name = self.name(b"[rocsys]", category);
        self.note_for_collector(Note::CALL_COST, name, inside | outside << 32);
    }

    fn add_overhead(self, time: Duration) {
        let name = self.name(b"[rocsys]", Category::USER);
        self.note_for_collector(Note::OVERHEAD, name, time.as_nanos() as u64);
    }

    fn note_for_collector(self, kind: u32, Name(name): Name, bits: u64) {
        // A note that is aimed at a region gets through even while the thread is stopped.
        self.0.note_number(kind, name, name, bits);
    }

    fn allocation_counter(self) -> Option<extern "C" fn() -> u64> {
        (self.0.counts_allocations)().then_some(self.0.allocated_bytes)
    }
}
