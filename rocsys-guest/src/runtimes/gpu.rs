//! What the tool in `gpu_tool` calls.

use core::ffi::c_char;
use core::mem::transmute;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_format::event::{Kind, Tag};
use rocsys_format::fact::{Deed, Fact};
use rocsys_format::gpu::{Functions, Work};
use rocsys_format::runtimes::Derived;

use super::region::{self, Region};
use crate::record::Writer;
use crate::{api, process, wrap};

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
        order => region::end_with(Region(name), Some(Fact { order, ..Fact::of(Deed::Launch) }), 0),
    }
}

pub fn tell_work(work: &Work) {
    let slots = work.to_facts().map(|fact| fact.to_slots(region::now()));
    Writer::for_event(Tag::new(Kind::Note, 0))
        .inspect(|writer| writer.many(slots.as_flattened(), &[]));
}

/// # Safety
/// The name must be a C string.
pub unsafe extern "C" fn of_tool(name: *const c_char) -> usize {
    type Open = unsafe extern "C" fn(usize, i32) -> usize;
    type Find = unsafe extern "C" fn(usize, *const c_char) -> usize;
    const NOW: i32 = 2;
    let path = process::traced().map_or(0, super::offer::gpu_tool);
    // SAFETY: those are their types, and the path is a C string.
    unsafe {
        let open = transmute::<usize, Option<Open>>(wrap::first_definition(c"dlopen"));
        let find = transmute::<usize, Option<Find>>(wrap::first_definition(c"dlsym"));
        let tool = open.filter(|_| path != 0).map_or(0, |open| open(path, NOW));
        find.filter(|_| tool != 0).map_or(0, |find| find(tool, name))
    }
}

fn events(give: &mut dyn FnMut(u8)) {
    let Some(process) = process::traced() else { return };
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
        region::tell(Fact { peer: device as i32, name, ..Fact::of(Deed::Device) }, region::now())
    },
    lose: |count| {
        _ = process::traced().map(|it| it.control.gpu_records_lost.fetch_add(count, Relaxed))
    },
    unseen: api::unseen,
    trouble: super::tell_of,
    wanted: || process::traced().map_or(0, |it| it.runtimes),
    events,
    lack_event: |line| {
        _ = process::traced()
            .map(|it| it.control.gpu_events_lacking.fetch_or(1 << (line % 64), Relaxed))
    },
};
