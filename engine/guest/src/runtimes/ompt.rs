//! The tool that OpenMP runtimes with OMPT call. The numbers are those of `omp-tools.h`.

use core::cell::Cell;
use core::ffi::c_char;
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::Category;
use rocsys_abi::fact::{Fact, FactKind};
use rocsys_abi::runtimes::{Derived, TeamLink, trouble, wanted};
use rocsys_abi::timer::CALL_PATH_SYMBOL;

use super::bind::Binder;
use super::blame::{self, Team};
use super::region;
use super::region::{Label, Region};
use crate::environment::Environment;
use crate::module::for_each_module;
use crate::{api, linker, thread};

macro_rules! labels {
    ($start:literal: $($end:literal)*) => { [$(Label::new(concat!("ompt_", $start, $end), Category::OMPT)),*] };
    ($name:literal) => { Label::new(concat!("ompt_", $name), Category::OMPT) };
}

pub static PARALLEL: Label = labels!("parallel");
pub static IMPLICIT_TASK: Label = labels!("implicit_task");
pub static TASK: Label = labels!("task");
static MASTER: Label = labels!("master");
static NESTED_LOCK: Label = labels!("nested_lock");
// The tables start with kind 1.
static WORK: [Label; 13] = labels!("work_": "loop" "sections" "single_executor" "single_other" "workshare"
    "distribute" "taskloop" "scope" "workdistribute" "loop_static" "loop_dynamic" "loop_guided" "loop_other");
static DISPATCH: [Label; 5] =
    labels!("dispatch_": "iteration" "section" "ws_loop_chunk" "taskloop_chunk" "distribute_chunk");
pub static SYNC: [Label; 10] = labels!("sync_region_": "barrier" "barrier_implicit" "barrier_explicit"
    "barrier_implementation" "taskwait" "taskgroup" "reduction" "barrier_implicit_workshare"
    "barrier_implicit_parallel" "barrier_teams");
pub static HELD: [Label; 7] = labels!("mutex_": "lock" "test_lock" "nest_lock" "test_nest_lock" "critical" "atomic" "ordered");
pub static AWAITED: [Label; 7] = labels!("mutex_wait_": "lock" "test_lock" "nest_lock" "test_nest_lock" "critical" "atomic" "ordered");
pub static TARGET: [Label; 8] = labels!("target": "" "_enter_data" "_exit_data" "_update" "_nowait"
    "_enter_data_nowait" "_exit_data_nowait" "_update_nowait");
static TARGET_DATA: [Label; 6] = labels!("target_data_": "alloc" "transfer_to_dev" "transfer_from_dev" "delete" "associate" "disassociate");
static OF_DEVICES: [Label; 6] = labels!("": "target_submit" "target_mapping" "device_initialize" "device_finalize" "target_load" "target_unload");

/// Where the runtime's code starts and ends, if it is a library.
static RUNTIME: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

type CallPath = extern "C" fn(usize) -> u32;
static CALL_PATH: AtomicUsize = AtomicUsize::new(0);

const BEGIN: u32 = 1;
const END: u32 = 2;

/// `ompt_data_t`. That of a parallel region is the key of its team. That of a task has these fields.
type Data<'a> = Option<&'a Cell<u64>>;
/// The id of an explicit task's name, or the key of an implicit one's team.
const LOW: u64 = u32::MAX as u64;
const ROUND_SHIFT: u32 = 32;
const IS_EXPLICIT: u64 = 1 << 40;
const IS_RUNNING: u64 = 1 << 41;
const IS_IN_WORK: u64 = 1 << 42;

fn of_kind(labels: &'static [Label], kind: u32) -> Option<&'static Label> {
    labels.get((kind as usize).wrapping_sub(1))
}

fn get(data: Data<'_>) -> u64 {
    data.map_or(0, Cell::get)
}

fn set(data: Data<'_>, value: u64) {
    data.inspect(|data| data.set(value));
}

fn team_of(task: Data<'_>) -> u64 {
    if get(task) & IS_EXPLICIT == 0 { get(task) & LOW } else { 0 }
}

/// The runtime gives return addresses.
fn site(code: usize) -> usize {
    code.saturating_sub(1)
}

/// After a tail call, or for a task loop, the runtime gives an address of its own. The region around
/// the task says more.
#[inline]
fn site_in(task: Data<'_>, code: usize) -> usize {
    let [start, end] = RUNTIME.each_ref().map(|it| it.load(Relaxed));
    match code == 0 || (start..end).contains(&code) {
        true => Team::find(team_of(task)).map_or(0, |team| team.site.load(Relaxed)),
        false => site(code),
    }
}

fn scope(label: &Label, endpoint: u32, site: usize) {
    if endpoint & BEGIN != 0 {
        Region::begin(label.at(site));
    }
    if endpoint & END != 0 {
        label.end();
    }
}

/// Returns the key of the team.
pub fn begin_parallel(site: usize, parallelism: u32) -> u64 {
    let (stem, address) = (PARALLEL.id(), site as u64);
    let name = region::derive(Derived { stem, closer: stem, parallelism, address, image: 0 });
    // SAFETY: it is 0 or that function, whose library is never unloaded.
    let identify = unsafe { transmute::<usize, Option<CallPath>>(CALL_PATH.load(Relaxed)) };
    let (key, call_path) = (Team::form(site), identify.map_or(0, |identify| identify(site)));
    api::push_with(name, TeamLink { key: key as u32, opens: true, call_path }.to_address());
    key
}

/// For each thread of the team with this key.
pub fn begin_implicit_task(site: usize, key: u64) {
    let link = TeamLink { key: key as u32, opens: false, call_path: 0 };
    api::push_with(IMPLICIT_TASK.at(site), link.to_address());
}

/// The timer's library is there if the program is sampled.
pub fn find_timer(binder: &mut Binder<'_>) {
    if let Some(function) = binder.tables.address_of(CALL_PATH_SYMBOL) {
        CALL_PATH.store(function, Relaxed);
    }
}

extern "C" fn parallel_begin(
    task: Data<'_>,
    _: usize,
    parallel: Data<'_>,
    threads: u32,
    _: i32,
    code: usize,
) {
    set(parallel, begin_parallel(site_in(task, code), threads));
}

extern "C" fn parallel_end(parallel: Data<'_>) {
    let now = region::now();
    Team::find(get(parallel)).inspect(|team| team.ended.store(now, Relaxed));
    Region(PARALLEL.id()).end_at(now);
}

/// A worker hears of the end of a parallel region only when the next begins. It was idle meanwhile.
#[inline]
fn end_time(task: Data<'_>) -> u64 {
    match (team_of(task), Team::find(team_of(task))) {
        (0, _) => 0,
        (_, Some(team)) => team.ended.load(Relaxed),
        (_, None) => thread::current().runtimes.waiting_since.get(),
    }
}

extern "C" fn implicit_task(
    endpoint: u32,
    parallel: Data<'_>,
    task: Data<'_>,
    _: u32,
    _: u32,
    flags: i32,
) {
    const INITIAL: i32 = 1;
    if flags & INITIAL != 0 {
        return;
    }
    if endpoint == BEGIN {
        set(task, get(parallel) & LOW);
        let site = Team::find(get(parallel)).map_or(0, |team| team.site.load(Relaxed));
        begin_implicit_task(site, get(parallel));
    } else {
        end_work(task);
        Region(IMPLICIT_TASK.id()).end_at(end_time(task));
    }
}

/// The code of GCC does not tell the end of `single`, and some runtimes end a loop as another kind.
#[inline]
fn end_work(task: Data<'_>) {
    if get(task) & IS_IN_WORK != 0 {
        set(task, get(task) & !IS_IN_WORK);
        WORK[0].end();
    }
}

extern "C" fn work(kind: u32, endpoint: u32, _: Data<'_>, task: Data<'_>, _: u64, code: usize) {
    const TASKLOOP: u32 = 7;
    let Some(label) = of_kind(&WORK, kind) else { return };
    if kind == TASKLOOP || task.is_none() {
        return scope(label, endpoint, site_in(task, code));
    }
    end_work(task);
    if endpoint == BEGIN {
        set(task, get(task) | IS_IN_WORK);
        let address = site_in(task, code) as u64;
        Region::begin(region::derive(Derived {
            stem: label.id(),
            closer: WORK[0].id(),
            address,
            ..Derived::default()
        }));
    }
}

extern "C" fn dispatch(_: Data<'_>, _: Data<'_>, kind: u32) {
    of_kind(&DISPATCH, kind).inspect(|label| region::mark(label.id(), None));
}

extern "C" fn masked(endpoint: u32, _: Data<'_>, _: Data<'_>, code: usize) {
    scope(&MASTER, endpoint, site(code));
}

extern "C" fn sync_region(
    kind: u32,
    endpoint: u32,
    parallel: Data<'_>,
    task: Data<'_>,
    code: usize,
) {
    let Some(label) = of_kind(&SYNC, kind) else { return };
    if matches!(kind, 5..=7) {
        return scope(label, endpoint, site_in(task, code));
    }
    // The runtime may end a barrier as another kind than it began.
    let (key, closer) = (team_of(task), SYNC[0].id());
    if endpoint == BEGIN {
        end_work(task);
        let (address, now) = (site_in(task, code) as u64, region::now());
        Region::begin_at(
            region::derive(Derived { stem: label.id(), closer, address, ..Derived::default() }),
            now,
        );
        thread::current().runtimes.waiting_since.set(now);
        set(task, get(task) & !(0xff << ROUND_SHIFT) | u64::from(Team::arrive(key)) << ROUND_SHIFT);
    } else {
        let time = if parallel.is_none() { end_time(task) } else { 0 };
        region::end_with(Region(closer), Team::leave(key, (get(task) >> ROUND_SHIFT) as u8), time);
    }
}

extern "C" fn task_create(
    parent: Data<'_>,
    _: usize,
    task: Data<'_>,
    flags: i32,
    _: i32,
    code: usize,
) {
    const EXPLICIT_OR_TARGET: i32 = 4 | 8;
    if flags & EXPLICIT_OR_TARGET != 0 {
        set(task, IS_EXPLICIT | u64::from(TASK.at(site_in(parent, code))));
    }
}

/// An untied task may run in parts, each of which is a region.
extern "C" fn task_schedule(prior: Data<'_>, status: u32, next: Data<'_>) {
    const YIELD: u32 = 2;
    const SWITCH: u32 = 7;
    let is_about_running = matches!(status, 1..=4 | SWITCH);
    if matches!(status, YIELD | SWITCH) && get(next) & (IS_EXPLICIT | IS_RUNNING) == IS_EXPLICIT {
        set(next, get(next) | IS_RUNNING);
        Region::begin(get(next) as u32);
    } else if is_about_running && get(prior) & IS_RUNNING != 0 {
        set(prior, get(prior) & !IS_RUNNING);
        TASK.end();
    }
}

/// A test that fails has no further callback, so the wait is written only once it is over.
extern "C" fn mutex_acquire() {
    thread::current().runtimes.waiting_since.set(region::now());
}

extern "C" fn mutex_acquired(kind: u32, object: usize, code: usize) {
    if let Some(label) = of_kind(&AWAITED, kind) {
        Region::begin_at(label.at(site(code)), thread::current().runtimes.waiting_since.get());
        hold(kind as usize - 1, object, site(code));
    }
}

/// Ends the wait for a lock with this index in the tables, and begins the time for which it is held.
pub fn hold(index: usize, object: usize, site: usize) {
    let now = region::now();
    region::end_with(Region(AWAITED[index].id()), blame::take_lock(object, false), now);
    Region::begin_at(derived_hold(index, site), now);
}

/// A lock that a test has got is released as a plain one.
fn closer_of_hold(index: usize) -> u32 {
    HELD[if index < 4 { index & !1 } else { index }].id()
}

fn derived_hold(index: usize, site: usize) -> u32 {
    region::derive(Derived {
        stem: HELD[index].id(),
        closer: closer_of_hold(index),
        address: site as u64,
        ..Derived::default()
    })
}

extern "C" fn mutex_released(kind: u32) {
    of_kind(&HELD, kind).inspect(|_| Region(closer_of_hold(kind as usize - 1)).end());
}

extern "C" fn nest_lock(endpoint: u32, _: usize, code: usize) {
    scope(&NESTED_LOCK, endpoint, site(code));
}

extern "C" fn target(kind: u32, endpoint: u32, _: i32, _: Data<'_>, _: u64, code: usize) {
    of_kind(&TARGET, if kind > 8 { kind - 4 } else { kind })
        .inspect(|label| scope(label, endpoint, site(code)));
}

extern "C" fn target_data(
    _: u64,
    _: u64,
    kind: u32,
    _: usize,
    _: i32,
    _: usize,
    _: i32,
    bytes: u64,
    code: usize,
) {
    const ASYNCHRONOUS: u32 = 16;
    if let Some(label) = of_kind(&TARGET_DATA, kind % ASYNCHRONOUS) {
        Region::begin(label.at(site(code)));
        region::end_with(
            Region(label.id()),
            Some(Fact { amount: bytes, ..Fact::of(FactKind::Transfer) }),
            0,
        );
    }
}

extern "C" fn of_device<const INDEX: usize>() {
    Region::begin(OF_DEVICES[INDEX].id()).end();
}

type LookUp =
    unsafe extern "C" fn(*const c_char) -> Option<unsafe extern "C" fn(u32, *const ()) -> i32>;

unsafe extern "C" fn initialize(look_up: LookUp) -> i32 {
    #[rustfmt::skip]
    let callbacks: [(u32, *const ()); 22] = [
        (3, parallel_begin as _), (4, parallel_end as _), (5, task_create as _), (6, task_schedule as _),
        (7, implicit_task as _), (8, target as _), (9, target_data as _), (10, of_device::<0> as _),
        (12, of_device::<2> as _), (13, of_device::<3> as _), (14, of_device::<4> as _),
        (15, of_device::<5> as _), (17, mutex_released as _), (20, work as _), (21, masked as _),
        (22, of_device::<1> as _), (23, sync_region as _), (26, mutex_acquire as _),
        (27, mutex_acquired as _), (28, nest_lock as _), (31, sync_region as _), (32, dispatch as _),
    ];
    for_each_module(&mut |module| {
        let holds_it = |code: &&[u8]| code.as_ptr_range().contains(&(look_up as *const u8));
        if let Some(code) =
            module.read_only_segments().find(holds_it).filter(|_| !module.path().is_empty())
        {
            RUNTIME[0].store(code.as_ptr_range().start.addr(), Relaxed);
            RUNTIME[1].store(code.as_ptr_range().end.addr(), Relaxed);
        }
    });
    // SAFETY: each callback takes the first arguments of its event.
    unsafe {
        let Some(set) = look_up(c"ompt_set_callback".as_ptr()) else { return 0 };
        callbacks.into_iter().for_each(|(event, callback)| _ = set(event, callback));
    }
    1
}

extern "C" fn finalize() {}

/// `ompt_start_tool_result_t`
#[repr(C)]
struct Tool(unsafe extern "C" fn(LookUp) -> i32, extern "C" fn(), core::sync::atomic::AtomicU64);

static TOOL: Tool = Tool(initialize, finalize, core::sync::atomic::AtomicU64::new(0));

/// A runtime serves one tool, so the program's own comes first.
#[cfg_attr(guest_image, unsafe(no_mangle))]
unsafe extern "C" fn ompt_start_tool(version: u32, runtime: *const c_char) -> *const Tool {
    type Start = Option<unsafe extern "C" fn(u32, *const c_char) -> *const Tool>;
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: that is its type, and the C library keeps the environment there.
    let (other, libraries) = unsafe {
        let next = transmute::<usize, Start>(linker::next_definition(c"ompt_start_tool"));
        (
            next.map_or(core::ptr::null(), |start| start(version, runtime)),
            Environment::new(environ).find("OMP_TOOL_LIBRARIES"),
        )
    };
    match super::recording(wanted::OPENMP) {
        Some(_) if other.is_null() && libraries.is_none_or(|(_, list)| list.is_empty()) => {
            return &TOOL;
        }
        Some(_) => super::tell_of(trouble::OTHER_OMPT_TOOL),
        None => {}
    }
    other
}
