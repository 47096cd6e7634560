//! How to get from the registers of one frame to those of its caller.

use std::ops::Deref;
use std::sync::Arc;

use gimli::{
    CfaRule, Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian, Location,
    Register, RegisterRule, UnwindExpression, Value,
};

use crate::elf::Part;
use crate::target;
use crate::target::Registers;

/// An expression may loop.
const MAX_OPERATIONS: u32 = 256;

/// Why a step gave no caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    NeedsStack,
    /// The word at this address, just below the stack pointer.
    NeedsRedZone(u64),
    NeedsRegister(Register),
    Invalid,
}

/// A row of an unwind table, or one that was inferred from code.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The canonical frame address: the stack pointer before the call.
    pub cfa: CfaRule<usize>,
    pub return_address: RegisterRule<usize>,
    pub saved: Vec<(Register, RegisterRule<usize>)>,
    pub is_signal: bool,
}

/// The frame that a rule is applied to.
pub struct Frame<'a, 'r> {
    pub registers: &'a Registers,
    /// The section in which the rule's expressions lie.
    pub section: &'a [u8],
    pub read: &'a mut Read<'r>,
}

impl Frame<'_, '_> {
    fn register(&self, register: Register) -> Result<u64, Failure> {
        self.registers.get(register).ok_or(Failure::NeedsRegister(register))
    }

    fn load(&mut self, address: u64) -> Result<u64, Failure> {
        (self.read)(address).ok_or(match self.registers.sp.wrapping_sub(address) {
            1..=target::RED_ZONE_BYTES => Failure::NeedsRedZone(address),
            _ => Failure::NeedsStack,
        })
    }

    fn evaluate(&mut self, at: &UnwindExpression<usize>, cfa: Option<u64>) -> Result<u64, Failure> {
        let bytes = self.section.get(at.offset..).and_then(|rest| rest.get(..at.length));
        let expression = Expression(EndianSlice::new(bytes.ok_or(Failure::Invalid)?, LittleEndian));
        let mut evaluation = expression.evaluation(Encoding {
            address_size: 8,
            format: Format::Dwarf32,
            version: 4,
        });
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| Failure::Invalid)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let value = self.load(address)? & u64::MAX >> (64 - 8 * size);
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                _ => return Err(Failure::Invalid),
            };
        }
        match evaluation.as_result().first().map(|piece| &piece.location) {
            Some(&Location::Address { address }) => Ok(address),
            _ => Err(Failure::Invalid),
        }
    }

    /// The value that `register` has in the caller.
    pub fn restore(
        &mut self,
        register: Register,
        rule: &RegisterRule<usize>,
        cfa: u64,
    ) -> Result<u64, Failure> {
        let slot = match rule {
            RegisterRule::Offset(offset) => cfa.wrapping_add_signed(*offset),
            RegisterRule::Expression(expression) => self.evaluate(expression, Some(cfa))?,
            RegisterRule::ValOffset(offset) => return Ok(cfa.wrapping_add_signed(*offset)),
            RegisterRule::ValExpression(expression) => return self.evaluate(expression, Some(cfa)),
            RegisterRule::Register(other) => return self.register(*other),
            RegisterRule::SameValue => return self.register(register),
            _ => return Err(Failure::Invalid),
        };
        match self.load(slot) {
            // In an epilogue, the table still names the slots of registers that have been popped.
            Err(_) if slot < self.registers.sp && register != target::IP => self.register(register),
            result => result,
        }
    }
}

impl Rule {
    /// The rule of a function that starts with `push rbp; mov rbp, rsp`.
    pub fn frame_pointer() -> Self {
        Self::called(target::BP, 16, vec![(target::BP, RegisterRule::Offset(-16))])
    }

    /// The rule of a frame that was entered by a call, and that ends `offset` bytes above `register`.
    pub fn called(
        register: Register,
        offset: i64,
        saved: Vec<(Register, RegisterRule<usize>)>,
    ) -> Self {
        let cfa = CfaRule::RegisterAndOffset { register, offset };
        Self { cfa, return_address: RegisterRule::Offset(-8), saved, is_signal: false }
    }

    pub fn apply(&self, frame: &mut Frame<'_, '_>) -> Result<Registers, Failure> {
        let cfa = match &self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                frame.register(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => frame.evaluate(expression, None)?,
        };
        let callee = frame.registers;
        // Only a signal, or a function such as `longjmp` or `vfork`, leads anywhere but upwards.
        if cfa <= callee.sp && !(self.is_signal || callee.interrupted) {
            return Err(Failure::Invalid);
        }
        let ip = frame.restore(target::IP, &self.return_address, cfa)?;
        let mut caller = callee.of_caller(ip, cfa);
        caller.interrupted = self.is_signal;
        for (register, rule) in &self.saved {
            match frame.restore(*register, rule, cfa) {
                Err(Failure::NeedsStack) if self.is_signal || *register == target::BP => {
                    return Err(Failure::NeedsStack);
                }
                value => caller.set(*register, value.ok()),
            }
        }
        let is_stuck = (caller.ip, caller.sp) == (callee.ip, callee.sp);
        if ip == 0 || is_stuck { Err(Failure::Invalid) } else { Ok(caller) }
    }
}

/// Reads the eight bytes at an address on the stack.
pub type Read<'a> = dyn FnMut(u64) -> Option<u64> + 'a;

/// The bytes of a section, which framehop holds too.
#[derive(Clone)]
pub struct Shared(pub Arc<Part>);

impl Default for Shared {
    fn default() -> Self {
        Self(Part::Copied(Vec::new()).into())
    }
}

impl Deref for Shared {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
