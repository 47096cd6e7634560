//! Which table an indirect jump uses. This is a good guess, and nothing's safety may rest on it.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decoder;

/// A jump table, by its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    /// Of 32-bit offsets from the table itself.
    Offsets(u32),
    /// Of 64-bit addresses.
    Addresses(u32),
}

impl Table {
    pub fn address(self) -> u32 {
        let (Self::Offsets(address) | Self::Addresses(address)) = self;
        address
    }

    pub fn entry_bytes(self) -> usize {
        if matches!(self, Self::Offsets(_)) { 4 } else { 8 }
    }

    /// Where the entry that `bytes` start with leads.
    pub fn target(self, bytes: &[u8]) -> Option<u32> {
        match self {
            Self::Offsets(base) => {
                base.checked_add_signed(i32::from_le_bytes(*bytes.first_chunk()?))
            }
            Self::Addresses(_) => u64::from_le_bytes(*bytes.first_chunk()?).try_into().ok(),
        }
    }
}

fn slot(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

#[derive(Default)]
struct Registers {
    /// The table whose address each was given last. Compilers load that ahead of a loop, so other
    /// code may lie between there and the jump, and a write does not make it forgotten.
    bases: [Option<Table>; 16],
    /// The table from which each holds an entry.
    entries: [Option<Table>; 16],
}

impl Registers {
    fn base(&self, register: Register) -> Option<Table> {
        self.bases[slot(register)?]
    }

    fn entry(&self, instruction: &Instruction, operand: u32) -> Option<Table> {
        if instruction.op_kind(operand) != OpKind::Memory {
            return self.entries[slot(instruction.op_register(operand))?];
        }
        match (instruction.memory_base(), instruction.memory_index_scale()) {
            (Register::None, 8) => Some(Table::Addresses(instruction.memory_displacement32())),
            (base, 4) => self.base(base),
            _ => None,
        }
    }
}

/// The address of each indirect jump in `code` that seems to use a table, with that table.
pub fn switches(code: &[u8], address: u32, is_table: impl Fn(Table) -> bool) -> Vec<(u32, Table)> {
    let (mut registers, mut jumps) = (Registers::default(), Vec::new());
    for instruction in decoder(code, address) {
        if instruction.flow_control() == FlowControl::IndirectBranch {
            let table = registers.entry(&instruction, 0).filter(|&table| is_table(table));
            jumps.extend(table.map(|table| (instruction.ip32(), table)));
        }
        if instruction.flow_control() != FlowControl::Next {
            registers.entries = Default::default();
        } else if let Some(written) = slot(instruction.op0_register()) {
            registers.entries[written] = match instruction.mnemonic() {
                Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push => continue,
                Mnemonic::Mov | Mnemonic::Movsxd => registers.entry(&instruction, 1),
                Mnemonic::Add => (registers.entries[written])
                    .or_else(|| registers.entry(&instruction, 1))
                    .or_else(|| registers.base(instruction.op1_register())),
                Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                    let table = Table::Offsets(instruction.memory_displacement32());
                    if is_table(table) {
                        registers.bases[written] = Some(table);
                    }
                    None
                }
                _ => None,
            };
        }
    }
    jumps
}
