//! Which roof binds a loop.
//!
//! Each roof gives a time that the loop needs at least: its FLOPs over the peak, or its traffic at
//! one level of the memory over that level's bandwidth. The longest of those times binds it. Such
//! times add up over ranks, whatever hosts they have.

use rocsys_format::recording::{Array, Machine, Peaks, Roofs, WIDTHS, Work};
use serde::{Deserialize, Serialize};

/// Fewer samples give no rate.
pub const MIN_SAMPLES: u64 = 20;
/// A loop that is so much faster than a level allows must find its data nearer.
const MAX_EXCESS: f64 = 1.5;
/// From this part of its peak on, a loop is bound by compute, whatever the estimates of traffic say.
const NEAR_PEAK: f64 = 0.7;

/// The CPU time that a loop would take at each roof.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Limits {
    /// At the widths that it has.
    pub compute_ns: f64,
    /// For each cache, and then memory.
    pub levels_ns: Vec<f64>,
    pub levels_bytes: Vec<f64>,
    /// Whether hardware counters gave the bytes of memory.
    pub has_counters: bool,
}

#[derive(Clone, Serialize)]
pub struct Point {
    /// Of all threads and ranks together.
    pub flops_per_second: f64,
    /// FLOPs for each byte of loads and stores, and for each byte at the level that binds it.
    pub intensity: Option<f64>,
    pub intensity_at_roof: Option<f64>,
    /// `compute`, `L1`, `L2`, `L3` or `memory`.
    pub roof: String,
    /// How many times as fast it would be at that roof. Below 1, it is above.
    pub gain: f64,
}

pub const COMPUTE: &str = "compute";
pub const FIRST_LEVEL: &str = "L1";
pub const MEMORY: &str = "memory";

/// `count` levels end with memory.
pub fn level_name(level: usize, count: usize) -> String {
    if level + 1 == count { MEMORY.into() } else { format!("L{}", level + 1) }
}

/// The bytes of an iteration that pass each level, of `bytes` in all. So many cores run the loop.
pub fn traffic(bytes: u64, arrays: &[Array], machine: &Machine, cores: f64) -> Vec<u64> {
    let level_of = |array: &Array| {
        // Between two uses of a byte, the loop walks all arrays that are not far larger.
        let rivals = arrays.iter().filter(|it| it.bytes / 2 <= array.bytes);
        let size: f64 = rivals.map(|it| it.bytes as f64).sum();
        let room =
            machine.caches.iter().map(|it| it.bytes as f64 / cores.min(it.cores.into()).max(1.0));
        room.take_while(|&room| size > room).count()
    };
    let beyond = |level| arrays.iter().filter(move |it| level_of(it) >= level).map(|it| it.step);
    let later = (1..=machine.caches.len())
        .map(|level| beyond(level).fold(0, u64::saturating_add).min(bytes));
    [bytes].into_iter().chain(later).collect()
}

impl Limits {
    /// `levels_bytes` are those of all threads, of which `cores` run at once on the host.
    pub fn new(work: Work, levels_bytes: Vec<f64>, roofs: &Roofs, cores: f64) -> Option<Self> {
        let (one, all) = roofs.peaks.first().zip(roofs.peaks.last())?;
        // More threads than cores take turns, which the CPU time does not include.
        let cores = cores.min(all.cores.into()).max(1.0);
        let ns = |amount: f64, peaks: fn(&Peaks) -> &[f64], place: usize| {
            let [one, all] =
                [one, all].map(|it| peaks(it).get(place).copied().filter(|&it| it > 0.0));
            Some(1e9 * amount / one?.min(all? / cores))
        };
        // A vector holds twice as many numbers in single precision.
        let as_doubles = |width: usize| {
            work.double[width] as f64
                + work.single[width] as f64 / if width == 0 { 1.0 } else { 2.0 }
        };
        let compute = (0..WIDTHS).filter_map(|width| ns(as_doubles(width), |it| &it.flops, width));
        let levels = levels_bytes
            .iter()
            .enumerate()
            .map(|(level, &bytes)| ns(bytes, |it| &it.bandwidths, level));
        Some(Self {
            compute_ns: compute.sum(),
            levels_ns: levels.collect::<Option<_>>()?,
            levels_bytes,
            has_counters: false,
        })
    }

    pub fn add(&mut self, other: Self) {
        self.compute_ns += other.compute_ns;
        self.has_counters |= other.has_counters;
        for (sums, more) in
            [(&mut self.levels_ns, other.levels_ns), (&mut self.levels_bytes, other.levels_bytes)]
        {
            sums.resize(sums.len().max(more.len()), 0.0);
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        }
    }

    /// Whether a loop of this time cannot be using a level that its arrays suggest.
    pub fn are_beaten(&self, ns: f64) -> bool {
        self.compute_ns < NEAR_PEAK * ns
            && self.levels_ns.iter().skip(1).any(|&it| it > MAX_EXCESS * ns)
    }

    /// The level that takes longest, of those that a loop of this time can be using, with its time.
    pub fn slowest_level(&self, ns: f64) -> Option<(usize, f64)> {
        let levels = self.levels_ns.iter().copied().enumerate();
        levels
            .filter(|&(level, it)| level == 0 || it <= MAX_EXCESS * ns)
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

impl Point {
    /// For a loop that has taken `ns` of CPU time, and `busiest_ns` of that on one thread.
    pub fn new(
        [flops, bytes]: [u64; 2],
        limits: &Limits,
        ns: u64,
        busiest_ns: u64,
    ) -> Option<Self> {
        let (ns, flops) = (ns as f64, flops as f64);
        let is_slower =
            |it: &(usize, f64)| it.1 > limits.compute_ns && limits.compute_ns < NEAR_PEAK * ns;
        let level = limits.slowest_level(ns).filter(is_slower);
        let least_ns = Some(level.map_or(limits.compute_ns, |it| it.1)).filter(|&it| it > 0.0)?;
        let per_byte = |bytes: f64| (bytes > 0.0).then(|| flops / bytes);
        Some(Self {
            flops_per_second: 1e9 * flops / busiest_ns.max(1) as f64,
            intensity: per_byte(bytes as f64),
            intensity_at_roof: level.and_then(|it| per_byte(*limits.levels_bytes.get(it.0)?)),
            roof: level.map_or(COMPUTE.into(), |it| level_name(it.0, limits.levels_ns.len())),
            gain: ns / least_ns,
        })
    }
}

#[cfg(test)]
mod tests {
    use rocsys_format::recording::Cache;

    use super::*;

    /// The roof and the gain of a loop that takes a second on each of `cores`, with these arrays.
    fn bound(flops: u64, bytes: u64, array_bytes: u64, cores: u64) -> (String, f64) {
        let caches = [(32 << 10, 1), (1 << 20, 1), (32 << 20, 8)]
            .map(|(bytes, cores)| Cache { bytes, cores });
        let machine = Machine { vector_bits: 256, caches: caches.into() };
        let peaks = |cores: u32, memory| {
            let scaled =
                |all: &[f64]| Vec::from_iter(all.iter().map(|it| 1e9 * it * f64::from(cores)));
            let bandwidths = [scaled(&[200.0, 100.0, 50.0]), vec![memory]].concat();
            Peaks { cores, flops: scaled(&[10.0, 20.0, 40.0]), bandwidths }
        };
        let roofs = Roofs { peaks: vec![peaks(1, 20e9), peaks(8, 40e9)], ranks: 1 };
        let work = Work { loaded: bytes, double: [0, 0, flops, 0], ..Work::default() }
            * (cores * 1_000_000_000);
        let passing = traffic(8, &[Array { bytes: array_bytes, step: 8 }], &machine, cores as f64);
        let levels = passing.iter().map(|&it| work.bytes() as f64 * it as f64 / 8.0).collect();
        let limits = Limits::new(work, levels, &roofs, cores as f64);
        let ns = cores * 1_000_000_000;
        Point::new([work.flops(), work.bytes()], &limits.unwrap(), ns, ns / cores)
            .map(|it| (it.roof, it.gain))
            .unwrap()
    }

    #[test]
    fn the_roof_depends_on_where_the_arrays_fit_and_on_the_cores() {
        assert_eq!(bound(1, 10, 1 << 30, 1), ("memory".into(), 2.0));
        assert_eq!(bound(1, 5, 1 << 30, 8), ("memory".into(), 1.0));
        assert_eq!(bound(1, 10, 8 << 20, 1), ("L3".into(), 5.0));
        assert_eq!(bound(1, 4, 8 << 20, 8), ("memory".into(), 1.25));
        assert_eq!(bound(1, 10, 8 << 10, 1), ("L1".into(), 20.0));
        assert_eq!(bound(20, 10, 8 << 10, 1), ("compute".into(), 2.0));
    }

    #[test]
    fn a_loop_that_outruns_the_memory_reuses_its_data() {
        assert_eq!(bound(1, 40, 1 << 30, 1), ("L3".into(), 1.25));
        assert_eq!(bound(32, 20, 1 << 30, 1), ("compute".into(), 1.25));
    }
}
