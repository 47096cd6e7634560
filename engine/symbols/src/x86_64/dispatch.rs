//! Finds where an interpreter keeps its pointer into the bytecode.
//!
//! The compiler may keep it in any register, and spill it to another slot around each call, so a
//! frame has stale copies too. The live one is that from which the next instruction gets fetched.

use std::collections::VecDeque;

use gimli::Register;
use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, MemorySize, Mnemonic, OpAccess, OpKind,
    Register as Operand,
};
use rustc_hash::FxHashSet;

use super::flow::Code;
use super::inspect::is_final;
use super::machine::{number, whole};
use crate::elf::Elf;
use crate::target::registers::{BP, GENERAL_COUNT, SP, is_callee_saved};

const MAX_INSTRUCTIONS: usize = 4096;
const MAX_PLACES: usize = 3;

/// Where a value is at the address from which the search starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Register(Register),
    /// At this offset from the value of a register.
    Slot(Register, i64),
}

/// For each value along one path, the place from which it comes, by any amount of addition.
#[derive(Clone)]
struct Origins {
    registers: [Option<Place>; GENERAL_COUNT],
    /// The slots that have been written, the latest last.
    slots: Vec<(Place, Option<Place>)>,
    /// How far the stack pointer has moved.
    moved: i64,
    /// That of the pointer through which 16 bits were last loaded.
    fetched: Option<Place>,
}

impl Origins {
    fn of(&self, operand: Operand) -> Option<Place> {
        self.registers[usize::from(whole(operand)?.0)]
    }

    fn slot(&self, instruction: &Instruction) -> Option<Place> {
        let offset = instruction.memory_displacement64() as i64;
        match whole(instruction.memory_base())? {
            _ if instruction.memory_index() != Operand::None => None,
            SP => Some(Place::Slot(SP, offset.wrapping_add(self.moved))),
            BP if self.of(Operand::RBP) == Some(Place::Register(BP)) => {
                Some(Place::Slot(BP, offset))
            }
            _ => None,
        }
    }

    fn load(&self, instruction: &Instruction) -> Option<Place> {
        let slot = self.slot(instruction)?;
        self.slots.iter().rfind(|it| it.0 == slot).map_or(Some(slot), |it| it.1)
    }

    fn run(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let (target, mnemonic) = (whole(instruction.op0_register()), instruction.mnemonic());
        let reads_memory = instruction.op1_kind() == OpKind::Memory;
        if mnemonic == Mnemonic::Movzx && instruction.memory_size() == MemorySize::UInt16 {
            self.fetched = self.of(instruction.memory_base()).or(self.fetched);
        }
        let constant = instruction.try_immediate(1).map_or(0, |value| value as i64);
        match (mnemonic, target) {
            (Mnemonic::Add, Some(SP)) => self.moved = self.moved.wrapping_add(constant),
            (Mnemonic::Sub, Some(SP)) => self.moved = self.moved.wrapping_sub(constant),
            (Mnemonic::Add | Mnemonic::Sub, Some(_)) => {}
            (Mnemonic::Mov | Mnemonic::Lea, Some(to)) => {
                self.registers[usize::from(to.0)] = match mnemonic {
                    Mnemonic::Lea => self.of(instruction.memory_base()),
                    _ if reads_memory => self.load(instruction),
                    _ => self.of(instruction.op1_register()),
                }
            }
            (Mnemonic::Mov, None) if instruction.op0_kind() == OpKind::Memory => {
                let value = self.of(instruction.op1_register());
                self.slots.extend(self.slot(instruction).map(|slot| (slot, value)));
            }
            (Mnemonic::Call, _) => self.forget_scratch(),
            _ => {
                self.moved += i64::from(instruction.stack_pointer_increment());
                for used in factory.info(instruction).used_registers() {
                    let is_kept = matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
                    if let Some(register) = number(used.register()).filter(|_| !is_kept) {
                        self.registers[usize::from(register.0)] = None;
                    }
                }
            }
        }
    }

    fn forget_scratch(&mut self) {
        for (number, origin) in (0..).zip(&mut self.registers) {
            origin.take_if(|_| !is_callee_saved(Register(number)));
        }
    }
}

/// The places at `address` from which the paths to the next indirect jump fetch an instruction.
pub fn bytecode_places(elf: &Elf, address: u64) -> Vec<Place> {
    let read = |start, length| elf.code(start, length);
    let (mut code, mut factory) = (Code::new(&read), InstructionInfoFactory::new());
    let registers = std::array::from_fn(|number| Some(Place::Register(Register(number as u16))));
    let start = Origins { registers, slots: Vec::new(), moved: 0, fetched: None };
    let (mut paths, mut seen) = (VecDeque::from([(address, start)]), FxHashSet::default());
    let mut places = Vec::new();
    while let Some((mut next, mut origins)) = paths.pop_front() {
        while seen.len() < MAX_INSTRUCTIONS && places.len() < MAX_PLACES && seen.insert(next) {
            let Some(instruction) = code.at(next) else { break };
            origins.run(&instruction, &mut factory);
            next = instruction.next_ip();
            let target = instruction.near_branch_target();
            match instruction.flow_control() {
                FlowControl::ConditionalBranch => paths.push_back((target, origins.clone())),
                FlowControl::UnconditionalBranch => next = target,
                FlowControl::IndirectBranch => {
                    places.extend(origins.fetched.filter(|it| !places.contains(it)));
                    break;
                }
                _ if is_final(&instruction) => break,
                _ => {}
            }
        }
    }
    places
}
