//! The events of the heap and of files, and the call paths that they refer to.

use crate::event::{Event, Kind, Note, Tag};

/// Call paths and their modules are interned like texts, and events carry their ids.
pub mod call_path {
    /// The category of a call path: a word for each [`frame`], from the innermost.
    pub const CATEGORY: u32 = u32::MAX - 1;
    /// The category of a module: the length of its build id in one byte, that id, and its path.
    pub const MODULE: u32 = u32::MAX - 2;
    /// The callers of more frames than this are cut off.
    pub const MAX_FRAMES: usize = 256;
    /// The last word of a path that stops short of its thread's root.
    pub const CUT: u64 = 0;
    const ADDRESS_BITS: u32 = 40;

    /// The id of a module, and an address in its file that lies within a call instruction.
    pub const fn frame(module: u32, address: u64) -> u64 {
        (module as u64) << ADDRESS_BITS | address & ((1 << ADDRESS_BITS) - 1)
    }

    /// The reverse of [`frame`].
    pub const fn parts(frame: u64) -> (u32, u64) {
        ((frame >> ADDRESS_BITS) as u32, frame & ((1 << ADDRESS_BITS) - 1))
    }
}

/// The kind of [`Note`] for a frame of CPython's main loop in the next event's call path. The innermost comes first.
///
/// The event's address is the stack pointer, the target is the frame's place in the path, and the
/// value is the size of a copy of the frame. The [`SAVED_REGISTERS`] follow, and then that copy.
pub const PYTHON_FRAME: u32 = 0x3f;
/// The most such frames for one event. Calls further out have no lines.
pub const MAX_PYTHON_FRAMES: usize = 32;
/// The most bytes of each that are copied.
pub const MAX_FRAME_BYTES: usize = 1024;
/// The registers that a call keeps, by their numbers in DWARF: rbx, rbp and r12 to r15.
pub const SAVED_REGISTERS: [u8; 6] = [3, 6, 12, 13, 14, 15];

macro_rules! note_kinds {
    ($(#[$doc:meta])* $name:ident from $first:literal { $($(#[$own:meta])* $kind:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum $name {
            $($(#[$own])* $kind,)*
        }

        impl $name {
            /// All of them, in the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            const fn note(self) -> u32 {
                $first + self as u32
            }

            #[inline]
            fn of_note(kind: u32) -> Option<Self> {
                Self::ALL.get(kind.checked_sub($first)? as usize).copied()
            }
        }
    };
}

note_kinds! {
    /// What has happened to some memory.
    Change from 0x40 {
        /// The allocator has given a block.
        Allocate,
        /// A block that was recorded is about to be given back.
        Free,
        /// Anonymous memory has been mapped.
        Map,
        /// A range is no longer mapped, whatever it held.
        Unmap,
        /// A mapping has a new place or size. If the [`Change::Unmap`] before it has removed
        /// anonymous memory, this is a [`Change::Map`].
        Remap,
        /// A runtime has given a block on a GPU.
        AllocateOnDevice,
        /// It has taken one back.
        FreeOnDevice,
        /// A large block was refused.
        Refuse,
    }
}

/// One change of a process's memory.
#[derive(Clone, Copy, Debug)]
pub struct HeapEvent {
    /// Its kind.
    pub change: Change,
    /// Where the block or the range starts.
    pub address: u64,
    /// Its size, unless it is a block that is freed.
    pub bytes: u64,
    /// The bytes for which a sampled block stands, or 0 if it stands for itself alone.
    pub weight: u32,
    /// The id of the call path, or 0.
    pub call_path: u32,
    /// It rises through the process, so it orders the events of different threads.
    pub sequence: u64,
}

impl HeapEvent {
    /// What goes into a ring.
    #[inline]
    pub fn to_slots(self, time: u64) -> [Event; 3] {
        [
            Event::new(time, self.address, Tag::new(Kind::Note, self.call_path)),
            Note { kind: self.change.note(), target: self.weight, value: self.bytes }.to_slot(),
            Event([self.sequence, 0]),
        ]
    }

    /// `None` if the note is of another kind, and then `last` is not called.
    #[inline]
    pub fn from_slots(
        header: Event,
        note: Note,
        last: impl FnOnce() -> Option<Event>,
    ) -> Option<Self> {
        Some(Self {
            change: Change::of_note(note.kind)?,
            address: header.address(),
            bytes: note.value,
            weight: note.target,
            call_path: header.tag().payload(),
            sequence: last()?.0[0],
        })
    }
}

note_kinds! {
    /// What a call has done with a file.
    Operation from 0x50 {
        /// A read that starts where the request before it has ended.
        Read,
        /// A read that starts elsewhere.
        RandomRead,
        /// As [`Operation::Read`].
        Write,
        /// As [`Operation::RandomRead`].
        RandomWrite,
        /// An open that has succeeded.
        Open,
        /// A close.
        Close,
        /// A call that moves the position, or asks for it.
        Seek,
        /// `fsync` or the like.
        Sync,
        /// It has been locked or unlocked.
        Lock,
        /// `stat` or `access`, or a read of a directory.
        Stat,
        /// It has been mapped.
        Map,
        /// It has been made, renamed, truncated or removed.
        Alter,
        /// A name in this directory was not found, or was refused.
        Miss,
    }
}

/// The category of a file's absolute path. A path that ends with `/` stands for a directory's files.
pub const FILE: u32 = u32::MAX - 3;

/// One call on a file.
#[derive(Clone, Copy, Debug)]
pub struct FileEvent {
    /// Its kind.
    pub operation: Operation,
    /// The id of the file's path.
    pub file: u32,
    /// The id of the call path, or 0.
    pub call_path: u32,
    /// What it has moved or mapped.
    pub bytes: u64,
    /// How long it took, by the clock of events.
    pub ticks: u64,
}

impl FileEvent {
    /// What goes into a ring.
    #[inline]
    pub fn to_slots(self, time: u64) -> [Event; 2] {
        [
            Event::new(time, self.ticks, Tag::new(Kind::Note, self.call_path)),
            Note { kind: self.operation.note(), target: self.file, value: self.bytes }.to_slot(),
        ]
    }

    /// `None` if the note is of another kind.
    #[inline]
    pub fn from_slots(header: Event, note: Note) -> Option<Self> {
        Some(Self {
            operation: Operation::of_note(note.kind)?,
            file: note.target,
            call_path: header.tag().payload(),
            bytes: note.value,
            ticks: header.address(),
        })
    }
}

/// The kinds of [`Note`] that this module defines.
pub const NOTES: core::ops::Range<u32> = PYTHON_FRAME..0x60;
