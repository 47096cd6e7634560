//! What the tool in `gpu_tool` calls.

use core::ffi::c_char;
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use rocsys_abi::event::{Kind, Note, Tag};
use rocsys_abi::fact::{Fact, FactKind};
use rocsys_abi::gpu::{Functions, Work, is_own_code};
use rocsys_abi::runtimes::Derived;

use super::region::{self, Region};
use crate::record::Writer;
use crate::{api, linker, tracing};

/// The id of a name that a pop of `closer` ends. Ranges come again and again, so the latest are remembered.
#[inline]
fn closed_by(stem: u32, closer: u32) -> u32 {
    const BITS: u32 = 21;
    static KNOWN: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
    let key = u64::from(stem) << BITS | u64::from(closer);
    let place = &KNOWN[stem.wrapping_mul(0x9e37_79b1) as usize >> 24];
    let known = place.load(Relaxed);
    if known >> BITS == key && closer >> BITS == 0 {
        return known as u32 & ((1 << BITS) - 1);
    }
    let id = region::derive(Derived { stem, closer, ..Derived::default() });
    if (stem | closer | id) >> BITS == 0 {
        place.store(key << BITS | u64::from(id), Relaxed);
    }
    id
}

pub fn begin(name: u32, closer: u32) {
    Region::begin(if name == 0 || name == closer { closer } else { closed_by(name, closer) });
}

fn end(name: u32, correlation: u64) {
    match correlation {
        0 => Region(name).end(),
        order => {
            region::end_with(Region(name), Some(Fact { order, ..Fact::of(FactKind::Launch) }), 0)
        }
    }
}

pub fn tell_work(work: &Work) {
    let slots = work.to_facts().map(|fact| fact.to_slots(region::now()));
    Writer::for_event(Tag::new(Kind::Note, 0))
        .inspect(|writer| writer.many(slots.as_flattened(), &[]));
}

/// The handle of a library, or 0.
///
/// # Safety
/// The path must be a C string or null, and name a library that may be loaded now.
unsafe fn load(path: usize) -> usize {
    type Open = Option<unsafe extern "C" fn(usize, i32) -> usize>;
    const LAZY: i32 = 1;
    // SAFETY: that is its type, and the rest is passed on to the caller.
    unsafe {
        transmute::<usize, Open>(linker::first_definition(c"dlopen"))
            .filter(|_| path != 0)
            .map_or(0, |open| open(path, LAZY))
    }
}

/// # Safety
/// The name must be a C string.
pub unsafe extern "C" fn of_tool(name: *const c_char) -> usize {
    type Find = Option<unsafe extern "C" fn(usize, *const c_char) -> usize>;
    // SAFETY: that is its type, and the path is the tool's.
    unsafe {
        let tool = load(tracing::traced().map_or(0, super::offer::gpu_tool));
        transmute::<usize, Find>(linker::first_definition(c"dlsym"))
            .filter(|_| tool != 0)
            .map_or(0, |find| find(tool, name))
    }
}

pub fn open_ranges(change: i32) {
    tracing::traced().inspect(|it| _ = it.control.open_ranges.fetch_add(change as u32, Relaxed));
}

fn events(give: &mut dyn FnMut(u8)) {
    let Some(process) = tracing::traced() else { return };
    if let Some((_, length, words)) = process.names().get(process.control.gpu_events.load(Relaxed))
    {
        words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).take(length).for_each(give);
    }
}

#[cfg_attr(guest_image, unsafe(no_mangle))]
#[allow(non_upper_case_globals)]
pub static rocsys_guest_gpu: Functions = Functions {
    of_tool,
    // SAFETY: the text is valid for its length.
    name: |text, category| unsafe { api::name(text.as_ptr(), text.len(), category) },
    begin,
    end,
    mark: |name| region::mark(name, None),
    work: tell_work,
    device: |device, name| {
        region::tell(
            Fact { peer: device as i32, name, ..Fact::of(FactKind::Device) },
            region::now(),
        )
    },
    lose: |count| {
        _ = tracing::traced().map(|it| it.control.gpu_records_lost.fetch_add(count, Relaxed))
    },
    open_ranges,
    open_routes: |change| {
        _ = tracing::traced().map(|it| it.control.open_gpu_routes.fetch_add(change as u32, Relaxed))
    },
    is_in_rccl: || crate::thread::current().runtimes.is_in_rccl.get(),
    claims_of_cupti: || CLAIMS_OF_CUPTI.load(Relaxed),
    unseen: api::unseen,
    trouble: super::tell_of,
    wanted: || tracing::traced().map_or(0, |it| it.runtimes),
    events,
    place: |stem, address| {
        region::derive(Derived { stem, address: address as u64, ..Derived::default() })
    },
    annotate: |name, key, kind, value| region::annotate(Region(name), key, kind, value),
    // SAFETY: the text is valid for its length.
    annotate_text: |name, key, text| unsafe {
        api::note(Note::TEXT, key, name, text.len() as u64, text.as_ptr())
    },
    block: super::heap::tell_of_device,
    is_own_code,
    lack_event: |line| {
        _ = tracing::traced()
            .map(|it| it.control.gpu_events_lacking.fetch_or(1 << (line % 64), Relaxed))
    },
};

pub static CLAIMS_OF_CUPTI: AtomicU32 = AtomicU32::new(0);
