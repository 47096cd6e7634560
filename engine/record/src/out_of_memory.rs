//! Tells whether the kernel has ended a process for lack of memory. The process itself gets only `SIGKILL`.

use std::path::{Path, PathBuf};

use rocsys_format::recording::OutOfMemory;

use crate::procfs;

const GROUPS: &str = "/sys/fs/cgroup";
/// The first version of control groups has a number near the largest for no limit.
const NO_LIMIT: u64 = 1 << 60;

pub struct KillCounter {
    /// The file that counts the kills, and its count at the start.
    path: PathBuf,
    before: u64,
    /// The control group and those above it, with the name of their file for the limit.
    group: Option<(PathBuf, &'static str)>,
}

fn kills(path: &Path) -> Option<u64> {
    procfs::text(path)?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

impl KillCounter {
    /// For a program that has yet to start. The nearest control group with a count has its kills. Without
    /// one, those of the whole host must do.
    pub fn of(pid: u32) -> Option<Self> {
        let listing = procfs::text(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        let of_line = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let (root, counter, limit) = match controllers {
                "" => (PathBuf::from(GROUPS), "memory.events", "memory.max"),
                "memory" => (
                    Path::new(GROUPS).join("memory"),
                    "memory.oom_control",
                    "memory.limit_in_bytes",
                ),
                _ => return None,
            };
            Path::new(path.trim_start_matches('/')).ancestors().map(|it| root.join(it)).find_map(
                |group| {
                    let path = group.join(counter);
                    Some(Self { before: kills(&path)?, path, group: Some((group, limit)) })
                },
            )
        };
        listing.lines().find_map(of_line).or_else(|| {
            let path = PathBuf::from("/proc/vmstat");
            Some(Self { before: kills(&path)?, path, group: None })
        })
    }

    /// For a program that `SIGKILL` has ended.
    pub fn cause(&self) -> Option<OutOfMemory> {
        let limits = self.group.iter().flat_map(|(group, name)| {
            group.ancestors().take_while(|it| it.starts_with(GROUPS)).map(move |it| it.join(name))
        });
        let limits = limits.filter_map(|path| procfs::text(path)?.trim().parse().ok());
        let limit_bytes = limits.filter(|&bytes| bytes < NO_LIMIT).min();
        (kills(&self.path)? > self.before).then_some(OutOfMemory { limit_bytes })
    }
}
