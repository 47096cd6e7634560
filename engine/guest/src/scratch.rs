//! Scratch memory that belongs to a thread, and grows as it is needed.

use core::cell::Cell;

use crate::sys::{self, Errno};

pub struct ScratchMemory(Cell<(usize, usize)>);

impl ScratchMemory {
    /// # Safety
    /// The result of an earlier call must no longer be in use.
    #[allow(clippy::mut_from_ref, reason = "the memory is not part of this value")]
    pub unsafe fn get(&self, words: usize) -> Result<&mut [usize], Errno> {
        if self.0.get().1 < words {
            self.free();
            self.0.set((sys::map_private(None, words * size_of::<usize>())?, words));
        }
        // SAFETY: that many words are mapped there.
        Ok(unsafe { core::slice::from_raw_parts_mut(self.0.get().0 as *mut usize, words) })
    }

    pub fn free(&self) {
        if let (address, words @ 1..) = self.0.take() {
            // SAFETY: `get` mapped it, and its result is no longer in use.
            unsafe { sys::unmap(address, words * size_of::<usize>()) };
        }
    }
}
