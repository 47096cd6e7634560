//! All ranks of the job: `MPI_COMM_WORLD`, or in a program that uses only sessions, their set of that name.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicUsize};

use rocsys_abi::fact::{ANY, Fact, FactKind};

use super::abi::{Abi, Helper, IS_IN_USE};

/// 0 unless MPI is running.
static HANDLE: AtomicUsize = AtomicUsize::new(0);
static SHAPE: [AtomicI32; 2] = [const { AtomicI32::new(0) }; 2];
/// Some of those that are open, or 0.
static SESSIONS: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; 16];

/// For the start and the end of MPI. Returns the fact of the start, if there is a world.
pub fn look(abi: Abi) -> Option<Fact> {
    HANDLE.store(0, Release);
    // SAFETY: MPI is running.
    unsafe {
        let [world, _] = abi.has_world().then(|| abi.world_and_null())?;
        for (place, helper) in SHAPE.iter().zip([Helper::CommRank, Helper::CommSize]) {
            place.store(abi.ask(helper, world) as i32, Relaxed);
        }
        HANDLE.store(world, Release);
    }
    IS_IN_USE.store(true, Relaxed);
    Some(start(shape()))
}

fn start([peer, tag]: [i32; 2]) -> Fact {
    Fact { peer, tag, ..Fact::of(FactKind::Init) }
}

/// This process's rank, and the size.
#[inline]
pub fn shape() -> [i32; 2] {
    SHAPE.each_ref().map(|it| it.load(Relaxed))
}

/// For a handle that may be anything.
#[inline]
pub fn is_known_as(handle: usize) -> bool {
    handle != 0 && handle == HANDLE.load(Acquire)
}

/// The recording may have begun after MPI did.
#[inline]
pub fn handle(abi: Abi) -> Option<usize> {
    Some(HANDLE.load(Acquire))
        .filter(|&it| it != 0)
        .or_else(|| look(abi).map(|_| HANDLE.load(Acquire)))
}

pub fn replace_session(old: usize, new: usize) {
    let _ = SESSIONS.iter().any(|it| it.compare_exchange(old, new, Relaxed, Relaxed).is_ok());
}

/// # Safety
/// The group must be valid, and no longer in use.
pub unsafe fn free_group(abi: Abi, mut group: usize) {
    // SAFETY: passed on to the caller.
    unsafe { abi.call(Helper::GroupFree, [ptr::from_mut(&mut group) as usize]) };
}

/// It is not kept, since a session refuses to end while one of its groups is left.
fn with_group<T>(abi: Abi, action: impl FnOnce(usize) -> T) -> Option<T> {
    let mut group = 0_usize;
    // SAFETY: MPI or the session is running, and every session has that set.
    unsafe {
        match handle(abi) {
            Some(world) => group = abi.ask(Helper::CommGroup, world),
            None => {
                let session = SESSIONS.iter().map(|it| it.load(Relaxed)).find(|&it| it != 0)?;
                let (name, place) = (c"mpi://WORLD".as_ptr(), ptr::from_mut(&mut group));
                let status = abi.call(Helper::GroupOfSession, [session, name as _, place as _]);
                (status as i32 == 0).then_some(())?;
            }
        }
        let result = action(group);
        free_group(abi, group);
        Some(result)
    }
}

/// The fact of the start, for the first communicator of a program that has no `MPI_COMM_WORLD`.
pub fn start_by_session(abi: Abi) -> Option<Fact> {
    (handle(abi).is_none() && !IS_IN_USE.swap(true, Relaxed)).then_some(())?;
    let ask = |group| {
        // SAFETY: the group is valid.
        [Helper::GroupRank, Helper::GroupSize].map(|it| unsafe { abi.ask(it, group) } as i32)
    };
    with_group(abi, ask).map(start)
}

/// The ranks in the world of some members of a group. Open MPI searches the whole world for each.
///
/// # Safety
/// The group must be valid, and have those members.
pub unsafe fn translate<const N: usize>(
    abi: Abi,
    group: usize,
    ranks: [i32; N],
) -> Option<[i32; N]> {
    with_group(abi, |world| {
        let mut found = [ANY; N];
        let (given, place) = (ranks.as_ptr() as usize, found.as_mut_ptr() as usize);
        // SAFETY: passed on to the caller.
        unsafe { abi.call(Helper::GroupTranslate, [group, N, given, world, place]) };
        found.map(|rank| rank.max(ANY))
    })
}
