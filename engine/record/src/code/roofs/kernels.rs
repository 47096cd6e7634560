//! Runs the kernels on several cores at once, and times them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use rocsys_format::recording::{Machine, Peaks, WIDTHS};

use super::super::machine::cache_domain;
use super::x86_64::{self, BLOCK_BYTES, Block};

/// A roof is the best of so many trials of this length, since other work only ever slows one. The
/// roofs take turns, so that a busy moment of the host cannot spoil all trials of one.
const TRIALS: usize = 6;
const TRIAL: Duration = Duration::from_millis(20);
/// About the rounds of arithmetic and the bytes between two looks at the clock.
const ROUNDS: u64 = 20_000;
const BYTES: usize = 8 << 20;
/// All cores together walk so many times their last caches to reach memory, and at least this much.
const CACHES_FOR_MEMORY: u64 = 8;
const MIN_MEMORY_BYTES: u64 = 512 << 20;

/// The bytes that each of these CPUs walks to measure each cache, and then memory.
fn working_sets(cpus: &[u32], machine: &Machine) -> Vec<usize> {
    let domains = Vec::from_iter(cpus.iter().map(|&cpu| cache_domain(cpu)));
    let neighbours = domains.iter().filter(|&&it| it == domains[0]).count() as u64;
    let shares = machine.caches.iter().map(|it| it.bytes / neighbours.min(it.cores.into()).max(1));
    // A set must not fit the level before. A cloud's last cache is shared with others, so it stays small.
    let (mut sets, mut before) = (Vec::new(), 0);
    for share in shares {
        sets.push(if before == 0 {
            share / 2
        } else {
            (share / 2).min(8 * before).max(2 * before)
        });
        before = share;
    }
    sets.push((CACHES_FOR_MEMORY * before).max(MIN_MEMORY_BYTES / cpus.len() as u64));
    sets.into_iter().map(|bytes| bytes as usize).collect()
}

/// Runs `step` on each CPU for one trial, with that CPU's data. Returns the sum of their rates.
fn trial<T: Send>(
    cpus: &[u32],
    data: &mut [T],
    step: &(impl Fn(&mut T) -> u64 + Sync),
) -> io::Result<f64> {
    let waiting = &AtomicUsize::new(cpus.len());
    let work = move |cpu: u32, data: &mut T| {
        let mut set = CpuSet::new();
        let _ = set.set(cpu as usize).and_then(|()| sched_setaffinity(Pid::from_raw(0), &set));
        // This also brings the data into the cache.
        step(data);
        let _ = waiting.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
        while waiting.load(SeqCst) > 0 {
            thread::yield_now();
        }
        let (start, mut amount) = (Instant::now(), 0);
        while start.elapsed() < TRIAL {
            amount += step(data);
        }
        amount as f64 / start.elapsed().as_secs_f64()
    };
    thread::scope(|scope| {
        let spawn =
            |(&cpu, data)| thread::Builder::new().spawn_scoped(scope, move || work(cpu, data));
        let threads: io::Result<Vec<_>> = cpus.iter().zip(data).map(spawn).collect();
        let threads = threads.inspect_err(|_| waiting.store(0, SeqCst))?;
        Ok(threads.into_iter().filter_map(|it| it.join().ok()).sum())
    })
}

/// One trial of each kernel of memory. `data` has room for `bytes` on each CPU.
fn bandwidth(cpus: &[u32], data: &mut [Vec<Block>], bytes: usize) -> io::Result<f64> {
    let (blocks, rounds) = (bytes.div_ceil(BLOCK_BYTES), (BYTES / bytes.max(1)) as u64);
    let mut rates = [x86_64::load, x86_64::add].into_iter().map(|kernel| {
        trial(cpus, data, &|own: &mut Vec<Block>| {
            // Each thread touches its memory first, so that it lies near its core.
            own.resize(own.len().max(blocks), Block([1.0; BLOCK_BYTES / 8]));
            kernel(&mut own[..blocks], rounds)
        })
    });
    rates.try_fold(0.0, |best: f64, rate| Ok(best.max(rate?)))
}

pub fn measure(cpus: &[u32], machine: &Machine) -> io::Result<Peaks> {
    let widths = (0..WIDTHS).take_while(|&width| x86_64::compute(width, 1).is_some()).count();
    let (sets, mut data) = (working_sets(cpus, machine), vec![Vec::new(); cpus.len()]);
    let most_blocks = sets.iter().max().map_or(0, |bytes| bytes.div_ceil(BLOCK_BYTES));
    data.iter_mut().try_for_each(|own| own.try_reserve_exact(most_blocks))?;
    let (mut flops, mut bandwidths) = (vec![0_f64; widths], vec![0_f64; sets.len()]);
    for _ in 0..TRIALS {
        for (width, best) in flops.iter_mut().enumerate() {
            let step = |(): &mut ()| x86_64::compute(width, ROUNDS).unwrap_or(0);
            *best = best.max(trial(cpus, &mut vec![(); cpus.len()], &step)?);
        }
        for (&bytes, best) in sets.iter().zip(&mut bandwidths) {
            *best = best.max(bandwidth(cpus, &mut data, bytes)?);
        }
    }
    Ok(Peaks { cores: cpus.len() as u32, flops, bandwidths })
}
