//! Finds the call path of the calling thread, for the events of the heap and of files.
//!
//! The stack is gone by the time that the collector could read it, and a copy for each event would
//! cost more than the call does. So the thread unwinds itself, and remembers both the rule of each
//! return address and its recent paths.

mod cfi;
mod modules;

use core::ops::Range;
use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use rocsys_abi::event::{Event, Kind, Note, Tag};
use rocsys_abi::gpu::is_own_code;
use rocsys_abi::resources::{
    MAX_FRAME_BYTES, MAX_PYTHON_FRAMES, PYTHON_FRAME, SAVED_REGISTERS, call_path,
};

use self::cfi::{Base, Rule, Saved};
pub use self::modules::{add as add_module, forget_closed, set_main_loop};
use crate::record::Writer;
use crate::sys;
use crate::unwind::Region;
use crate::x86_64::unwinding::{self, FRAME_POINTER_PLACE, Registers};

/// The rest of the area for names is left to regions.
const MAX_PERCENT_OF_NAMES: u64 = 75;
const MAX_CHECKS: usize = 126;

/// What is known of one return address.
#[derive(Clone, Copy)]
struct Step {
    address: u64,
    generation: u32,
    /// Its word in a path, or [`call_path::CUT`] if it gets none.
    frame: u64,
    rule: Rule,
}

/// A path, with every word of the stack that it was found from. Unwinding depends on nothing else,
/// so a stack that has the same words has the same path.
struct Recent {
    stack_pointer: u64,
    generation: u32,
    id: u32,
    count: usize,
    checks: [[u64; 2]; MAX_CHECKS],
}

/// A thread's memory for unwinding. It starts as all zeros.
pub struct Unwinder {
    frames: [u64; call_path::MAX_FRAMES + 1],
    steps: [Step; 1024],
    recent: [Recent; 32],
}

#[inline]
fn place_among(key: u64, count: usize) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % count
}

#[cold]
fn learn(return_address: u64, generation: u32) -> Step {
    let inside = return_address.wrapping_sub(1);
    let original = Region::of(inside).and_then(|region| region.original(inside));
    let (address, stack_offset) = original.unwrap_or((inside, 0));
    let module = modules::find(address);
    let mut rule = module.as_ref().and_then(|it| it.tables.rule(address)).unwrap_or(Rule::UNKNOWN);
    if rule.base == Base::StackPointer {
        rule.offset = rule.offset.wrapping_add_unsigned(stack_offset);
    }
    let module = module.filter(|_| !is_own_code(address as usize));
    let frame = module.map_or(call_path::CUT, |it| call_path::frame(it.id, address - it.bias));
    Step { address: return_address, generation, frame, rule }
}

/// The frame that a walk up the stack has reached.
struct Walk<'a> {
    return_address: u64,
    stack_pointer: u64,
    /// Where the value of each saved register is, or 0.
    places: [u64; SAVED_REGISTERS.len()],
    /// What is known to be readable.
    readable: Range<u64>,
    is_on_own_stack: bool,
    checks: &'a mut [[u64; 2]],
    count: usize,
}

impl Walk<'_> {
    /// Nothing tells the extent of a fiber's stack, so the kernel is asked about each page.
    #[inline]
    fn read(&mut self, place: u64) -> Option<u64> {
        const PAGE: u64 = rocsys_abi::ring::PAGE as u64;
        if !place.is_multiple_of(8) {
            return None;
        }
        if !self.readable.contains(&place) {
            (!self.is_on_own_stack && sys::is_mapped(place as usize, 8)).then_some(())?;
            self.readable = place / PAGE * PAGE..place / PAGE * PAGE + PAGE;
        }
        // SAFETY: the word is aligned and readable.
        let value = unsafe { (place as *const u64).read_volatile() };
        self.checks.get_mut(self.count).into_iter().for_each(|check| *check = [place, value]);
        self.count += 1;
        Some(value)
    }

    #[inline]
    fn frame_address(&mut self, rule: &Rule) -> Option<u64> {
        let base = match rule.base {
            Base::Unknown | Base::Root => return None,
            Base::StackPointer => self.stack_pointer,
            Base::Register(place) => self.read(*self.places.get(usize::from(place))?)?,
            Base::Stored => self.read(self.places[FRAME_POINTER_PLACE])?,
        };
        let sum = base.wrapping_add_signed(rule.offset.into());
        let address = if rule.base == Base::Stored { self.read(sum)? } else { sum };
        (address > self.stack_pointer).then_some(address)
    }

    #[inline]
    fn go_to_caller(&mut self, rule: &Rule, frame_address: u64) -> Option<()> {
        let frame_pointer = self.places[FRAME_POINTER_PLACE];
        for (index, saved) in rule.saved.into_iter().enumerate() {
            self.places[index] = match saved {
                Saved::Unchanged => continue,
                Saved::Lost => 0,
                Saved::FromCfa(offset) => frame_address.wrapping_add_signed(offset.into()),
                Saved::FromFramePointer(offset) => {
                    self.read(frame_pointer)?.wrapping_add_signed(offset.into())
                }
            };
        }
        (self.return_address, self.stack_pointer) = (self.read(frame_address - 8)?, frame_address);
        Some(())
    }

    /// Has the collector find the line of Python from the registers and the variables of this frame.
    #[cold]
    fn tell_of_python(&mut self, writer: Writer, depth: usize, frame_address: u64) {
        let is_readable = self.is_on_own_stack && frame_address <= self.readable.end;
        let size = ((frame_address - self.stack_pointer) as usize).min(MAX_FRAME_BYTES);
        let size = if is_readable { size } else { 0 };
        let [a, b, c, d, e, f] = self.places.map(|place| self.read(place).unwrap_or(0));
        let note = Note { kind: PYTHON_FRAME, target: depth as u32, value: size as u64 };
        let header = Event::new(0, self.stack_pointer, Tag::new(Kind::Note, 0));
        // SAFETY: that much of the frame is on the thread's stack.
        let copy = unsafe { slice::from_raw_parts(self.stack_pointer as *const u8, size) };
        writer.many(&[header, note.to_slot(), Event([a, b]), Event([c, d]), Event([e, f])], copy);
    }
}

impl Unwinder {
    /// The id of the caller's call path, or 0. `site` is any address that tells of the innermost call.
    #[inline(always)]
    pub fn current(&mut self, writer: Writer, site: usize) -> u32 {
        let mut start = Registers::default();
        unwinding::capture(&mut start);
        let generation = modules::GENERATION.load(Acquire);
        let key = site as u64 ^ start.stack_pointer << 8 ^ start.instruction_pointer;
        let index = place_among(key, self.recent.len());
        let recent = &self.recent[index];
        let is_unchanged = |&[place, value]: &[u64; 2]| {
            // SAFETY: only places on the thread's own stack are remembered.
            unsafe { (place as *const u64).read_volatile() == value }
        };
        let is_known = (recent.stack_pointer, recent.generation)
            == (start.stack_pointer, generation)
            && recent.checks.iter().take(recent.count).all(is_unchanged);
        let id = if is_known { recent.id } else { self.unwind(writer, &start, index, generation) };
        // The registers must stay on the stack until now, so the call above is no tail call.
        core::hint::black_box(&start);
        id
    }

    #[inline(never)]
    fn unwind(&mut self, writer: Writer, start: &Registers, index: usize, generation: u32) -> u32 {
        let (Self { frames, steps, recent }, (low, high)) = (self, writer.thread.stack.get());
        let (recent, is_on_own_stack) =
            (&mut recent[index], (low..high).contains(&start.stack_pointer));
        recent.generation = 0;
        let mut walk = Walk {
            return_address: 0,
            stack_pointer: start.stack_pointer,
            places: start.saved.each_ref().map(|it| core::ptr::from_ref(it) as u64),
            readable: if is_on_own_stack { start.stack_pointer..high } else { 0..0 },
            is_on_own_stack,
            checks: &mut recent.checks,
            count: 0,
        };
        walk.return_address = walk.read(&raw const start.instruction_pointer as u64).unwrap_or(0);
        let (mut depth, main_loop, mut python_frames, mut is_whole) =
            (0, modules::main_loop(), 0, false);
        while depth < call_path::MAX_FRAMES {
            let step = &mut steps[place_among(walk.return_address, steps.len())];
            if (step.address, step.generation) != (walk.return_address, generation) {
                *step = learn(walk.return_address, generation);
            }
            frames[depth] = step.frame;
            depth += usize::from(step.frame != call_path::CUT);
            is_whole = step.rule.base == Base::Root;
            let Some(frame_address) = walk.frame_address(&step.rule) else { break };
            if main_loop.contains(&walk.return_address) && python_frames < MAX_PYTHON_FRAMES {
                walk.tell_of_python(writer, depth.saturating_sub(1), frame_address);
                python_frames += 1;
            }
            if walk.go_to_caller(&step.rule, frame_address).is_none() {
                break;
            }
        }
        frames[depth] = call_path::CUT;
        let words = &frames[..depth + usize::from(!is_whole)];
        // SAFETY: any words are bytes.
        let bytes = unsafe { slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) };
        let names = writer.process.names();
        let Some(id) = names.intern_up_to(MAX_PERCENT_OF_NAMES, bytes, call_path::CATEGORY) else {
            writer.process.control.call_paths_refused.fetch_add(1, Relaxed);
            return 0;
        };
        if let (true, 0, count @ ..=MAX_CHECKS) = (is_on_own_stack, python_frames, walk.count) {
            (recent.stack_pointer, recent.id) = (start.stack_pointer, id);
            (recent.count, recent.generation) = (count, generation);
        }
        id
    }
}
