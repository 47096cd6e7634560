//! The threads that share parallel work. Left to itself, rayon panics if it cannot start one.

use std::num::NonZero;
use std::sync::{LazyLock, OnceLock, mpsc};
use std::{env, io, thread};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use rayon::{ThreadBuilder, ThreadPoolBuilder};

static LIMIT: OnceLock<usize> = OnceLock::new();
static AVAILABLE: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// For a process that shares the machine with others like it.
pub fn limit(workers: usize) {
    LIMIT.get_or_init(|| workers);
}

/// How many CPUs this process has, or its share of those that it shares.
pub fn cpus() -> usize {
    LIMIT.get().copied().unwrap_or_else(|| *AVAILABLE)
}

/// Starts the workers, unless an earlier call has. Returns false if the system allows none: then
/// the first caller does all parallel work itself, and no other thread may ask for any.
///
/// A program must be launched before this is called.
pub fn start_workers() -> bool {
    static HAS_WORKERS: OnceLock<bool> = OnceLock::new();
    *HAS_WORKERS.get_or_init(|| {
        let asked = env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
        let wanted = asked.map_or_else(cpus, NonZero::get);
        // The pool can be built only once, so its threads have to be there first.
        let mut idle: Vec<_> = (0..wanted).map_while(|_| idle_thread().ok()).collect();
        if idle.len() < wanted {
            // The program counts against the same limit, and needs the room more.
            idle.truncate(1);
        }
        let has_workers = !idle.is_empty();
        let pool = ThreadPoolBuilder::new().num_threads(idle.len().max(1));
        let pool = if has_workers { pool } else { pool.use_current_thread() };
        let hand_over = |worker| {
            let taken = idle.pop().and_then(|thread| thread.send(worker).ok());
            taken.ok_or_else(|| io::ErrorKind::NotFound.into())
        };
        // This fails only if there is a pool already.
        let _ = pool.spawn_handler(hand_over).build_global();
        has_workers
    })
}

/// Does `work` on all CPUs, even if this process has had only its share of them.
pub fn on_all_cpus<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    start_workers();
    let mut all = CpuSet::new();
    (0..CpuSet::count()).for_each(|cpu| _ = all.set(cpu));
    let _ = sched_setaffinity(Pid::from_raw(0), &all);
    match LIMIT.get().and_then(|_| ThreadPoolBuilder::new().build().ok()) {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// A thread that becomes the worker that it is sent, or ends with the sender.
fn idle_thread() -> io::Result<mpsc::Sender<ThreadBuilder>> {
    let (sender, worker) = mpsc::channel();
    thread::Builder::new()
        .name("worker".into())
        .spawn(move || worker.recv().map(ThreadBuilder::run))?;
    Ok(sender)
}
