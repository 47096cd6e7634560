//! The general registers of a stopped thread.

use nix::sys::ptrace;
use nix::unistd::Pid;
use rocsys_abi::patch::RED_ZONE;

/// The flags for single steps, string direction and alignment checks.
const DISTURBING_FLAGS: u64 = 1 << 8 | 1 << 10 | 1 << 18;
pub(super) const NO_SYSTEM_CALL: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub struct Registers(pub(super) libc::user_regs_struct);

impl Registers {
    pub fn of(thread: Pid) -> nix::Result<Self> {
        ptrace::getregs(thread).map(Self)
    }

    pub fn give_to(&self, thread: Pid) -> nix::Result<()> {
        ptrace::setregs(thread, self.0)
    }

    fn step_back(&self) -> u64 {
        if self.will_restart() { INSTRUCTION_BYTES } else { 0 }
    }

    /// The instruction that the thread runs next.
    pub fn pc(&self) -> u64 {
        self.0.rip.wrapping_sub(self.step_back())
    }

    pub fn set_pc(&mut self, pc: u64) {
        self.0.rip = pc.wrapping_add(self.step_back());
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    /// The address below which the stack is unused.
    pub fn free_stack(&self) -> u64 {
        self.0.rsp.wrapping_sub(RED_ZONE.into())
    }

    pub fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// The registers with which the thread would run other code.
    pub(super) fn diverted(&self, rip: u64, rsp: u64) -> libc::user_regs_struct {
        let eflags = self.0.eflags & !DISTURBING_FLAGS;
        libc::user_regs_struct { rip, rsp, eflags, orig_rax: NO_SYSTEM_CALL, ..self.0 }
    }
}

/// The length of `syscall`.
pub const INSTRUCTION_BYTES: u64 = 2;
