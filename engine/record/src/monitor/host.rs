//! What `/proc` and `/sys` tell of processes and CPUs.

use std::collections::BTreeSet;
use std::sync::PoisonError;

use nix::sched::sched_getaffinity;
use nix::unistd::Pid;
use rocsys_config::{Ids, Settings};
use rocsys_format::recording::{Metric, Series};
use rustc_hash::FxHashMap;

use super::{Log, Probe};
use crate::procfs::{self, Stat, online_cpus, status_field};
use crate::sample::Living;
use crate::sys;

/// More tracks of frequencies than this would bury the rest, unless they are asked for.
const MAX_UNASKED_CPUS: usize = 16;

/// The kernel keeps them by thread.
#[derive(Default)]
struct Switches {
    by_thread: FxHashMap<u32, u64>,
    total: u64,
}

pub struct Processes {
    main: u32,
    living: Option<Living>,
    switches: FxHashMap<u32, Switches>,
}

impl Processes {
    pub fn new(main: u32, living: Option<Living>) -> Self {
        Self { main, living, switches: FxHashMap::default() }
    }

    fn count_switches(&mut self, pid: u32, status: &str) -> u64 {
        let of = |status: &str| {
            let count = |name| status_field(status, name);
            Some(count("voluntary_ctxt_switches")? + count("nonvoluntary_ctxt_switches")?)
        };
        let has_others = status_field(status, "Threads") != Some(1);
        let others = has_others.then(|| procfs::threads(pid)).into_iter().flatten();
        let others = others
            .filter(|&tid| tid != pid)
            .filter_map(|tid| Some((tid, of(&procfs::thread_file(pid, tid, "status")?)?)));
        let now: FxHashMap<_, _> =
            of(status).map(|count| (pid, count)).into_iter().chain(others).collect();
        let Switches { by_thread, total } = self.switches.entry(pid).or_default();
        for (tid, count) in &now {
            *total += count.saturating_sub(by_thread.get(tid).copied().unwrap_or(0));
        }
        *by_thread = now;
        *total
    }

    fn poll_one(&mut self, pid: u32, log: &Log) -> Option<()> {
        let (stat, status) = (
            Stat::read(format!("/proc/{pid}/stat"))?,
            procfs::text(format!("/proc/{pid}/status"))?,
        );
        // A process that has ended has no memory, but the rest is still there.
        let bytes = |name| status_field(&status, name).map(|kibibytes| (kibibytes << 10) as f64);
        let readings = [
            (Metric::ResidentBytes, bytes("VmRSS")),
            (Metric::VirtualBytes, bytes("VmSize")),
            (Metric::PeakResidentBytes, bytes("VmHWM")),
            (Metric::ContextSwitches, Some(self.count_switches(pid, &status) as f64)),
            (Metric::PageFaults, Some(stat.faults as f64)),
            (Metric::UserSeconds, Some(stat.user_ns as f64 / 1e9)),
            (Metric::KernelSeconds, Some(stat.kernel_ns as f64 / 1e9)),
        ];
        let time_ns = sys::monotonic_ns();
        for (metric, value) in readings {
            value.inspect(|&value| log.add((metric, pid), time_ns, value, Series::default));
        }
        Some(())
    }
}

impl Probe for Processes {
    fn poll(&mut self, log: &Log) {
        let living = self.living.as_ref();
        let mut pids: BTreeSet<_> = living
            .map(|it| it.lock().unwrap_or_else(PoisonError::into_inner).clone())
            .unwrap_or_default();
        pids.insert(self.main);
        self.switches.retain(|pid, _| pids.contains(pid));
        pids.into_iter().for_each(|pid| _ = self.poll_one(pid, log));
    }
}

pub struct Frequencies {
    cpus: Vec<u32>,
    has_driver: bool,
}

fn from_driver(cpu: u32) -> Option<f64> {
    let text = procfs::text(format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq"))?;
    text.trim().parse().ok().map(|kilohertz: f64| kilohertz / 1e3)
}

fn from_cpuinfo() -> Vec<(u32, f64)> {
    let processor = |section: &str| {
        let field = |name| {
            let mut lines = section.lines().filter_map(|line| line.split_once(':'));
            lines.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
        };
        Some((field("processor")?.parse().ok()?, field("cpu MHz")?.parse().ok()?))
    };
    procfs::text("/proc/cpuinfo").unwrap_or_default().split("\n\n").filter_map(processor).collect()
}

impl Frequencies {
    fn cpus(settings: &Settings, warnings: &mut Vec<String>) -> Vec<u32> {
        let (mut cpus, wanted) = (online_cpus(), &settings.polling.cpus);
        if let Some(cpu) = wanted.listed().find(|cpu| !cpus.contains(cpu)) {
            let last = cpus.last().copied().unwrap_or(0);
            warnings.push(format!("SAMPLING_CPUS names CPU {cpu}, which is not online here; leaving out all but 0 to {last}"));
        }
        cpus.retain(|&cpu| wanted.contains(cpu));
        if let (Ids::Default, Ok(allowed)) = (wanted, sched_getaffinity(Pid::from_raw(0))) {
            cpus.retain(|&cpu| allowed.is_set(cpu as usize) == Ok(true));
        }
        if *wanted == Ids::Default && cpus.len() > MAX_UNASKED_CPUS { Vec::new() } else { cpus }
    }

    pub fn open(settings: &Settings, warnings: &mut Vec<String>) -> Option<Self> {
        let cpus = Self::cpus(settings, warnings);
        let first = *cpus.first()?;
        let has_driver = from_driver(first).is_some();
        if settings.polling.cpus != Ids::Default && !has_driver && from_cpuinfo().is_empty() {
            warnings.push("leaving out CPU frequencies: this kernel does not tell them".into());
        }
        Some(Self { cpus, has_driver })
    }
}

impl Probe for Frequencies {
    /// Some kernels interrupt every CPU to answer.
    fn period_ns(&self, general_ns: u64, is_chosen: bool) -> u64 {
        if is_chosen { general_ns } else { general_ns.max(100_000_000) }
    }

    fn poll(&mut self, log: &Log) {
        let readings = match self.has_driver {
            true => self.cpus.iter().filter_map(|&cpu| Some((cpu, from_driver(cpu)?))).collect(),
            false => from_cpuinfo(),
        };
        let time_ns = sys::monotonic_ns();
        for (cpu, megahertz) in readings.into_iter().filter(|(cpu, _)| self.cpus.contains(cpu)) {
            log.add((Metric::CpuMegahertz, cpu), time_ns, megahertz, Series::default);
        }
    }
}
