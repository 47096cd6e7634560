//! The files in which the kernel describes processes and threads.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use rocsys_config::Ids;

/// The times in `stat` count hundredths of a second on every x86 kernel.
const TICK_NS: u64 = 10_000_000;

pub fn text(path: impl AsRef<Path>) -> Option<String> {
    // These files claim to be empty, so `fs::read` would ask for their size and take small pieces.
    let mut bytes = Vec::with_capacity(4096);
    File::open(path).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// A file of a thread, as text.
pub fn thread_file(pid: u32, tid: u32, name: &str) -> Option<String> {
    text(format!("/proc/{pid}/task/{tid}/{name}"))
}

/// The ids of a process's threads, the oldest first.
pub fn threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Whether all threads of a process have ended. Its main thread is a zombie even if others go on.
pub fn has_ended(pid: u32) -> bool {
    Stat::read(format!("/proc/{pid}/stat")).is_none_or(|stat| stat.has_ended())
        && threads(pid).len() <= 1
}

/// The words of a process's command. There are none once it has ended.
pub fn command(pid: u32) -> Vec<String> {
    let text = text(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    text.split_terminator('\0').map(str::to_owned).collect()
}

/// The end of the main thread's stack, or 0.
pub fn stack_top(pid: u32) -> u64 {
    let end = |maps: String| {
        let (_, rest) = maps.lines().rfind(|line| line.ends_with(" [stack]"))?.split_once('-')?;
        u64::from_str_radix(rest.split(' ').next()?, 16).ok()
    };
    text(format!("/proc/{pid}/maps")).and_then(end).unwrap_or(0)
}

/// The `stat` of a process or of a thread.
pub struct Stat {
    pub name: String,
    state: char,
    pub parent: u32,
    pub group: u32,
    pub has_terminal: bool,
    pub faults: u64,
    /// Those of the children that it has waited for.
    pub childrens_faults: u64,
    pub user_ns: u64,
    pub kernel_ns: u64,
    pub childrens_cpu_ns: u64,
}

impl Stat {
    pub fn read(path: impl AsRef<Path>) -> Option<Self> {
        let text = text(path)?;
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().take(15).collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            name: name.into(),
            state: fields.first()?.chars().next()?,
            parent: number(1)? as u32,
            group: number(2).unwrap_or(0) as u32,
            has_terminal: number(4) != Some(0),
            faults: number(7)? + number(9)?,
            childrens_faults: number(8)?,
            user_ns: number(11)? * TICK_NS,
            kernel_ns: number(12)? * TICK_NS,
            childrens_cpu_ns: (number(13)? + number(14)?) * TICK_NS,
        })
    }

    pub fn can_run(&self) -> bool {
        self.state == 'R'
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }
}

/// The number after `name:` in a `status`.
pub fn status_field(status: &str, name: &str) -> Option<u64> {
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

/// How far this process's `CLOCK_MONOTONIC` is ahead of the kernel's, in a time namespace.
pub fn clock_offset_ns() -> i64 {
    let offset = |text: String| {
        let mut fields =
            text.lines().find_map(|line| line.strip_prefix("monotonic"))?.split_whitespace();
        let mut next = || fields.next()?.parse::<i64>().ok();
        Some(next()?.saturating_mul(1_000_000_000).saturating_add(next()?))
    };
    text("/proc/self/timens_offsets").and_then(offset).unwrap_or(0)
}

/// The processes that a thread has started, and that have not been waited for.
pub fn children(pid: u32, tid: u32) -> Vec<u32> {
    let listed = thread_file(pid, tid, "children").unwrap_or_default();
    listed.split_whitespace().filter_map(|it| it.parse().ok()).collect()
}

/// Whether a process has mapped a device through which GPUs are given work.
pub fn uses_gpu(pid: u32) -> bool {
    let maps = text(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.contains(" /dev/kfd") || maps.contains(" /dev/nvidia-uvm")
}

/// The numbers of the CPUs that can run programs.
pub fn online_cpus() -> Vec<u32> {
    let listed = fs::read_to_string("/sys/devices/system/cpu/online").ok();
    let count = || nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_CONF).ok().flatten();
    match listed.as_deref().and_then(Ids::from_text) {
        Some(ids) => ids.listed().collect(),
        None => (0..count().unwrap_or(1) as u32).collect(),
    }
}
