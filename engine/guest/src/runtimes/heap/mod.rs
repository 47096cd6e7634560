//! Records a sample of the allocator's blocks, each from its call path to its end.

mod recorded;

use core::mem::offset_of;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use rocsys_abi::Category;
use rocsys_abi::resources::{Change, HeapEvent};
use rocsys_abi::runtimes::{trouble, wanted};

use super::bind::Binder;
use super::resources;
use super::wrapper::{Call, Handler, WrapperSpec};
use crate::byte_sampler::{Choice, Pace};
use crate::record::Writer;
use crate::thread::{self, Thread};
use crate::x86_64::allocator::{self, Signature};

allocator::define_entries!(offset_of!(Thread, runtimes.heap), recorded::TABLE);

/// The program gets the first definition of each.
const STANDARD: [(&str, Signature); 10] = [
    ("malloc", Signature::SizeFirst),
    ("valloc", Signature::SizeFirst),
    ("pvalloc", Signature::SizeFirst),
    ("memalign", Signature::SizeSecond),
    ("aligned_alloc", Signature::SizeSecond),
    ("posix_memalign", Signature::SizeThird),
    ("calloc", Signature::Product),
    ("realloc", Signature::Resize),
    ("free", Signature::Release),
    ("free_sized", Signature::Release),
];

/// What jemalloc, tcmalloc and their like define beside those. Elsewhere, C++'s operators call `malloc`.
const OF_ALLOCATORS: [(&str, Signature); 3] = [
    (
        "mallocx _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_t
        _ZnamSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t",
        Signature::SizeFirst,
    ),
    ("rallocx", Signature::Resize),
    (
        "dallocx sdallocx free_aligned_sized _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t
        _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t
        _ZdaPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t",
        Signature::Release,
    ),
];

/// A smaller refusal says nothing of where the memory went.
const MIN_REFUSED_BYTES: u64 = 1 << 20;

/// The collector takes as long to find the lines of Python in a call path as for so many samples.
const COST_OF_PYTHON: u64 = 24;

static IS_WRAPPED: [AtomicBool; STANDARD.len()] =
    [const { AtomicBool::new(false) }; STANDARD.len()];
/// The start and the end of the library that replaces the C library's allocator, if one does.
static ALLOCATOR: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static PACE: Pace = Pace::new();
static SEQUENCE: AtomicU64 = AtomicU64::new(0);

pub fn wrap(binder: &mut Binder<'_>) {
    if !binder.wants(wanted::HEAP) || !binder.is_initial {
        return;
    }
    // Its own calls do not go through its symbols, so frees would be missed.
    if binder.tables.module.path().is_empty() {
        if binder.defines("malloc") {
            super::tell_of(trouble::OWN_ALLOCATOR);
        }
        return;
    }
    if recorded::prepare().is_none() {
        return super::tell_of(trouble::NOT_WRAPPED);
    }
    let is_first =
        |place: usize| binder.defines(STANDARD[place].0) && !IS_WRAPPED[place].swap(true, Relaxed);
    let firsts: [bool; STANDARD.len()] = core::array::from_fn(is_first);
    let is_allocator = firsts[0] && binder.defines("free") && !binder.is_c_library();
    let standard =
        STANDARD.into_iter().zip(firsts).filter_map(|(it, is_first)| is_first.then_some(it));
    for (symbols, signature) in standard.chain(OF_ALLOCATORS.into_iter().filter(|_| is_allocator)) {
        let handler: Handler = if signature == Signature::Release { release } else { allocate };
        for symbol in symbols.split_ascii_whitespace() {
            let spec = WrapperSpec {
                details: [signature as u8, 0],
                ..WrapperSpec::new(handler, symbol, Category::HOST)
            };
            binder.wrap_behind(symbol.as_bytes(), spec, |real, wrapper| {
                allocator::add_entry(signature, real, wrapper)
            });
        }
    }
    if let Some(extent) = binder.tables.module.extent().filter(|_| is_allocator) {
        ALLOCATOR[0].store(extent.start, Relaxed);
        ALLOCATOR[1].store(extent.end, Relaxed);
    }
}

/// Such a call serves another, whose block is the one to record.
pub fn is_from_allocator(call: &Call) -> bool {
    (ALLOCATOR[0].load(Relaxed)..ALLOCATOR[1].load(Relaxed)).contains(&call.site())
}

/// An event that comes after all earlier ones of the process. Memory must be taken before this, and
/// given back after it, since another thread may get the same address.
pub fn event(change: Change, address: usize, bytes: u64) -> HeapEvent {
    let sequence = SEQUENCE.fetch_add(1, SeqCst);
    HeapEvent { change, address: address as u64, bytes, weight: 0, call_path: 0, sequence }
}

pub fn tell(writer: Writer, event: HeapEvent) {
    writer.many(&event.to_slots(writer.process.event_time(0)), &[]);
}

/// Adds the call path. `site` is as for [`Unwinder::current`](crate::call_path::Unwinder::current).
#[inline(never)]
pub fn tell_with_path(writer: Writer, event: HeapEvent, site: usize) {
    let call_path = resources::with_workspace(writer, |it| it.unwinder.current(writer, site));
    tell(writer, HeapEvent { call_path: call_path.unwrap_or(0), ..event });
}

pub fn tell_of_refusal(writer: Writer, bytes: u64, site: usize) {
    if bytes >= MIN_REFUSED_BYTES {
        tell_with_path(writer, event(Change::Refuse, 0, bytes), site);
    }
}

fn choose(bytes: u64) -> Choice {
    let sampler = &thread::current().runtimes.heap;
    match super::recording(wanted::HEAP) {
        Some(process) if process.runtimes & wanted::WHOLE_HEAP != 0 => sampler.choose_all(),
        Some(process) => sampler.choose(bytes, &PACE, process.event_time(0)),
        None => Choice::Skipped,
    }
}

unsafe fn allocate(call: &Call) -> usize {
    let signature = Signature::ALL[usize::from(call.spec.details[0])];
    // SAFETY: these arguments are in registers, so any function seems to have them.
    let [first, second, third] = [0, 1, 2].map(|index| unsafe { call.argument(index) });
    let bytes = match signature {
        Signature::SizeFirst | Signature::Release => first,
        Signature::SizeSecond | Signature::Resize => second,
        Signature::SizeThird => third,
        Signature::Product => first.wrapping_mul(second),
    } as u64;
    let choice = choose(bytes);
    let freed = (signature == Signature::Resize && recorded::remove(first))
        .then(|| event(Change::Free, first, 0));
    let result = call.run();
    let block = match signature {
        // SAFETY: a call that has succeeded has stored the block there.
        Signature::SizeThird if result as i32 == 0 => unsafe { *(first as *const usize) },
        Signature::SizeThird => 0,
        _ => result,
    };
    let Some(writer) = resources::writer(wanted::HEAP) else { return result };
    match freed {
        // A block that could not be resized is still there.
        Some(_) if block == 0 && bytes > 0 => _ = recorded::insert(first),
        Some(freed) => tell(writer, freed),
        None => {}
    }
    let weight = match choice {
        Choice::Skipped => return result,
        _ if is_from_allocator(call) => return result,
        Choice::Exact => 0,
        Choice::Sampled(weight) => weight,
    };
    if writer.process.runtimes & wanted::PYTHON != 0 {
        PACE.charge(COST_OF_PYTHON);
    }
    if block == 0 {
        tell_of_refusal(writer, bytes, call.site());
    } else if recorded::insert(block).is_some() {
        tell_with_path(
            writer,
            HeapEvent { weight, ..event(Change::Allocate, block, bytes) },
            call.site(),
        );
    } else {
        resources::lose(writer);
    }
    result
}

unsafe fn release(call: &Call) -> usize {
    // SAFETY: the first argument is the block.
    let block = unsafe { call.argument(0) };
    if recorded::remove(block)
        && let Some(writer) = resources::writer(wanted::HEAP)
    {
        tell(writer, event(Change::Free, block, 0));
    }
    call.run()
}

/// For a block on a GPU, which is new if it has a size.
pub fn tell_of_device(address: u64, bytes: Option<u64>) {
    let Some(writer) = resources::writer(wanted::HEAP).filter(|_| address != 0) else { return };
    match bytes {
        Some(bytes) => {
            tell_with_path(writer, event(Change::AllocateOnDevice, address as usize, bytes), 0)
        }
        None => tell(writer, event(Change::FreeOnDevice, address as usize, 0)),
    }
}
