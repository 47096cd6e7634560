//! The calls of RCCL, and of NCCL, whose interface it has.

use rocsys_format::fact::{Deed, Fact, direction};
use rocsys_format::runtimes::wanted;

use super::bind::Binder;
use super::region::{self, Category};
use super::wrapper::{Call, Handler, Treatment, timed};

const OUT: u8 = direction::OUT as u8;
const IN: u8 = direction::IN as u8;
/// With the index of the count, which its type follows, and the track on which the bytes count.
const MOVING: [(&str, [u8; 2]); 4] = [
    ("ncclBroadcast ncclReduceScatter ncclScatter ncclAllToAll", [2, OUT]),
    ("ncclReduce ncclAllReduce ncclAllGather ncclGather", [2, IN]),
    ("ncclBcast ncclSend", [1, OUT]),
    ("ncclRecv", [1, IN]),
];
const TIMED: &str = "ncclGetVersion ncclGetUniqueId ncclCommInitRank ncclCommInitAll ncclCommDestroy ncclCommCount
    ncclCommCuDevice ncclCommUserRank ncclGroupStart ncclGroupEnd ncclAllToAllv ncclRedOpCreatePreMulSum ncclRedOpDestroy";
/// By `ncclDataType_t`.
const TYPE_BYTES: [u64; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

pub fn wrap(binder: &mut Binder<'_>) {
    if binder.wants(wanted::RCCL) && binder.defines("ncclAllReduce") {
        let treatment = |handler: Handler, details| Treatment {
            uses_stack: true,
            details,
            ..Treatment::new(handler, "", Category::Rccl)
        };
        MOVING
            .into_iter()
            .for_each(|(symbols, details)| binder.wrap_each(symbols, treatment(moving, details)));
        binder.wrap_each(TIMED, treatment(timed, [0; 2]));
    }
}

unsafe fn moving(call: &Call) -> usize {
    let [index, way] = call.treatment.details.map(usize::from);
    // SAFETY: the table says where the count and its type are.
    let (count, size) = unsafe {
        (call.argument(index) as u64, TYPE_BYTES.get(call.argument(index + 1) as u32 as usize))
    };
    let (region, result) = (call.begin(), call.run());
    let bytes = size.filter(|_| result as i32 == 0).map(|size| count.saturating_mul(*size));
    region::end_with(
        region,
        bytes.map(|amount| Fact { amount, communicator: way as u32, ..Fact::of(Deed::Transfer) }),
        0,
    );
    result
}
