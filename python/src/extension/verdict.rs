//! What is to be done with the calls of one function.

use rocsys_recorder::Name;

/// The name in the low half, then the flags, and the edition at the top.
#[derive(Clone, Copy, Default)]
pub struct Verdict(pub u64);

impl Verdict {
    /// Its callees are left out too.
    pub const HIDES: u64 = 1 << 32;
    /// Its label or its slice needs the frame.
    pub const DETAILED: u64 = 1 << 33;
    pub const INTERNAL: u64 = 1 << 34;
    /// It is a generator or a coroutine.
    pub const SUSPENDS: u64 = 1 << 35;
    pub const COROUTINE: u64 = 1 << 36;
    /// It is the body of the package `greenlet`.
    pub const LOADS_GREENLETS: u64 = 1 << 37;
    /// It measures the hook.
    pub const TIMED: u64 = 1 << 38;
    /// It may be or define a `__getitem__` whose calls would pass the evaluator by.
    pub const SUBSCRIPTS: u64 = 1 << 39;
    pub const EDITION_AT: u32 = 40;

    #[inline]
    pub fn name(self) -> Name {
        Name::from_bits(self.0 as u32)
    }

    #[inline]
    pub fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    pub fn with(self, flags: u64) -> Self {
        Self(self.0 | flags)
    }

    #[inline]
    pub fn without(self, flags: u64) -> Self {
        Self(self.0 & !flags)
    }

    #[inline]
    pub fn named(self, name: Name) -> Self {
        Self(self.0 >> 32 << 32 | u64::from(name.to_bits()))
    }
}
