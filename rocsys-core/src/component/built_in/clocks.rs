//! Clocks, and the utilisations that compare one with the wall clock.

use std::io;
use std::time::{Duration, SystemTime};

use libc::{CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_PROCESS_CPUTIME_ID, CLOCK_REALTIME};

use super::thread_clock::ThreadClock;
use crate::component::Category::Timing;
use crate::component::Quantity::{AtStart, Calls, Ratio};
use crate::component::{Reader, Rules, Source, Unavailable, reader};
use crate::sys::{Usage, clock_ns};

type Opened = Result<Box<dyn Reader>, Unavailable>;

fn one(mut clock: impl FnMut() -> io::Result<u64> + 'static) -> Opened {
    Ok(reader(move || Ok([clock()?])))
}

fn over_wall_clock(mut clock: impl FnMut() -> io::Result<u64> + 'static) -> Opened {
    Ok(reader(move || Ok([clock()?, clock_ns(CLOCK_MONOTONIC)?])))
}

fn user_and_system_ns() -> io::Result<u64> {
    Usage::of_process().map(|usage| usage.user_ns + usage.system_ns)
}

super::components! {
    /// Elapsed wall-clock time
    WallClock -> Duration: ("wall_clock", Nanoseconds)
        .aliases(&["real_clock", "virtual_clock"]).categories(&[Timing]).source(Source::Clock)
        => one(|| clock_ns(CLOCK_MONOTONIC));
    /// Elapsed time on CLOCK_MONOTONIC
    MonotonicClock -> Duration: ("monotonic_clock", Nanoseconds).categories(&[Timing])
        => one(|| clock_ns(CLOCK_MONOTONIC));
    /// Elapsed time on CLOCK_MONOTONIC_RAW, which NTP does not adjust
    MonotonicRawClock -> Duration: ("monotonic_raw_clock", Nanoseconds).categories(&[Timing])
        => one(|| clock_ns(CLOCK_MONOTONIC_RAW));

    /// CPU time of the calling thread
    ThreadCpuClock -> Duration: ("thread_cpu_clock", Nanoseconds)
        .aliases(&["cpu_thread_clock"]).categories(&[Timing])
        => { let mut clock = ThreadClock::new(); one(move || Ok(clock.read()?[0])) };
    /// CPU time of the calling thread, over elapsed time
    ThreadCpuUtil -> f64: ("thread_cpu_util", Percent).quantity(Ratio(0, 1)).categories(&[Timing])
        .aliases(&["cpu_thread_util", "thread_cpu_utilization", "cpu_thread_utilization"])
        => { let mut clock = ThreadClock::new(); Ok(reader(move || clock.read())) };
    /// Time of the calling thread in user mode
    UserModeTime -> Duration: ("user_mode_time", Nanoseconds).categories(&[Timing])
        => one(|| Ok(Usage::of_thread()?.user_ns));
    /// Time of the calling thread in the kernel
    KernelModeTime -> Duration: ("kernel_mode_time", Nanoseconds).categories(&[Timing])
        => one(|| Ok(Usage::of_thread()?.system_ns));

    /// CPU time of the whole process
    ProcessCpuClock -> Duration: ("process_cpu_clock", Nanoseconds)
        .aliases(&["cpu_process_clock"]).categories(&[Timing]).shared()
        => one(|| clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    /// CPU time of the whole process, over elapsed time
    ProcessCpuUtil -> f64: ("process_cpu_util", Percent).quantity(Ratio(0, 1)).categories(&[Timing])
        .aliases(&["cpu_process_util", "process_cpu_utilization", "cpu_process_utilization"]).shared()
        => over_wall_clock(|| clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    /// User and system time of the whole process
    CpuClock -> Duration: ("cpu_clock", Nanoseconds).categories(&[Timing]).shared()
        => one(user_and_system_ns);
    /// User and system time of the whole process, over elapsed time
    CpuUtil -> f64: ("cpu_util", Percent).quantity(Ratio(0, 1))
        .aliases(&["cpu_utilization"]).categories(&[Timing]).shared()
        => over_wall_clock(user_and_system_ns);
    /// Time of the whole process in user mode
    UserClock -> Duration: ("user_clock", Nanoseconds).categories(&[Timing]).shared()
        => one(|| Ok(Usage::of_process()?.user_ns));
    /// Time of the whole process in the kernel
    SystemClock -> Duration: ("system_clock", Nanoseconds)
        .aliases(&["sys_clock"]).categories(&[Timing]).shared()
        => one(|| Ok(Usage::of_process()?.system_ns));

    /// Time of day at the start of a region
    Timestamp -> SystemTime: ("timestamp", Date).quantity(AtStart(0))
        .categories(&[Timing]).rules(Rules::EXTREMES)
        => one(|| clock_ns(CLOCK_REALTIME));
    /// Number of entries
    TripCount -> u64: ("trip_count", Count).quantity(Calls).rules(Rules::SUM)
        => Ok(reader(|| Ok([])));
}
