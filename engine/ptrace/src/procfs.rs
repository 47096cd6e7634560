//! What `/proc` says about a process and its threads.

use std::fs;
use std::path::PathBuf;

use nix::unistd::Pid;

/// A `status` file.
pub struct Status(String);

impl Status {
    pub fn of(thread: Pid) -> Option<Self> {
        Self::read(&format!("/proc/{thread}/status"))
    }

    pub fn own() -> Option<Self> {
        Self::read("/proc/thread-self/status")
    }

    fn read(path: &str) -> Option<Self> {
        // The name of a thread may be any bytes.
        Some(Self(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned()))
    }

    /// The value of a field, or nothing if this kernel lacks it.
    pub fn text(&self, field: &str) -> &str {
        let mut lines = self.0.lines();
        lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or("").trim()
    }

    pub fn numbers(&self, field: &str) -> impl Iterator<Item = u32> {
        self.text(field).split_whitespace().filter_map(|number| number.parse().ok())
    }

    pub fn number(&self, field: &str) -> u32 {
        self.numbers(field).next().unwrap_or(0)
    }

    pub fn state(&self) -> char {
        self.text("State").chars().next().unwrap_or('X')
    }

    /// A thread of the kernel has none, and nor has one that is ending.
    pub fn has_memory(&self) -> bool {
        !self.text("VmSize").is_empty()
    }
}

pub fn has_ended(thread: Pid) -> bool {
    Status::of(thread).is_none_or(|status| matches!(status.state(), 'Z' | 'X'))
}

/// Whether the thread sleeps in a way that no signal ends.
pub fn is_uninterruptible(thread: Pid) -> bool {
    Status::of(thread).is_some_and(|status| status.state() == 'D')
}

/// The main thread first. There are none once the process is gone.
pub fn threads(pid: Pid) -> Vec<Pid> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .map(Pid::from_raw)
        .collect()
}

/// A thread that can speak for the process, whose own files are empty once its main thread ends.
pub fn live_thread(pid: Pid) -> Option<Pid> {
    let is_live = |&thread: &Pid| Status::of(thread).is_some_and(|status| status.has_memory());
    Some(pid).filter(is_live).or_else(|| threads(pid).into_iter().find(is_live))
}

pub fn path(thread: Pid, file: &str) -> PathBuf {
    format!("/proc/{thread}/{file}").into()
}

/// How large the main thread's stack may grow.
pub fn stack_limit(thread: Pid) -> Option<u64> {
    let limits = fs::read_to_string(path(thread, "limits")).ok()?;
    let line = limits.lines().find_map(|line| line.strip_prefix("Max stack size"))?;
    Some(line.split_whitespace().next()?.parse().unwrap_or(u64::MAX))
}

/// As users and errors have it.
pub fn id(pid: Pid) -> u32 {
    pid.as_raw() as u32
}
