//! Tells a thread for whom it has waited, at a lock or a barrier.
//!
//! Objects share the places of two small tables. One that has lost its place blames nobody.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use rocsys_abi::fact::{Fact, FactKind};

use super::map::mix;
use super::region::own_tid;

const PLACES: usize = 1024;

pub fn for_other(kind: FactKind, tid: u32) -> Option<Fact> {
    (tid != own_tid() && tid != 0).then_some(Fact { peer: tid as i32, ..Fact::of(kind) })
}

/// For a thread that has just got a lock. With `is_shared`, others may hold it too.
#[inline]
pub fn take_lock(object: usize, is_shared: bool) -> Option<Fact> {
    static HOLDERS: [AtomicU64; PLACES] = [const { AtomicU64::new(0) }; PLACES];
    let hash = mix(0, object as u64);
    let (place, mark) = (&HOLDERS[hash as usize % PLACES], hash >> 32);
    let before = place.load(Relaxed);
    if !is_shared {
        place.store(mark << 32 | u64::from(own_tid()), Relaxed);
    }
    for_other(FactKind::Lock, before as u32).filter(|_| before >> 32 == mark)
}

/// The threads that share a barrier.
#[repr(align(64))]
pub struct Team {
    key: AtomicU64,
    round: AtomicU8,
    /// The last to come in this round and in the one before, which some may not have left yet.
    last: [AtomicU32; 2],
    /// For a parallel region: its code, when it ended or 0, and whether it has made tasks.
    pub site: AtomicUsize,
    pub ended: AtomicU64,
    pub has_tasks: AtomicBool,
}

static TEAMS: [Team; PLACES] = [const {
    Team {
        key: AtomicU64::new(0),
        round: AtomicU8::new(0),
        last: [const { AtomicU32::new(0) }; 2],
        site: AtomicUsize::new(0),
        ended: AtomicU64::new(0),
        has_tasks: AtomicBool::new(false),
    }
}; PLACES];

impl Team {
    fn claim(key: u64) -> &'static Self {
        let team = &TEAMS[key as usize % PLACES];
        team.key.store(key, Relaxed);
        team
    }

    /// Returns the key of a new parallel region, which has 32 bits.
    pub fn form(site: usize) -> u64 {
        static FORMED: AtomicU32 = AtomicU32::new(0);
        let key = u64::from(FORMED.fetch_add(1, Relaxed).wrapping_add(1));
        let team = Self::claim(key);
        team.site.store(site, Relaxed);
        team.ended.store(0, Relaxed);
        team.has_tasks.store(false, Relaxed);
        key
    }

    /// Returns the key for a barrier of pthreads.
    pub fn at_barrier(object: usize) -> u64 {
        let key = mix(0, object as u64) | 1 << 63;
        Self::claim(key);
        key
    }

    #[inline]
    pub fn find(key: u64) -> Option<&'static Self> {
        Some(&TEAMS[key as usize % PLACES]).filter(|team| key != 0 && team.key.load(Relaxed) == key)
    }

    /// Returns the round.
    #[inline]
    pub fn arrive(key: u64) -> u8 {
        Self::find(key).map_or(0, |team| {
            let round = team.round.load(Relaxed);
            team.last[usize::from(round % 2)].store(own_tid(), Relaxed);
            round
        })
    }

    #[inline]
    pub fn leave(key: u64, round: u8) -> Option<Fact> {
        let team = Self::find(key)?;
        if team.round.load(Relaxed) == round {
            let _ = team.round.compare_exchange(round, round.wrapping_add(1), Relaxed, Relaxed);
        }
        for_other(FactKind::Barrier, team.last[usize::from(round % 2)].load(Relaxed))
    }
}
