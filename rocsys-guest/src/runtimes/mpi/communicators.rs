//! Gives each communicator a number on which its members agree without a word between them: it
//! comes from the ranks that it has, and from how many with those ranks were made before.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

use rocsys_format::fact::ANY;
use rocsys_format::runtimes::trouble;

use super::abi::{Abi, Helper, IS_IN_USE};
use crate::runtimes::map::{Map, Spin, mix};
use crate::sys;

#[derive(Clone, Copy)]
pub struct Communicator {
    pub id: u32,
    /// This process's rank in it, and the number of its peers.
    pub rank: i32,
    pub size: i32,
    pub is_inter: bool,
    /// The world ranks of the peers, or none if they are the same.
    ranks: &'static [i32],
    members: u64,
}

impl Communicator {
    /// Negative for `MPI_PROC_NULL`, a wildcard, or a process of another world.
    #[inline]
    pub fn world_rank(&self, rank: i32) -> i32 {
        if self.ranks.is_empty() {
            rank
        } else {
            self.ranks.get(rank as usize).copied().unwrap_or(ANY)
        }
        .max(ANY)
    }
}

struct Known {
    /// By the keys of handles, each with the number of its collective calls.
    handles: Map<(Communicator, u64)>,
    /// By the hashes of members: their ranks, and how many communicators they have made.
    groups: Map<(&'static [i32], u64)>,
}

static KNOWN: Spin<Known> = Spin::new(Known { handles: Map::new(), groups: Map::new() });
/// 0 unless MPI is running.
static WORLD: AtomicUsize = AtomicUsize::new(0);
static NULL: AtomicUsize = AtomicUsize::new(0);
static WORLD_SHAPE: [AtomicI32; 2] = [const { AtomicI32::new(0) }; 2];
static WORLD_CALLS: AtomicU64 = AtomicU64::new(0);

fn key(handle: usize, is_window: bool) -> u64 {
    (handle as u64) << 2 | 2 | u64::from(is_window)
}

/// For the start and the end of MPI. Returns the world, if there is one.
pub fn look_at_world(abi: Abi) -> Option<Communicator> {
    WORLD.store(0, Release);
    let [world, null] = abi.world_and_null()?;
    for (place, helper) in WORLD_SHAPE.iter().zip([Helper::CommRank, Helper::CommSize]) {
        // SAFETY: MPI is running.
        place.store(unsafe { abi.ask(helper, world) } as i32, Relaxed);
    }
    NULL.store(null, Relaxed);
    WORLD.store(world, Release);
    IS_IN_USE.store(true, Relaxed);
    Some(the_world())
}

fn the_world() -> Communicator {
    let [rank, size] = WORLD_SHAPE.each_ref().map(|it| it.load(Relaxed));
    Communicator { id: 0, rank, size, is_inter: false, ranks: &[], members: 1 }
}

/// The recording may have begun after MPI did.
#[inline]
fn world_handle(abi: Abi) -> Option<usize> {
    Some(WORLD.load(Acquire))
        .filter(|&it| it != 0)
        .or_else(|| look_at_world(abi).map(|_| WORLD.load(Acquire)))
}

/// The hash of a group's world ranks, and those ranks. Equal groups share them for good.
unsafe fn members(
    abi: Abi,
    world: usize,
    handle: usize,
    helper: Helper,
) -> Option<(u64, &'static [i32])> {
    // SAFETY: the handles are valid, and the new memory has room for two ranks of each member.
    unsafe {
        let groups = [abi.ask(helper, handle), abi.ask(Helper::CommGroup, world)];
        let size = abi.ask(Helper::GroupSize, groups[0]) as u32 as usize;
        let memory = sys::map_private(None, 8 * size).ok();
        let ranks = memory.map(|address| {
            let (theirs, own) =
                core::slice::from_raw_parts_mut(address as *mut i32, 2 * size).split_at_mut(size);
            (0..).zip(&mut *own).for_each(|(rank, place)| *place = rank);
            abi.call(
                Helper::GroupTranslate,
                [groups[0], size, own.as_ptr() as usize, groups[1], theirs.as_mut_ptr() as usize],
            );
            &*theirs
        });
        groups.into_iter().for_each(|mut group| {
            _ = abi.call(Helper::GroupFree, [core::ptr::from_mut(&mut group) as usize])
        });
        let hash =
            ranks?.iter().fold(size as u64, |hash, &rank| mix(hash, rank as u64 + 0x100)) | 2;
        let kept = KNOWN.with(|known| {
            known
                .groups
                .get(hash)
                .map(|it| it.0)
                .or_else(|| known.groups.insert(hash, (ranks?, 0)).and(ranks))
        })?;
        if kept.as_ptr() as usize != memory? {
            sys::unmap(memory?, 8 * size);
        }
        Some((hash, kept))
    }
}

/// `is_new` says that all its members are adding it now. Otherwise its making went unseen.
fn add(handle: usize, mut new: Communicator, is_new: bool) -> Option<Communicator> {
    KNOWN.with(|known| {
        let (ranks, made) = known.groups.get(new.members).unwrap_or((new.ranks, 0));
        known.groups.insert(new.members, (ranks, made + u64::from(is_new)))?;
        new.id = (mix(new.members, if is_new { made + 1 } else { 0 }) as u32).max(1);
        known.handles.insert(key(handle, false), (new, 0)).map(|()| new)
    })
}

/// # Safety
/// The handle must be valid, or `MPI_COMM_NULL`.
pub unsafe fn describe(abi: Abi, handle: usize, is_new: bool) -> Option<Communicator> {
    let world = world_handle(abi).filter(|_| handle != NULL.load(Relaxed))?;
    // SAFETY: passed on to the caller.
    let described = unsafe {
        let [rank, is_inter] =
            [Helper::CommRank, Helper::CommIsInter].map(|helper| abi.ask(helper, handle) as i32);
        members(abi, world, handle, Helper::CommGroup).and_then(|(own, own_ranks)| {
            // A sum, since each side has the other's groups the other way round.
            let (members, ranks) = match is_inter {
                0 => (own, own_ranks),
                _ => members(abi, world, handle, Helper::CommRemoteGroup)
                    .map(|(other, ranks)| (other.wrapping_add(own) | 2, ranks))?,
            };
            add(
                handle,
                Communicator {
                    id: 0,
                    rank,
                    size: ranks.len() as i32,
                    is_inter: is_inter != 0,
                    ranks,
                    members,
                },
                is_new,
            )
        })
    };
    described.or_else(|| {
        crate::runtimes::tell_of(trouble::NOT_WRAPPED);
        None
    })
}

/// Ranks may begin the copies of different communicators in different orders, so the number comes from
/// the original, and from the `call` of that which makes the copy.
pub fn add_copy(original: Communicator, call: u64, handle: usize) -> Option<()> {
    let id = (mix(mix(original.members, original.id.into()), call) as u32).max(1);
    KNOWN.with(|known| {
        known.handles.insert(key(handle, false), (Communicator { id, ..original }, 0))
    })
}

/// For a handle that may be anything.
pub fn known(handle: usize) -> Option<Communicator> {
    let is_world = handle != 0 && handle == WORLD.load(Acquire);
    is_world
        .then(the_world)
        .or_else(|| KNOWN.with(|known| known.handles.get(key(handle, false))).map(|it| it.0))
}

/// # Safety
/// The handle must be valid.
#[inline]
pub unsafe fn find(abi: Abi, handle: usize) -> Option<Communicator> {
    if handle == world_handle(abi)? {
        return Some(the_world());
    }
    // SAFETY: passed on to the caller.
    KNOWN
        .with(|known| known.handles.get(key(handle, false)))
        .map(|it| it.0)
        .or_else(|| unsafe { describe(abi, handle, false) })
}

/// The number of this collective call among those of its communicator.
#[inline]
pub fn count_call(handle: usize) -> u64 {
    if handle == WORLD.load(Relaxed) {
        // Only one thread at a time may make one.
        let calls = WORLD_CALLS.load(Relaxed);
        WORLD_CALLS.store(calls + 1, Relaxed);
        return calls;
    }
    KNOWN
        .with(|known| {
            let (communicator, calls) = known.handles.get(key(handle, false))?;
            known.handles.insert(key(handle, false), (communicator, calls + 1)).map(|()| calls)
        })
        .unwrap_or(0)
}

pub fn forget(handle: usize) {
    KNOWN.with(|known| known.handles.remove(key(handle, false)));
}

pub fn add_window(communicator: Communicator, window: usize) {
    KNOWN.with(|known| known.handles.insert(key(window, true), (communicator, 0)));
}

pub fn of_window(window: usize) -> Option<Communicator> {
    KNOWN.with(|known| known.handles.get(key(window, true))).map(|it| it.0)
}
