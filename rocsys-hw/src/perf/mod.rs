//! Counting through perf, in groups that are read at one moment.

mod descriptor;
mod group;
mod page;
mod scale;

use std::{fs, io};

pub use descriptor::event_id;
pub use group::Group;
use rocsys_core::component::Unavailable;

pub const HARDWARE: u32 = 0;
pub const SOFTWARE: u32 = 1;
pub const CACHE: u32 = 3;
pub const RAW: u32 = 4;

/// An event that perf can count or sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfEvent {
    /// The `type` of its `perf_event_attr`.
    pub kind: u32,
    /// The `config` of its `perf_event_attr`.
    pub config: u64,
}

/// Events are grouped by this, since it decides how they can be read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Processor,
    /// While the thread keeps running, these stand still or keep pace with the wall clock.
    Scheduler,
    Faults,
}

impl PerfEvent {
    /// The time for which a thread runs.
    pub const CPU_CLOCK: Self = Self { kind: SOFTWARE, config: 0 };
    pub(crate) const CYCLES: Self = Self { kind: HARDWARE, config: 0 };

    fn is_software(self) -> bool {
        self.kind == SOFTWARE
    }

    /// Whether it needs the kernel counted too. Context switches and migrations would always be 0 with the kernel left out.
    pub fn happens_in_kernel(self) -> bool {
        self.is_software() && matches!(self.config, 3 | 4)
    }

    /// Whether it counts nanoseconds.
    pub fn is_clock(self) -> bool {
        self.is_software() && self.config <= 1
    }

    fn source(self) -> Source {
        match self.is_software() {
            true if self.is_clock() || self.happens_in_kernel() => Source::Scheduler,
            true => Source::Faults,
            false => Source::Processor,
        }
    }

    /// Explains why `perf_event_open` has failed for it.
    pub fn refusal(self, error: &io::Error) -> Unavailable {
        let has_pmu = ["cpu", "cpu_core"].iter().any(|name| {
            fs::exists(format!("/sys/bus/event_source/devices/{name}")).unwrap_or(false)
        });
        match error.raw_os_error().unwrap_or(0) {
            libc::EACCES | libc::EPERM | libc::ENOSYS => {
                let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
                let level = level.as_deref().map_or("unknown", str::trim);
                let most = 2 - i32::from(self.happens_in_kernel());
                Unavailable::Refused(match level.parse().is_ok_and(|level: i32| level <= most) {
                    true => format!(
                        "perf_event_open is refused, though kernel.perf_event_paranoid is {level}; \
                         have the container or the security policy allow the call"
                    ),
                    false => format!(
                        "perf_event_open is refused, as kernel.perf_event_paranoid is {level}; it must \
                         be {most} or less"
                    ),
                })
            }
            libc::EMFILE | libc::ENFILE => {
                Unavailable::Exhausted(format!("{error}; raise the limit on open files (ulimit -n)"))
            }
            _ if !has_pmu && !self.is_software() => Unavailable::Absent(
                "this machine shows no hardware counters; enable the virtual machine's PMU, or count \
                 software events such as perf::TASK-CLOCK"
                    .into(),
            ),
            libc::EBUSY => {
                Unavailable::Exhausted("its counter is in use by another program; end that one".into())
            }
            _ => Unavailable::Absent(format!(
                "this processor does not count it ({error}); `rocsys avail -H -A` lists what it does"
            )),
        }
    }

    /// Whether it can be opened for the calling thread.
    pub fn availability(self) -> Result<(), Unavailable> {
        Group::open(&[(0, self)], None).map(drop).map_err(|error| self.refusal(&error))
    }
}

pub fn too_few_counters() -> Unavailable {
    Unavailable::Exhausted("the processor has too few counters for all the events; turn PAPI_MULTIPLEXING on, or choose fewer".into())
}

/// Events in groups, each with the place of its reading.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub groups: Vec<Vec<(usize, PerfEvent)>>,
}

impl Plan {
    /// Adds an event to the first group that can be counted with it. Hardware events in different
    /// groups are multiplexed. Software events have their own, so that they are always exact.
    pub fn add(
        &mut self,
        place: usize,
        event: PerfEvent,
        may_multiplex: bool,
    ) -> Result<(), Unavailable> {
        event.availability()?;
        let is_kin = |group: &&mut Vec<(usize, PerfEvent)>| group[0].1.source() == event.source();
        for group in self.groups.iter_mut().filter(is_kin) {
            group.push((place, event));
            if Group::open(group, None).is_ok_and(|mut opened| opened.gets_counted()) {
                return Ok(());
            }
            group.pop();
            if !may_multiplex {
                return Err(too_few_counters());
            }
        }
        self.groups.push(vec![(place, event)]);
        Ok(())
    }
}
