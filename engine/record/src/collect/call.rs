//! What the collector knows of a traced function or loop.

/// A call that has begun.
#[derive(Clone, Copy)]
pub struct Call {
    /// The id in its events.
    pub id: u32,
    /// Its function's number in the recording.
    pub number: u32,
    /// About how much stack its function takes.
    pub frame_bytes: u32,
    /// How far below its return address the address in its entry event is.
    pub stack_offset: u32,
}

impl Call {
    #[inline]
    pub fn frame_at(self, place: i64) -> Frame {
        Frame { place, id: self.id, frame_bytes: self.frame_bytes }
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    /// Where its return address is. On the signal stack this is negative, so that a handler
    /// counts as deeper than whatever it interrupts.
    pub place: i64,
    pub id: u32,
    pub frame_bytes: u32,
}
