//! `CPU_AFFINITY`: binds each thread of the program to one processor.

use std::thread;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::procfs;

const INTERVAL: Duration = Duration::from_millis(10);

fn processors(tid: u32) -> Vec<usize> {
    let Ok(set) = sched_getaffinity(Pid::from_raw(tid as i32)) else { return Vec::new() };
    (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).collect()
}

fn bind(tid: u32, cpu: usize) -> nix::Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu)?;
    sched_setaffinity(Pid::from_raw(tid as i32), &set)
}

/// Returns when the program has ended.
pub fn keep(pid: u32, has_ended: impl Fn() -> bool) {
    let (mut allowed, mut places) = (Vec::new(), FxHashMap::<u32, Option<usize>>::default());
    while !has_ended() {
        let tids = procfs::threads(pid);
        // Runtimes size their pools by the processors that the first thread may use.
        if allowed.is_empty() && tids.len() > 1 {
            allowed = processors(pid);
        }
        if !allowed.is_empty() {
            let earlier = std::mem::take(&mut places);
            places.extend(tids.iter().filter_map(|tid| Some((*tid, *earlier.get(tid)?))));
            let mut loads = vec![0_usize; CpuSet::count()];
            places.values().flatten().for_each(|&cpu| loads[cpu] += 1);
            for &tid in tids.iter().filter(|tid| !earlier.contains_key(tid)) {
                // A new thread inherits its maker's binding. Any other is the program's own choice.
                let given = processors(tid);
                let is_ours = given == allowed || matches!(given[..], [cpu] if loads[cpu] > 0);
                let idlest = allowed.iter().copied().min_by_key(|&cpu| loads[cpu]);
                let place = idlest.filter(|&cpu| is_ours && bind(tid, cpu).is_ok());
                place.inspect(|&cpu| loads[cpu] += 1);
                places.insert(tid, place);
            }
        }
        thread::sleep(INTERVAL);
    }
}
