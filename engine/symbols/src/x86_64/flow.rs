//! Follows the paths through a function, where no table says what its frame looks like.

use std::collections::VecDeque;
use std::ops::Range;

use gimli::{Register, RegisterRule};
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, Register as Operand};
use rustc_hash::{FxHashMap, FxHashSet};

use super::decoder;
use super::inspect::{ReadCode, is_final};
use super::machine::{Machine, Value};
use crate::elf::Elf;
use crate::rule::Rule;
use crate::target::STACK_ALIGNMENT;
use crate::target::registers::{GENERAL_COUNT, SP, is_callee_saved};

const MAX_INSTRUCTIONS: usize = 1 << 15;

/// Reads code a piece at a time.
pub struct Code<'a> {
    read: &'a ReadCode<'a>,
    start: u64,
    bytes: Vec<u8>,
}

impl<'a> Code<'a> {
    pub fn new(read: &'a ReadCode<'a>) -> Self {
        Self { read, start: 0, bytes: Vec::new() }
    }

    pub fn at(&mut self, address: u64) -> Option<Instruction> {
        const PIECE_BYTES: u64 = 2048;
        let decode = |code: &Self| {
            let rest = code.bytes.get(address.checked_sub(code.start)? as usize..)?;
            Some(decoder(rest, address).decode()).filter(|it| !it.is_invalid())
        };
        decode(self).or_else(|| {
            (self.start, self.bytes) = (address, (self.read)(address, PIECE_BYTES));
            decode(self)
        })
    }
}

/// The rule that holds at the start of a run which has come to a return.
fn rule_at_return(machine: &Machine) -> Option<Rule> {
    let Value::Stored(base, top) = machine.load(machine.get(SP)) else { return None };
    let cfa = top.checked_add(8).filter(|&cfa| base != SP || cfa >= 8)?;
    let registers = (0..GENERAL_COUNT as u16).map(Register).filter(|&it| is_callee_saved(it));
    let saved = registers.filter_map(|register| {
        let rule = match machine.get(register) {
            Value::Sum(same, 0) if same == register => return None,
            Value::Sum(other, 0) => RegisterRule::Register(other),
            Value::Stored(from, offset) if from == base => {
                RegisterRule::Offset(offset.wrapping_sub(cfa))
            }
            // A frame that is found by one register may be popped through another.
            _ => RegisterRule::Undefined,
        };
        Some((register, rule))
    });
    Some(Rule::called(base, cfa, saved.collect()))
}

/// The rule at `address`, from the first path that leads from there to a return or a tail call.
/// `is_foreign` tells whether an address is known to belong to another function.
pub fn rule_from_code(
    read: &ReadCode<'_>,
    address: u64,
    is_foreign: &dyn Fn(u64) -> bool,
) -> Option<Rule> {
    let (mut code, mut factory) = (Code::new(read), InstructionInfoFactory::new());
    let mut seen = FxHashSet::default();
    let mut paths = VecDeque::from([(address, Machine::new())]);
    let mut by_tail_call = None;
    while let Some((mut next, mut machine)) = paths.pop_front() {
        let mut follows_call = next == address;
        while seen.len() < MAX_INSTRUCTIONS && seen.insert(next) {
            // After a call that never returns come padding and then another function.
            if follows_call && is_foreign(next) {
                break;
            }
            let Some(instruction) = code.at(next) else { break };
            machine.run(&instruction, &mut factory);
            follows_call = instruction.mnemonic() == Mnemonic::Call
                || follows_call && instruction.mnemonic() == Mnemonic::Nop;
            next = instruction.next_ip();
            let target = instruction.near_branch_target();
            match instruction.flow_control() {
                FlowControl::Return => match rule_at_return(&machine) {
                    None => break,
                    rule => return rule,
                },
                FlowControl::ConditionalBranch if !is_foreign(target) => {
                    paths.push_back((target, machine.clone()))
                }
                FlowControl::UnconditionalBranch if !is_foreign(target) => next = target,
                // It may be a jump through a table instead, so a return is better evidence.
                FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                    by_tail_call = by_tail_call.or_else(|| rule_at_return(&machine));
                    break;
                }
                _ if is_final(&instruction) => break,
                _ => {}
            }
        }
    }
    by_tail_call
}

/// How far the frame pointer lies above the stack pointer at `address`, if all paths agree.
pub fn frame_depth(elf: &Elf, function: &Range<u64>, address: u64) -> Option<u64> {
    let read = |start, length| elf.code(start, length);
    let (mut code, mut factory) = (Code::new(&read), InstructionInfoFactory::new());
    let mut stack_pointers = FxHashMap::default();
    let mut paths = vec![(function.start, Machine::new())];
    // The cases of a `switch` start after a jump or a return, in the state of the indirect jump.
    let (mut after_final, mut at_switch) = (Vec::new(), None::<Machine>);
    let mut depth = None;
    let mut budget = MAX_INSTRUCTIONS;
    loop {
        let Some((mut next, mut machine)) = paths.pop().or_else(|| {
            let machine = at_switch.clone().filter(|_| depth.is_none())?;
            let mut starts = std::iter::from_fn(|| after_final.pop());
            Some((starts.find(|start| !stack_pointers.contains_key(start))?, machine))
        }) else {
            return depth;
        };
        while function.contains(&next) || next == address {
            budget = budget.checked_sub(1)?;
            match stack_pointers.get(&next) {
                Some(&known) if known == machine.get(SP) || known == Value::Unknown => break,
                Some(_) => machine.set(SP, Value::Unknown),
                None => {}
            }
            stack_pointers.insert(next, machine.get(SP));
            if next == address {
                depth = Some(machine.frame_depth()?);
            }
            let Some(instruction) = code.at(next).filter(|_| next < function.end) else { break };
            machine.run(&instruction, &mut factory);
            next = instruction.next_ip();
            match instruction.flow_control() {
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => {
                    paths.push((instruction.near_branch_target(), machine.clone()))
                }
                FlowControl::IndirectBranch if machine.get(SP) != Value::Sum(SP, 0) => {
                    at_switch = Some(machine.clone())
                }
                _ => {}
            }
            if is_final(&instruction) {
                after_final.push(next);
                break;
            }
        }
    }
}

/// How far at least the frame pointer lies above the stack pointer in the body of a function.
pub fn least_frame_depth(elf: &Elf, entry: u64) -> u64 {
    const PROLOGUE_BYTES: u64 = 128;
    let (mut machine, mut factory) = (Machine::new(), InstructionInfoFactory::new());
    let code = elf.code(entry, PROLOGUE_BYTES);
    let mut prologue =
        decoder(&code, entry).into_iter().take_while(|it| it.flow_control() == FlowControl::Next);
    // What follows the first `sub rsp` may be the arguments of a call.
    let allocates = prologue.any(|instruction| {
        machine.run(&instruction, &mut factory);
        instruction.mnemonic() == Mnemonic::Sub && instruction.op0_register() == Operand::RSP
    });
    machine.frame_depth().filter(|_| allocates).map_or(0, |depth| depth - depth % STACK_ALIGNMENT)
}
