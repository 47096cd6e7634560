//! The way into the recording of `rocsys run`, for front-ends. Most programs want
//! [`region`](crate::region) instead, which also works with no launcher.
//!
//! ```
//! use rocsys_core::recorder::{Category, Recorder, Target};
//!
//! if let Some(recorder) = Recorder::find() {
//!     let solve = recorder.name(b"solve", Category::USER);
//!     recorder.push(solve);
//!     recorder.annotate(Target::Region(solve), b"iterations", 12.into());
//!     recorder.pop(solve);
//! }
//! ```
//!
//! Once [`Recorder::find`] has been called, nothing here allocates or locks, so it may be used in
//! a signal handler.

mod category;
mod link;
mod own;

use std::time::Duration;

pub use category::Category;
pub use own::StartError;

/// A text with its category, as the recording knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Name(u32);

impl Name {
    /// As a number, for keeping in an atomic. It is 0 for the default, which is never recorded.
    #[inline]
    pub fn to_bits(self) -> u32 {
        self.0
    }

    /// The name that [`Name::to_bits`] gave this number.
    #[inline]
    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }
}

/// The value of an annotation.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A whole number.
    Signed(i64),
    /// A whole number that is never negative.
    Unsigned(u64),
    /// Any number.
    Real(f64),
    /// An address.
    Pointer(usize),
    /// Text, which should be UTF-8.
    Text(&'a [u8]),
}

macro_rules! values {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Value<'_> {
            fn from(value: $type) -> Self {
                Self::$variant(value as _)
            }
        }
    )*)*};
}

values!(Signed: i16, i32, i64, isize; Unsigned: u16, u32, u64, usize; Real: f32, f64;);

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }
}

/// What an annotation goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The calling thread's innermost open region.
    Innermost,
    /// Its innermost open region of this name.
    Region(Name),
    /// Its next [`Recorder::mark`].
    NextMark,
}

/// Something that can be switched off. A call is recorded if it begins while all that apply are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Switch {
    /// Everything, in all threads.
    Process = 0,
    /// Everything in the calling thread.
    Thread = 1,
    /// The category `host` in the calling thread.
    ThreadFunctions = 2,
    /// How [`Switch::ThreadFunctions`] starts in threads that have recorded nothing yet.
    NewThreadFunctions = 3,
}

/// What a front-end adds to each call that it records, including its [`Recorder::push`] and
/// [`Recorder::pop`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CallCost {
    /// The part between the times of those two.
    pub inside_ns: f64,
    /// The part around them, which lies in the time of the caller.
    pub outside_ns: f64,
}

/// The kinds of notes, by the guest's numbers.
mod note {
    pub const SIGNED: u32 = 0;
    pub const UNSIGNED: u32 = 1;
    pub const REAL: u32 = 2;
    pub const POINTER: u32 = 3;
    pub const TEXT: u32 = 4;
    pub const COUNTER: u32 = 5;
    pub const MARK: u32 = 6;
    pub const CALL_COST: u32 = 20;
    pub const OVERHEAD: u32 = 21;

    pub const ON_INNERMOST: u32 = u32::MAX;
    pub const ON_NEXT_MARK: u32 = u32::MAX - 1;
}

/// The recording that this process runs under.
#[derive(Clone, Copy)]
pub struct Recorder(&'static link::Functions);

impl Recorder {
    /// `None` if the process runs alone. Only the first call has to look.
    #[inline]
    pub fn find() -> Option<Self> {
        link::functions().map(Self)
    }

    /// What an earlier [`Recorder::find`] has found.
    #[inline]
    pub fn known() -> Option<Self> {
        link::known().map(Self)
    }

    /// Ends a recording that began with [`Recorder::start`], and waits for its outputs.
    pub fn leave(self) {
        (self.0.leave)();
    }

    /// False once the recording has ended, in a forked child, and while the thread is stopped.
    pub fn is_recording(self) -> bool {
        (self.0.is_recording)()
    }

    /// The name with this text, which is copied. An empty one is never recorded.
    #[inline]
    pub fn name(self, text: &[u8], category: Category) -> Name {
        Name(self.0.name(text, category.number()))
    }

    /// Begins a region on the calling thread.
    #[inline]
    pub fn push(self, name: Name) {
        self.push_at(name, 0);
    }

    /// Ends the calling thread's innermost open region of this name.
    #[inline]
    pub fn pop(self, name: Name) {
        self.pop_at(name, 0);
    }

    /// A faster [`Recorder::push`] of a [`Recorder::name`] that is not kept.
    #[inline]
    pub fn push_text(self, text: &[u8], category: Category) {
        self.0.push_text(text, category.number());
    }

    /// The same for [`Recorder::pop`].
    #[inline]
    pub fn pop_text(self, text: &[u8], category: Category) {
        self.0.pop_text(text, category.number());
    }

    /// `tsc` spares the guest a reading of the clock, unless it is 0.
    #[inline]
    pub(crate) fn push_at(self, name: Name, tsc: u64) {
        (self.0.push)(name.0, tsc);
    }

    #[inline]
    pub(crate) fn pop_at(self, name: Name, tsc: u64) {
        (self.0.pop)(name.0, tsc);
    }

    /// Puts a value on a slice of the timeline, as `debug.<key>`.
    pub fn annotate(self, target: Target, key: &[u8], value: Value<'_>) {
        let key = self.name(key, Category::USER).0;
        let target = match target {
            Target::Innermost => note::ON_INNERMOST,
            Target::Region(name) => name.0,
            Target::NextMark => note::ON_NEXT_MARK,
        };
        let (kind, bits) = match value {
            Value::Signed(number) => (note::SIGNED, number as u64),
            Value::Unsigned(number) => (note::UNSIGNED, number),
            Value::Real(number) => (note::REAL, number.to_bits()),
            Value::Pointer(address) => (note::POINTER, address as u64),
            Value::Text(text) => return self.0.note_text(note::TEXT, key, target, text),
        };
        self.0.note_number(kind, key, target, bits);
    }

    /// Adds a point to the counter track of this name.
    pub fn counter(self, name: Name, value: f64) {
        self.0.note_number(note::COUNTER, name.0, 0, value.to_bits());
    }

    /// Marks this instant on the calling thread's track.
    pub fn mark(self, name: Name) {
        self.0.note_number(note::MARK, name.0, 0, 0);
    }

    /// Has the profile take this cost out of each later call of the category, in all threads.
    pub fn set_call_cost(self, category: Category, cost: CallCost) {
        let [inside, outside] =
            [cost.inside_ns, cost.outside_ns].map(|ns| u64::from((ns * 1e3) as u32));
        let name = self.name(b"[rocsys]", category);
        self.note_for_collector(note::CALL_COST, name, inside | outside << 32);
    }

    /// Has the profile take this time, which the calling thread has just spent on profiling, out
    /// of its open calls.
    pub fn add_overhead(self, time: Duration) {
        let name = self.name(b"[rocsys]", Category::USER);
        self.note_for_collector(note::OVERHEAD, name, time.as_nanos() as u64);
    }

    /// For rocsys's own front-ends, which agree with the collector on the kind.
    #[doc(hidden)]
    pub fn note_for_collector(self, kind: u32, Name(name): Name, bits: u64) {
        // A note that is aimed at a region gets through even while the thread is stopped.
        self.0.note_number(kind, name, name, bits);
    }

    /// Switches part of the recording on or off.
    pub fn switch(self, switch: Switch, is_on: bool) {
        (self.0.switch)(switch as u32, is_on);
    }
}

/// Gives the bytes that the calling thread has asked of `malloc`, if the guest counts them.
pub(crate) fn allocation_counter() -> Option<extern "C" fn() -> u64> {
    link::functions()
        .filter(|guest| (guest.counts_allocations)())
        .map(|guest| guest.allocated_bytes)
}
