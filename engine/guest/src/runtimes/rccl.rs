//! The calls of RCCL, and of NCCL, whose interface it has.

use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::Category;
use rocsys_abi::fact::{Fact, FactKind, direction};

use super::bind::Binder;
use super::region;
use super::wrapper::{Call, WrapperSpec};
use crate::thread;

/// The items of a rank's larger buffer. The numbers are the indices of arguments. A count is followed
/// by its type.
#[derive(Clone, Copy)]
enum Items {
    None,
    Count(usize),
    /// The third argument for each rank of this communicator.
    ForEach(usize),
    /// As `ForEach` at the root, which is the fifth argument, and only one rank's share elsewhere.
    ForEachAtRoot,
    /// The sum of the second argument.
    Counts,
}

const OUT: u32 = direction::OUT;
const IN: u32 = direction::IN;
/// With the track on which the bytes count. Each library spells the exchange in its own way.
const FUNCTIONS: [(&str, Items, u32); 11] = [
    ("ncclBroadcast", Items::Count(2), OUT),
    ("ncclReduce ncclAllReduce", Items::Count(2), IN),
    ("ncclBcast ncclSend", Items::Count(1), OUT),
    ("ncclRecv", Items::Count(1), IN),
    ("ncclAllGather", Items::ForEach(4), IN),
    ("ncclReduceScatter", Items::ForEach(5), OUT),
    ("ncclAllToAll ncclAlltoAll", Items::ForEach(4), OUT),
    ("ncclGather", Items::ForEachAtRoot, IN),
    ("ncclScatter", Items::ForEachAtRoot, OUT),
    ("ncclAllToAllv ncclAlltoAllv", Items::Counts, OUT),
    (
        "ncclGetVersion ncclGetUniqueId ncclCommInitRank ncclCommInitRankConfig ncclCommInitRankScalable
        ncclCommInitAll ncclCommSplit ncclCommShrink ncclCommFinalize ncclCommAbort ncclCommDestroy
        ncclCommCount ncclCommCuDevice ncclCommUserRank ncclGroupStart ncclGroupEnd
        ncclRedOpCreatePreMulSum ncclRedOpDestroy",
        Items::None,
        0,
    ),
];
/// By `ncclDataType_t`.
const TYPE_BYTES: [u64; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

/// The real `ncclCommCount` and `ncclCommUserRank` of each library, since a program may have several.
static QUERIES: [[AtomicUsize; 2]; 8] = [const { [const { AtomicUsize::new(0) }; 2] }; 8];
static LIBRARIES: AtomicUsize = AtomicUsize::new(0);

pub fn wrap(binder: &mut Binder<'_>) {
    if !binder.records(Category::RCCL) || !binder.defines("ncclAllReduce") {
        return;
    }
    let library = LIBRARIES.fetch_add(1, Relaxed) % QUERIES.len();
    for (place, name) in QUERIES[library].iter().zip(["ncclCommCount", "ncclCommUserRank"]) {
        place.store(binder.tables.address_of(name).unwrap_or(0), Relaxed);
    }
    for (row, (symbols, ..)) in (0..).zip(FUNCTIONS) {
        let (plain, details) =
            (WrapperSpec::new(intercept, "", Category::RCCL), [row, library as u8]);
        binder.wrap_each(symbols, WrapperSpec { uses_stack: true, details, ..plain });
    }
}

/// # Safety
/// The call must have succeeded.
unsafe fn bytes(call: &Call, items: Items) -> Option<u64> {
    type Query = Option<unsafe extern "C" fn(usize, &mut i32) -> i32>;
    // SAFETY: the table says where the arguments are, and the communicator is valid.
    unsafe {
        let [size, own] = QUERIES[usize::from(call.spec.details[1])].each_ref().map(|query| {
            move |communicator| {
                let (query, mut answer) = (transmute::<usize, Query>(query.load(Relaxed))?, 0);
                (query(call.argument(communicator), &mut answer) == 0).then_some(answer as u64)
            }
        });
        let count = |index| call.argument(index) as u64;
        let (count, kind) = match items {
            Items::None => return None,
            Items::Count(index) => (count(index), index + 1),
            Items::ForEach(communicator) => (count(2).saturating_mul(size(communicator)?), 3),
            Items::ForEachAtRoot if own(5)? != u64::from(count(4) as u32) => (count(2), 3),
            Items::ForEachAtRoot => (count(2).saturating_mul(size(5)?), 3),
            Items::Counts => {
                let counts = core::slice::from_raw_parts(count(1) as *const u64, size(7)? as usize);
                (counts.iter().copied().fold(0, u64::saturating_add), 6)
            }
        };
        Some(count.saturating_mul(*TYPE_BYTES.get(call.argument(kind) as u32 as usize)?))
    }
}

/// The libraries make some calls of others, as `ncclBcast` of `ncclBroadcast`. Only the outermost counts.
unsafe fn intercept(call: &Call) -> usize {
    let is_inside = &thread::current().runtimes.is_in_rccl;
    if is_inside.replace(true) {
        return call.run();
    }
    let (_, items, communicator) = FUNCTIONS[usize::from(call.spec.details[0])];
    let (region, result) = (call.begin(), call.run());
    // SAFETY: it has succeeded.
    let bytes = (result as i32 == 0).then(|| unsafe { bytes(call, items) }).flatten();
    let fact = bytes.map(|amount| Fact { amount, communicator, ..Fact::of(FactKind::Transfer) });
    region::end_with(region, fact, 0);
    is_inside.set(false);
    result
}
