//! An event as the kernel takes it, and why it may refuse one.

use std::fmt::{self, Display, Formatter};
use std::{fs, io};

use perf_event::Builder;
use rocsys_core::component::Unavailable;

pub const HARDWARE: u32 = 0;
pub const SOFTWARE: u32 = 1;
pub const CACHE: u32 = 3;
pub const RAW: u32 = 4;

/// Where an event counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    User,
    Kernel,
    Both,
    /// Its PMU cannot tell modes apart, and refuses to be asked to.
    Any,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::User, Self::Kernel, Self::Both, Self::Any];

    pub fn of(has_user: bool, has_kernel: bool) -> Self {
        match (has_user, has_kernel) {
            (true, true) => Self::Both,
            (false, true) => Self::Kernel,
            (_, false) => Self::User,
        }
    }
}

/// An event that perf can count or sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfEvent {
    /// The `type` of its `perf_event_attr`.
    pub kind: u32,
    /// The `config` of its `perf_event_attr`.
    pub config: u64,
    /// Its `config1` and `config2`.
    pub(crate) more: [u64; 2],
    pub(crate) mode: Mode,
    /// Whether it is counted only in a group that [`PerfEvent::SLOTS`] leads.
    pub(crate) needs_slots: bool,
}

/// Events are grouped by this, since it decides how they can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Processor,
    /// While the thread keeps running, these stand still or keep pace with the wall clock.
    Scheduler,
    /// Only a system call reads these.
    Kernel,
}

impl PerfEvent {
    /// The time for which a thread runs.
    pub const CPU_CLOCK: Self = Self::new(SOFTWARE, 0);
    pub(crate) const CYCLES: Self = Self::new(HARDWARE, 0);
    pub(crate) const SLOTS: Self = Self::new(RAW, 0x400);

    pub(crate) const fn new(kind: u32, config: u64) -> Self {
        Self { kind, config, more: [0; 2], mode: Mode::User, needs_slots: false }
    }

    fn is_software(self) -> bool {
        self.kind == SOFTWARE
    }

    /// Context switches and migrations would always be 0 with the kernel left out.
    fn is_of_scheduler(self) -> bool {
        self.is_software() && matches!(self.config, 3 | 4)
    }

    /// Whether it needs the kernel counted too.
    pub fn happens_in_kernel(self) -> bool {
        self.mode != Mode::User || self.is_of_scheduler()
    }

    /// Whether it counts nanoseconds.
    pub fn is_clock(self) -> bool {
        self.is_software() && self.config <= 1
    }

    /// Whether it takes one of the processor's counters.
    pub fn is_hardware(self) -> bool {
        self.source() == Source::Processor
    }

    /// Whether it can cause samples.
    pub fn can_be_sampled(self) -> bool {
        !self.needs_slots && self.mode != Mode::Any
    }

    pub(crate) fn source(self) -> Source {
        match self.is_software() {
            true if self.is_clock() || self.is_of_scheduler() => Source::Scheduler,
            false if self.mode != Mode::Any => Source::Processor,
            _ => Source::Kernel,
        }
    }

    /// This event on the cores whose PMU has this type. `None` if it is one of other cores.
    pub fn on_cores(self, kind: u32) -> Option<Self> {
        match self.kind {
            HARDWARE | CACHE => Some(Self { config: self.config | u64::from(kind) << 32, ..self }),
            own => (own == kind || !self.is_hardware()).then_some(self),
        }
    }

    /// Makes it the builder's event.
    #[doc(hidden)]
    pub fn configure(self, builder: &mut Builder<'_>) {
        let attributes = builder.attrs_mut();
        (attributes.type_, attributes.config) = (self.kind, self.config);
        [attributes.config1, attributes.config2] = self.more;
        builder
            .exclude_user(self.mode == Mode::Kernel)
            .exclude_kernel(!self.happens_in_kernel())
            .exclude_hv(self.mode != Mode::Any);
    }

    /// Explains why `perf_event_open` has failed for it.
    pub fn refusal(self, error: &io::Error) -> Unavailable {
        self.refusal_up_to(2 - i32::from(self.happens_in_kernel()), error)
    }

    /// `most` is the highest `perf_event_paranoid` that allows what was tried.
    pub(crate) fn refusal_up_to(self, most: i32, error: &io::Error) -> Unavailable {
        let has_pmu = || {
            let mut all =
                fs::read_dir("/sys/bus/event_source/devices").into_iter().flatten().flatten();
            all.any(|it| it.file_name() == "cpu" || it.path().join("cpus").exists())
        };
        match error.raw_os_error().unwrap_or(0) {
            libc::EACCES | libc::EPERM | libc::ENOSYS => {
                let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
                let level = level.as_deref().map_or("unknown", str::trim);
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
            _ if self.is_hardware() && !has_pmu() => Unavailable::Absent(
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
}

/// As in `type=4 config=0x40c7`.
impl Display for PerfEvent {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "type={} config={:#x}", self.kind, self.config)?;
        let mut more = (1..).zip(self.more).filter(|it| it.1 != 0);
        more.try_for_each(|(number, value)| write!(formatter, " config{number}={value:#x}"))
    }
}
