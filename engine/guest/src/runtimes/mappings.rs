//! `mmap` and its relatives. Anonymous memory counts as heap, and any other mapping concerns a file.

use rocsys_abi::Category;
use rocsys_abi::resources::{Change, HeapEvent};
use rocsys_abi::ring::PAGE;
use rocsys_abi::runtimes::wanted;

use super::wrapper::{self, Call, Handler, WrapperSpec};
use super::{files, heap, resources};
use crate::record::Writer;
use crate::{sys, x86_64};

const FAILED: usize = usize::MAX;
const FIXED: usize = 0x10;
const ANONYMOUS: usize = 0x20;
/// `MAP_GROWSDOWN`, `MAP_NORESERVE` and `MAP_STACK` mark room that is mostly never touched.
const SPARSE: usize = 0x100 | 0x4000 | 0x2_0000;

/// For `mmap`, `mmap64`, `munmap` and `mremap` at these addresses.
pub fn wrappers(functions: [usize; 4]) -> impl Iterator<Item = Option<usize>> {
    let handlers: [Handler; 4] = [map, map, unmap, remap];
    let spec = |handler| WrapperSpec::new(handler, "", Category::HOST);
    (functions.into_iter().zip(handlers))
        .map(move |(real, it)| wrapper::add(real, spec(it)).map(x86_64::thunk))
}

fn in_pages(bytes: usize) -> u64 {
    bytes.checked_next_multiple_of(PAGE).unwrap_or(bytes) as u64
}

/// An allocator's mappings hold the blocks that are recorded already.
fn heap_writer(call: &Call) -> Option<Writer> {
    (!heap::is_from_allocator(call)).then(|| resources::writer(wanted::HEAP))?
}

unsafe fn map(call: &Call) -> usize {
    // SAFETY: these are the arguments of `mmap`.
    let [bytes, protection, flags, descriptor] =
        [1, 2, 3, 4].map(|it| unsafe { call.argument(it) });
    let is_anonymous = flags & ANONYMOUS != 0;
    let address = if is_anonymous { call.run() } else { files::map(call, descriptor, bytes) };
    let is_heap = is_anonymous && protection & sys::WRITE != 0 && flags & SPARSE == 0;
    if let Some(writer) = (is_heap || flags & FIXED != 0).then(|| heap_writer(call)).flatten() {
        let event = |change| heap::event(change, address, in_pages(bytes));
        match (address, is_heap) {
            (FAILED, true) => heap::tell_of_refusal(writer, bytes as u64, call.site()),
            (FAILED, false) => {}
            (_, true) => heap::tell_with_path(writer, event(Change::Map), call.site()),
            (_, false) => heap::tell(writer, event(Change::Unmap)),
        }
    }
    address
}

/// The event for the range that a call is about to take away.
unsafe fn removal(call: &Call) -> HeapEvent {
    // SAFETY: the first two arguments are an address and a length.
    unsafe { heap::event(Change::Unmap, call.argument(0), in_pages(call.argument(1))) }
}

unsafe fn unmap(call: &Call) -> usize {
    // SAFETY: it is `munmap`.
    let (removal, result) = (unsafe { removal(call) }, call.run());
    if let Some(writer) = heap_writer(call).filter(|_| result as i32 == 0) {
        heap::tell(writer, removal);
    }
    result
}

unsafe fn remap(call: &Call) -> usize {
    // SAFETY: it is `mremap`.
    let (removal, bytes, address) = unsafe { (removal(call), call.argument(2), call.run()) };
    if let Some(writer) = heap_writer(call).filter(|_| address != FAILED) {
        heap::tell(writer, removal);
        // The weight tells which removal it belongs to.
        let new = heap::event(Change::Remap, address, in_pages(bytes));
        heap::tell_with_path(
            writer,
            HeapEvent { weight: removal.sequence as u32, ..new },
            call.site(),
        );
    }
    address
}
