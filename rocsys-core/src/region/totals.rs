//! The totals of each call path. One thread writes them without a lock, and any may read them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rocsys_profile::Statistics;
use rocsys_profile::table::Cell;

struct SharedStatistics([AtomicU64; Statistics::WORDS]);

impl SharedStatistics {
    fn new() -> Self {
        Self(Statistics::default().to_words().map(AtomicU64::new))
    }

    #[inline]
    fn get(&self) -> Statistics {
        Statistics::from_words(std::array::from_fn(|index| self.0[index].load(Relaxed)))
    }

    #[inline(always)]
    fn update(&self, change: impl FnOnce(&mut Statistics)) {
        let mut statistics = self.get();
        change(&mut statistics);
        self.0
            .iter()
            .zip(statistics.to_words())
            .for_each(|(word, value)| word.store(value, Relaxed));
    }
}

/// A call path of one thread.
pub struct Path {
    pub label: Arc<str>,
    /// Its parent's place among the thread's paths.
    pub parent: Option<usize>,
    /// Odd while the cells are being changed.
    version: AtomicU64,
    /// The value of [`RESETS`] when its first call was added.
    resets: AtomicU64,
    /// Inclusive and exclusive, in ticks.
    time: [SharedStatistics; 2],
    /// Inclusive and exclusive, for each column of the other components.
    columns: Box<[[SharedStatistics; 2]]>,
}

impl Path {
    pub fn new(label: &str, parent: Option<usize>, columns: usize) -> Self {
        let cell = || [SharedStatistics::new(), SharedStatistics::new()];
        let columns = std::iter::repeat_with(cell).take(columns).collect();
        Self {
            label: label.into(),
            parent,
            version: AtomicU64::new(0),
            resets: AtomicU64::new(0),
            time: cell(),
            columns,
        }
    }

    /// Adds a call, and whatever `add_columns` adds of it.
    #[inline(always)]
    pub fn add(&self, inclusive: u64, exclusive: u64, add_columns: impl FnOnce(&Self)) {
        let version = self.version.load(Relaxed);
        self.version.store(version + 1, Relaxed);
        fence(Release);
        if self.is_stale() {
            self.clear();
        }
        self.time[0].update(|statistics| statistics.add(inclusive as i64 as f64));
        self.time[1].update(|statistics| statistics.add(exclusive as i64 as f64));
        add_columns(self);
        self.version.store(version + 2, Release);
    }

    #[inline(always)]
    fn is_stale(&self) -> bool {
        self.resets.load(Relaxed) != RESETS.load(Relaxed)
    }

    /// Only its thread may write, so a reset takes effect at that thread's next call.
    #[cold]
    fn clear(&self) {
        self.resets.store(RESETS.load(Relaxed), Relaxed);
        for statistics in self.time.iter().chain(self.columns.iter().flatten()) {
            statistics.update(|it| *it = Statistics::default());
        }
    }

    /// For use within [`Path::add`].
    pub fn add_to_column(&self, column: usize, call: &Cell) {
        self.columns[column][0].update(|statistics| statistics.merge(&call.inclusive));
        self.columns[column][1].update(|statistics| statistics.merge(&call.exclusive));
    }

    /// The time, then the columns.
    pub fn cells(&self) -> Vec<Cell> {
        // In the child of a `fork`, the writer may be gone with the version odd.
        const ATTEMPTS: usize = 10_000;
        let read = |[inclusive, exclusive]: &[SharedStatistics; 2]| {
            let mut cell = Cell::default();
            (cell.inclusive, cell.exclusive) = (inclusive.get(), exclusive.get());
            cell
        };
        let mut cells = Vec::new();
        for _ in 0..ATTEMPTS {
            let version = self.version.load(Acquire);
            cells.clear();
            cells.extend(std::iter::once(&self.time).chain(&self.columns).map(read));
            if self.is_stale() {
                cells.fill(Cell::default());
            }
            fence(Acquire);
            if version.is_multiple_of(2) && version == self.version.load(Relaxed) {
                break;
            }
            std::thread::yield_now();
        }
        cells
    }
}

/// How often the totals have been reset.
pub static RESETS: AtomicU64 = AtomicU64::new(0);

/// The paths of one thread, parents first.
pub type Paths = Mutex<Vec<Arc<Path>>>;

/// The threads that have ever begun a region, in that order.
pub static THREADS: Mutex<Vec<Arc<Paths>>> = Mutex::new(Vec::new());

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
