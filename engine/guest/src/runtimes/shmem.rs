//! The calls of OpenSHMEM, with the bytes that its puts, gets and collectives move.

use rocsys_abi::Category;
use rocsys_abi::fact::{ANY, Fact, FactKind};

use self::Movement::{Collective, Nothing, Remote};
use super::bind::Binder;
use super::region;
use super::wrapper::{Call, WrapperSpec};
use crate::sys::Text;

/// What a call moves. The numbers are indices among the integer arguments after any context.
#[derive(Clone, Copy)]
enum Movement {
    Nothing,
    /// With the number of items, unless that is always one, and the other process.
    Remote(FactKind, Option<usize>, usize),
    /// The third argument is the number of items, of which only these bits count.
    Collective(u64),
}

/// The names of the operations on items of one size, in the order of [`OPERATIONS`].
macro_rules! sized {
    ($($size:literal $bytes:literal)*) => {
        [$(($bytes, [
            concat!("put", $size, " put", $size, "_nbi"),
            concat!("get", $size, " get", $size, "_nbi"),
            concat!("iput", $size),
            concat!("iget", $size),
            concat!("broadcast", $size, " collect", $size, " fcollect", $size),
        ]),)*]
    };
}
const SIZED: [(u8, [&str; 5]); 6] = sized!("mem" 1 8 1 16 2 32 4 64 8 128 16);

/// The size of each type, and the starts of its functions' names without a context and with one.
macro_rules! typed {
    ($($type:ident $bytes:literal)*) => {
        &[$(($bytes, [concat!("shmem_", stringify!($type), "_"), concat!("shmem_ctx_", stringify!($type), "_")]),)*]
    };
}
const INTEGERS: &[(u8, [&str; 2])] = typed!(
    char 1 schar 1 uchar 1 short 2 ushort 2 int 4 uint 4 long 8 ulong 8 longlong 8 ulonglong 8 size 8
    ptrdiff 8 int8 1 uint8 1 int16 2 uint16 2 int32 4 uint32 4 int64 8 uint64 8
);
const FLOATS: &[(u8, [&str; 2])] = typed!(float 4 double 8);
/// A wrapper passes these on only through pointers.
const WIDE: &[(u8, [&str; 2])] = typed!(longdouble 16 complexf 8 complexd 16);

/// What follows the type in the names of functions. Those that take only pointers come first.
const OPERATIONS: [(&str, Movement); 10] = [
    ("put put_nbi", Remote(FactKind::Put, Some(2), 3)),
    ("get get_nbi", Remote(FactKind::Get, Some(2), 3)),
    ("iput", Remote(FactKind::Put, Some(4), 5)),
    ("iget", Remote(FactKind::Get, Some(4), 5)),
    ("", Collective(u64::MAX)),
    ("and_to_all or_to_all xor_to_all min_to_all max_to_all sum_to_all prod_to_all", Collective(u32::MAX as u64)),
    ("g", Remote(FactKind::Get, None, 1)),
    (
        "wait wait_until atomic_add atomic_inc atomic_set atomic_swap atomic_compare_swap atomic_fetch
         atomic_fetch_add atomic_fetch_inc atomic_fetch_and atomic_fetch_or atomic_fetch_xor atomic_and
         atomic_or atomic_xor add inc fadd finc swap cswap fetch set",
        Nothing,
    ),
    ("p", Remote(FactKind::Put, None, 2)),
    // A floating-point value is not among the integer arguments.
    ("p", Remote(FactKind::Put, None, 1)),
];
const OF_POINTERS: usize = 6;
const TIMED: usize = 7;
const PUT_INTEGER: usize = 8;
const PUT_FLOAT: usize = 9;

const UNTYPED: &str =
    "init init_thread finalize malloc calloc align realloc free barrier barrier_all sync
    sync_all fence quiet set_lock clear_lock alltoall32 alltoall64 alltoalls32 alltoalls64";
const HAS_CONTEXT: u8 = 1 << 7;

fn wrap_names(
    binder: &mut Binder<'_>,
    prefixes: [&'static str; 2],
    names: &'static str,
    operation: usize,
    bytes: u8,
) {
    for (prefix, context) in prefixes.into_iter().zip([0, HAS_CONTEXT]) {
        for name in names.split_ascii_whitespace() {
            let mut room = [0; 64];
            let mut symbol = Text::new(&mut room);
            let _ = [prefix, name].iter().try_for_each(|part| symbol.push(part.as_bytes()));
            let (label, details) = ([prefix, name], [operation as u8 | context, bytes]);
            let plain = WrapperSpec::new(intercept, "", Category::SHMEM);
            binder.wrap(symbol.bytes(), WrapperSpec { label, details, uses_stack: true, ..plain });
        }
    }
}

pub fn wrap(binder: &mut Binder<'_>) {
    if !binder.records(Category::SHMEM) || !binder.defines("shmem_barrier_all") {
        return;
    }
    let prefixes = ["shmem_", "shmem_ctx_"];
    wrap_names(binder, prefixes, UNTYPED, TIMED, 0);
    for (bytes, operations) in SIZED {
        for (operation, names) in operations.into_iter().enumerate() {
            wrap_names(binder, prefixes, names, operation, bytes);
        }
    }
    let by_value = |put| (0..=TIMED).chain(Some(put));
    for (types, operations) in [
        (INTEGERS, by_value(PUT_INTEGER)),
        (FLOATS, by_value(PUT_FLOAT)),
        (WIDE, (0..=OF_POINTERS - 1).chain(None)),
    ] {
        for operation in operations {
            for &(bytes, prefixes) in types {
                wrap_names(binder, prefixes, OPERATIONS[operation].0, operation, bytes);
            }
        }
    }
}

unsafe fn intercept(call: &Call) -> usize {
    let [operation, item_bytes] = call.spec.details;
    let first = usize::from(operation & HAS_CONTEXT != 0);
    // SAFETY: the table says which arguments the function has.
    let argument = |index: usize| unsafe { call.argument(first + index) } as u64;
    let fact = |kind, peer, items: u64| Fact {
        peer,
        tag: ANY,
        amount: items.saturating_mul(item_bytes.into()),
        ..Fact::of(kind)
    };
    let fact = match OPERATIONS[usize::from(operation & !HAS_CONTEXT)].1 {
        Nothing => None,
        Remote(kind, items, peer) => {
            Some(fact(kind, argument(peer) as i32, items.map_or(1, argument)))
        }
        Collective(bits) => Some(fact(FactKind::Transfer, ANY, argument(2) & bits)),
    };
    let (region, result) = (call.begin(), call.run());
    region::end_with(region, fact, 0);
    result
}
