//! What a program calls, through `rocsys-core` or `librocsys.so`: regions, notes and switches.

use core::slice;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::event::{Event, Kind, Note, Tag, mute};
use rocsys_abi::names::MAX_TEXT_BYTES;

use crate::meter::Caller;
use crate::process::Process;
use crate::record::Writer;
use crate::thread::Thread;
use crate::{thread, tracing, x86_64};

/// # Safety
/// `text` must be valid for `length` bytes, for as long as the result is used.
#[inline]
unsafe fn bounded<'a>(process: &Process, text: *const u8, length: usize) -> &'a [u8] {
    if length > MAX_TEXT_BYTES {
        process.control.texts_cut.fetch_add(1, Relaxed);
    }
    // SAFETY: passed on to the caller.
    unsafe { slice::from_raw_parts(text, length.min(MAX_TEXT_BYTES)) }
}

/// The id of a text, or 0 if it is empty or cannot be recorded.
pub unsafe extern "C" fn name(text: *const u8, length: usize, category: u32) -> u32 {
    let Some(process) = tracing::traced().filter(|_| length > 0) else { return 0 };
    // SAFETY: the caller passes a text with its length.
    let text = unsafe { bounded(process, text, length) };
    process.names().intern(text, category).unwrap_or_else(|| {
        process.control.names_refused.fetch_add(1, Relaxed);
        0
    })
}

#[inline]
fn is_stopped(thread: &Thread) -> bool {
    thread.mute() & (mute::PROCESS | mute::THREAD) != 0
}

/// Every call in it is a tail call, so that the fast path saves no register.
#[inline(always)]
fn write(thread: &Thread, tag: Tag, tsc: u64) {
    let is_written = thread.fast_ring().is_some_and(|ring| {
        let (head, time) = (ring.head(), if tsc == 0 { x86_64::read_tsc() } else { tsc });
        ring.has_room(1)
            && x86_64::try_commit(&thread::current().ring, ring, head, Event::new(time, 0, tag))
    });
    if !is_written {
        write_slowly(tag, tsc);
    }
}

#[inline(never)]
fn write_slowly(tag: Tag, tsc: u64) {
    Writer::for_event(tag).inspect(|writer| writer.measured(tag, 0, tsc, Caller::Function));
}

#[inline]
pub fn tell_of_skipped() {
    if let skipped @ 1.. = thread::current().skipped_region.replace(0) {
        let tag = Tag::new(Kind::Push, skipped);
        Writer::for_event(tag).inspect(|writer| writer.plain(tag, 1, 0));
    }
}

/// A stopped thread only remembers its innermost region. The collector hears of that one if
/// something else happens before it ends, so that every pop can still be matched.
#[inline(never)]
fn after_skipped(then: extern "C" fn(u32, u64), name: u32, tsc: u64) {
    tell_of_skipped();
    then(name, tsc);
}

/// Begins a region. `tsc` is a reading that the caller has already, or 0.
pub extern "C" fn push(name: u32, tsc: u64) {
    let thread = thread::current();
    if name == 0 {
        return;
    }
    match (thread.skipped_region.get(), is_stopped(thread)) {
        (0, true) => thread.skipped_region.set(name),
        (0, false) => write(thread, Tag::new(Kind::Push, name), tsc),
        _ => after_skipped(push, name, tsc),
    }
}

/// Begins a region now, with an `address` in its event.
#[inline]
pub fn push_with(name: u32, address: u64) {
    let (thread, tag) = (thread::current(), Tag::new(Kind::Push, name));
    if name == 0 || thread.skipped_region.get() != 0 || is_stopped(thread) {
        push(name, 0);
        return tell_of_skipped();
    }
    let is_written = thread.fast_ring().is_some_and(|ring| {
        let (head, event) = (ring.head(), Event::new(x86_64::read_tsc(), address, tag));
        ring.has_room(1) && x86_64::try_commit(&thread::current().ring, ring, head, event)
    });
    if !is_written && let Some(writer) = Writer::for_event(tag) {
        writer.measured(tag, address, 0, Caller::Function);
    }
}

/// [`push`] or [`pop`] for a wrapper, which has no registers to spare by a tail call. `others` are
/// slots that come just before. False if that must be done the long way.
#[inline(always)]
pub fn try_write<const N: usize>(others: [Event; N], tag: Tag, tsc: u64) -> bool {
    #[repr(C)]
    struct Slots<const N: usize>([Event; N], Event);
    let thread = thread::current();
    let Some(ring) =
        thread.fast_ring().filter(|_| thread.skipped_region.get() == 0 && !is_stopped(thread))
    else {
        return false;
    };
    let (head, time) = (ring.head(), if tsc == 0 { x86_64::read_tsc() } else { tsc });
    let slots = Slots(others, Event::new(time, 0, tag));
    ring.has_room(N as u64 + 1)
        && match N {
            0 => x86_64::try_commit(&thread::current().ring, ring, head, slots.1),
            // SAFETY: the events lie side by side.
            _ => x86_64::try_commit_many(
                &thread::current().ring,
                ring,
                head,
                unsafe { slice::from_raw_parts(core::ptr::from_ref(&slots).cast(), N + 1) },
                &[],
            ),
        }
}

/// Ends a region.
pub extern "C" fn pop(name: u32, tsc: u64) {
    let thread = thread::current();
    match thread.skipped_region.get() {
        _ if name == 0 => {}
        0 => write(thread, Tag::new(Kind::Pop, name), tsc),
        skipped if skipped == name => thread.skipped_region.set(0),
        _ => after_skipped(pop, name, tsc),
    }
}

/// [`name`] and [`push`] in one call, since many virtual machines predict indirect calls poorly.
pub unsafe extern "C" fn push_text(text: *const u8, length: usize, category: u32) {
    // SAFETY: the caller passes a text with its length.
    push(unsafe { name(text, length, category) }, 0);
}

pub unsafe extern "C" fn pop_text(text: *const u8, length: usize, category: u32) {
    // SAFETY: the caller passes a text with its length.
    pop(unsafe { name(text, length, category) }, 0);
}

/// Records a [`Note`]. With a `text`, `value` is its length.
pub unsafe extern "C" fn note(kind: u32, name: u32, target: u32, mut value: u64, text: *const u8) {
    let (thread, tag) = (thread::current(), Tag::new(Kind::Note, name));
    let is_on_skipped =
        |skipped| skipped != 0 && (target == skipped || target == Note::ON_INNERMOST);
    let is_on_region = target != 0 && target != Note::ON_NEXT_MARK;
    if name == 0
        || is_on_skipped(thread.skipped_region.get())
        || is_stopped(thread) && !is_on_region
    {
        return;
    }
    let Some(writer) = Writer::for_event(tag) else { return };
    if let Some(visit) = writer.process.visit.filter(|_| kind == Note::MARK) {
        return visit(tag);
    }
    let mut bytes = &[][..];
    if kind == Note::TEXT {
        // SAFETY: the caller passes a text with its length.
        bytes = unsafe { bounded(writer.process, text, value as usize) };
        value = bytes.len() as u64;
    }
    let header = Event::new(writer.process.event_time(0), 0, tag);
    writer.many(&[header, Note { kind, target, value }.to_slot()], bytes);
}

/// The numbers are those of [`rocsys_abi::api::Switch`].
pub extern "C" fn switch(switch: u32, is_on: bool) {
    let Some(process) = tracing::traced() else { return };
    let bit = match switch {
        0 => return process.set_running(is_on),
        1 => mute::THREAD,
        2 => mute::FUNCTIONS,
        3 => return process.new_threads_are_muted.store(!is_on, Relaxed),
        _ => return,
    };
    // The first gives the thread its ring and its starting state, and the second announces the change.
    let tag = Tag::new(Kind::Mute, 0);
    if let Some(Writer { thread, .. }) = Writer::for_event(tag) {
        thread.own_mute.set(thread.own_mute.get() & !bit | if is_on { 0 } else { bit });
        Writer::for_event(tag);
    }
}

/// Runs something as if the thread were stopped.
pub fn unseen(action: &mut dyn FnMut()) {
    let was_on = thread::current().own_mute.get() & mute::THREAD == 0;
    switch(1, false);
    action();
    switch(1, was_on);
}

pub extern "C" fn is_recording() -> bool {
    !is_stopped(thread::current())
}
