//! Counts the visits of progress points, on the virtual clock.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

const PLACES: usize = 4096;
const MAX_PROBES: usize = 64;
/// The low bits of [`Point::open`].
const COUNT_BITS: u32 = 16;

/// A throughput point has only departures. A latency point has arrivals too.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Point {
    key: AtomicU32,
    arrivals: AtomicU64,
    departures: AtomicU64,
    /// The times of arrivals less those of departures, above the number of open visits. They share a
    /// word because one without the other would be wrong by the whole age of the clock.
    open: AtomicU64,
    last_ns: AtomicU64,
    busy: AtomicU64,
}

/// A point at its last departure. Only differences mean something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// How many visits have begun.
    pub arrivals: u64,
    /// How many have ended.
    pub departures: u64,
    /// When the last did.
    pub last_ns: u64,
    busy: u64,
}

impl Reading {
    /// The time that visits have been open since `earlier`, added up over them.
    pub fn busy_ns_since(&self, earlier: &Self) -> u64 {
        (self.busy.wrapping_sub(earlier.busy) as i64 >> COUNT_BITS).max(0) as u64
    }
}

impl Point {
    /// A visit begins.
    pub fn arrive(&self, virtual_ns: u64) {
        self.open.fetch_add(virtual_ns << COUNT_BITS | 1, Relaxed);
        self.arrivals.fetch_add(1, Relaxed);
    }

    /// A visit ends.
    pub fn depart(&self, virtual_ns: u64) {
        if self.arrivals.load(Relaxed) != 0 {
            let change = virtual_ns << COUNT_BITS | 1;
            let open = self.open.fetch_sub(change, Relaxed).wrapping_sub(change);
            let count = i64::from(open as i16) as u64;
            let times = open.wrapping_sub(count);
            let busy = count.wrapping_mul(virtual_ns << COUNT_BITS).wrapping_sub(times);
            self.busy.store(busy, Relaxed);
        }
        self.last_ns.store(virtual_ns, Relaxed);
        self.departures.fetch_add(1, Release);
    }

    /// A departure at the same moment may be seen only in part.
    pub fn read(&self) -> Reading {
        Reading {
            departures: self.departures.load(Acquire),
            last_ns: self.last_ns.load(Relaxed),
            busy: self.busy.load(Relaxed),
            arrivals: self.arrivals.load(Relaxed),
        }
    }
}

/// The points, by keys that are not 0.
#[repr(C)]
pub struct Points {
    /// Visits of points for which there was no room.
    pub lost: AtomicU64,
    /// How many places are taken.
    pub used: AtomicU64,
    places: [Point; PLACES],
}

impl Points {
    /// The point with this key, which is added if it is new.
    pub fn find(&self, key: u32) -> Option<&Point> {
        let first = super::place_of(key.into(), PLACES);
        let is_its = |point: &&Point| match point.key.load(Relaxed) {
            0 => (point.key.compare_exchange(0, key, Relaxed, Relaxed))
                .inspect(|_| _ = self.used.fetch_add(1, Release))
                .map_or_else(|other| other == key, |_| true),
            found => found == key,
        };
        let point = (first..first + MAX_PROBES).map(|at| &self.places[at % PLACES]).find(is_its);
        if point.is_none() {
            self.lost.fetch_add(1, Relaxed);
        }
        point
    }

    /// The keys of those that have been visited.
    pub fn keys(&self) -> impl Iterator<Item = u32> {
        self.places.iter().map(|point| point.key.load(Relaxed)).filter(|&key| key != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_visits_add_up_at_any_age_of_the_clock() {
        for age in [1_000, (1 << 48) - 25, u64::MAX / 3] {
            let point = Point::default();
            point.arrive(age);
            point.depart(age + 5);
            let first = point.read();
            [10, 20, 45].into_iter().for_each(|time| point.arrive(age + time));
            [50, 60].into_iter().for_each(|time| point.depart(age + time));
            let last = point.read();
            assert_eq!((last.arrivals, last.departures, last.last_ns), (4, 3, age + 60));
            assert_eq!(last.busy_ns_since(&first), 40 + 40 + 15);
        }
    }
}
