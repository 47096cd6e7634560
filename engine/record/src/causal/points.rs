//! Names the progress points, and decides which of them count.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Acquire;

use rocsys_abi::Category;
use rocsys_abi::causal::{Points, Reading};
use rocsys_abi::event::{Kind, Tag};
use rocsys_abi::names::Names;
use rocsys_causal::Progress;
use rocsys_sort::DynSort;
use rustc_hash::FxHashSet;

use crate::Instrumentation;

/// The most that an experiment stores.
const MAX_STORED: usize = 16;
/// The regions whose ends stand in for points that the user has not given.
const REGIONS: [Category; 9] = [
    Category::HOST,
    Category::KOKKOS,
    Category::OMPT,
    Category::RCCL,
    Category::HIP,
    Category::HSA,
    Category::ROCTX,
    Category::CUDA,
    Category::NVTX,
];

/// The better come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Throughput,
    Latency,
    RegionEnd,
}

struct Point {
    key: u32,
    name: String,
    class: Class,
}

/// Of the points, in the order in which they were found.
pub type Readings = Vec<Reading>;

#[derive(Default)]
pub struct Watched {
    points: Vec<Point>,
    seen: FxHashSet<u32>,
}

fn describe(key: u32, names: Names<'_>, functions: &Instrumentation) -> Option<Point> {
    let (kind, id) = (Tag(key).kind()?, Tag(key).payload());
    if kind == Kind::Enter {
        let name = functions.label(id)?;
        return Some(Point {
            key,
            name,
            class: if functions.selects() { Class::Throughput } else { Class::RegionEnd },
        });
    }
    let (category, name) = names.read(id)?;
    let class = match (kind, Category::from_number(category)?) {
        (Kind::Note, Category::CAUSAL) => Class::Throughput,
        (Kind::Pop, Category::USER) => Class::Latency,
        (Kind::Pop, category) if REGIONS.contains(&category) => Class::RegionEnd,
        _ => return None,
    };
    Some(Point { key, name: String::from_utf8_lossy(&name).into_owned(), class })
}

fn visits(from: &Readings, to: &Readings, place: usize) -> u64 {
    let departures = |readings: &Readings| readings.get(place).map_or(0, |it| it.departures);
    departures(to).saturating_sub(departures(from))
}

impl Watched {
    pub fn read(
        &mut self,
        points: &Points,
        names: Names<'_>,
        functions: &Instrumentation,
    ) -> Readings {
        if points.used.load(Acquire) > self.seen.len() as u64 {
            let new = points.keys().filter(|&key| self.seen.insert(key));
            self.points.extend(new.filter_map(|key| describe(key, names, functions)));
        }
        self.points
            .iter()
            .map(|it| points.find(it.key).map(|point| point.read()).unwrap_or_default())
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    /// Its name, and whether it is a latency point.
    pub fn identity(&self, place: usize) -> (&str, bool) {
        (&self.points[place].name, self.points[place].class == Class::Latency)
    }

    /// Those that count and were visited in between, the best and busiest first.
    pub fn visited(&self, from: &Readings, to: &Readings) -> Vec<usize> {
        let has_own = self.points.iter().any(|it| it.class != Class::RegionEnd);
        let counts = |&place: &usize| {
            visits(from, to, place) > 0
                && !(has_own && self.points[place].class == Class::RegionEnd)
        };
        let mut places = Vec::from_iter((0..self.points.len()).filter(counts));
        places
            .dyn_sort_by_key(|&place| (self.points[place].class, Reverse(visits(from, to, place))));
        places
    }

    /// Those whose last visit at `start` came after `settled`, and so within the experiment.
    pub fn progress(&self, lead: usize, [settled, start, end]: [&Readings; 3]) -> Vec<Progress> {
        let others = self
            .visited(start, end)
            .into_iter()
            .filter(|&it| it != lead && visits(settled, start, it) > 0);
        let progress = |place: usize| {
            let (Point { name, class, .. }, from, to) =
                (&self.points[place], start[place], end[place]);
            let point = Progress {
                hash: crc32fast::hash(name.as_bytes()).into(),
                name: name.clone(),
                ..Progress::default()
            };
            let departure = visits(start, end, place) as i64;
            match class {
                Class::Latency => Progress {
                    arrival: to.arrivals.wrapping_sub(from.arrivals) as i64,
                    departure,
                    time: Some(to.busy_ns_since(&from)),
                    ..point
                },
                _ => Progress {
                    delta: departure,
                    time: Some(to.last_ns.saturating_sub(from.last_ns)),
                    ..point
                },
            }
        };
        [lead].into_iter().chain(others).take(MAX_STORED).map(progress).collect()
    }
}
