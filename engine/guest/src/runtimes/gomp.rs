//! GCC's libgomp, which has no OMPT. Its entry points give regions with the same names.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::Category;
use rocsys_abi::fact::{Fact, FactKind};
use rocsys_abi::runtimes::{trouble, wanted};

use super::bind::{self, Binder};
use super::blame::Team;
use super::ompt::{self, AWAITED, HELD, IMPLICIT_TASK, PARALLEL, SYNC, TARGET, TASK};
use super::region;
use super::region::Region;
use super::wrapper::{self, Call, Handler, WrapperSpec};
use crate::thread;
use crate::x86_64::{self, Frame};

/// The number is an index into the table of labels that the handler uses.
const FUNCTIONS: [(&str, Handler, u8); 19] = [
    (
        "GOMP_parallel GOMP_parallel_sections GOMP_parallel_loop_static GOMP_parallel_loop_dynamic
         GOMP_parallel_loop_guided GOMP_parallel_loop_runtime GOMP_parallel_loop_nonmonotonic_dynamic
         GOMP_parallel_loop_nonmonotonic_guided GOMP_parallel_loop_nonmonotonic_runtime
         GOMP_parallel_loop_maybe_nonmonotonic_runtime",
        parallel::<false>,
        0,
    ),
    ("GOMP_parallel_reductions", parallel::<true>, 0),
    ("GOMP_task GOMP_taskloop GOMP_taskloop_ull", create_task, 0),
    ("GOMP_barrier GOMP_barrier_cancel", barrier, 0),
    ("GOMP_loop_end GOMP_loop_end_cancel GOMP_sections_end GOMP_sections_end_cancel", barrier, 7),
    ("GOMP_taskwait GOMP_taskwait_depend", barrier, 4),
    ("GOMP_taskgroup_end", barrier, 5),
    ("omp_set_lock omp_set_lock_", acquire::<true>, 0),
    ("omp_test_lock omp_test_lock_", test, 1),
    ("omp_unset_lock omp_unset_lock_", release, 0),
    ("GOMP_critical_start", acquire::<false>, 4),
    ("GOMP_critical_name_start", acquire::<true>, 4),
    ("GOMP_critical_end GOMP_critical_name_end", release, 4),
    ("GOMP_atomic_start", acquire::<false>, 5),
    ("GOMP_atomic_end", release, 5),
    ("GOMP_ordered_start", acquire::<false>, 6),
    ("GOMP_ordered_end", release, 6),
    ("GOMP_target_ext", target, 0),
    ("GOMP_target_update_ext", target, 3),
];
/// Of a larger team, the waits at its end are not known.
const MAX_ARRIVALS: usize = 4096;
const FINAL_BARRIER: usize = 8;

pub fn wrap(binder: &mut Binder<'_>) {
    // LLVM's runtime has these entry points too, and tells of them through OMPT.
    if binder.wants(wanted::OPENMP)
        && binder.defines("GOMP_parallel")
        && !binder.defines("__kmpc_fork_call")
    {
        for (symbols, handler, index) in FUNCTIONS {
            let spec = WrapperSpec::new(handler, "", Category::OMPT);
            binder
                .wrap_each(symbols, WrapperSpec { uses_stack: true, details: [index, 0], ..spec });
        }
    }
}

fn index(call: &Call) -> usize {
    call.spec.details[0].into()
}

/// Takes the place of a parallel region's data.
#[repr(C)]
struct Launch {
    /// libgomp looks for them in the first word.
    reductions: usize,
    body: usize,
    data: usize,
    key: u64,
    master: u32,
    /// When each thread reached the end, and its id. It is empty for a nested region.
    arrivals: *mut [[usize; 2]],
    arrived: AtomicUsize,
}

extern "C" fn run_body(launch: &Launch) {
    let team = &thread::current().runtimes.team;
    let outer = team.replace(launch.key);
    ompt::begin_implicit_task(launch.body, launch.key);
    // SAFETY: libgomp would have made this call.
    unsafe { x86_64::forward(launch.body, &Frame::from(launch.data), 0) };
    team.set(outer);
    let (now, place) = (region::now(), launch.arrived.fetch_add(1, Relaxed));
    if place < launch.arrivals.len() {
        let arrival = [now as usize, region::own_tid() as usize];
        // SAFETY: no other thread has this place, and it is read only after the barrier.
        unsafe { launch.arrivals.cast::<[usize; 2]>().add(place).write(arrival) };
    }
    match region::own_tid() == launch.master {
        true => _ = Region::begin_at(SYNC[FINAL_BARRIER].at(launch.body), now),
        false => Region(IMPLICIT_TASK.id()).end_at(now),
    }
}

/// The workers wait at the end inside libgomp, so the master tells of their waits.
unsafe fn parallel<const HAS_REDUCTIONS: bool>(call: &Call) -> usize {
    let (launch, result);
    // SAFETY: the first arguments are the body, its data and the number of threads. `run_body` takes
    // a `Launch`, which outlives the team.
    unsafe {
        let [body, data, threads] = [0, 1, 2].map(|index| call.argument(index));
        let (key, reductions) = (
            ompt::begin_parallel(body, threads as u32),
            if HAS_REDUCTIONS { *(data as *const usize) } else { 0 },
        );
        // Not on the stack, which a recursion of regions would soon fill.
        let thread = &thread::current().runtimes;
        let room = (thread.team.get() == 0).then(|| thread.arrivals.get(2 * MAX_ARRIVALS).ok());
        let arrivals = room.flatten().unwrap_or_default().as_chunks_mut().0;
        launch = Launch {
            reductions,
            body,
            data,
            key,
            master: region::own_tid(),
            arrivals,
            arrived: 0.into(),
        };
        call.replace(0, run_body as *const () as usize);
        call.replace(1, core::ptr::from_ref(&launch) as usize);
        result = call.run();
    }
    // SAFETY: the team is gone.
    let (now, arrivals) = (region::now(), unsafe { &*launch.arrivals });
    let arrivals = arrivals.get(..launch.arrived.load(Relaxed)).unwrap_or_default();
    // Threads that are early run tasks, if there are any.
    let is_idle = Team::find(launch.key).is_some_and(|team| !team.has_tasks.load(Relaxed));
    if let Some(&[last_time, last]) = arrivals.iter().max().filter(|_| is_idle) {
        for &[time, tid] in arrivals.iter().filter(|&&[_, tid]| tid != last) {
            let fact = Fact {
                peer: last as i32,
                tag: tid as i32,
                amount: (last_time - time) as u64,
                ..Fact::of(FactKind::BarrierOfOther)
            };
            region::tell(fact, now);
        }
    }
    [&SYNC[FINAL_BARRIER], &IMPLICIT_TASK, &PARALLEL]
        .iter()
        .for_each(|label| Region(label.id()).end_at(now));
    result
}

fn run_task(call: &Call) -> usize {
    Region::begin(TASK.at(call.function()));
    let result = call.run();
    TASK.end();
    result
}

/// A task's data is copied, so it is its code that gets a wrapper.
unsafe fn create_task(call: &Call) -> usize {
    static RECENT: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];
    let team = Team::find(thread::current().runtimes.team.get());
    team.filter(|team| !team.has_tasks.load(Relaxed))
        .inspect(|team| team.has_tasks.store(true, Relaxed));
    // SAFETY: the first argument is the body, for which its wrapper can stand.
    unsafe {
        let body = call.argument(0);
        let recent = &RECENT[body / 16 % RECENT.len()];
        let number = Some(recent.load(Relaxed))
            .filter(|&number| wrapper::real(number) == body)
            .or_else(|| {
                bind::wrapper_of(body, WrapperSpec::new(run_task, "", Category::OMPT))
                    .inspect(|&number| recent.store(number, Relaxed))
            });
        match number {
            Some(number) => _ = call.replace(0, x86_64::thunk(number)),
            None => super::tell_of(trouble::NOT_WRAPPED),
        }
    }
    call.run()
}

fn barrier(call: &Call) -> usize {
    let (label, is_of_tasks) = (&SYNC[index(call)], matches!(index(call), 4 | 5));
    let key = if is_of_tasks { 0 } else { thread::current().runtimes.team.get() };
    Region::begin(label.at(site(call)));
    let (round, result) = (Team::arrive(key), call.run());
    region::end_with(Region(label.id()), Team::leave(key, round), 0);
    result
}

/// A call at the very end of a body is a jump, and seems to come from the guest.
fn site(call: &Call) -> usize {
    let of_team = || {
        Team::find(thread::current().runtimes.team.get()).map_or(0, |team| team.site.load(Relaxed))
    };
    if x86_64::is_forwarding(call.site()) { of_team() } else { call.site() }
}

unsafe fn acquire<const HAS_OBJECT: bool>(call: &Call) -> usize {
    // SAFETY: with that, the first argument is the lock.
    let object = if HAS_OBJECT { unsafe { call.argument(0) } } else { index(call) };
    Region::begin(AWAITED[index(call)].at(call.site()));
    let result = call.run();
    ompt::hold(index(call), object, call.site());
    result
}

unsafe fn test(call: &Call) -> usize {
    let (since, result) = (region::now(), call.run());
    if result as i32 != 0 {
        Region::begin_at(AWAITED[index(call)].at(call.site()), since);
        // SAFETY: the argument is the lock.
        ompt::hold(index(call), unsafe { call.argument(0) }, call.site());
    }
    result
}

fn release(call: &Call) -> usize {
    let result = call.run();
    HELD[index(call)].end();
    result
}

fn target(call: &Call) -> usize {
    Region::begin(TARGET[index(call)].at(call.site()));
    let result = call.run();
    TARGET[index(call)].end();
    result
}
