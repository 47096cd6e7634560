//! Closer looks at a few instructions.

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

use super::decoder;

/// Where the target of an indirect jump comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Through {
    /// Arithmetic, as with a table of offsets.
    Arithmetic,
    /// An array of addresses, with its own if the instruction that indexes it holds that.
    Array(Option<u32>),
    /// The word at this address.
    Slot(u32),
    /// A register that was given this address.
    Address(u32),
    /// Any other stored address, or an unknown place.
    Pointer,
}

fn loaded(instruction: &Instruction) -> Through {
    let is_absolute = matches!(instruction.memory_base(), Register::None | Register::RIP)
        && instruction.segment_prefix() != Register::FS;
    let address = is_absolute.then(|| instruction.memory_displacement32());
    match (instruction.memory_index(), instruction.memory_index_scale()) {
        (Register::None, _) => address.map_or(Through::Pointer, Through::Slot),
        (_, 8) => Through::Array(address),
        _ => Through::Pointer,
    }
}

/// Each number in `code` that may be an address in a file with fixed addresses.
pub fn constants(code: &[u8], address: u32) -> impl Iterator<Item = u32> {
    decoder(code, address).into_iter().flat_map(|instruction| {
        (0..instruction.op_count()).filter_map(move |operand| match instruction.op_kind(operand) {
            OpKind::Memory => Some(instruction.memory_displacement32()),
            _ => instruction.try_immediate(operand).ok()?.try_into().ok(),
        })
    })
}

/// The address of each indirect jump in `code`, and what the instructions before it say of it.
pub fn indirect_jumps(code: &[u8], address: u32) -> Vec<(u32, Through)> {
    let slot = |register: Register| register.is_gpr().then(|| register.full_register().number());
    let mut registers = [Through::Pointer; 16];
    let mut jumps = Vec::new();
    for instruction in decoder(code, address) {
        let source = |operand| match instruction.op_kind(operand) {
            OpKind::Memory => loaded(&instruction),
            OpKind::Immediate32 | OpKind::Immediate32to64 => {
                Through::Address(instruction.immediate32())
            }
            _ => slot(instruction.op_register(operand))
                .map_or(Through::Pointer, |slot| registers[slot]),
        };
        match instruction.flow_control() {
            FlowControl::Next => {
                let through = match instruction.mnemonic() {
                    Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push => continue,
                    Mnemonic::Mov => source(1),
                    Mnemonic::Add | Mnemonic::Sub => Through::Arithmetic,
                    Mnemonic::Lea if !instruction.is_ip_rel_memory_operand() => Through::Arithmetic,
                    Mnemonic::Lea => Through::Address(instruction.memory_displacement32()),
                    _ => Through::Pointer,
                };
                if let Some(slot) = slot(instruction.op0_register()) {
                    registers[slot] = through;
                }
            }
            FlowControl::ConditionalBranch => {}
            flow => {
                if flow == FlowControl::IndirectBranch {
                    jumps.push((instruction.ip32(), source(0)));
                }
                registers = [Through::Pointer; 16];
            }
        }
    }
    jumps
}

/// By how much `code` lowers the stack pointer, if it is a plain prologue.
pub fn stack_growth(code: &[u8]) -> Option<u32> {
    let growth = |instruction: Instruction| match instruction.code() {
        Code::Push_r64 => Some(8),
        Code::Sub_rm64_imm8 if instruction.op0_register() == Register::RSP => {
            u32::try_from(instruction.immediate(1)).ok()
        }
        _ => (matches!(
            instruction.mnemonic(),
            Mnemonic::Mov | Mnemonic::Xor | Mnemonic::Nop | Mnemonic::Endbr64
        ) && instruction.op0_register().full_register() != Register::RSP)
            .then_some(0),
    };
    decoder(code, 0).into_iter().map(growth).sum()
}

/// Where a branch that cannot be moved leads, such as `loop` or `jrcxz`.
pub fn fixed_branch_target(instruction: &[u8], address: u32) -> Option<u32> {
    let instruction = decoder(instruction, address).decode();
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64() as u32)
}

/// Where the displacement is in an instruction with an operand relative to its own address.
pub fn displacement_offset(instruction: &[u8]) -> usize {
    let mut decoder = decoder(instruction, 0);
    let instruction = decoder.decode();
    decoder.get_constant_offsets(&instruction).displacement_offset()
}

/// The slot through which an entry of a procedure linkage table jumps.
pub fn linkage_slot(entry: &[u8], address: u32) -> Option<u64> {
    let jump = decoder(entry, address).into_iter().take(3).find(|instruction| {
        // mold's entries load their index into a register first.
        !matches!(instruction.code(), Code::Endbr64 | Code::Mov_r32_imm32)
    })?;
    (jump.code() == Code::Jmp_rm64 && jump.is_ip_rel_memory_operand())
        .then(|| jump.memory_displacement64())
}

/// The address of `main`, if `code` is the C library's `_start`. That clears the frame pointer, and
/// passes `main` as the first argument of its only call.
pub fn main_of_start(code: &[u8], address: u64) -> Option<u64> {
    let decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    let mut instructions = decoder.into_iter().skip_while(|it| it.code() == Code::Endbr64).take(24);
    let first = instructions.next()?;
    let mut main = None;
    if (first.mnemonic(), first.op0_register().full_register()) != (Mnemonic::Xor, Register::RBP) {
        return None;
    }
    for instruction in instructions {
        match instruction.flow_control() {
            FlowControl::Call | FlowControl::IndirectCall => return main,
            FlowControl::Next if instruction.op0_register().full_register() == Register::RDI => {
                main = match instruction.mnemonic() {
                    Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                        Some(instruction.memory_displacement64())
                    }
                    Mnemonic::Mov => instruction.try_immediate(1).ok(),
                    _ => None,
                };
            }
            FlowControl::Next => {}
            _ => return None,
        }
    }
    None
}

/// Each instruction of `code` with its address, as objdump would show it.
pub fn disassemble(code: &[u8], address: u32) -> impl Iterator<Item = (u32, String)> {
    let mut format = super::listing::formatter();
    decoder(code, address).into_iter().map(move |it| (it.ip32(), format(&it)))
}

/// How an instruction names what it calls.
pub enum Called {
    At(u32),
    ThroughSlot(u32),
    ThroughRegister,
}

/// What `code` calls, or jumps to outside itself.
pub fn callees(code: &[u8], address: u32) -> impl Iterator<Item = Called> {
    let own = address..address + code.len() as u32;
    decoder(code, address).into_iter().filter_map(move |instruction| {
        match instruction.flow_control() {
            FlowControl::IndirectCall | FlowControl::IndirectBranch
                if instruction.is_ip_rel_memory_operand() =>
            {
                Some(Called::ThroughSlot(instruction.memory_displacement32()))
            }
            FlowControl::IndirectCall => Some(Called::ThroughRegister),
            _ if instruction.op0_kind() != OpKind::NearBranch64 => None,
            flow => {
                let target = instruction.near_branch64() as u32;
                (flow == FlowControl::Call || !own.contains(&target)).then_some(Called::At(target))
            }
        }
    })
}

/// Whether `code` reads a status flag before it has set all of them or called or returned. `None`
/// if it branches first.
pub fn reads_flags(code: &[u8]) -> Option<bool> {
    use iced_x86::{FlowControl, RflagsBits};
    const LOOKED_AT: usize = 64;
    let mut unwritten = RflagsBits::OF
        | RflagsBits::SF
        | RflagsBits::ZF
        | RflagsBits::AF
        | RflagsBits::CF
        | RflagsBits::PF;
    for instruction in super::decoder(code, 0).into_iter().take(LOOKED_AT) {
        if instruction.is_invalid() || instruction.rflags_read() & unwritten != 0 {
            return Some(true);
        }
        unwritten &= !instruction.rflags_modified();
        match instruction.flow_control() {
            _ if unwritten == 0 => return Some(false),
            FlowControl::Return | FlowControl::Call | FlowControl::IndirectCall => {
                return Some(false);
            }
            FlowControl::Next => {}
            _ => break,
        }
    }
    None
}
