//! From a thread's registers and stack to its frames.

use rocsys_format::recording::stand_in;
use rocsys_symbols::{Cache, Registers, Step, step_by_frame_pointer};
use rustc_hash::FxHashMap;

use super::modules::Owner;
use super::remote::{Memory, word_in};
use super::space::Space;
use crate::instrument::{InStub, Stubs};

/// The callers of more frames than this are cut off.
const MAX_FRAMES: usize = 4096;
/// This many of the outermost return addresses in a copy must still be on the thread's stack.
const ANCHORS: usize = 4;
const MAX_TAILS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Frame {
    InFile {
        module: u32,
        address: u64,
    },
    /// In code that was made at run time.
    Generated {
        address: u64,
    },
    StandIn(&'static str),
}

#[derive(Clone, Default)]
pub struct Stack {
    /// From the innermost.
    pub frames: Vec<Frame>,
    /// Whether it stops short of its thread's root.
    pub is_cut: bool,
    /// Whether it stops at an address that is in no known mapping.
    pub leaves_known_code: bool,
    /// Whether the copy in its sample was too short.
    pub outgrew_copy: bool,
    /// Whether the thread was in a system call, or had just come back from one.
    pub is_at_system_call: bool,
}

/// The code of a process.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub space: &'a Space,
    pub stubs: &'a Stubs,
    pub pid: u32,
}

struct Walk {
    registers: Registers,
    stack: Stack,
    /// The frames that there were before the last step.
    settled: usize,
    /// The return addresses so far, each with its place.
    returns: Vec<(u64, u64)>,
    /// Whether the last frame is that of a wrapper which only waits for the real function.
    is_in_wrapper: bool,
}

pub struct Unwinder {
    cache: Cache,
    keeps_internal: bool,
    /// The rest of a stack that went on beyond its copy, by the thread and the registers where the
    /// copy ended. `None` once two such stacks have differed.
    tails: FxHashMap<(u32, u64, u64), Option<Vec<Frame>>>,
}

impl Unwinder {
    pub fn new(keeps_internal: bool) -> Self {
        Self { cache: Cache::default(), keeps_internal, tails: FxHashMap::default() }
    }

    /// Adds the frame of the registers, and turns them into those of its caller.
    fn step(
        &mut self,
        walk: &mut Walk,
        code: Code<'_>,
        read: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Step {
        let Walk { registers, stack, is_in_wrapper, .. } = walk;
        let (space, before) = (code.space, u64::from(!registers.interrupted));
        let inside = registers.ip.wrapping_sub(before);
        let inherited =
            || (space.origin != code.pid).then(|| code.stubs.find(space.origin, inside)).flatten();
        let in_stub = code.stubs.find(code.pid, inside).or_else(inherited);
        let (module, address) = match (in_stub, &space.routine) {
            (Some(InStub::Code { origin, stack_offset }), _) => {
                (registers.ip, registers.interrupted) = (origin, true);
                registers.sp = registers.sp.wrapping_add(stack_offset);
                return Step::Caller;
            }
            (Some(InStub::Routine { offset }), Some((guest, routine))) => {
                (Some(guest), routine + offset)
            }
            _ => match space.find(inside) {
                Some(region) => (region.module.as_ref(), inside.wrapping_sub(region.bias)),
                None => {
                    stack.leaves_known_code = true;
                    return Step::Unknown;
                }
            },
        };
        let Some(module) = module else {
            stack.frames.push(Frame::Generated { address: inside });
            return step_by_frame_pointer(registers, read);
        };
        let internal = Frame::StandIn(stand_in::INTERNAL);
        *is_in_wrapper =
            module.owner == Owner::Probes && (*is_in_wrapper || module.forwards_at(address));
        stack.frames.extend(match (module.owner, stack.frames.last()) {
            (_, Some(_)) if *is_in_wrapper => None,
            (Owner::Program, _) => Some(Frame::InFile { module: module.number, address }),
            // The timer's library begins every thread, and takes no time there.
            (Owner::Timer, Some(_)) => None,
            (_, last) => (self.keeps_internal && last != Some(&internal)).then_some(internal),
        });
        let locate = |address: u64| {
            let region = space.find(address)?;
            Some((region.module.as_ref()?.image.as_ref()?, address.wrapping_sub(region.bias)))
        };
        module.image.as_ref().map_or_else(
            || Step::Unknown,
            |image| {
                image.step_among(
                    address.wrapping_add(before),
                    registers,
                    &mut self.cache,
                    read,
                    &locate,
                )
            },
        )
    }

    fn walk(
        &mut self,
        walk: &mut Walk,
        code: Code<'_>,
        read: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Step {
        walk.stack.frames.truncate(walk.settled);
        for _ in walk.settled..MAX_FRAMES {
            walk.settled = walk.stack.frames.len();
            match self.step(walk, code, read) {
                Step::Caller if walk.registers.interrupted => {}
                Step::Caller => {
                    walk.returns.push((walk.registers.sp.wrapping_sub(8), walk.registers.ip))
                }
                end => return end,
            }
        }
        Step::Unknown
    }

    /// For a sample, which has a copy of the top of the stack.
    pub fn of_copy(
        &mut self,
        code: Code<'_>,
        tid: u32,
        registers: Registers,
        copy: &[u8],
    ) -> Stack {
        let mut walk = Walk::new(registers);
        let mut copied = |address| word_in(copy, registers.sp, address);
        let end = self.walk(&mut walk, code, &mut copied);
        if end != Step::NeedsStack {
            return walk.finish(end);
        }
        walk.stack.outgrew_copy = true;
        // Frames this far out change rarely, so the thread itself probably still has the rest.
        let (mut memory, partial) = (Memory::of(tid), walk.stack.clone());
        let (key, known) = ((tid, walk.registers.sp, walk.registers.ip), walk.settled);
        let mut anchors = walk.returns.iter().rev().take(ANCHORS);
        if anchors.all(|&(place, address)| memory.word(place) == Some(address))
            && self.walk(&mut walk, code, &mut |at| copied(at).or_else(|| memory.word(at)))
                == Step::Root
        {
            self.remember(key, &walk.stack.frames[known..]);
            return walk.finish(Step::Root);
        }
        match self.tails.get(&key) {
            Some(Some(tail)) => {
                Stack { frames: [&partial.frames[..known], tail].concat(), ..partial }
            }
            _ => Walk { stack: partial, ..walk }.finish(end),
        }
    }

    fn remember(&mut self, key: (u32, u64, u64), tail: &[Frame]) {
        if self.tails.len() >= MAX_TAILS && !self.tails.contains_key(&key) {
            self.tails.clear();
        }
        let known = self.tails.entry(key).or_insert_with(|| Some(tail.to_vec()));
        known.take_if(|known| known != tail);
    }

    /// For a thread that stands still.
    pub fn of_blocked(&mut self, code: Code<'_>, tid: u32, ip: u64, sp: u64) -> Stack {
        let (mut walk, mut memory) = (Walk::new(Registers::new(ip, sp, None)), Memory::of(tid));
        let end = self.walk(&mut walk, code, &mut |address| memory.word(address));
        Stack { is_at_system_call: true, ..walk.finish(end) }
    }
}

impl Walk {
    fn new(registers: Registers) -> Self {
        Self {
            registers,
            stack: Stack::default(),
            settled: 0,
            returns: Vec::new(),
            is_in_wrapper: false,
        }
    }

    fn finish(self, end: Step) -> Stack {
        Stack { is_cut: end != Step::Root, ..self.stack }
    }
}
