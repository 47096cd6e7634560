//! Has the meter read the components at each event. The meter is a library of its own, which is
//! preloaded only when a run asks for more than the time.

use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::event::{Event, Kind, Tag};

use crate::meter::{Caller, Meter, Phase, ThreadMeter, Workspace};
use crate::process::Process;
use crate::record::Writer;
use crate::sys::{self, SignalsBlocked};
use crate::x86_64::{self};
use crate::{module, thread};

fn checkpoint(is_closing: bool) {
    let tag = Tag::new(Kind::Checkpoint, is_closing.into());
    if let Some(writer) = Writer::for_event(tag).filter(|writer| writer.process.meter.is_some()) {
        writer.measured(tag, 0, 0, Caller::Function);
    }
}

/// The values of the whole program count from here.
pub extern "C" fn first_readings() {
    checkpoint(false);
}

/// The values of calls that never end count up to here.
pub fn last_readings() {
    checkpoint(true);
}

impl ThreadMeter {
    #[cold]
    fn open(&self, meter: &Meter, process: &Process) {
        let _blocked = SignalsBlocked::new();
        if self.phase.get() != Phase::New {
            return;
        }
        self.enter(Phase::Opening);
        let names = process.names();
        let opened = names.get(meter.request).and_then(|(_, length, words)| {
            let address = sys::map_private(None, size_of::<Workspace>()).ok()?;
            // Or the first readings would count the faults.
            sys::prefault(address, size_of::<Workspace>());
            self.workspace.set(address as *mut Workspace);
            // SAFETY: the memory is new, and zeros are a valid workspace.
            let Workspace { vectors, readers, .. } = unsafe { &mut *self.workspace.get() };
            meter.call(vectors, Caller::Probe, || {
                let thread = thread::current();
                let (loads, counts) = (module::loads_so_far(), thread.counts.swap(0, Relaxed));
                // SAFETY: the words hold that many bytes.
                *readers = unsafe { (meter.functions.open)(words.as_ptr().cast(), length) };
                process.initial_modules.fetch_add(module::loads_so_far() - loads, Relaxed);
                thread.counts.store(counts, Relaxed);
            });
            (!readers.is_null()).then_some(())
        });
        self.enter(opened.map_or(Phase::Closed, |()| Phase::Ready));
    }

    /// Whether a signal handler has jumped out of the reading. One that is still running lies below
    /// it on the stack, or on another stack.
    #[cold]
    fn was_abandoned(&self, here: u64, writer: Writer) -> bool {
        let (own, signals) = (writer.own_stack(), sys::signal_stack());
        own.contains(&self.busy_at.get())
            && (self.busy_at.get()..own.end).contains(&here)
            && here.wrapping_sub(signals.low) >= signals.size
    }

    /// Writes an event with its readings. False if there are none to be had.
    #[inline(never)]
    pub fn write(
        &self,
        meter: &Meter,
        writer: Writer,
        (tag, address, tsc): (Tag, u64, u64),
        caller: Caller,
    ) -> bool {
        if self.phase.get() == Phase::New {
            self.open(meter, writer.process);
        }
        let here = x86_64::stack_pointer();
        if self.phase.get() != Phase::Ready
            && !(self.phase.get() == Phase::Busy && self.was_abandoned(here, writer))
        {
            return false;
        }
        self.busy_at.set(here);
        self.enter(Phase::Busy);
        // SAFETY: it is mapped while the phase is `Ready`, and `Busy` keeps signal handlers out.
        let Workspace { vectors, slots, readers } = unsafe { &mut *self.workspace.get() };
        let slots = &mut slots[..meter.words.div_ceil(2) + 2];

        // The time of a call leaves out the taking of its own readings.
        let is_start = matches!(tag.kind(), Some(Kind::Enter | Kind::Push));
        let before = writer.process.event_time(if is_start { 0 } else { tsc });
        // SAFETY: the readers are open, and the slots after the first have room for the words.
        meter.call(vectors, caller, || unsafe {
            (meter.functions.read)(*readers, slots[1..].as_mut_ptr().cast(), meter.words, is_start)
        });
        let after = writer.process.event_time(0);
        let time = if is_start { after } else { before };

        slots[0] = Event::new(
            time,
            after.saturating_sub(before),
            Tag::new(Kind::Readings, meter.words as u32),
        );
        slots[slots.len() - 1] = Event::new(time, address, tag);
        writer.many(slots, &[]);
        // A signal handler may have forked meanwhile.
        if !self.workspace.get().is_null() {
            self.enter(Phase::Ready);
        }
        true
    }
}

impl Writer {
    /// Writes an event, with the readings of the components if there are any.
    #[inline]
    pub fn measured(self, tag: Tag, address: u64, tsc: u64, caller: Caller) {
        let has_written = |meter| self.thread.meter.write(meter, self, (tag, address, tsc), caller);
        // The readers are not those of a child that has borrowed the thread.
        let is_own =
            |_: &&_| self.thread.ring.get().is_some_and(|own| core::ptr::eq(own, self.ring));
        if !self.process.meter.as_ref().filter(is_own).is_some_and(has_written) {
            self.plain(tag, address, tsc);
        }
    }
}

/// Records one event of the calling thread, for a probe or a wrapper.
pub extern "C" fn event(tag: Tag, address: u64) {
    Writer::for_event(tag).inspect(|writer| writer.measured(tag, address, 0, Caller::Probe));
}
