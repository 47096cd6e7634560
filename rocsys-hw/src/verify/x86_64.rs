//! Loops of x86-64 whose instructions are known.

use std::arch::asm;

use super::kernels::{Arithmetic, Loop};

/// A function that runs this instruction in a loop of three.
macro_rules! repeated {
    ($instruction:literal $(, $afterwards:literal)?) => {
        |rounds: u64| {
            // SAFETY: it changes only the registers that it declares, and its caller has checked
            // that the processor has the instruction.
            unsafe {
                asm!(
                    "xorps xmm0, xmm0", "xorps xmm1, xmm1",
                    "2:", $instruction, "dec rcx", "jnz 2b", $($afterwards,)?
                    inout("rcx") rounds.max(1) => _, clobber_abi("C"), options(nostack),
                )
            }
        }
    };
}

/// Each round has three instructions, of which one is a branch.
pub const LOOP: Loop = repeated!("nop");
/// Each round waits three cycles for the one before.
pub const CHAIN: (Loop, f64) = (repeated!("imul r11, r11"), 3.0);

/// Those that this processor can run.
pub fn arithmetic() -> Vec<Arithmetic> {
    let (has_fma, has_512) = (is_x86_feature_detected!("fma"), is_x86_feature_detected!("avx512f"));
    let all: [(_, bool, _, _, Loop); 8] = [
        ("scalar additions", true, true, 1, repeated!("addsd xmm0, xmm1")),
        ("128-bit multiplications", true, true, 2, repeated!("mulpd xmm0, xmm1")),
        (
            "256-bit multiply-adds",
            has_fma,
            true,
            8,
            repeated!("vfmadd231pd ymm0, ymm1, ymm1", "vzeroupper"),
        ),
        (
            "512-bit multiply-adds",
            has_512,
            true,
            16,
            repeated!("vfmadd231pd zmm0, zmm1, zmm1", "vzeroupper"),
        ),
        ("scalar additions", true, false, 1, repeated!("addss xmm0, xmm1")),
        ("128-bit multiplications", true, false, 4, repeated!("mulps xmm0, xmm1")),
        (
            "256-bit multiply-adds",
            has_fma,
            false,
            16,
            repeated!("vfmadd231ps ymm0, ymm1, ymm1", "vzeroupper"),
        ),
        (
            "512-bit multiply-adds",
            has_512,
            false,
            32,
            repeated!("vfmadd231ps zmm0, zmm1, zmm1", "vzeroupper"),
        ),
    ];
    let possible = all.into_iter().filter(|it| it.1);
    possible
        .map(|(name, _, is_double, operations, run)| Arithmetic {
            name,
            is_double,
            operations,
            run,
        })
        .collect()
}
