//! From a thread's registers and stack to its frames. All that is read is from one moment.

use rocsys_format::recording::stand_in;
use rocsys_symbols::{Cache, Generated, Registers, Step};

use super::interpreter::{Role, Roles};
use super::modules::Owner;
use super::plan::Plan;
use super::remote::{Memory, read_memory, word_in};
use super::space::Space;
use crate::instrument::{InStub, Stubs};

/// The callers of more frames than this are cut off.
const MAX_FRAMES: usize = 4096;
const RED_ZONE: u64 = 128;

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
    /// The bytes above the stack pointer that a copy would need to hold.
    pub reach: u64,
    /// Whether the thread was in the timer's signal handler, whose frames are left out.
    pub is_in_timer: bool,
    /// Whether it was returning from a handler on another stack.
    pub is_leaving_handler: bool,
    /// Whether the thread was off the CPU.
    pub is_blocked: bool,
    /// Whether the thread was in a system call, or had just come back from one.
    pub is_at_system_call: bool,
    /// The general registers of a running thread, in the order of DWARF.
    pub registers: Option<[u64; 16]>,
    /// For each frame of CPython's main loop: its index, and what may be its pointer into the bytecode.
    pub bytecode_pointers: Vec<(usize, Vec<u64>)>,
}

/// The code of a process.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub space: &'a Space,
    pub stubs: &'a Stubs,
    pub pid: u32,
}

impl Code<'_> {
    /// Up to so many bytes of the code that was made at run time, as it is now.
    fn generated(&self, address: u64, size: u64) -> Vec<u8> {
        let is_generated = self.space.find(address).is_some_and(|it| it.module.is_none());
        let mut bytes = vec![0; if is_generated { size as usize } else { 0 }];
        let length = read_memory(self.pid, address, &mut bytes);
        bytes.truncate(length);
        bytes
    }
}

struct Walk {
    registers: Registers,
    stack: Stack,
    /// Whether the last frame is that of a wrapper which only waits for the real function.
    is_in_wrapper: bool,
    /// Whether the last frame is in the timer's library.
    is_in_timer: bool,
}

pub struct Unwinder {
    cache: Cache,
    keeps_internal: bool,
    /// If calls of Python are traced.
    python: Option<Roles>,
    /// The return addresses of the last stack, each after its place.
    returns: Vec<(u64, u64)>,
}

impl Unwinder {
    pub fn new(plan: &Plan) -> Self {
        let (keeps_internal, python) =
            (plan.keeps_internal, plan.follows_python.then(Roles::default));
        Self { cache: Cache::default(), keeps_internal, python, returns: Vec::new() }
    }

    /// Adds the frame of the registers, and turns them into those of its caller.
    fn step(
        &mut self,
        walk: &mut Walk,
        code: Code<'_>,
        read: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Step {
        let Walk { registers, stack, is_in_wrapper, is_in_timer } = walk;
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
        let locate = |address: u64| {
            let region = space.find(address)?;
            Some((region.module.as_ref()?.image.as_ref()?, address.wrapping_sub(region.bias)))
        };
        let Some(module) = module else {
            stack.frames.push(Frame::Generated { address: inside });
            let generated =
                Generated { process: code.pid, code: &|at, size| code.generated(at, size) };
            return self.cache.step_generated(&generated, registers, read, &locate);
        };
        if let Some(roles) = &mut self.python
            && roles.of(module, address) == Some(Role::MainLoop)
            && let Some(image) = &module.image
        {
            let next = address.wrapping_add(before);
            let pointers = image.bytecode_pointers(next, registers, &mut self.cache, read);
            stack.bytecode_pointers.push((stack.frames.len(), pointers));
        }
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
        let follows_timer = std::mem::replace(is_in_timer, module.owner == Owner::Timer);
        let step = module.image.as_ref().map_or_else(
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
        );
        stack.is_leaving_handler = match step {
            Step::Caller => registers.interrupted && stack.frames.len() == 1,
            Step::NeedsStack => stack.is_leaving_handler,
            _ => false,
        };
        if follows_timer && step == Step::Caller && registers.interrupted {
            stack.is_in_timer = true;
            stack.frames.clear();
            stack.bytecode_pointers.clear();
            stack.frames.extend(self.keeps_internal.then_some(internal));
        }
        step
    }

    fn walk(
        &mut self,
        code: Code<'_>,
        registers: Registers,
        read: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Stack {
        let mut walk =
            Walk { registers, stack: Stack::default(), is_in_wrapper: false, is_in_timer: false };
        let (mut reach, mut end) = (0, Step::Unknown);
        let read = &mut |address: u64| {
            // What lies just below the stack pointer has been popped, and is not needed.
            let offset = address.wrapping_sub(registers.sp).wrapping_add(RED_ZONE);
            reach = reach.max(offset.saturating_sub(RED_ZONE - 8));
            read(address)
        };
        self.returns.clear();
        for _ in 0..MAX_FRAMES {
            match self.step(&mut walk, code, read) {
                Step::Caller if walk.registers.interrupted => {}
                Step::Caller => {
                    self.returns.push((walk.registers.sp.wrapping_sub(8), walk.registers.ip))
                }
                last => {
                    end = last;
                    break;
                }
            }
        }
        Stack {
            is_cut: end != Step::Root,
            outgrew_copy: end == Step::NeedsStack,
            reach,
            ..walk.stack
        }
    }

    /// For a sample, which has a copy of the top of the stack.
    pub fn of_copy(&mut self, code: Code<'_>, registers: Registers, copy: &[u8]) -> Stack {
        self.walk(code, registers, &mut |address| word_in(copy, registers.sp, address))
    }

    /// For a thread that stands still.
    pub fn of_stopped(&mut self, code: Code<'_>, tid: u32, registers: Registers) -> Stack {
        let mut memory = Memory::of(tid);
        self.walk(code, registers, &mut |address| memory.word(address))
    }

    /// Those of the last stack, from the innermost, each after its place.
    pub fn returns(&self) -> &[(u64, u64)] {
        &self.returns
    }
}
