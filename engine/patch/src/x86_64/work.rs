//! The floating-point operations and the bytes of each instruction.

use std::sync::LazyLock;

use iced_x86::{
    Instruction, InstructionInfo, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use rocsys_format::recording::{InstructionClass, Work};

/// How many elements an instruction works on, where only the running program knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elements {
    /// One for each of the low `lanes` bits of a mask register that is set.
    Mask { register: Register, lanes: u32 },
    /// One for each of the low `lanes` elements of a vector that is negative.
    Signs { register: Register, lanes: u32, is_double: bool },
    /// As many as `rcx` says, or fewer if the instruction `may_stop` at an element.
    Repeated { may_stop: bool },
}

/// What running an instruction comes to.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// That of each execution.
    pub fixed: Work,
    /// That of each element, and how many there are at most.
    pub per_element: Option<(Work, u32)>,
    pub class: InstructionClass,
}

/// What the name of an instruction tells.
#[derive(Clone, Copy, Default)]
struct Operation {
    flops_per_lane: u8,
    is_scalar: bool,
    /// Of a floating-point element.
    element_bytes: u8,
    is_divide: bool,
    is_integer_vector: bool,
    is_broadcast: bool,
    /// The operands that it only adds to the result, or compares for a minimum or a maximum.
    addends: &'static [u32],
}

impl Operation {
    fn named(name: &str) -> Self {
        const X87: [&str; 7] = ["add", "sub", "subr", "mul", "div", "divr", "sqrt"];
        const SIMPLE: [&str; 12] = [
            "add", "sub", "mul", "div", "sqrt", "min", "max", "rcp", "rsqrt", "hadd", "hsub",
            "addsub",
        ];
        const FUSED: [&str; 7] =
            ["fmadd", "fmsub", "fnmadd", "fnmsub", "fmaddsub", "fmsubadd", "dp"];
        let x87 = name.strip_prefix("fi").or(name.strip_prefix('f'));
        if let Some(stem) = x87.map(|it| it.trim_end_matches('p')).filter(|it| X87.contains(it)) {
            let is_divide = stem.starts_with("div") || stem == "sqrt";
            let scalar = Self { is_scalar: true, element_bytes: 8, ..Self::default() };
            return Self { flops_per_lane: 1, is_divide, ..scalar };
        }
        let name = name.strip_prefix('v').unwrap_or(name);
        let (stem, suffix) = name.split_at(name.len().saturating_sub(2));
        let element_bytes = match suffix {
            _ if name.starts_with('p') && !name.starts_with("perm") => 0,
            "ph" | "sh" => 2,
            "ps" | "ss" => 4,
            "pd" | "sd" => 8,
            _ => 0,
        };
        // The digits give the order of the operands, or the bits of an approximation.
        let addends: &[u32] = match stem {
            "add" | "sub" | "hadd" | "min" | "max" => &[0, 1, 2],
            _ if stem.ends_with("231") => &[0],
            _ if stem.ends_with("132") => &[1],
            _ if stem.ends_with("213") => &[2],
            _ => &[],
        };
        let stem = if element_bytes > 0 { stem.trim_end_matches(char::is_numeric) } else { "" };
        Self {
            flops_per_lane: u8::from(SIMPLE.contains(&stem)) + 2 * u8::from(FUSED.contains(&stem)),
            is_scalar: element_bytes > 0 && suffix.starts_with('s'),
            element_bytes,
            is_divide: ["div", "sqrt"].contains(&stem) || ["div", "idiv"].contains(&name),
            is_integer_vector: name.starts_with('p') && name != "pxor",
            is_broadcast: name.contains("broadcast"),
            addends,
        }
    }

    fn of(instruction: &Instruction) -> Self {
        static ALL: LazyLock<Vec<Operation>> = LazyLock::new(|| {
            let names = Mnemonic::values().map(|mnemonic| format!("{mnemonic:?}").to_lowercase());
            names.map(|name| Operation::named(&name)).collect()
        });
        ALL[instruction.mnemonic() as usize]
    }

    fn lanes(self, instruction: &Instruction) -> u32 {
        let bytes = instruction.op0_register().size() as u32;
        if self.is_scalar { 1 } else { bytes / u32::from(self.element_bytes).max(1) }
    }
}

/// The operands that pass into the result as the terms of a sum do.
pub fn addends(instruction: &Instruction) -> &'static [u32] {
    Operation::of(instruction).addends
}

fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// A gather or a scatter has as many elements as the shorter of its two vectors.
fn gathered_lanes(instruction: &Instruction) -> u32 {
    let index_bytes = if instruction.is_vsib64() { 8 } else { 4 };
    let data = (0..instruction.op_count()).map(|it| instruction.op_register(it));
    let data_bytes = data.map(Register::size).max().unwrap_or(0);
    let lanes = data_bytes / instruction.memory_size().size().max(1);
    lanes.min(instruction.memory_index().size() / index_bytes) as u32
}

/// Whether the memory operand has an element for each lane, which a mask then turns off.
fn has_memory_lanes(instruction: &Instruction) -> bool {
    has_memory_operand(instruction)
        && !instruction.is_broadcast()
        && !Operation::of(instruction).is_broadcast
}

/// `None` if every execution does the same work.
pub fn elements(instruction: &Instruction) -> Option<Elements> {
    use Mnemonic::{Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq};
    let memory = instruction.memory_size();
    let signs = |operand, lanes| Elements::Signs {
        register: instruction.op_register(operand),
        lanes,
        is_double: memory.element_size() == 8,
    };
    let register = instruction.op_mask();
    if register != Register::None {
        let operation = Operation::of(instruction);
        let lanes = match () {
            () if instruction.is_vsib() => gathered_lanes(instruction),
            () if operation.flops_per_lane > 0 => operation.lanes(instruction),
            () if has_memory_lanes(instruction) => memory.element_count() as u32,
            () => return None,
        };
        Some(Elements::Mask { register, lanes })
    } else if instruction.is_vsib() {
        Some(signs(2, gathered_lanes(instruction)))
    } else if matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq) {
        Some(signs(1, memory.element_count() as u32))
    } else {
        let is_repeated = instruction.has_rep_prefix() || instruction.has_repne_prefix();
        (is_repeated && instruction.is_string_instruction())
            .then(|| Elements::Repeated { may_stop: instruction.rflags_written() != 0 })
    }
}

pub fn is_read(access: OpAccess) -> bool {
    use OpAccess::{CondRead, Read, ReadCondWrite, ReadWrite};
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
}

pub fn is_written(access: OpAccess) -> bool {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

/// With `element_bytes`, only one element of each operand counts.
fn moved(info: &InstructionInfo, element_bytes: Option<usize>) -> Work {
    let mut work = Work::default();
    for memory in info.used_memory() {
        let bytes = element_bytes.unwrap_or(memory.memory_size().size()) as u64;
        work.loaded += if is_read(memory.access()) { bytes } else { 0 };
        work.stored += if is_written(memory.access()) { bytes } else { 0 };
    }
    work
}

fn class(instruction: &Instruction, operation: Operation, has_bytes: bool) -> InstructionClass {
    let register = instruction.op0_register();
    let is_vector = register.is_ymm()
        || register.is_zmm()
        || register.is_xmm() && (operation.is_integer_vector || operation.flops_per_lane > 0);
    match () {
        () if operation.is_divide => InstructionClass::Divide,
        () if has_bytes && operation.flops_per_lane == 0 => InstructionClass::Memory,
        () if operation.is_scalar => InstructionClass::Scalar,
        () if is_vector => InstructionClass::Vector,
        () => InstructionClass::Other,
    }
}

pub fn cost(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Cost {
    let (operation, info) = (Operation::of(instruction), factory.info(instruction));
    let mut of_lane = Work::default();
    if operation.flops_per_lane > 0 {
        let vector_width = || instruction.op0_register().size().ilog2() as usize - 3;
        let flops =
            if operation.element_bytes == 8 { &mut of_lane.double } else { &mut of_lane.single };
        flops[if operation.is_scalar { 0 } else { vector_width() }] =
            operation.flops_per_lane.into();
    }
    let of_element = Some(instruction.memory_size().element_size());
    let (mut fixed, mut per_element) = (Work { instructions: 1, ..Work::default() }, None);
    match elements(instruction) {
        None => {
            fixed += moved(info, None);
            fixed += of_lane * operation.lanes(instruction).into();
        }
        Some(Elements::Repeated { .. }) => per_element = Some((moved(info, of_element), 1)),
        Some(Elements::Mask { lanes, .. } | Elements::Signs { lanes, .. }) => {
            match has_memory_lanes(instruction) {
                true => of_lane += moved(info, of_element),
                false => fixed += moved(info, None),
            }
            per_element = Some((of_lane, lanes));
        }
    }
    let has_bytes = fixed.bytes() > 0 || per_element.is_some_and(|it| it.0.bytes() > 0);
    Cost { fixed, per_element, class: class(instruction, operation, has_bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x86_64::decoder;

    /// The FLOPs at each width, and the bytes loaded and stored, with every lane on.
    fn work_of(code: &[u8]) -> ([u64; 4], [u64; 4], u64, u64) {
        let cost = cost(&decoder(code, 0).decode(), &mut InstructionInfoFactory::new());
        let mut work = cost.fixed;
        work += cost.per_element.map_or(Work::default(), |(each, lanes)| each * lanes.into());
        (work.single, work.double, work.loaded, work.stored)
    }

    #[test]
    fn operations_and_bytes_follow_the_lanes() {
        const NONE: [u64; 4] = [0; 4];
        let cases: [(&str, &[u8], _); 13] = [
            ("addsd xmm0, [rax]", &[0xf2, 0x0f, 0x58, 0x00], (NONE, [1, 0, 0, 0], 8, 0)),
            ("mulps xmm0, xmm1", &[0x0f, 0x59, 0xc1], ([0, 4, 0, 0], NONE, 0, 0)),
            ("vfmadd231pd ymm", &[0xc4, 0xe2, 0xf5, 0xb8, 0x00], (NONE, [0, 0, 8, 0], 32, 0)),
            ("vaddpd {1to8}", &[0x62, 0xf1, 0xf5, 0x58, 0x58, 0x00], (NONE, [0, 0, 0, 8], 8, 0)),
            ("vaddps {k1}", &[0x62, 0xf1, 0x74, 0x49, 0x58, 0x00], ([0, 0, 0, 16], NONE, 64, 0)),
            ("vgatherdpd ymm", &[0xc4, 0xe2, 0xed, 0x92, 0x04, 0xc8], (NONE, NONE, 32, 0)),
            ("fmulp", &[0xde, 0xc9], (NONE, [1, 0, 0, 0], 0, 0)),
            ("movsd [rax], xmm0", &[0xf2, 0x0f, 0x11, 0x00], (NONE, NONE, 0, 8)),
            ("pminsd", &[0x66, 0x0f, 0x38, 0x39, 0xc1], (NONE, NONE, 0, 0)),
            ("add [rax], ecx", &[0x01, 0x08], (NONE, NONE, 4, 4)),
            ("rep movsq", &[0xf3, 0x48, 0xa5], (NONE, NONE, 8, 8)),
            ("lea", &[0x48, 0x8d, 0x00], (NONE, NONE, 0, 0)),
            ("prefetcht0", &[0x0f, 0x18, 0x08], (NONE, NONE, 0, 0)),
        ];
        for (text, code, expected) in cases {
            assert_eq!(work_of(code), expected, "{text}");
        }
    }
}
