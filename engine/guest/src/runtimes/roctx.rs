//! The ranges and marks of ROCTx, whichever library has them.

use core::ffi::CStr;

use rocsys_abi::Category;
use rocsys_abi::fact::work;
use rocsys_abi::gpu::Work;
use rocsys_abi::runtimes::wanted;

use super::bind::Binder;
use super::map::{Map, Spin};
use super::region::Label;
use super::wrapper::{Call, Handler, WrapperSpec};
use super::{gpu, region};
use crate::tracing;

static RANGE: Label = Label::new("range", Category::ROCTX);
/// The name and the start of each range that any thread may end, by its id and 1.
static STARTED: Spin<Map<(u32, u64)>> = Spin::new(Map::new());

pub fn wrap(binder: &mut Binder<'_>) {
    let functions: [(_, Handler); 7] = [
        ("roctxRangePushA", push),
        ("roctxRangePop", pop),
        ("roctxMarkA", mark),
        ("roctxRangeStartA", start),
        ("roctxRangeStop", stop),
        ("roctxProfilerPause", pause::<true>),
        ("roctxProfilerResume", pause::<false>),
    ];
    if binder.wants(wanted::ROCTX) && binder.defines(functions[0].0) {
        functions.into_iter().for_each(|(symbol, handler)| {
            binder.wrap_each(symbol, WrapperSpec::new(handler, "", Category::ROCTX))
        });
    }
}

/// # Safety
/// The first argument must be a C string or null.
unsafe fn name(call: &Call) -> u32 {
    // SAFETY: passed on to the caller.
    unsafe {
        if call.argument(0) == 0 {
            0
        } else {
            region::intern(CStr::from_ptr(call.argument(0) as _).to_bytes(), Category::ROCTX)
        }
    }
}

/// It pauses the process, whichever thread it names.
fn pause<const IS_PAUSED: bool>(call: &Call) -> usize {
    super::pause::set(IS_PAUSED);
    call.run()
}

fn now_ns() -> u64 {
    tracing::traced().map_or(0, |process| process.monotonic_ns())
}

unsafe fn push(call: &Call) -> usize {
    // SAFETY: the argument is the name.
    gpu::begin(unsafe { name(call) }, RANGE.id());
    call.run()
}

fn pop(call: &Call) -> usize {
    let result = call.run();
    RANGE.end();
    result
}

unsafe fn mark(call: &Call) -> usize {
    // SAFETY: the argument is the name.
    region::mark(unsafe { name(call) }, None);
    call.run()
}

unsafe fn start(call: &Call) -> usize {
    // SAFETY: the argument is the name.
    let (name, id) = (unsafe { name(call) }, call.run());
    gpu::open_ranges(1);
    STARTED.with(|started| {
        started.insert(
            (id as u64).saturating_add(1),
            (if name == 0 { RANGE.id() } else { name }, now_ns()),
        )
    });
    id
}

unsafe fn stop(call: &Call) -> usize {
    // SAFETY: the argument is the id.
    let key = (unsafe { call.argument(0) } as u64).saturating_add(1);
    if let Some((name, begin_ns)) = STARTED.with(|started| started.remove(key)) {
        gpu::open_ranges(-1);
        gpu::tell_work(&Work {
            kind: work::RANGE,
            name,
            begin_ns,
            end_ns: now_ns(),
            ..Work::default()
        });
    }
    call.run()
}
