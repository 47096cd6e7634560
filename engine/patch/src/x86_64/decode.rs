//! One pass over code, which keeps two bytes for each instruction and what it refers to.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decoder;

/// What matters about an instruction when patching around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Does the same at any address.
    Plain,
    /// Has an operand that is relative to its own address.
    Relative,
    Nop,
    /// `int3`, which some linkers pad with.
    Breakpoint,
    /// `endbr64`, which must stay where indirect branches land.
    Landing,
    /// Must stay where it is, and execution goes on after it.
    Fixed,
    /// Must stay where it is, and execution does not go on after it.
    Halt,
    /// A `Halt` with which a function starts. It moves, for the sake of the entry's probe.
    Trap,
    /// A `Nop` or `Breakpoint` that has been found never to run.
    Filler,
    Call,
    /// `call [rip + slot]`
    CallSlot,
    CallIndirect,
    Return,
    Jump,
    Branch,
    /// `jmp [rip + slot]`
    JumpSlot,
    JumpIndirect,
}

impl Kind {
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::CallSlot | Self::CallIndirect)
    }

    pub fn is_movable(self) -> bool {
        !self.is_call()
            && !matches!(
                self,
                Self::Breakpoint | Self::Landing | Self::Fixed | Self::Halt | Self::Filler
            )
    }

    pub fn falls_through(self) -> bool {
        !matches!(
            self,
            Self::Halt
                | Self::Trap
                | Self::Filler
                | Self::Return
                | Self::Jump
                | Self::JumpSlot
                | Self::JumpIndirect
        )
    }

    pub fn is_direct_branch(self) -> bool {
        matches!(self, Self::Jump | Self::Branch)
    }

    /// Whether [`target`] applies.
    pub fn has_target(self) -> bool {
        self.is_direct_branch() || matches!(self, Self::Call | Self::CallSlot | Self::JumpSlot)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub len: u8,
    pub kind: Kind,
}

/// How code refers to an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    Call,
    /// A jump that leaves the scanned range.
    Jump,
    /// A conditional jump that leaves the scanned range.
    Branch,
    /// A branch that cannot be moved or redirected.
    FixedBranch,
    /// `lea` from the instruction pointer.
    Address,
    /// A constant, in a file with fixed addresses.
    Constant,
    /// A load from, or a store to, an address among the code.
    Access,
}

#[derive(Default)]
pub struct Scan {
    pub ops: Vec<Op>,
    pub references: Vec<(Reference, u32)>,
    pub has_invalid: bool,
    pub has_indirect_jump: bool,
    /// About how much stack the code takes.
    pub frame_bytes: u32,
}

/// Stands for the unknown size of an `alloca`.
const DYNAMIC_FRAME_BYTES: u32 = 64 << 10;

/// The address that the displacement at the end of `instruction` names.
#[inline]
pub fn target(instruction: &[u8], address: u32) -> u32 {
    let displacement = match instruction.last_chunk() {
        Some(&bytes) if instruction.len() > 4 => i32::from_le_bytes(bytes),
        _ => instruction.last().map_or(0, |&byte| (byte as i8).into()),
    };
    (address + instruction.len() as u32).wrapping_add_signed(displacement)
}

/// Decodes `code` from start to end. `span` is where the file has code at all.
pub fn scan(code: &[u8], address: u32, span: std::ops::Range<u32>, fixed_addresses: bool) -> Scan {
    let own = address..address + code.len() as u32;
    let mut scan = Scan { ops: Vec::with_capacity(code.len() / 4 + 2), ..Scan::default() };
    let mut decoder = decoder(code, address);
    let mut instruction = Instruction::default();
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        let kind = classify(&instruction);
        scan.ops.push(Op { len: instruction.len() as u8, kind });
        scan.has_invalid |= instruction.is_invalid();
        scan.has_indirect_jump |= kind == Kind::JumpIndirect;

        let branch = instruction.near_branch64() as u32;
        let reference = match kind {
            Kind::Call => Some((Reference::Call, branch)),
            Kind::Jump if !own.contains(&branch) => Some((Reference::Jump, branch)),
            Kind::Branch if !own.contains(&branch) => Some((Reference::Branch, branch)),
            Kind::Fixed if instruction.op0_kind() == OpKind::NearBranch64 => {
                Some((Reference::FixedBranch, branch))
            }
            Kind::Relative => match instruction.memory_displacement32() {
                operand if instruction.mnemonic() == Mnemonic::Lea => {
                    Some((Reference::Address, operand))
                }
                operand => span.contains(&operand).then_some((Reference::Access, operand)),
            },
            Kind::Plain => {
                scan.frame_bytes = scan.frame_bytes.saturating_add(frame_growth(&instruction));
                let constant = fixed_addresses.then(|| constant(&instruction)).flatten();
                constant
                    .filter(|value| span.contains(value))
                    .map(|value| (Reference::Constant, value))
            }
            _ => None,
        };
        scan.references.extend(reference);
    }
    scan.ops.shrink_to_fit();
    scan.references.shrink_to_fit();
    scan
}

#[inline]
fn classify(instruction: &Instruction) -> Kind {
    let relative = instruction.memory_base() == Register::RIP;
    let (len, code) = (instruction.len(), instruction.code());
    // A stub could not follow an address that wraps around, or is cut to 32 bits.
    let strange = relative && instruction.memory_displacement64() >= 1 << 31
        || instruction.memory_base() == Register::EIP;
    match instruction.flow_control() {
        FlowControl::Call if code == Code::Call_rel32_64 => Kind::Call,
        FlowControl::IndirectCall
            if relative && len == 6 && code == Code::Call_rm64 && !strange =>
        {
            Kind::CallSlot
        }
        FlowControl::IndirectCall => Kind::CallIndirect,
        FlowControl::Exception => Kind::Halt,
        FlowControl::Interrupt if code == Code::Int3 => Kind::Breakpoint,
        _ if strange => Kind::Fixed,
        FlowControl::Next => match instruction.mnemonic() {
            Mnemonic::Nop if !relative => Kind::Nop,
            Mnemonic::Endbr64 => Kind::Landing,
            Mnemonic::Hlt => Kind::Halt,
            _ if relative => Kind::Relative,
            _ => Kind::Plain,
        },
        FlowControl::Return if matches!(code, Code::Retnq | Code::Retnq_imm16) => Kind::Return,
        // `target` tells the two sizes of displacement apart by the length.
        FlowControl::UnconditionalBranch if code == Code::Jmp_rel32_64 || len <= 4 => Kind::Jump,
        FlowControl::ConditionalBranch if code.is_jcc_near() || code.is_jcc_short() && len <= 4 => {
            Kind::Branch
        }
        FlowControl::IndirectBranch if relative => Kind::JumpSlot,
        FlowControl::IndirectBranch => Kind::JumpIndirect,
        _ => Kind::Fixed,
    }
}

#[inline]
fn frame_growth(instruction: &Instruction) -> u32 {
    if instruction.op0_register() != Register::RSP {
        return 0;
    }
    match instruction.code() {
        Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 => {
            u32::try_from(instruction.immediate(1)).unwrap_or(0)
        }
        Code::Sub_rm64_r64 | Code::Sub_r64_rm64 => DYNAMIC_FRAME_BYTES,
        _ => 0,
    }
}

#[inline]
fn constant(instruction: &Instruction) -> Option<u32> {
    match instruction.code() {
        Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 | Code::Pushq_imm32 => {
            Some(instruction.immediate32())
        }
        Code::Mov_r64_imm64 => u32::try_from(instruction.immediate64()).ok(),
        _ => None,
    }
}

/// The lengths of the filler instructions at the start of `code`.
pub fn padding(code: &[u8]) -> impl Iterator<Item = u32> {
    decoder(code, 0)
        .into_iter()
        .take_while(|instruction| matches!(classify(instruction), Kind::Nop | Kind::Breakpoint))
        .map(|instruction| instruction.len() as u32)
}
