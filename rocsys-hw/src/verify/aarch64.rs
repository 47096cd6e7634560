//! Loops of Arm whose instructions are known.

use std::arch::asm;

use super::kernels::{Arithmetic, Loop};

/// A function that runs this instruction in a loop of three.
macro_rules! repeated {
    ($instruction:literal) => {
        |rounds: u64| {
            // SAFETY: it changes only the registers that it declares, and every such processor has it.
            unsafe {
                asm!(
                    "movi v0.2d, 0", "movi v1.2d, 0",
                    "2:", $instruction, "subs x0, x0, 1", "b.ne 2b",
                    inout("x0") rounds.max(1) => _, clobber_abi("C"), options(nostack),
                )
            }
        }
    };
}

/// Each round has three instructions, of which one is a branch.
pub const LOOP: Loop = repeated!("nop");
/// Each round waits two cycles for the one before, on Neoverse.
pub const CHAIN: (Loop, f64) = (repeated!("add v0.2d, v0.2d, v1.2d"), 2.0);

pub fn arithmetic() -> Vec<Arithmetic> {
    let all: [(_, _, _, Loop); 4] = [
        ("scalar additions", true, 1, repeated!("fadd d0, d0, d1")),
        ("128-bit multiply-adds", true, 4, repeated!("fmla v0.2d, v1.2d, v1.2d")),
        ("scalar additions", false, 1, repeated!("fadd s0, s0, s1")),
        ("128-bit multiply-adds", false, 8, repeated!("fmla v0.4s, v1.4s, v1.4s")),
    ];
    all.map(|(name, is_double, operations, run)| Arithmetic { name, is_double, operations, run })
        .into()
}
