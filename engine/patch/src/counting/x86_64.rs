//! The instructions of counters and guards.
//!
//! Both run where a function begins or ends, so the red zone is free for saving registers.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, OpAccess, OpKind,
    Register, RflagsBits,
};
use rocsys_abi::event::Tag;
use rocsys_abi::patch::PROBE_BYTES;

use crate::x86_64::encode;

pub const TRAP: u8 = 0xcc;
/// `lea rsp, [rsp + 128]`
pub const STEP_BACK: [u8; 8] = [0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0];

/// `mov [rsp - 8], rax`
pub const SAVE_RAX: &[u8] = &[0x48, 0x89, 0x44, 0x24, 0xf8];
pub const RESTORE_RAX: &[u8] = &[0x48, 0x8b, 0x44, 0x24, 0xf8];
/// `lahf; seto al; mov [rsp - 16], rax`
pub const SAVE_FLAGS: [&[u8]; 3] = [&[0x9f], &[0x0f, 0x90, 0xc0], &[0x48, 0x89, 0x44, 0x24, 0xf0]];
/// `mov rax, [rsp - 16]; add al, 127; sahf`
pub const RESTORE_FLAGS: [&[u8]; 3] = [&[0x48, 0x8b, 0x44, 0x24, 0xf0], &[0x04, 0x7f], &[0x9e]];
pub const IF_ZERO: [u8; 2] = [0x0f, 0x84];
pub const IF_NOT_BELOW: [u8; 2] = [0x0f, 0x83];

const STATUS_FLAGS: u32 = RflagsBits::OF
    | RflagsBits::SF
    | RflagsBits::ZF
    | RflagsBits::AF
    | RflagsBits::CF
    | RflagsBits::PF;

/// What new code may overwrite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scratch {
    pub rax: bool,
    pub flags: bool,
}

impl Scratch {
    pub const NOTHING: Self = Self { rax: false, flags: false };
    /// No compiler expects the flags to survive a call.
    pub const AT_CALL: Self = Self { rax: false, flags: true };

    /// For a function that starts with `code`.
    pub fn at_entry(code: &[u8]) -> Self {
        let (mut rax, mut unwritten, mut factory) =
            (None, STATUS_FLAGS, InstructionInfoFactory::new());
        for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
            if instruction.is_invalid() || instruction.rflags_read() & unwritten != 0 {
                break;
            }
            unwritten &= !instruction.rflags_modified();
            let registers = factory.info(&instruction).used_registers();
            let mut uses = registers
                .iter()
                .filter(|it| it.register().full_register() == Register::RAX)
                .peekable();
            if rax.is_none() && uses.peek().is_some() {
                rax = Some(
                    uses.all(|it| it.access() == OpAccess::Write && it.register().size() >= 4),
                );
            }
            match instruction.flow_control() {
                FlowControl::Next => continue,
                FlowControl::Return | FlowControl::Call | FlowControl::IndirectCall => {
                    unwritten = 0
                }
                _ => {}
            }
            break;
        }
        Self { rax: rax == Some(true), flags: unwritten == 0 }
    }
}

fn displacement(end: u64, target: u64) -> Option<[u8; 4]> {
    i32::try_from(target.wrapping_sub(end) as i64).ok().map(i32::to_le_bytes)
}

pub fn jump(from: u64, to: u64) -> Option<[u8; 5]> {
    displacement(from + 5, to).map(|[a, b, c, d]| [encode::JUMP[0], a, b, c, d])
}

pub fn probe(tag: Tag, address: u64, routine: u64) -> Option<[u8; PROBE_BYTES as usize]> {
    let mut probe = encode::probe(tag);
    *probe.last_chunk_mut()? = displacement(address + u64::from(PROBE_BYTES), routine)?;
    Some(probe)
}

/// The tag of the probe that `code` starts with, unless that is switched off.
pub fn tag_of(code: &[u8]) -> Option<Tag> {
    let tag = *code.get(encode::PROBE_TAG..)?.first_chunk()?;
    (!code.starts_with(&encode::SKIP_PROBE)).then(|| Tag(u32::from_le_bytes(tag)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    GoesOn,
    Ends,
    /// It cannot be moved.
    Strange,
}

/// An instruction of a stub.
pub struct Decoded {
    pub len: u32,
    pub flow: Flow,
    /// The address that its displacement names.
    pub target: Option<u64>,
    pub names_stack: bool,
    /// Where that displacement is.
    field: usize,
}

pub fn decode(code: &[u8], address: u64) -> Decoded {
    let mut decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    let instruction: Instruction = decoder.decode();
    let (offsets, is_branch) = (
        decoder.get_constant_offsets(&instruction),
        instruction.op0_kind() == OpKind::NearBranch64,
    );
    let (target, field) = match is_branch {
        true => (Some(instruction.near_branch64()), offsets.immediate_offset()),
        false => (
            instruction.is_ip_rel_memory_operand().then(|| instruction.memory_displacement64()),
            offsets.displacement_offset(),
        ),
    };
    let flow = match instruction.flow_control() {
        _ if is_branch && offsets.immediate_size() != 4 => Flow::Strange,
        FlowControl::Next | FlowControl::ConditionalBranch => Flow::GoesOn,
        FlowControl::Return | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
            Flow::Ends
        }
        _ => Flow::Strange,
    };
    let names_stack = instruction.memory_base() == Register::RSP;
    Decoded { len: instruction.len() as u32, flow, target, names_stack, field }
}

impl Decoded {
    /// Its bytes for another address. `code` starts with it.
    pub fn moved(&self, code: &[u8], address: u64) -> Option<Vec<u8>> {
        let mut bytes = code.get(..self.len as usize)?.to_vec();
        if let Some(target) = self.target {
            *bytes[self.field..].first_chunk_mut()? =
                displacement(address + u64::from(self.len), target)?;
        }
        Some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_function_overwrites_or_no_caller_expects_is_scratch() {
        let cases: [(&[u8], bool, bool); 6] = [
            // `mov eax, [rdi]; ret`
            (&[0x8b, 0x07, 0xc3], true, true),
            // `test al, al; je`, as a variadic function does
            (&[0x84, 0xc0, 0x74, 0x00], false, true),
            // `mov al, 1; ret` keeps the rest of the register
            (&[0xb0, 0x01, 0xc3], false, true),
            // `adc rdi, rsi; ret`
            (&[0x48, 0x11, 0xf7, 0xc3], false, false),
            // `inc rdi; jne` leaves the carry for what follows
            (&[0x48, 0xff, 0xc7, 0x75, 0x00], false, false),
            // `cmp edi, 1; jle; xor eax, eax` writes the register on one path only
            (&[0x83, 0xff, 0x01, 0x7e, 0x02, 0x31, 0xc0], false, true),
        ];
        for (code, rax, flags) in cases {
            assert_eq!(Scratch::at_entry(code), Scratch { rax, flags }, "{code:x?}");
        }
    }
}
