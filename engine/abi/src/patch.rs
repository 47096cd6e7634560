//! What the guest installs in a module: a region of stubs, and the patches that jump into it.
//!
//! ```text
//! | RegionHeader | stub code | OriginRow, ... | the journal: Patch, ... |
//! ```
//!
//! A probe in a stub is three instructions, and keeps every register and flag:
//!
//! ```text
//! lea  rsp, [rsp - 128]      step over the red zone
//! push tag
//! call header.routine        returns with `ret 136`
//! ```

/// Bytes below the stack pointer that the program may be using.
pub const RED_ZONE: u32 = 128;
/// Where a probe's `push` starts.
pub const PROBE_PUSH: u32 = 5;
/// Where a probe's `call` starts.
pub const PROBE_CALL: u32 = 10;
/// How far a counter lowers the stack pointer, if it must save registers.
pub const SPILL_BYTES: u32 = RED_ZONE + 24;
/// The length of a probe.
pub const PROBE_BYTES: u32 = 15;
/// The room for the guest's routine.
pub const ROUTINE_BYTES: usize = 256;

/// The start of a stub region.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(guest_image), derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(C)]
pub struct RegionHeader {
    /// The guest puts a copy of its routine here, where a direct call can reach it.
    pub routine: [u8; ROUTINE_BYTES],
    /// The guest's link to the region that it installed before this one.
    pub previous: u64,
    /// The bias of the module.
    pub bias: u64,
    /// Where the code ends and the rows start, from the start of the region.
    pub rows_offset: u32,
    /// How many rows there are.
    pub row_count: u32,
    /// How many patches follow them, or [`NO_JOURNAL`]. With these, an attach can undo what a
    /// killed one left behind.
    pub journal_count: u64,
}

/// The patches that lead to a region are not kept in it.
pub const NO_JOURNAL: u64 = u64::MAX;

/// Up to five bytes to replace in a module's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(guest_image), derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(C)]
pub struct Patch {
    /// The address in the file.
    pub address: u32,
    /// How many bytes of `before` and `after` count.
    pub len: u16,
    /// What the file has there.
    pub before: [u8; 5],
    /// What to write.
    pub after: [u8; 5],
}

/// Maps stub code back to the program, from its offset up to the next row's.
///
/// A row is an optional probe and then instructions that lie as they did at `origin`. Or it is
/// added code, such as a counter, all of which stands for `origin`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(guest_image), derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(C)]
pub struct OriginRow {
    /// `offset << 2 | in a call << 1 | starts with a probe`
    packed: u32,
    /// With `ADDED`, the lowest bit of `packed` tells whether registers are spilled.
    origin: u32,
}

const ADDED: u32 = 1 << 31;

/// The place in the original program that a place in a stub stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The address in the file.
    pub address: u32,
    /// How far the stack pointer is below where it would be there.
    pub stack_offset: u32,
}

impl OriginRow {
    /// The largest offset that a row can hold.
    pub const MAX_OFFSET: u32 = u32::MAX >> 2;

    /// With `in_call`, the code is reached by a `call` at `origin`, so it has one more word on the stack.
    pub const fn new(offset: u32, origin: u32, in_call: bool, probe: bool) -> Self {
        Self { packed: offset << 2 | (in_call as u32) << 1 | probe as u32, origin }
    }

    /// For code that the program does not have. While it `spills`, it has [`SPILL_BYTES`] of stack.
    pub const fn added(offset: u32, origin: u32, in_call: bool, spills: bool) -> Self {
        Self::new(offset, origin | ADDED, in_call, spills)
    }

    /// Whether it was made by [`OriginRow::added`].
    pub const fn is_added(self) -> bool {
        self.origin & ADDED != 0
    }

    /// Where the row starts.
    pub const fn offset(self) -> u32 {
        self.packed >> 2
    }

    /// Whether the row starts with a probe.
    pub const fn has_probe(self) -> bool {
        self.packed & 1 != 0 && !self.is_added()
    }

    /// The address in the file that its start stands for.
    pub const fn origin(self) -> u32 {
        self.origin & !ADDED
    }

    /// Whether the code is reached by a `call` at its origin.
    pub const fn is_in_call(self) -> bool {
        self.packed & 2 != 0
    }

    /// The row for this code if it lay `distance` further on.
    pub const fn shifted(self, distance: u32) -> Self {
        Self { packed: self.packed + (distance << 2), origin: self.origin }
    }

    /// Looks up a stub offset in sorted rows.
    pub fn find(rows: &[Self], offset: u32) -> Option<Origin> {
        let row = rows.get(rows.partition_point(|row| row.offset() <= offset).checked_sub(1)?)?;
        let inside = offset - row.offset();
        let (advance, pushed) = match inside {
            _ if row.is_added() => (0, (row.packed & 1) * SPILL_BYTES),
            _ if !row.has_probe() => (inside, 0),
            ..PROBE_PUSH => (0, 0),
            PROBE_PUSH..PROBE_CALL => (0, RED_ZONE),
            PROBE_CALL..PROBE_BYTES => (0, RED_ZONE + 8),
            _ => (inside - PROBE_BYTES, 0),
        };
        let stack_offset = pushed + u32::from(row.is_in_call()) * 8;
        Some(Origin { address: row.origin().wrapping_add(advance), stack_offset })
    }
}
