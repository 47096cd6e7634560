//! Gives each communicator a number that its members compute alike without communicating. It comes
//! from a few of its members, and from the call of its parent that made it.
//!
//! A peer's rank in the world is asked for only when it is needed, since all would take quadratic time.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use rocsys_abi::fact::ANY;
use rocsys_abi::runtimes::trouble;

use super::abi::{Abi, Helper};
use super::world;
use crate::runtimes::map::{Map, Spin, mix};

/// So many members, evenly spread, stand for a group.
const SAMPLE: usize = 8;
const MAX_CACHED_PEERS: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct Communicator {
    pub id: u32,
    /// This process's rank in it, and the number of its peers.
    pub rank: i32,
    pub size: i32,
    pub is_inter: bool,
    /// This process's number for the group of the peers, which copies share. It is 0 for the world's.
    pub group: u32,
    abi: Abi,
    /// The communicator or the window that can be asked for that group, and how.
    handle: usize,
    helper: Helper,
}

struct Known {
    /// By the keys of handles, each with the number of its collective calls.
    handles: Map<(Communicator, u64)>,
    /// By the hashes of members: how many communicators they have made without a common parent.
    made: Map<u64>,
    /// The ranks in the world, by a group and the rank in that.
    peers: Map<i32>,
}

static KNOWN: Spin<Known> =
    Spin::new(Known { handles: Map::new(), made: Map::new(), peers: Map::new() });
static WORLD_CALLS: AtomicU64 = AtomicU64::new(0);

fn key(handle: usize, is_window: bool) -> u64 {
    (handle as u64) << 2 | 2 | u64::from(is_window)
}

impl Communicator {
    /// Negative for `MPI_PROC_NULL`, a wildcard, or a process of another world.
    #[inline]
    pub fn world_rank(&self, rank: i32) -> i32 {
        match rank {
            ..0 => ANY,
            _ if self.group == 0 => rank,
            _ => {
                let place = u64::from(self.group) << 32 | rank as u64;
                let cached = KNOWN.with(|known| known.peers.get(place));
                cached.or_else(|| self.translate(rank, place)).unwrap_or(ANY)
            }
        }
    }

    fn key(&self) -> u64 {
        key(self.handle, matches!(self.helper, Helper::WindowGroup))
    }

    #[cold]
    fn translate(&self, rank: i32, place: u64) -> Option<i32> {
        // A request may outlive its communicator.
        let (current, _) = KNOWN.with(|known| known.handles.get(self.key()))?;
        (current.group == self.group && rank < self.size).then_some(())?;
        // SAFETY: the handle has not been freed, and its group has that member.
        let [found] = unsafe {
            let group = self.abi.ask(self.helper, self.handle);
            let found = world::translate(self.abi, group, [rank]);
            world::free_group(self.abi, group);
            found?
        };
        KNOWN.with(|known| {
            known.peers.clear_past(MAX_CACHED_PEERS);
            known.peers.insert(place, found)
        });
        Some(found)
    }

    fn keep(self) -> Option<Self> {
        let kept = KNOWN.with(|known| known.handles.insert(self.key(), (self, 0)));
        kept.map(|()| self).or_else(|| {
            crate::runtimes::tell_of(trouble::NOT_WRAPPED);
            None
        })
    }
}

#[inline]
fn the_world(abi: Abi, handle: usize) -> Communicator {
    let ([rank, size], helper) = (world::shape(), Helper::CommGroup);
    Communicator { id: 0, rank, size, is_inter: false, group: 0, abi, handle, helper }
}

/// The size of one of a communicator's groups, and a hash of its members.
unsafe fn members(abi: Abi, handle: usize, helper: Helper) -> Option<(i32, u64)> {
    // SAFETY: passed on to the caller. No communicator's group is empty.
    unsafe {
        let group = abi.ask(helper, handle);
        let size = abi.ask(Helper::GroupSize, group) as i32;
        let spread = |place| (place as i64 * i64::from(size - 1) / (SAMPLE as i64 - 1)) as i32;
        let ranks = world::translate(abi, group, core::array::from_fn::<_, SAMPLE, _>(spread));
        world::free_group(abi, group);
        Some((
            size,
            ranks?.iter().fold(size as u64, |hash, &rank| mix(hash, (rank + 0x100) as u64)),
        ))
    }
}

/// How a communicator came to be.
#[derive(Clone, Copy)]
pub enum Origin {
    /// By a collective call of a parent, which [`origin`] describes.
    Parent(u64),
    /// By a call of its members alone.
    Members,
    Unseen,
}

/// Counts a call that makes communicators of this one. Ranks may begin those of different parents in
/// different orders.
pub fn origin(parent: &Communicator) -> u64 {
    mix(parent.id.into(), count_call(parent.handle) + 1)
}

fn id(hash: u64) -> u32 {
    (hash as u32).max(1)
}

/// # Safety
/// The handle must be valid, or `MPI_COMM_NULL`.
pub unsafe fn describe(abi: Abi, handle: usize, origin: Origin) -> Option<Communicator> {
    static GROUPS: AtomicU32 = AtomicU32::new(0);
    // SAFETY: passed on to the caller.
    let (rank, is_inter, helper, size, hash) = unsafe {
        (handle != abi.world_and_null()[1]).then_some(())?;
        let [rank, is_inter] =
            [Helper::CommRank, Helper::CommIsInter].map(|helper| abi.ask(helper, handle) as i32);
        let (size, own) = members(abi, handle, Helper::CommGroup)?;
        if is_inter == 0 {
            (rank, false, Helper::CommGroup, size, own)
        } else {
            // A sum, since each side has the other's groups the other way round.
            let (size, other) = members(abi, handle, Helper::CommRemoteGroup)?;
            (rank, true, Helper::CommRemoteGroup, size, own.wrapping_add(other))
        }
    };
    let salt = match origin {
        Origin::Parent(call) => call,
        Origin::Members => KNOWN.with(|known| {
            let made = known.made.get(hash | 1).unwrap_or(0) + 1;
            known.made.insert(hash | 1, made).map(|()| made)
        })?,
        Origin::Unseen => 0,
    };
    let group = GROUPS.fetch_add(1, Relaxed).wrapping_add(1).max(1);
    Communicator { id: id(mix(hash, salt)), rank, size, is_inter, group, abi, handle, helper }
        .keep()
}

/// It asks MPI nothing, since the copy may not be ready.
pub fn add_copy(original: Communicator, handle: usize) {
    Communicator { id: id(origin(&original)), handle, ..original }.keep();
}

/// For a handle that may be anything.
#[inline]
pub fn known(abi: Abi, handle: usize) -> Option<Communicator> {
    match world::is_known_as(handle) {
        true => Some(the_world(abi, handle)),
        false => KNOWN.with(|known| known.handles.get(key(handle, false))).map(|it| it.0),
    }
}

/// # Safety
/// The handle must be valid.
#[inline]
pub unsafe fn find(abi: Abi, handle: usize) -> Option<Communicator> {
    known(abi, handle).or_else(|| match world::handle(abi) == Some(handle) {
        true => Some(the_world(abi, handle)),
        // SAFETY: passed on to the caller.
        false => unsafe { describe(abi, handle, Origin::Unseen) },
    })
}

/// The number of this collective call among those of its communicator.
#[inline]
pub fn count_call(handle: usize) -> u64 {
    if world::is_known_as(handle) {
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
    Communicator { handle: window, helper: Helper::WindowGroup, ..communicator }.keep();
}

pub fn of_window(window: usize) -> Option<Communicator> {
    KNOWN.with(|known| known.handles.get(key(window, true))).map(|it| it.0)
}
