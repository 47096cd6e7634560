//! Calls the guest from inside a profiled program. `rocsys-core` exports what programs need of it,
//! and rocsys's own front-ends use [`FrontEnd`] too.

mod front_end;
mod link;
mod start;

use rocsys_abi::Category;
pub use rocsys_abi::api::Switch;
use rocsys_abi::event::Note;

pub use self::front_end::{CallCost, FrontEnd};
use self::link::Guest;
pub use self::start::StartError;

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

/// The recording that this process runs under.
#[derive(Clone, Copy)]
pub struct Recorder(Guest);

impl Recorder {
    /// `None` if the process runs alone. Only the first call has to look.
    #[inline]
    pub fn find() -> Option<Self> {
        Guest::find().map(Self)
    }

    /// False once the recording has ended, in a forked child, and while the thread is stopped.
    #[inline]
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
        (self.0.push)(name.0, 0);
    }

    /// Ends the calling thread's innermost open region of this name.
    #[inline]
    pub fn pop(self, name: Name) {
        (self.0.pop)(name.0, 0);
    }

    /// Puts a value on a slice of the timeline, as `debug.<key>`.
    pub fn annotate(self, target: Target, key: &[u8], value: Value<'_>) {
        let key = self.name(key, Category::USER).0;
        let target = match target {
            Target::Innermost => Note::ON_INNERMOST,
            Target::Region(name) => name.0,
            Target::NextMark => Note::ON_NEXT_MARK,
        };
        let (kind, bits) = match value {
            Value::Signed(number) => (Note::SIGNED, number as u64),
            Value::Unsigned(number) => (Note::UNSIGNED, number),
            Value::Real(number) => (Note::REAL, number.to_bits()),
            Value::Pointer(address) => (Note::POINTER, address as u64),
            Value::Text(text) => return self.0.note_text(Note::TEXT, key, target, text),
        };
        self.0.note_number(kind, key, target, bits);
    }

    /// Adds a point to the counter track of this name.
    pub fn counter(self, name: Name, value: f64) {
        self.0.note_number(Note::COUNTER, name.0, 0, value.to_bits());
    }

    /// Marks this instant on the calling thread's track.
    pub fn mark(self, name: Name) {
        self.0.note_number(Note::MARK, name.0, 0, 0);
    }
}
