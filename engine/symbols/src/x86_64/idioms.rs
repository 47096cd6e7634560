//! Code at the edges of a stack, for which C libraries often have no unwind table.

use iced_x86::{Code, Instruction, Mnemonic, Register};

use super::{decoder, end_of_code};
use crate::elf::Elf;
use crate::rule::{Failure, Read};
use crate::target::Registers;

const SYS_RT_SIGRETURN: u64 = 15;
const SYS_EXIT: u64 = 60;

/// The first few instructions from `address`.
fn first(elf: &Elf, address: u64, count: usize) -> Vec<Instruction> {
    decoder(&elf.code(address, 8 * count as u64), address).into_iter().take(count).collect()
}

fn has_operands(instruction: &Instruction, mnemonic: Mnemonic, operands: [Register; 2]) -> bool {
    let found = [instruction.op0_register(), instruction.op1_register()];
    instruction.mnemonic() == mnemonic && found.map(Register::full_register) == operands
}

fn is_system_call(pair: &[Instruction], number: u64) -> bool {
    matches!(pair, [load, call] if load.mnemonic() == Mnemonic::Mov
        && load.op0_register().full_register() == Register::RAX
        && load.try_immediate(1).is_ok_and(|value| value == number)
        && call.code() == Code::Syscall)
}

/// Whether `address` lies in the code with which the kernel starts a program or the loader.
pub fn starts_process(elf: &Elf, address: u64) -> bool {
    // The entry point of a library is often just the start of its code, so look at what it does.
    let is_typical = |instruction: &Instruction| {
        has_operands(instruction, Mnemonic::Xor, [Register::RBP; 2])
            || has_operands(instruction, Mnemonic::Mov, [Register::RDI, Register::RSP])
    };
    // musl's ends with a call, and runs on into the next function.
    const MAX_BYTES: u64 = 128;
    address.wrapping_sub(elf.entry) < MAX_BYTES
        && first(elf, elf.entry, 3).iter().any(is_typical)
        && address < end_of_code(elf, elf.entry)
}

/// Whether a return to `address` ends the thread, as it does in `clone`.
pub fn ends_thread(elf: &Elf, address: u64) -> bool {
    let code = first(elf, address, 4);
    let straight = code.iter().take_while(|it| it.mnemonic() != Mnemonic::Ret).count();
    code[..straight].windows(2).any(|pair| is_system_call(pair, SYS_EXIT))
}

/// Whether a new thread was stopped where glibc's `clone` tells it from its parent by a result of 0.
pub fn starts_thread(elf: &Elf, address: u64, registers: &Registers) -> bool {
    if !registers.interrupted || registers.get(gimli::X86_64::RAX) != Some(0) {
        return false;
    }
    let code = first(elf, address, 12);
    let is_check =
        |it: &&Instruction| matches!(it.mnemonic(), Mnemonic::Test | Mnemonic::Jl | Mnemonic::Je);
    let checks = code.iter().take_while(is_check).count();
    matches!(&code[checks..], [parent, child, ..] if checks > 0
        && parent.mnemonic() == Mnemonic::Ret
        && has_operands(child, Mnemonic::Xor, [Register::RBP; 2]))
        && code.windows(2).any(|pair| is_system_call(pair, SYS_EXIT))
}

/// Whether `address` is glibc's `__start_context`, which `makecontext` plants as a return address.
pub fn ends_fiber(elf: &Elf, address: u64) -> bool {
    let code = first(elf, address, 2);
    let start = code.iter().find(|instruction| instruction.code() != Code::Endbr64);
    start.is_some_and(|it| has_operands(it, Mnemonic::Mov, [Register::RSP, Register::RBX]))
        && super::call_before(elf, address).is_none()
}

/// Whether `address` is in the trampoline to which a signal handler returns, or at its end, where a
/// thread is while the kernel runs its system call.
pub fn returns_from_signal(elf: &Elf, address: u64) -> bool {
    // Its first instruction has 5 or 7 bytes, and its second 2.
    [0, 5, 7, 9].into_iter().filter_map(|back| address.checked_sub(back)).any(|start| {
        let code = first(elf, start, 2);
        is_system_call(&code, SYS_RT_SIGRETURN)
            && code.iter().any(|it| [it.ip(), it.next_ip()].contains(&address))
    })
}

/// The registers in the `ucontext_t` at `context`.
pub fn interrupted_registers(context: u64, read: &mut Read<'_>) -> Result<Registers, Failure> {
    const GREGS_OFFSET: u64 = 40;
    /// The DWARF number of each element of `gregs`.
    const NUMBERS: [usize; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
    let mut values = [0; 17];
    for (offset, number) in (GREGS_OFFSET..).step_by(8).zip(NUMBERS) {
        values[number] = read(context.wrapping_add(offset)).ok_or(Failure::NeedsStack)?;
    }
    Ok(Registers::all(values))
}
