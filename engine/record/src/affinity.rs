//! The CPUs on which threads may run.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use rocsys_config::Ids;

/// The CPUs on which a thread may run, or the calling one for 0. `None` if it is gone.
pub fn allowed_cpus(thread: u32) -> Option<impl Iterator<Item = u32>> {
    let set = sched_getaffinity(Pid::from_raw(thread as i32)).ok()?;
    Some((0..CpuSet::count() as u32).filter(move |&cpu| set.is_set(cpu as usize) == Ok(true)))
}

/// The same, as in `0-3,8`.
pub fn listed_cpus(thread: u32) -> Option<String> {
    let cpus = Vec::from_iter(allowed_cpus(thread)?);
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1]);
    Some(Ids::Listed(runs.collect()).to_string())
}

/// The CPUs that the kernel grants a thread that asks for all, as a batch system limits them.
pub fn usable_cpus() -> Option<Vec<u32>> {
    // A thread of its own asks, since the program would inherit the request.
    let ask = || {
        let mut all = CpuSet::new();
        (0..CpuSet::count()).try_for_each(|cpu| all.set(cpu)).ok()?;
        sched_setaffinity(Pid::from_raw(0), &all).ok()?;
        Some(allowed_cpus(0)?.collect())
    };
    let (allowed, online) = (Vec::from_iter(allowed_cpus(0)?), crate::procfs::online_cpus().len());
    match allowed.len() < online {
        true => std::thread::Builder::new().spawn(ask).ok()?.join().ok()?,
        false => Some(allowed),
    }
}
