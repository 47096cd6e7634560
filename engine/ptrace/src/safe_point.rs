//! Judges whether a stopped thread can call `dlopen` and come back.

use crate::maps::{Mapping, Maps};
use crate::memory::Memory;
use crate::procfs::{self, Status};
use crate::runtime::Runtime;
use crate::tracee::Tracee;
use crate::x86_64::system_calls;
use crate::{stacks, sys};

/// For the saved state, the loader, and the called function.
const STACK_NEEDED: u64 = 48 << 10;
const VDSO: &str = "[vdso]";

/// A thread and its surroundings.
pub struct ThreadContext<'a> {
    pub memory: &'a Memory,
    pub maps: &'a Maps,
    pub runtime: &'a Runtime,
    pub thread: &'a Tracee,
    pub signal_mask: u64,
    /// Whether a signal frame may be taken for the remains of a handler that has returned, if no
    /// more signals are blocked than before it. That is wrong only under `SA_NODEFER`.
    pub trusts_mask: bool,
}

impl ThreadContext<'_> {
    /// What speaks against the thread, in words that follow "the thread".
    pub fn obstacle(&self) -> Option<&'static str> {
        let registers = &self.thread.registers;
        let code = self.maps.at(registers.pc()).filter(|code| !is_ours_or_generated(code));
        Some(match code {
            None => "ran generated code or that of an earlier attach",
            Some(code) if self.may_hold_lock(code) && !self.is_outside_locks(code) => {
                "was busy in the C library, the loader or the allocator"
            }
            _ if self.holds_loader_lock() => "ran a constructor or a callback for the loader",
            _ if self.stack_room() < STACK_NEEDED => "had too little stack, or ran a fiber",
            _ if self.thread.is_taking_signal || self.is_in_handler() => "was handling a signal",
            _ if self.is_in_restartable_sequence() => "was in a restartable sequence",
            _ => return None,
        })
    }

    fn may_hold_lock(&self, code: &Mapping) -> bool {
        let mut locking = self.runtime.locking.iter().filter_map(|&at| self.maps.at(at));
        // Allocators read the clock under their locks.
        locking.any(|mapping| mapping.name == code.name)
            || code.name == VDSO && self.runtime.has_own_allocator
    }

    /// Whether the system call of a thread in such code shows that it holds none.
    fn is_outside_locks(&self, code: &Mapping) -> bool {
        let registers = &self.thread.registers;
        let is_c_library = self.maps.at(self.runtime.mmap).is_some_and(|it| it.name == code.name);
        system_calls::is_idle(registers) || is_c_library && system_calls::has_written(registers)
    }

    fn holds_loader_lock(&self) -> bool {
        let status = Status::of(self.thread.id);
        let own_id = status.and_then(|status| status.numbers("NSpid").last());
        let own_id = own_id.unwrap_or(procfs::id(self.thread.id));
        !self.runtime.loader_locks.holders(self.memory).is_ok_and(|it| !it.contains(&own_id))
    }

    /// None, on a stack of unknown extent.
    fn stack_room(&self) -> u64 {
        let registers = &self.thread.registers;
        let pointer = registers.stack_pointer();
        let Some(Mapping { range, name, .. }) = self.maps.at(pointer) else { return 0 };
        if name == "[stack]" {
            let limit = procfs::stack_limit(self.thread.id).unwrap_or(0);
            return limit.saturating_sub(range.end - pointer);
        }
        // glibc puts a thread's control block at the top of its stack.
        let is_threads = (pointer..range.end).contains(&registers.thread_pointer());
        let below = self.maps.at(range.start.wrapping_sub(1));
        // The unused part of one of malloc's arenas looks like a guard, but is far larger.
        let is_guard = |it: &Mapping| !it.is_readable && it.range.end - it.range.start <= 1 << 16;
        if is_threads || below.is_some_and(is_guard) { pointer - range.start } else { 0 }
    }

    /// The handler may have interrupted `malloc`, and may run on a small stack.
    fn is_in_handler(&self) -> bool {
        let stack_pointer = self.thread.registers.stack_pointer();
        let frames = stacks::signal_frames(self.memory, self.maps, stack_pointer);
        frames.iter().any(|frame| !self.trusts_mask || self.signal_mask & !frame.signal_mask != 0)
    }

    /// The kernel would not know to abort the sequence once the thread is back.
    fn is_in_restartable_sequence(&self) -> bool {
        let sequence = sys::rseq_area(self.thread.id)
            .and_then(|area| self.memory.value::<[u64; 2]>(area).ok())
            .filter(|&[_, sequence]| sequence != 0)
            .and_then(|[_, sequence]| self.memory.value::<[u64; 3]>(sequence).ok());
        let pc = self.thread.registers.pc();
        sequence.is_some_and(|[_, start, length]| pc.wrapping_sub(start) < length)
    }
}

fn is_ours_or_generated(code: &Mapping) -> bool {
    let name = &code.name;
    name.starts_with("/memfd:rocsys-") || !(name.starts_with('/') || name == VDSO)
}
