//! What is known of each open descriptor, so that only its first use has to ask the kernel.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use super::names::Name;
use crate::sys;

/// Higher descriptors are asked about at every call.
const COUNT: usize = 1 << 16;
const OTHER: u32 = u32::MAX;

/// Threads that use one descriptor at once may misjudge whether a request is sequential, and no more.
#[derive(Default)]
pub struct Descriptor {
    /// The id of its file, [`OTHER`], or 0 if that is not known.
    name: AtomicU32,
    /// Until the first seek, it counts from wherever the descriptor was at its first use.
    position: AtomicU64,
    /// One more than where the last request has ended, or 0 before the first.
    next: AtomicU64,
}

static TABLE: AtomicUsize = AtomicUsize::new(0);
/// No entry from this one on has been used.
static USED: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn entry(descriptor: i32) -> Option<&'static Descriptor> {
    // SAFETY: this is the only use, and zeros are entries.
    unsafe { sys::map_once::<[Descriptor; COUNT]>(&TABLE) }?.get(descriptor as usize)
}

/// For a descriptor that is new, or is about to be closed.
pub fn set(descriptor: i32, name: Name) {
    let Some(entry) = entry(descriptor) else { return };
    USED.fetch_max(descriptor as usize + 1, Relaxed);
    [&entry.position, &entry.next].iter().for_each(|it| it.store(0, Relaxed));
    let id = match name {
        Name::File(id) => id,
        Name::Other => OTHER,
        Name::Unknown => 0,
    };
    entry.name.store(id, Relaxed);
}

/// Their files are asked for again, if they are still open.
pub fn forget_from(first: usize) {
    (first..USED.load(Relaxed)).for_each(|descriptor| set(descriptor as i32, Name::Unknown));
}

impl Descriptor {
    #[inline]
    pub fn name(&self) -> Name {
        match self.name.load(Relaxed) {
            0 => Name::Unknown,
            OTHER => Name::Other,
            id => Name::File(id),
        }
    }

    /// Notes a request at an offset, or else at the position. Returns whether it is sequential.
    #[inline]
    pub fn advance(&self, offset: Option<u64>, bytes: u64) -> bool {
        let (start, next) =
            (offset.unwrap_or(self.position.load(Relaxed)), self.next.load(Relaxed));
        let end = start.wrapping_add(bytes);
        if offset.is_none() {
            self.position.store(end, Relaxed);
        }
        self.next.store(end.wrapping_add(1), Relaxed);
        next == 0 || next == start.wrapping_add(1)
    }

    /// `has_moved` is false if the call has only asked for the position.
    pub fn seek(&self, position: u64, has_moved: bool) {
        let (error, next) =
            (position.wrapping_sub(self.position.swap(position, Relaxed)), self.next.load(Relaxed));
        if !has_moved && next != 0 {
            self.next.store(next.wrapping_add(error), Relaxed);
        }
    }
}
