//! Has the collector's reader drain any bytes as a thread's ring, for the fuzzer and a property test.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use rocsys_abi::event::{Event, Tag};
use rocsys_abi::ring::{CAPACITY, Owner, Ring};
use rocsys_config::{Clock as Choice, Settings};
use rocsys_format::recording::Process;

use super::policy::Policy;
use super::steps::ThreadSlot;
use super::thread::Thread;
use super::{Clock, Costs, DrainContext, Sink};
use crate::instrument::Installer;
use crate::memory::Memory;
use crate::monitor::Log;
use crate::output::{Output, Retention};
use crate::resources::Tracker;
use crate::{Instrumentation, LoadedModule};

const STACK: std::ops::Range<u64> = 0x10_0000..0x10_1000;

/// Any program will do, whose functions give the ids a meaning.
static PROGRAM: LazyLock<&Instrumentation> = LazyLock::new(|| {
    let mut settings = Settings::default();
    settings.selection.plan_cache = false;
    let shell = [LoadedModule::unloaded(Path::new("/bin/sh"))];
    Instrumentation::plan(&shell, Some(Default::default()), &settings, &())
        .expect("it is a program")
});

/// Few random slots would mean anything, so most are a kind, a small id and a place on the stack.
/// After a first byte of 255 comes a slot as it is.
fn events(mut bytes: &[u8], time_ns: u64) -> impl Iterator<Item = Event> {
    std::iter::from_fn(move || {
        let (&[kind, id, depth], rest) = bytes.split_first_chunk()?;
        bytes = rest;
        if kind == u8::MAX {
            return Some(Event(bytemuck::pod_read_unaligned(
                bytes.split_off(..size_of::<Event>())?,
            )));
        }
        let tag = Tag(u32::from(kind % 16) << 28 | u32::from(id));
        Some(Event::new(time_ns + u64::from(kind / 16), STACK.end - 24 * u64::from(depth), tag))
    })
}

/// Returns how many slots the reader has consumed. The first byte chooses how the run is set up.
pub fn drain_as_ring(bytes: &[u8]) -> Option<u64> {
    let (&setup, bytes) = bytes.split_first()?;
    let (mut settings, mut clock) = (Settings::default(), Clock::new(Choice::Monotonic));
    let (start_ns, words) = (clock.calibrate(), usize::from(setup & 3));
    let (memory, mut policy) = (Memory::create(false, false).ok()?, Policy::new(&settings).ok()?);
    for (category, text) in (0..).zip([&b"solve"[..], b"\xff", b"", &[7; 24]]) {
        memory.names().intern(text, category * u32::from(setup >> 3));
    }
    policy.start(1, start_ns);
    let output = Output::create(Path::new("/dev/null"), Process::default(), Retention::All).ok()?;
    let installer = Arc::new(Installer::new(*PROGRAM, None, false, false));
    let mut sink = Sink::new(output, installer, 1, Costs::new(1), &settings);
    sink.catch_up();
    settings.resources.heap = true;
    sink.resources =
        Tracker::start(&settings, Arc::new(Log::new(sink.output.clone())), None, 1, start_ns)?.ok();

    let ring = memory.map::<Ring>(0).ok()?;
    let owner = Owner { stack_low: STACK.start, stack_high: STACK.end, ..Owner::default() };
    let has_unseen_calls = setup & 4 != 0;
    let thread_slot = ThreadSlot {
        number: 0,
        program: 0,
        own_number: 0,
        pid: 1,
        tid: 1,
        start_ns,
        has_unseen_calls,
    };
    let (drain_context, mut thread) = (
        DrainContext { memory, clock, policy, sink, words },
        Thread::new(owner, thread_slot, words, true),
    );
    ring.activate(owner);
    ring.push(events(bytes, start_ns).take(CAPACITY as usize));
    thread.look(&ring, &drain_context.sink);
    thread.drain(&ring, &drain_context);
    assert_eq!(ring.backlog(), 0);
    drain_context.sink.resources.iter().for_each(|it| it.end_process(0));
    thread.finish(&ring, start_ns, true, &drain_context);
    Some(ring.head())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_ring_is_read_to_its_end() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let bytes = Vec::from_iter((0..600).map(|_| random.u8(..)));
            assert!(drain_as_ring(&bytes).is_some_and(|slots| slots > 100));
        }
    }
}
