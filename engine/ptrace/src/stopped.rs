//! A process whose threads all stand still, so that its code can be changed.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rocsys_abi::patch::Patch;

use crate::code::{self, Change, Code, Write};
use crate::deadline::Deadline;
use crate::maps::Maps;
use crate::memory::Memory;
use crate::tracee::{self, Tracee};
use crate::tracer::Tracer;
use crate::x86_64::patches::{self, Role, Roles};
use crate::x86_64::region::Region;
use crate::x86_64::signal_frame::SignalFrame;
use crate::{Error, stacks};

/// How long the others stand still at first for a thread that cannot be stopped.
const FIRST_WAIT: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_millis(320);
/// How long such a thread is tried again.
const RETRYING: Duration = Duration::from_secs(5);

/// A module whose stubs are in the process.
#[derive(Clone, Copy)]
pub struct Installed<'a> {
    /// What is added to the addresses of its file.
    pub bias: u64,
    /// Where its stubs are.
    pub region_address: u64,
    /// The stubs, as they were linked.
    pub region: &'a [u8],
    /// The patches that lead to them.
    pub patches: &'a [Patch],
}

/// All threads of a process, stopped. They go on when this is dropped.
pub struct Stopped {
    memory: Arc<Memory>,
    tracer: Tracer,
    threads: RefCell<Vec<Tracee>>,
    /// Where handlers will return to. Searched for when first needed.
    frames: RefCell<Option<Vec<SignalFrame>>>,
}

fn sorted(patches: &[Patch]) -> Cow<'_, [Patch]> {
    let mut patches = Cow::Borrowed(patches);
    if !patches.is_sorted_by_key(|patch| patch.address) {
        patches.to_mut().sort_by_key(|patch| patch.address);
    }
    patches
}

impl Stopped {
    pub(crate) fn new(memory: &Arc<Memory>) -> Result<Self, Error> {
        let (deadline, mut limit) = (Deadline::new(), FIRST_WAIT);
        loop {
            let tracer = Tracer::start(memory)?;
            match tracer.run(move |memory| tracee::stop_all(memory.pid, limit)) {
                Ok(threads) if threads.is_empty() => {
                    return Err(memory.explain(Error::Ended(memory.id())));
                }
                Ok(threads) => {
                    memory.check()?;
                    let (threads, frames) = (threads.into(), None.into());
                    return Ok(Self { memory: memory.clone(), tracer, threads, frames });
                }
                // The child of a vfork runs the same code, so its parent cannot be left out. It
                // may also be waiting for one of the others.
                Err(Error::Unstoppable { .. }) if !deadline.has_waited(RETRYING) => drop(tracer),
                Err(error) => return Err(error),
            }
            thread::sleep(limit);
            limit = LONGEST_WAIT.min(limit * 2);
        }
    }

    /// The ids of the threads.
    pub fn threads(&self) -> Vec<u32> {
        self.threads.borrow().iter().map(|thread| crate::procfs::id(thread.id)).collect()
    }

    /// Zeroes the 8-byte words at these offsets from each thread's thread pointer.
    pub fn clear_thread_words(&self, offsets: &[i64]) -> Result<(), Error> {
        let threads = self.threads.borrow();
        let pointers = threads.iter().map(|thread| thread.registers.thread_pointer());
        // A thread from a bare `clone` may have no control block, which starts with its address.
        let words = pointers
            .filter(|&pointer| self.memory.value(pointer).is_ok_and(|own: u64| own == pointer))
            .flat_map(|pointer| offsets.iter().map(move |&at| pointer.wrapping_add_signed(at)));
        self.write(words.map(|address| (address, vec![0; 8])).collect())
    }

    /// Writes the patches of each module, and returns a result for each. After [`Error::Write`] a
    /// module may be patched in part, and after any other error not at all.
    pub fn install(&self, modules: &[Installed<'_>]) -> Vec<Result<(), Error>> {
        modules.iter().map(|module| self.install_module(module)).collect()
    }

    /// Puts the file's bytes back wherever a patch of a module, given with its bias, is in place.
    /// Returns a result for each. A module with other code in such a place is left alone, since
    /// the program may have unloaded it.
    pub fn restore(&self, modules: &[(u64, &[Patch])]) -> Vec<Result<(), Error>> {
        modules.iter().map(|&(bias, patches)| self.restore_module(bias, patches)).collect()
    }

    fn install_module(&self, module: &Installed<'_>) -> Result<(), Error> {
        let (bias, patches) = (module.bias, &*sorted(module.patches));
        let region = Region::check(&self.memory, module.region_address, module.region)?;
        let mut code = Code::read(&self.memory, bias, patches)?;
        if let Some(patch) = patches.iter().find(|it| code.at(it) != &it.before[..code::len(it)]) {
            return Err(Error::CodeDiffers { address: bias.wrapping_add(patch.address.into()) });
        }
        let roles = Roles::of(patches);
        self.move_threads(|pc, is_in_system_call| {
            let Ok(address) = u32::try_from(pc.wrapping_sub(bias)) else { return Ok(None) };
            // A thread in a system call may go on after the instruction, and not at it.
            if roles.is_way_in(address) && !is_in_system_call {
                return Ok(None);
            }
            match region.copy_of(address, || self.memory.value(pc).ok()) {
                None if roles.overwrites(address) => Err(Error::InTheWay { address: pc }),
                copy => Ok(copy),
            }
        })?;
        let writes = Role::IN_ORDER.into_iter().flat_map(|role| {
            let changes = roles.with(role).map(|patch| Change { patch, bytes: patch.after });
            code.change(&changes.collect::<Vec<_>>())
        });
        self.write(writes.collect())
    }

    fn restore_module(&self, bias: u64, patches: &[Patch]) -> Result<(), Error> {
        let patches = &*sorted(patches);
        let mut code = Code::read(&self.memory, bias, patches)?;
        if let Some(patch) = patches.iter().find(|it| patches::is_foreign(it, code.at(it))) {
            return Err(Error::CodeDiffers { address: bias.wrapping_add(patch.address.into()) });
        }
        let roles = Roles::of(patches);
        self.move_threads(|pc, _| {
            let island = u32::try_from(pc.wrapping_sub(bias)).ok().and_then(|it| roles.island(it));
            Ok(island.and_then(|island| patches::jump_target(pc, code.at(island))))
        })?;
        let writes = Role::IN_ORDER.into_iter().rev().flat_map(|role| {
            let changes = roles.with(role).filter_map(|patch| {
                patches::restored(patch, code.at(patch)).map(|bytes| Change { patch, bytes })
            });
            code.change(&changes.collect::<Vec<_>>())
        });
        self.write(writes.collect())
    }

    /// Asks for an equivalent of every place at which a thread will go on, now or after a signal
    /// handler, and whether or not the code is then changed.
    fn move_threads(
        &self,
        equivalent: impl Fn(u64, bool) -> Result<Option<u64>, Error>,
    ) -> Result<(), Error> {
        let (mut threads, mut frames) = (self.threads.borrow_mut(), self.frames.borrow_mut());
        if frames.is_none() {
            let maps = Maps::of(threads[0].id).map_err(|error| self.memory.explain(error))?;
            let stacks = threads.iter().map(|thread| thread.registers.stack_pointer());
            let found = stacks.flat_map(|it| stacks::signal_frames(&self.memory, &maps, it));
            *frames = Some(found.collect());
        }
        // Most threads wait at the same few places, and an answer takes a search.
        let mut answers = HashMap::new();
        let mut equivalent = |pc, is_in_system_call| match answers.entry((pc, is_in_system_call)) {
            Entry::Occupied(known) => Ok::<_, Error>(*known.get()),
            Entry::Vacant(new) => Ok(*new.insert(equivalent(pc, is_in_system_call)?)),
        };
        for Tracee { id, registers, .. } in threads.iter_mut() {
            if let Some(pc) = equivalent(registers.pc(), registers.will_restart())? {
                registers.set_pc(pc);
                let (id, registers) = (*id, *registers);
                self.tracer.run(move |_| registers.give_to(id).map_err(Error::system("ptrace")))?;
            }
        }
        for frame in frames.iter_mut().flatten() {
            if let Some(pc) = equivalent(frame.pc, false)? {
                self.write(vec![(frame.pc_address(), pc.to_le_bytes().into())])?;
                frame.pc = pc;
            }
        }
        Ok(())
    }

    /// The tracing thread writes, so that if we are killed the program goes on only afterwards.
    fn write(&self, writes: Vec<Write>) -> Result<(), Error> {
        self.tracer.run(move |memory| writes.iter().try_for_each(|(at, it)| memory.write(*at, it)))
    }
}
