//! Virtual speedups. The timer's library is built a second time with these, for causal runs.

mod sample;
mod wrappers;

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::causal::{Account, ExperimentState};
use rocsys_abi::event::{Kind, Tag};
use rocsys_abi::timer::kind;

pub use self::sample::{take_perf_sample, take_timer_sample};
use super::libc;
use super::pacing::Pace;
pub use super::pacing::{IS_BUILT, experiments};
use super::thread::Thread;

/// The map's name for the code of this process.
static SPACE: AtomicU32 = AtomicU32::new(0);

#[cfg(causal_image)]
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = finish;

/// The end of the process may be what is measured, or awaited.
extern "C" fn finish() {
    if let Some((experiments, pace)) = current() {
        pace.pay(experiments);
    }
}

#[inline]
pub fn current<'a>() -> Option<(&'static ExperimentState, &'a Pace)> {
    Some((experiments()?, &Thread::current()?.pace))
}

/// For a thread that the caller creates. If the caller has none to copy, it owes nothing.
pub fn new_account() -> Account {
    let account = Account::default();
    experiments().inspect(|experiments| account.pause(account.debt(&experiments.delays)));
    current().map_or(account, |(_, pace)| pace.account.clone())
}

/// Other code may come to lie at some addresses.
pub fn announce_unload() {
    let _errno = libc::KeptErrno::new();
    experiments().inspect(|_| _ = super::post(kind::UNLOAD, SPACE.load(Relaxed), |_| ()));
}

/// For a new program. Its forked children share the space.
pub fn begin_space() {
    if let Some(experiments) = experiments() {
        wrappers::resolve();
        libc::fast_monotonic_ns();
        SPACE.store(experiments.spaces.fetch_add(1, Relaxed).wrapping_add(1), Relaxed);
    }
}

/// The guest calls this from its probes, which keep only the low halves of the vector registers.
#[cfg_attr(causal_image, unsafe(no_mangle))]
extern "C" fn rocsys_causal_visit(tag: Tag) {
    let Some((experiments, pace)) = current() else { return };
    let is_arrival = tag.kind() == Some(Kind::Push);
    let key = if is_arrival { Tag::new(Kind::Pop, tag.payload()) } else { tag };
    if let Some(point) = experiments.points.find(key.0) {
        let now_ns = pace.account.virtual_ns(libc::fast_monotonic_ns());
        if is_arrival { point.arrive(now_ns) } else { point.depart(now_ns) }
    }
}

const SECOND_NS: u64 = 1_000_000_000;

const THREAD_CPU_CLOCK: i32 = 3;

/// Corrects what a successful `clock_gettime` has written. It goes on after the experiments, or
/// the clock would jump.
#[inline]
fn correct_clock(clock: i32, [seconds, nanoseconds]: &mut [u64; 2]) {
    if clock == THREAD_CPU_CLOCK
        && let Some(thread) = Thread::current()
    {
        let cpu_ns = seconds.wrapping_mul(SECOND_NS).wrapping_add(*nanoseconds);
        let shown_ns = thread.pace.clock.shown_for(cpu_ns);
        (*seconds, *nanoseconds) = (shown_ns / SECOND_NS, shown_ns % SECOND_NS);
    }
}
