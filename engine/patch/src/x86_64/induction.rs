//! How the instructions of a loop move its pointers and indices.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

/// How far a register has moved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Constant(i64),
    /// By an amount that another register or memory holds.
    Variable,
}

/// For each general register: the one whose first value it holds, and what has been added to that.
#[derive(Clone, Copy)]
pub struct Movement([Option<(usize, Step)>; 16]);

fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

/// The register to which an instruction adds, and how much, if that is all it does.
fn addition(it: &Instruction) -> Option<(Register, Step)> {
    let own = it.op0_register();
    let amount = |sign: i64| {
        it.try_immediate(1).map_or(Step::Variable, |it| Step::Constant(sign * i64::from(it as i32)))
    };
    Some(match it.mnemonic() {
        Mnemonic::Inc => (own, Step::Constant(1)),
        Mnemonic::Dec => (own, Step::Constant(-1)),
        Mnemonic::Add => (own, amount(1)),
        Mnemonic::Sub => (own, amount(-1)),
        Mnemonic::Mov if it.op1_kind() == OpKind::Register => {
            (it.op1_register(), Step::Constant(0))
        }
        Mnemonic::Lea if it.memory_index() == Register::None => {
            (it.memory_base(), Step::Constant((it.memory_displacement32() as i32).into()))
        }
        Mnemonic::Lea => (it.memory_base(), Step::Variable),
        _ => return None,
    })
}

impl Movement {
    /// That of no instruction.
    pub fn new() -> Self {
        Self(std::array::from_fn(|number| Some((number, Step::Constant(0)))))
    }

    /// `written` has a bit for each general register that the instruction writes.
    pub fn after(mut self, instruction: &Instruction, written: u16) -> Self {
        let value = addition(instruction).and_then(|(source, more)| {
            Some(match (self.0[number(source)?]?, more) {
                ((origin, Step::Constant(sum)), Step::Constant(more)) => {
                    (origin, Step::Constant(sum + more))
                }
                ((origin, _), _) => (origin, Step::Variable),
            })
        });
        (0..16)
            .filter(|number| written >> number & 1 != 0)
            .for_each(|number| self.0[number] = value);
        self
    }

    /// `None` unless the register has only been added to, if by way of another.
    pub fn of(&self, register: Register) -> Option<Step> {
        if matches!(register, Register::None | Register::RIP | Register::RSP) {
            return Some(Step::Constant(0));
        }
        let number = number(register)?;
        self.0[number].filter(|it| it.0 == number).map(|it| it.1)
    }

    /// That of the address of an instruction's memory operand.
    pub fn of_address(&self, it: &Instruction) -> Option<Step> {
        Some(match (self.of(it.memory_base())?, self.of(it.memory_index())?) {
            (Step::Constant(base), Step::Constant(index)) => {
                Step::Constant(base + index * i64::from(it.memory_index_scale()))
            }
            _ => Step::Variable,
        })
    }
}
