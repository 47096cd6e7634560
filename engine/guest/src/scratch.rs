//! Scratch memory that belongs to a thread, and grows as it is needed.

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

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

/// A thread's value of a type that is too large for its storage, and for which all zeros are valid.
pub struct Workspace {
    /// 0 while it is in use, so that a signal handler gets one of its own.
    address: Cell<usize>,
    bytes: Cell<usize>,
}

impl Workspace {
    /// `None` for lack of memory. Without `keeps`, the value is dropped afterwards.
    ///
    /// # Safety
    /// The type must be the same in every call, and all zeros must be a value of it.
    #[inline(always)]
    pub unsafe fn with<T, R>(&self, keeps: bool, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        let address = match self.address.take() {
            0 => sys::map_private(None, size_of::<T>()).ok()?,
            address => address,
        };
        compiler_fence(SeqCst);
        // SAFETY: nothing else has the address now, and the rest is passed on to the caller.
        let result = action(unsafe { &mut *(address as *mut T) });
        compiler_fence(SeqCst);
        self.free();
        self.bytes.set(size_of::<T>());
        self.address.set(address);
        if !keeps {
            self.free();
        }
        Some(result)
    }

    #[inline]
    pub fn free(&self) {
        if let address @ 1.. = self.address.take() {
            // SAFETY: `with` mapped it, and it is not in use.
            unsafe { sys::unmap(address, self.bytes.get()) };
        }
    }
}
