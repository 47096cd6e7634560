//! The 16 bytes that a probe writes.
//!
//! ```text
//! byte   0           6               12       16
//!        | time (48) | address (48)  | tag     |      tag = kind << 28 | payload
//! ```

/// Times and addresses keep this many low bits.
pub const FIELD_BITS: u32 = 48;
const FIELD_MASK: u64 = (1 << FIELD_BITS) - 1;

const PAYLOAD_BITS: u32 = 28;
/// The largest payload, and so the largest function id.
pub const MAX_PAYLOAD: u32 = (1 << PAYLOAD_BITS) - 1;
/// The size of a stack is given in units of this many bytes.
pub const STACK_UNIT: u64 = 16;

/// What happened. Zero is left unused, so that blank memory is never an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Kind {
    /// Function `payload` began. The address is where its return address is stored.
    Enter = 1,
    /// Function `payload` is about to return or to make a tail call. The address is as for `Enter`.
    Exit = 2,
    /// Control came back by an exception or `longjmp`. The address is the stack pointer.
    Resume = 3,
    /// `makecontext` was given the stack that starts at the address; `payload` is its size.
    FiberStack = 4,
    /// `sigaltstack` was given the stack that starts at the address; `payload` is its size.
    SignalStack = 5,
    /// The thread is running its destructors.
    ThreadEnd = 6,
    /// The thread is about to call one of the `exec` functions.
    Exec = 7,
    /// A region begins, whose name has the id `payload`. The address is 1 if it is not wanted,
    /// or may be a [`TeamLink`](crate::runtimes::TeamLink).
    Push = 8,
    /// The region whose name has the id `payload` ends.
    Pop = 9,
    /// A [`Note`] follows, and then its text if it has one. `payload` is the id of its name.
    Note = 10,
    /// `payload` words follow: a bit for each component that could be read, then the readings.
    /// The event after them is the one for which they were taken. The address is how many ticks that took.
    Readings = 11,
    /// From now on, the thread has the [`mute`] bits in `payload`.
    Mute = 12,
    /// Only a time for readings. `payload` is 1 if the thread is about to end.
    Checkpoint = 13,
    /// Loop `payload` begins, or block `payload` is visited. The address is the stack pointer.
    Site = 14,
    /// Loop `payload` is over, if it was running. The address is the stack pointer.
    LoopEnd = 15,
}

/// Why a thread's calls are not wanted.
pub mod mute {
    /// The program has stopped the recording of all threads.
    pub const PROCESS: u32 = 1;
    /// It has stopped that of this thread.
    pub const THREAD: u32 = 2;
    /// It has stopped that of this thread's functions.
    pub const FUNCTIONS: u32 = 4;
}

/// An annotation, the value of a counter, or a mark. Programs pass these numbers to the guest, so
/// they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note {
    /// One of the constants below.
    pub kind: u32,
    /// For an annotation: the id of its region's name, or one of the constants below.
    pub target: u32,
    /// The bits of a number, or the length of the text.
    pub value: u64,
}

#[allow(missing_docs)]
impl Note {
    pub const SIGNED: u32 = 0;
    pub const UNSIGNED: u32 = 1;
    pub const REAL: u32 = 2;
    pub const POINTER: u32 = 3;
    pub const TEXT: u32 = 4;
    pub const COUNTER: u32 = 5;
    pub const MARK: u32 = 6;
    /// The id of a [`Derived`](crate::runtimes::Derived) name, whose address becomes a text.
    pub const PLACE: u32 = 7;
    /// What a front-end adds to each call of the name's category, in picoseconds: in the low half
    /// the part inside the call, and in the high half the part around it.
    pub const CALL_COST: u32 = 20;
    /// The thread has just spent so many nanoseconds on rocsys. The name means nothing.
    pub const OVERHEAD: u32 = 21;

    /// One reading of a component that the program reads itself, at the start or the end of the
    /// target region. The name is the component's declaration.
    pub const READING: u32 = 22;
    pub const ON_INNERMOST: u32 = u32::MAX;
    pub const ON_NEXT_MARK: u32 = u32::MAX - 1;

    pub const fn to_slot(self) -> Event {
        Event([self.kind as u64 | (self.target as u64) << 32, self.value])
    }

    pub const fn from_slot(Event([first, value]): Event) -> Self {
        Self { kind: first as u32, target: (first >> 32) as u32, value }
    }
}

/// A [`Kind`] with its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Tag(pub u32);

impl Tag {
    /// A payload above [`MAX_PAYLOAD`] is lowered to it.
    pub const fn new(kind: Kind, payload: u32) -> Self {
        let payload = if payload > MAX_PAYLOAD { MAX_PAYLOAD } else { payload };
        Self((kind as u32) << PAYLOAD_BITS | payload)
    }

    /// `None` if the program has overwritten the event.
    #[inline]
    pub const fn kind(self) -> Option<Kind> {
        Some(match self.0 >> PAYLOAD_BITS {
            1 => Kind::Enter,
            2 => Kind::Exit,
            3 => Kind::Resume,
            4 => Kind::FiberStack,
            5 => Kind::SignalStack,
            6 => Kind::ThreadEnd,
            7 => Kind::Exec,
            8 => Kind::Push,
            9 => Kind::Pop,
            10 => Kind::Note,
            11 => Kind::Readings,
            12 => Kind::Mute,
            13 => Kind::Checkpoint,
            14 => Kind::Site,
            15 => Kind::LoopEnd,
            _ => return None,
        })
    }

    /// What that is depends on the [`Kind`].
    #[inline]
    pub const fn payload(self) -> u32 {
        self.0 & MAX_PAYLOAD
    }
}

/// One event, as two little-endian words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Event(pub [u64; 2]);

impl Event {
    /// Packs an event the way the assembly probe does.
    #[inline]
    pub const fn new(time: u64, address: u64, tag: Tag) -> Self {
        Self([
            time & FIELD_MASK | address << FIELD_BITS,
            (address & FIELD_MASK) >> 16 | (tag.0 as u64) << 32,
        ])
    }

    /// How long after the clock reading `anchor` it happened, shifted left by `64 - FIELD_BITS`.
    /// That is right for half the range of the field in either direction, which is many hours.
    #[inline]
    pub const fn shifted_time_since(self, anchor: u64) -> i64 {
        (self.0[0].wrapping_sub(anchor) << (u64::BITS - FIELD_BITS)) as i64
    }

    /// An address on a stack; see [`Kind`].
    #[inline]
    pub const fn address(self) -> u64 {
        (self.0[0] >> FIELD_BITS | self.0[1] << 16) & FIELD_MASK
    }

    /// The kind and its payload.
    #[inline]
    pub const fn tag(self) -> Tag {
        Tag((self.0[1] >> 32) as u32)
    }
}
