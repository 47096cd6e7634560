//! What the settings let into the recording: categories, windows of time, and selected regions.

use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;
use rocsys_abi::Category;
use rocsys_config::{Settings, WindowClock, Windows};

use super::selection::Selection;

/// The kernel brings the CPU time of a running thread up to date only at its ticks.
const MIN_SAMPLE_NS: u64 = 10_000_000;

/// Turns the time of an event into the time of the windows, along a straight line.
#[derive(Clone, Copy)]
struct Line {
    time_ns: u64,
    position_ns: u64,
    slope: f64,
}

pub struct Policy {
    /// A bit for each category that is recorded.
    categories: u64,
    windows: Option<Windows>,
    pub selection: Option<Selection>,
    line: Line,
    /// The program's CPU clock if the windows are on it, and its reading at the start.
    cpu_clock: Option<(ClockId, u64)>,
}

fn read(clock: ClockId) -> Option<u64> {
    clock.now().ok().map(|time| Duration::from(time).as_nanos() as u64)
}

impl Policy {
    pub fn new(settings: &Settings) -> Result<Self, rocsys_config::Error> {
        let recorded = Category::all().filter(|&category| settings.records(category));
        Ok(Self {
            categories: recorded.map(|category| 1 << category.number()).sum(),
            windows: Windows::of(settings)?,
            selection: (!settings.tracing.selected_regions.trim().is_empty())
                .then(Selection::default),
            line: Line { time_ns: 0, position_ns: 0, slope: 1.0 },
            cpu_clock: None,
        })
    }

    pub fn start(&mut self, pid: u32, start_ns: u64) {
        self.line.time_ns = start_ns;
        if self.windows.as_ref().is_some_and(|windows| windows.clock() == WindowClock::CpuTime) {
            let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).ok();
            self.cpu_clock = clock.and_then(|clock| Some((clock, read(clock)?)));
        }
    }

    /// Events carry no CPU time, so it is taken to have grown evenly since the last look.
    pub fn update(&mut self, now_ns: u64) {
        if let Some((clock, origin_ns)) = self.cpu_clock
            && let elapsed_ns @ MIN_SAMPLE_NS.. = now_ns - self.line.time_ns
            && let Some(position_ns) = read(clock).and_then(|cpu_ns| cpu_ns.checked_sub(origin_ns))
        {
            let slope =
                position_ns.saturating_sub(self.line.position_ns) as f64 / elapsed_ns as f64;
            self.line = Line { time_ns: now_ns, position_ns, slope };
        }
    }

    #[inline]
    pub fn records(&self, category: Category) -> bool {
        self.categories & 1 << category.number() != 0
    }

    /// Whether a call of this category that begins at this time is recorded.
    #[inline]
    pub fn admits(&self, category: Category, time_ns: u64) -> bool {
        let Line { time_ns: anchor_ns, position_ns, slope } = self.line;
        let position = || {
            position_ns.saturating_add_signed(
                (time_ns.wrapping_sub(anchor_ns) as i64 as f64 * slope) as i64,
            )
        };
        self.records(category)
            && self.windows.as_ref().is_none_or(|windows| windows.contain(position()))
            && self.selection.as_ref().is_none_or(|it| it.contains(time_ns))
    }

    #[inline]
    pub fn admits_all_functions(&self) -> bool {
        self.windows.is_none() && self.selection.is_none() && self.records(Category::HOST)
    }
}
