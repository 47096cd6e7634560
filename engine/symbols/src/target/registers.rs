//! The general registers, by their numbers in DWARF.

use gimli::{Register, X86_64};

pub const BP: Register = X86_64::RBP;
pub const SP: Register = X86_64::RSP;
pub const IP: Register = X86_64::RA;
pub const GENERAL_COUNT: usize = 16;
/// A bit for each of rbx, rbp and r12 to r15.
const CALLEE_SAVED: u16 = 0xf048;

pub fn is_general(register: Register) -> bool {
    usize::from(register.0) < GENERAL_COUNT
}

pub fn is_callee_saved(register: Register) -> bool {
    is_general(register) && CALLEE_SAVED >> register.0 & 1 == 1
}

/// The run-time values of the registers in one frame, as far as they are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    /// The next instruction to run.
    pub ip: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer.
    pub bp: Option<u64>,
    /// Whether the frame was stopped at `ip`. If not, `ip` is a return address, and the frame
    /// belongs to the instruction before it.
    pub interrupted: bool,
    others: [u64; GENERAL_COUNT],
    /// A bit for each of `others`.
    known: u16,
}

impl Registers {
    /// An interrupted frame of which no other register is known.
    pub fn new(ip: u64, sp: u64, bp: Option<u64>) -> Self {
        Self { ip, sp, bp, interrupted: true, others: [0; GENERAL_COUNT], known: 0 }
    }

    /// An interrupted frame, from rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, and rip.
    pub fn all(values: [u64; 17]) -> Self {
        let [others @ .., ip] = values;
        let (sp, bp) = (others[usize::from(SP.0)], others[usize::from(BP.0)]);
        Self { others, known: u16::MAX, ..Self::new(ip, sp, Some(bp)) }
    }

    /// The same, with the value of rdi. `vfork` keeps its return address there.
    pub fn with_first_argument(mut self, value: Option<u64>) -> Self {
        self.set(X86_64::RDI, value);
        self
    }

    pub(crate) fn get(&self, register: Register) -> Option<u64> {
        match register {
            IP => Some(self.ip),
            SP => Some(self.sp),
            BP => self.bp,
            Register(number) => {
                let value = self.others.get(usize::from(number))?;
                (self.known >> number & 1 == 1).then_some(*value)
            }
        }
    }

    pub(crate) fn set(&mut self, register: Register, value: Option<u64>) {
        match register {
            SP => self.sp = value.unwrap_or(self.sp),
            BP => self.bp = value,
            Register(number) if is_general(register) => {
                self.others[usize::from(number)] = value.unwrap_or(0);
                self.known = self.known & !(1 << number) | u16::from(value.is_some()) << number;
            }
            _ => {}
        }
    }

    /// The caller's registers, before those that this frame saved are restored.
    pub(crate) fn of_caller(&self, ip: u64, sp: u64) -> Self {
        Self { ip, sp, interrupted: false, known: self.known & CALLEE_SAVED, ..*self }
    }
}
