//! `CPU_AFFINITY`: binds the threads that the program starts to one CPU each.

use std::ops::ControlFlow;
use std::thread;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::procfs;

const INTERVAL: Duration = Duration::from_millis(10);

fn cpus(tid: u32) -> Vec<usize> {
    let Ok(set) = sched_getaffinity(Pid::from_raw(tid as i32)) else { return Vec::new() };
    (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).collect()
}

fn bind(tid: u32, cpu: usize) -> nix::Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu)?;
    sched_setaffinity(Pid::from_raw(tid as i32), &set)
}

/// Returns when the program has ended, or has bound a thread itself.
pub fn keep(pid: u32, has_ended: impl Fn() -> bool) {
    let mut places = FxHashMap::<u32, usize>::default();
    while !has_ended() {
        let (tids, earlier) = (procfs::threads(pid), std::mem::take(&mut places));
        places.extend(tids.iter().filter_map(|tid| Some((*tid, *earlier.get(tid)?))));
        let new =
            Vec::from_iter(tids.into_iter().filter(|it| *it != pid && !earlier.contains_key(it)));
        if !new.is_empty() && place(pid, &new, &mut places).is_break() {
            return;
        }
        thread::sleep(INTERVAL);
    }
}

fn place(pid: u32, new: &[u32], places: &mut FxHashMap<u32, usize>) -> ControlFlow<()> {
    let allowed = cpus(pid);
    let mut loads = vec![0_usize; CpuSet::count()];
    places.values().for_each(|&cpu| loads[cpu] += 1);
    // A new thread inherits its maker's binding. One that has ended has none.
    let is_inherited = |&tid: &u32| match &cpus(tid)[..] {
        [] => true,
        &[cpu] if loads[cpu] > 0 => true,
        given => given == allowed,
    };
    if allowed.len() < 2 || !new.iter().all(is_inherited) {
        return ControlFlow::Break(());
    }
    // The first thread stays unbound, since runtimes size their pools by its CPUs.
    loads[allowed[0]] += 1;
    for &tid in new {
        let cpu = allowed.iter().copied().min_by_key(|&cpu| loads[cpu]).unwrap_or(allowed[0]);
        if bind(tid, cpu).is_ok() {
            loads[cpu] += 1;
            places.insert(tid, cpu);
        }
    }
    ControlFlow::Continue(())
}
