//! What a call of a parallel runtime did, beside taking time. A fact belongs to the innermost open
//! region of its thread.

use crate::event::{Event, Kind, Note, Tag};

/// In place of a rank or a tag: a wildcard, or none.
pub const ANY: i32 = -1;

macro_rules! fact_kinds {
    ($($(#[$doc:meta])* $kind:ident = $number:literal,)*) => {
        /// Says what the other fields of a [`Fact`] mean. The numbers are stored in recordings.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum FactKind {
            $($(#[$doc])* $kind = $number,)*
        }

        impl FactKind {
            /// The one with this number.
            #[inline]
            pub fn from_number(number: u64) -> Option<Self> {
                match number {
                    $($number => Some(Self::$kind),)*
                    _ => None,
                }
            }
        }
    };
}

fact_kinds! {
    /// MPI has started. This is rank `peer` of `tag`.
    Init = 1,
    /// `MPI_Abort` is about to be called with the code `tag`.
    Abort = 2,
    /// A message of `amount` bytes is on its way to `peer`. `order` rises through a process.
    Send = 3,
    /// A send from a call that may wait for the receiver.
    BlockingSend = 4,
    /// A receive with this `order` is pending. Its `peer` and `tag` may be [`ANY`].
    Post = 5,
    /// The receive with this `order` has a message. A blocking one had no [`FactKind::Post`].
    Receive = 6,
    /// The receive with this `order` was cancelled.
    Cancel = 7,
    /// Collective call number `order` of its communicator, whose root is `peer` and whose
    /// [`pattern`] is `tag`.
    Collective = 8,
    /// `amount` bytes go into the window of `peer`.
    Put = 9,
    /// `amount` bytes come from the window of `peer`.
    Get = 10,
    /// `amount` bytes were moved, and not to or from a known rank.
    Transfer = 11,
    /// The region's own time was a wait at a barrier, which the thread with the id `peer` reached last.
    Barrier = 12,
    /// Another thread, with the id `tag`, waited so for the time `amount`.
    BarrierOfOther = 13,
    /// The region's own time was a wait for a lock, which the thread with the id `peer` held last.
    Lock = 14,
    /// The region's own time was a wait for the end of the thread with the id `peer`.
    Join = 15,
    /// The thread with the id `peer` has the `name`.
    ThreadName = 16,
    /// `amount` bytes were taken in the memory space with the `name`, which now has `order` in use.
    Allocate = 17,
    /// `amount` bytes were given back in the memory space with the `name`, which now has `order` in use.
    Deallocate = 18,
    /// The `name` is a key, a line feed and a value that describe the run.
    Metadata = 19,
    /// A probe has taken a message aside for the receive with this `order`.
    Match = 20,
    /// A probe has waited for a message, which a later receive takes.
    Probe = 21,
    /// The region starts work on a device, which will have this `order`.
    Launch = 22,
    /// The next fact's work began at the time `amount` and took `order`, in `peer` blocks of `tag` threads.
    Span = 23,
    /// Work with the `name` ran on the device `peer` in the queue `tag`, and moved `amount` bytes.
    /// `communicator` is its [`work`]. It belongs to no region.
    Work = 24,
    /// The device `peer` has the PCI address that is the `name`.
    Device = 25,
    /// A coroutine with the `name` has finished, the time `amount` after it began.
    CoroutineEnd = 30,
}

impl FactKind {
    /// Whether later facts need it, even if its own region is not recorded.
    #[inline]
    pub fn is_lasting(self) -> bool {
        self <= Self::Collective
            || matches!(
                self,
                Self::ThreadName | Self::Metadata | Self::Match | Self::Probe | Self::Device
            )
    }
}

/// Who waits for whom in a collective call.
pub mod pattern {
    /// Nobody, as far as is known.
    pub const LOOSE: i32 = 0;
    /// No rank can leave before all have come.
    pub const ALL: i32 = 1;
    /// The others need the root.
    pub const FROM_ROOT: i32 = 2;
    /// Some ranks need others.
    pub const SOME: i32 = 3;
}

/// The `communicator` of a [`FactKind::Transfer`] between devices.
#[allow(missing_docs)]
pub mod direction {
    pub const OUT: u32 = 1;
    pub const IN: u32 = 2;
}

/// What a device does.
#[allow(missing_docs)]
pub mod work {
    pub const KERNEL: u32 = 0;
    pub const COPY: u32 = 1;
    pub const FILL: u32 = 2;
    /// A range that the program marks on the host, and may end on another thread.
    pub const RANGE: u32 = 3;
    /// What a counter gave for a kernel. The `name` of its span is that of the counter.
    pub const COUNTER: u32 = 4;
}

/// Ranks are those of `MPI_COMM_WORLD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Fact {
    pub kind: FactKind,
    pub peer: i32,
    pub tag: i32,
    /// A number on which all its members agree, and 0 for `MPI_COMM_WORLD`.
    pub communicator: u32,
    pub amount: u64,
    pub order: u64,
    /// In a ring, the id of a text or 0. In a recording, the number of that text.
    pub name: u32,
}

impl Fact {
    /// The kinds of [`Note`] from this one on are facts.
    pub const FIRST_NOTE: u32 = 0x100;

    /// One whose other fields say nothing.
    pub const fn of(kind: FactKind) -> Self {
        Self { kind, peer: ANY, tag: ANY, communicator: 0, amount: 0, order: 0, name: 0 }
    }

    /// What goes into a ring.
    #[inline]
    pub fn to_slots(self, time: u64) -> [Event; 3] {
        let kind = Self::FIRST_NOTE + self.kind as u32;
        [
            Event::new(time, 0, Tag::new(Kind::Note, self.name)),
            Note { kind, target: self.peer as u32, value: self.amount }.to_slot(),
            Event([u64::from(self.tag as u32) | u64::from(self.communicator) << 32, self.order]),
        ]
    }

    /// `None` if the slots hold no fact.
    #[inline]
    pub fn from_slots(name: u32, note: Note, Event([packed, order]): Event) -> Option<Self> {
        let kind = FactKind::from_number(note.kind.checked_sub(Self::FIRST_NOTE)?.into())?;
        let (tag, communicator) = (packed as i32, (packed >> 32) as u32);
        Some(Self {
            kind,
            peer: note.target as i32,
            tag,
            communicator,
            amount: note.value,
            order,
            name,
        })
    }
}
