//! Runs instructions on symbolic values, to learn what they do to the stack.

use gimli::Register;
use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register as Operand,
};

use crate::target::registers::{BP, GENERAL_COUNT, SP, is_callee_saved};

/// Bounds the state that is copied at each branch.
const MAX_STORES: usize = 32;

/// A value, in terms of the registers and memory at the start of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// A register plus an offset.
    Sum(Register, i64),
    /// What is stored at such an address.
    Stored(Register, i64),
    Unknown,
}

impl Value {
    fn plus(self, addend: i64) -> Self {
        match self {
            Self::Sum(register, offset) => Self::Sum(register, offset.wrapping_add(addend)),
            _ => Self::Unknown,
        }
    }
}

#[derive(Clone)]
pub struct Machine {
    registers: [Value; GENERAL_COUNT],
    /// Addresses, and the values that the run has put there.
    stores: Vec<(Value, Value)>,
}

/// The number of the general register that `operand` is, or is a part of.
pub fn number(operand: Operand) -> Option<Register> {
    /// By the number in machine code.
    const NUMBERS: [u16; GENERAL_COUNT] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    let full = operand.full_register();
    full.is_gpr64().then(|| Register(NUMBERS[full.number()]))
}

pub fn whole(operand: Operand) -> Option<Register> {
    number(operand).filter(|_| operand.is_gpr64())
}

impl Machine {
    pub fn new() -> Self {
        let registers = std::array::from_fn(|number| Value::Sum(Register(number as u16), 0));
        Self { registers, stores: Vec::new() }
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register.0)]
    }

    pub fn set(&mut self, register: Register, value: Value) {
        self.registers[usize::from(register.0)] = value;
    }

    /// How far the frame pointer lies above the stack pointer.
    pub fn frame_depth(&self) -> Option<u64> {
        let (Value::Sum(SP, sp), Value::Sum(SP, bp)) = (self.get(SP), self.get(BP)) else {
            return None;
        };
        bp.checked_sub(sp)?.try_into().ok()
    }

    fn address(&self, instruction: &Instruction) -> Value {
        match whole(instruction.memory_base()) {
            Some(base) if instruction.memory_index() == Operand::None => {
                self.get(base).plus(instruction.memory_displacement64() as i64)
            }
            _ => Value::Unknown,
        }
    }

    pub fn load(&self, address: Value) -> Value {
        match (address, self.stores.iter().find(|(at, _)| *at == address)) {
            (Value::Sum(..), Some(&(_, value))) => value,
            (Value::Sum(base, offset), None) if self.stores.len() < MAX_STORES => {
                Value::Stored(base, offset)
            }
            _ => Value::Unknown,
        }
    }

    fn store(&mut self, address: Value, value: Value) {
        self.stores.retain(|(at, _)| *at != address);
        if matches!(address, Value::Sum(..)) && self.stores.len() < MAX_STORES {
            self.stores.push((address, value));
        }
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Value {
        match instruction.op_kind(index) {
            OpKind::Memory => self.load(self.address(instruction)),
            _ => whole(instruction.op_register(index)).map_or(Value::Unknown, |it| self.get(it)),
        }
    }

    fn pop(&mut self) -> Value {
        let top = self.get(SP);
        self.set(SP, top.plus(8));
        self.load(top)
    }

    /// A call is taken to return, and a jump or return to change nothing.
    pub fn run(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let target = whole(instruction.op0_register());
        let constant = instruction.try_immediate(1).ok().map(|value| value as i64);
        match (instruction.mnemonic(), target, constant) {
            (Mnemonic::Push | Mnemonic::Pushfq, ..) => {
                let (top, value) = (self.get(SP).plus(-8), self.operand(instruction, 0));
                self.set(SP, top);
                self.store(top, value);
            }
            (Mnemonic::Pop | Mnemonic::Popfq, ..) => {
                let value = self.pop();
                target.into_iter().for_each(|target| self.set(target, value));
            }
            (Mnemonic::Leave, ..) => {
                self.set(SP, self.get(BP));
                let value = self.pop();
                self.set(BP, value);
            }
            (Mnemonic::Add, Some(to), Some(addend)) => self.set(to, self.get(to).plus(addend)),
            (Mnemonic::Sub, Some(to), Some(amount)) => {
                self.set(to, self.get(to).plus(amount.wrapping_neg()))
            }
            (Mnemonic::Lea, Some(to), _) => self.set(to, self.address(instruction)),
            (Mnemonic::Mov, Some(to), _) => self.set(to, self.operand(instruction, 1)),
            // Only the saving of a register matters, not the stores of variables.
            (Mnemonic::Mov, None, None)
                if instruction.op0_kind() == OpKind::Memory
                    && whole(instruction.op1_register()).is_some_and(is_callee_saved) =>
            {
                self.store(self.address(instruction), self.operand(instruction, 1))
            }
            (Mnemonic::Call | Mnemonic::Syscall, ..) => {
                let all = (0..GENERAL_COUNT as u16).map(Register);
                for register in all.filter(|&it| it != SP && !is_callee_saved(it)) {
                    self.set(register, Value::Unknown);
                }
            }
            _ if instruction.flow_control() == FlowControl::Return => {}
            _ => {
                for used in factory.info(instruction).used_registers() {
                    let is_kept = matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
                    if let Some(register) = number(used.register()).filter(|_| !is_kept) {
                        self.set(register, Value::Unknown);
                    }
                }
            }
        }
    }
}
