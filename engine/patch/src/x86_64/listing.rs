//! The instructions of one function, each with its work, its successors and the arrays that it walks.

use iced_x86::{
    FlowControl, Formatter, GasFormatter, Instruction, InstructionInfoFactory, Mnemonic, OpKind,
    Register,
};
use rocsys_format::recording::{InstructionClass, Work};

use super::decoder;
use super::induction::{Movement, Step};
use super::work::{Cost, cost, is_written};

/// An instruction of a [`Listing`](crate::Listing).
#[derive(Clone, Copy, Debug)]
pub struct Listed {
    instruction: Instruction,
    cost: Cost,
    /// A bit for each general register that it writes.
    written: u16,
}

/// The memory operands of a loop that have the same registers, which move steadily or are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    base: Register,
    index: Register,
    scale: u32,
    /// The bytes that an iteration loads and the one before did not, and the same for stores.
    pub new_bytes: [u64; 2],
}

fn bit(register: Register) -> u16 {
    if register.is_gpr() { 1 << register.full_register().number() } else { 0 }
}

impl Stream {
    /// Its address but for a constant. The general registers are in the order of DWARF.
    pub fn address(&self, registers: &[u64; 16]) -> u64 {
        const DWARF_NUMBERS: [usize; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
        let value = |register: Register| match register.is_gpr64() {
            true => registers[DWARF_NUMBERS[register.number()]],
            false => 0,
        };
        value(self.base).wrapping_add(value(self.index).wrapping_mul(self.scale.into()))
    }
}

/// Decodes all of `code`.
pub fn list(code: &[u8], address: u32) -> impl Iterator<Item = Listed> {
    let mut factory = InstructionInfoFactory::new();
    decoder(code, address).into_iter().map(move |instruction| {
        let uses = factory.info(&instruction).used_registers().iter();
        let written = uses.filter(|it| is_written(it.access()));
        let written = written.fold(0, |bits, it| bits | bit(it.register()));
        Listed { instruction, cost: cost(&instruction, &mut factory), written }
    })
}

/// Stands for a step that a register holds, which is likely too large for any reuse.
const UNKNOWN_STEP: u64 = 1 << 20;

/// The arrays that a loop with this body walks, and whether it has no other moving address and no call.
pub fn streams<'a>(body: impl Iterator<Item = &'a Listed> + Clone) -> (Vec<Stream>, bool) {
    let movement = body.clone().fold(Movement::new(), |before, it| it.added_to(before));
    // A register with one writer holds its latest pointer or index wherever a sample falls.
    let is_telling = |register: Register| {
        let writers = || body.clone().filter(|it| it.written & bit(register) != 0);
        movement.of(register).is_some() || register.is_gpr64() && writers().count() == 1
    };
    let (mut streams, mut is_all) = (Vec::<Stream>::new(), body.clone().all(|it| !it.is_call()));
    for (it, work) in
        body.clone().map(|it| (&it.instruction, it.full_work())).filter(|it| it.1.bytes() > 0)
    {
        let (base, index, scale) = (it.memory_base(), it.memory_index(), it.memory_index_scale());
        let step = movement.of_address(it).map(|step| match step {
            Step::Constant(bytes) => bytes.unsigned_abs(),
            Step::Variable => UNKNOWN_STEP,
        });
        is_all &= step.is_some();
        let step = step.or_else(|| (is_telling(base) && is_telling(index)).then_some(UNKNOWN_STEP));
        let Some(step @ 1..) = step else { continue };
        let known =
            streams.iter().position(|it| (it.base, it.index, it.scale) == (base, index, scale));
        let place = known.unwrap_or(streams.len());
        streams.extend(known.is_none().then_some(Stream { base, index, scale, new_bytes: [0; 2] }));
        for (sum, more) in streams[place].new_bytes.iter_mut().zip([work.loaded, work.stored]) {
            *sum = (*sum + more).min(step);
        }
    }
    (streams, is_all)
}

/// Gives a function that shows an instruction as objdump would.
pub fn formatter() -> impl FnMut(&Instruction) -> String {
    let mut formatter = GasFormatter::new();
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_branch_leading_zeros(false);
    formatter.options_mut().set_rip_relative_addresses(true);
    move |instruction| {
        let mut text = String::new();
        formatter.format(instruction, &mut text);
        text
    }
}

impl Listed {
    /// Its address in the file.
    pub fn address(&self) -> u32 {
        self.instruction.ip32()
    }

    /// The address after it.
    pub fn end(&self) -> u32 {
        self.instruction.next_ip32()
    }

    /// What it mainly does.
    pub fn class(&self) -> InstructionClass {
        self.cost.class
    }

    /// That of each execution, without the work of any elements.
    pub fn fixed_work(&self) -> Work {
        self.cost.fixed
    }

    /// That of each element, if their number varies.
    pub fn element_work(&self) -> Work {
        self.cost.per_element.unwrap_or_default().0
    }

    /// That of one execution with no lane turned off.
    pub fn full_work(&self) -> Work {
        let (each, lanes) = self.cost.per_element.unwrap_or_default();
        [self.cost.fixed, each * lanes.into()].into_iter().sum()
    }

    pub(crate) fn instruction(&self) -> &Instruction {
        &self.instruction
    }

    pub(super) fn added_to(&self, before: Movement) -> Movement {
        before.after(&self.instruction, self.written)
    }

    pub(crate) fn is_padding(&self) -> bool {
        matches!(self.instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
    }

    pub(crate) fn is_call(&self) -> bool {
        matches!(self.instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
    }

    pub(crate) fn jumps_indirectly(&self) -> bool {
        self.instruction.flow_control() == FlowControl::IndirectBranch
    }

    pub(crate) fn falls_through(&self) -> bool {
        use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
        let flow = self.instruction.flow_control();
        !matches!(flow, UnconditionalBranch | IndirectBranch | Return | Exception)
    }

    /// Where it leads, if it is a direct branch.
    pub(crate) fn target(&self) -> Option<u32> {
        let is_branch = self.instruction.op0_kind() == OpKind::NearBranch64 && !self.is_call();
        is_branch.then(|| self.instruction.near_branch64() as u32)
    }
}
