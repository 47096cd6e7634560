//! The regions and facts that wrappers and callbacks record.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::Category;
use rocsys_abi::event::{Event, Kind, Note, Tag};
use rocsys_abi::fact::Fact;
use rocsys_abi::runtimes::Derived;

use crate::record::Writer;
use crate::sys::Text;
use crate::{api, process, thread, tracing, x86_64};

/// The id of a text, or 0.
#[inline]
pub fn intern(text: &[u8], category: Category) -> u32 {
    // SAFETY: the text is valid for its length.
    unsafe { api::name(text.as_ptr(), text.len(), category.number()) }
}

/// The id of a short text in parts, which is looked up only once.
#[inline(always)]
pub fn cached(id: &AtomicU32, parts: &[&str], category: Category) -> u32 {
    #[cold]
    fn look_up(id: &AtomicU32, parts: &[&str], category: Category) -> u32 {
        let mut bytes = [0; 64];
        let mut text = Text::new(&mut bytes);
        let _ = parts.iter().try_for_each(|part| text.push(part.as_bytes()));
        id.store(intern(text.bytes(), category), Relaxed);
        id.load(Relaxed)
    }
    match id.load(Relaxed) {
        0 => look_up(id, parts, category),
        id => id,
    }
}

/// A name that is known when the guest is built.
pub struct Label {
    text: &'static str,
    category: Category,
    id: AtomicU32,
}

impl Label {
    pub const fn new(text: &'static str, category: Category) -> Self {
        Self { text, category, id: AtomicU32::new(0) }
    }

    #[inline(always)]
    pub fn id(&self) -> u32 {
        cached(&self.id, &[self.text], self.category)
    }

    /// The id of this name with the place of some code, whose region this name ends.
    #[inline]
    pub fn at(&self, address: usize) -> u32 {
        derive(Derived {
            stem: self.id(),
            closer: self.id(),
            address: address as u64,
            ..Derived::default()
        })
    }

    #[inline]
    pub fn end(&self) {
        Region(self.id()).end();
    }
}

/// The id of a name that the collector puts together.
#[inline]
pub fn derive(name: Derived) -> u32 {
    let Some(process) = tracing::traced().filter(|_| name.stem != 0) else { return 0 };
    let image = if name.address == 0 { 0 } else { process.identity.image };
    let words = Derived { image, ..name }.to_bytes();
    // SAFETY: the bytes are valid for their length.
    unsafe { api::name(words.as_ptr().cast(), size_of_val(&words), Derived::CATEGORY) }
}

/// A reading of the clock of events. 0 stands for the moment when an event is written.
#[inline(always)]
pub fn now() -> u64 {
    #[cold]
    fn slowly() -> u64 {
        tracing::traced().map_or(0, |process| process.event_time(0) | process::OWN_TIME)
    }
    match thread::current().fast_ring() {
        Some(_) => x86_64::read_tsc() | process::OWN_TIME,
        None => slowly(),
    }
}

/// The kernel's id for the calling thread, once it has begun a region.
#[inline]
pub fn own_tid() -> u32 {
    thread::current().tid.get()
}

/// Holds the id that ends it. It has no `Drop`, since an exception may pass through a wrapper.
#[derive(Clone, Copy)]
pub struct Region(pub u32);

impl Region {
    #[inline(always)]
    pub fn begin(name: u32) -> Self {
        Self::begin_at(name, 0)
    }

    #[inline(always)]
    pub fn begin_at(name: u32, time: u64) -> Self {
        #[cold]
        fn slowly(name: u32, time: u64) {
            api::push(name, time);
            // Or its facts would go to the region around it.
            api::tell_of_skipped();
        }
        if name != 0 && !api::try_write([], Tag::new(Kind::Push, name), time) {
            slowly(name, time);
        }
        Self(name)
    }

    #[inline(always)]
    pub fn end(self) {
        self.end_at(0);
    }

    #[inline(always)]
    pub fn end_at(self, time: u64) {
        if self.0 != 0 && !api::try_write([], Tag::new(Kind::Pop, self.0), time) {
            end_slowly(self, None, time);
        }
    }
}

/// Any `time` since the thread's last event will do, except where the moment matters.
#[inline(always)]
pub fn tell(fact: Fact, time: u64) {
    #[cold]
    fn slowly(slots: &[Event]) {
        Writer::for_event(Tag::new(Kind::Note, 0)).inspect(|writer| writer.many(slots, &[]));
    }
    let slots: [Event; 3] = fact.to_slots(time);
    let is_written = thread::current().fast_ring().is_some_and(|ring| {
        let head = ring.head();
        ring.has_room(slots.len() as u64)
            && x86_64::try_commit_many(&thread::current().ring, ring, head, &slots, &[])
    });
    if !is_written {
        slowly(&slots);
    }
}

#[cold]
fn end_slowly(region: Region, fact: Option<&Fact>, time: u64) {
    fact.inspect(|&&fact| tell(fact, time));
    api::pop(region.0, time);
}

/// Ends a region, after a fact about it if there is one.
#[inline(always)]
pub fn end_with(region: Region, fact: Option<Fact>, time: u64) {
    let Some(fact) = fact else { return region.end_at(time) };
    let time = if time == 0 { now() } else { time };
    if region.0 == 0 || !api::try_write(fact.to_slots(time), Tag::new(Kind::Pop, region.0), time) {
        end_slowly(region, Some(&fact), time);
    }
}

/// `kind` is one of those of a [`Note`] that have a number.
pub fn annotate(region: Region, key: u32, kind: u32, value: u64) {
    // SAFETY: without a text, the value is only a number.
    unsafe { api::note(kind, key, region.0, value, core::ptr::null()) }
}

/// An instant, with an annotation if there is one.
pub fn mark(name: u32, annotation: Option<(u32, &str)>) {
    // SAFETY: the text is valid for its length.
    unsafe {
        annotation.inspect(|&(key, text)| {
            api::note(Note::TEXT, key, Note::ON_NEXT_MARK, text.len() as u64, text.as_ptr())
        });
        api::note(Note::MARK, name, 0, 0, core::ptr::null());
    }
}

pub fn count(name: u32, value: f64) {
    annotate(Region(0), name, Note::COUNTER, value.to_bits());
}
