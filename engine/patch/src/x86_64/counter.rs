//! The code of a counter in the thread's own memory, and what it may overwrite.
//!
//! ```text
//! mov rax, fs:[counters]
//! inc qword [rax + 8 * number]
//! ```
//!
//! Where no register is free or the flags are needed, they are spilled below the red zone.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, OpAccess, OpKind, Register, RflagsBits,
};
use rocsys_abi::patch::{PROBE_BYTES, SPILL_BYTES};

use super::decoder;
use super::work::{Elements, elements, is_read, is_written};

/// Status flags, as bits.
pub type Flags = u32;

/// `inc` leaves the carry alone.
const FLAGS_OF_INCREMENT: Flags =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::PF;
pub const ALL_FLAGS: Flags = FLAGS_OF_INCREMENT | RflagsBits::CF;

/// An instruction of the program, as the placing of counters sees it.
#[derive(Clone, Copy)]
pub struct Decoded(Instruction);

impl Decoded {
    pub fn new(bytes: &[u8], address: u32) -> Self {
        Self(decoder(bytes, address).decode())
    }

    /// The flags that are needed before it, if these are needed after it.
    pub fn needed_flags(&self, after: Flags) -> Flags {
        let it = &self.0;
        // A shift by zero and a repetition of nothing leave the flags as they were.
        let is_shift = (1..it.op_count()).any(|operand| it.op_register(operand) == Register::CL);
        let written = match it.flow_control() {
            FlowControl::IndirectCall => ALL_FLAGS,
            FlowControl::Call if it.is_call_near() => ALL_FLAGS,
            _ if is_shift || it.is_string_instruction() => 0,
            _ => it.rflags_modified(),
        };
        (after & !written | it.rflags_read()) & ALL_FLAGS
    }

    /// A register whose value is never seen again once this is about to run. An instruction that
    /// can fault has none, since a handler would see it.
    pub fn free_register(&self, factory: &mut InstructionInfoFactory) -> Option<Register> {
        let (it, register) = (&self.0, self.0.op0_register());
        let full = register.full_register();
        let is_whole =
            it.op0_kind() == OpKind::Register && register.is_gpr() && register.size() >= 4;
        if !is_whole || [Register::RSP, Register::RBP].contains(&full) {
            return None;
        }
        let info = factory.info(it);
        let mut uses = info.used_registers().iter();
        let is_overwritten = info.op0_access() == OpAccess::Write
            && !uses.any(|it| it.register().full_register() == full && is_read(it.access()));
        (is_overwritten && info.used_memory().is_empty() && !it.is_privileged()).then_some(full)
    }

    pub fn elements(&self) -> Option<Elements> {
        elements(&self.0)
    }

    /// Whether other instructions have another number of elements after this one.
    pub fn changes(&self, elements: Elements, factory: &mut InstructionInfoFactory) -> bool {
        let (Elements::Mask { register, .. } | Elements::Signs { register, .. }) = elements else {
            return true;
        };
        let mut uses = factory.info(&self.0).used_registers().iter();
        uses.any(|it| {
            it.register().full_register() == register.full_register() && is_written(it.access())
        })
    }
}

/// What a counter adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    One,
    Elements(Elements),
    /// Minus the elements that a repeated instruction has left out.
    Unused,
}

/// What a counter does, and what the program needs of the registers where it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    pub amount: Amount,
    pub free_register: Option<Register>,
    pub needed_flags: Flags,
}

/// A piece of a counter's code.
pub enum Piece {
    Bytes(Vec<u8>),
    /// A displacement from the thread pointer: this much more than that of the counters' address.
    ThreadField(u32),
    /// The displacement of the counter from that address.
    CounterField,
    /// From here on, the stack pointer is [`SPILL_BYTES`] lower.
    Spilled,
}

fn move_stack_pointer(bytes: i32) -> Piece {
    Piece::Bytes([&[0x48, 0x8d, 0xa4, 0x24][..], &bytes.to_le_bytes()].concat())
}

/// Puts their number into `rcx`.
fn count_elements(elements: Elements) -> Vec<u8> {
    let (mut code, lanes, register) = match elements {
        Elements::Repeated { .. } => return Vec::new(),
        Elements::Mask { register, lanes } => {
            let kmov: &[u8] = match lanes {
                ..=16 => &[0xc5, 0xf8, 0x93],
                17..=32 => &[0xc5, 0xfb, 0x93],
                _ => &[0xc4, 0xe1, 0xfb, 0x93],
            };
            (kmov.to_vec(), lanes, register.number() as u8)
        }
        Elements::Signs { register, lanes, is_double } => {
            let (number, length) = (register.number() as u8, u8::from(register.is_ymm()) << 2);
            let prefix = [0xc4, 0xe1 ^ (number & 8) << 2, 0x78 | length | u8::from(is_double)];
            ([&prefix[..], &[0x50]].concat(), lanes, number)
        }
    };
    code.push(0xc8 | register & 7);
    if lanes < 16 {
        code.extend([0x81, 0xe1].into_iter().chain(((1_u32 << lanes) - 1).to_le_bytes()));
    }
    code.extend([0xf3, 0x48, 0x0f, 0xb8, 0xc9]);
    code
}

impl Counter {
    fn saves_flags(&self) -> bool {
        let written = if self.amount == Amount::One { FLAGS_OF_INCREMENT } else { ALL_FLAGS };
        self.needed_flags & written != 0
    }

    /// About how many instructions it takes.
    pub fn price(&self) -> u32 {
        match self.free_register {
            _ if self.saves_flags() => 12,
            None => 6,
            Some(_) => 2,
        }
    }

    /// The two instructions that count, with `register` for the address.
    fn update(&self, register: Register) -> [Piece; 4] {
        let (high, low) = (register.number() as u8 >> 3, register.number() as u8 & 7);
        let (opcode, operand) = match self.amount {
            Amount::One => (0xff, 0),
            Amount::Elements(_) => (0x01, 1),
            Amount::Unused => (0x29, 1),
        };
        let mut update = vec![0x48 | high, opcode, 0x80 | operand << 3 | low];
        update.extend((register == Register::R12).then_some(0x24));
        [
            Piece::Bytes(vec![0x64, 0x48 | high << 2, 0x8b, low << 3 | 4, 0x25]),
            Piece::ThreadField(0),
            Piece::Bytes(update),
            Piece::CounterField,
        ]
    }

    pub fn code(&self) -> Vec<Piece> {
        const SAVE_RAX: &[u8] = &[0x48, 0x89, 0x04, 0x24];
        const RESTORE_RAX: &[u8] = &[0x48, 0x8b, 0x04, 0x24];
        /// `lahf; seto al; mov [rsp + 8], rax`
        const SAVE_FLAGS: &[u8] = &[0x9f, 0x0f, 0x90, 0xc0, 0x48, 0x89, 0x44, 0x24, 0x08];
        /// `mov rax, [rsp + 8]; add al, 127; sahf`
        const RESTORE_FLAGS: &[u8] = &[0x48, 0x8b, 0x44, 0x24, 0x08, 0x04, 0x7f, 0x9e];
        const SAVE_RCX: &[u8] = &[0x48, 0x89, 0x4c, 0x24, 0x10];
        const RESTORE_RCX: &[u8] = &[0x48, 0x8b, 0x4c, 0x24, 0x10];

        let is_plain = self.amount == Amount::One && !self.saves_flags();
        if let Some(register) = self.free_register.filter(|_| is_plain) {
            return self.update(register).into();
        }
        let (mut before, mut after) = (SAVE_RAX.to_vec(), RESTORE_RAX.to_vec());
        if self.saves_flags() {
            (before, after) = ([&before, SAVE_FLAGS].concat(), [RESTORE_FLAGS, &after].concat());
        }
        if let Amount::Elements(elements) = self.amount {
            before = [&before, SAVE_RCX, &count_elements(elements)].concat();
            after = [RESTORE_RCX, &after].concat();
        }
        let spill = SPILL_BYTES as i32;
        [move_stack_pointer(-spill), Piece::Spilled, Piece::Bytes(before)]
            .into_iter()
            .chain(self.update(Register::RAX))
            .chain([Piece::Bytes(after), move_stack_pointer(spill)])
            .collect()
    }
}

/// Skips the probe that follows if the thread has claimed its counters. It overwrites the flags.
pub fn skip_if_claimed() -> Vec<Piece> {
    vec![
        Piece::Bytes(vec![0x64, 0x48, 0x83, 0x3c, 0x25]),
        Piece::ThreadField(8),
        Piece::Bytes(vec![0x00, 0x75, PROBE_BYTES as u8]),
    ]
}
