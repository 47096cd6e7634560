//! The kernels that find the roofs. They are assembly, so that no compiler flag can change them.

use std::arch::asm;

/// The independent chains of a kernel of arithmetic, which hide the latency of any processor.
const CHAINS: u64 = 14;
/// A kernel of memory takes its arrays in blocks of this size.
pub const BLOCK_BYTES: usize = 512;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Block(pub [f64; BLOCK_BYTES / 8]);

macro_rules! arithmetic {
    ($rounds:expr, $clear:literal, $operation:literal, $end:literal) => {
        asm!(
            ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            $clear,
            ".endr",
            ".balign 64",
            "2:",
            ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13",
            $operation,
            ".endr",
            "dec rcx",
            "jnz 2b",
            $end,
            inout("rcx") $rounds => _,
            clobber_abi("C"),
            options(nostack, nomem),
        )
    };
}

macro_rules! fused {
    ($rounds:expr, $operation:literal) => {
        arithmetic!($rounds, "vxorps xmm\\i, xmm\\i, xmm\\i", $operation, "vzeroupper")
    };
}

/// Multiplies and adds for some rounds at one of the widths, of which scalar is 0. Returns the
/// operations, or `None` if the processor lacks that width.
pub fn compute(width: usize, rounds: u64) -> Option<u64> {
    let (rounds, has_fma) = (rounds.max(1), is_x86_feature_detected!("fma"));
    // SAFETY: each kernel changes only registers, and runs only where the processor has its instructions.
    unsafe {
        match width {
            0 if has_fma => fused!(rounds, "vfmadd231sd xmm\\i, xmm14, xmm15"),
            1 if has_fma => fused!(rounds, "vfmadd231pd xmm\\i, xmm14, xmm15"),
            2 if has_fma => fused!(rounds, "vfmadd231pd ymm\\i, ymm14, ymm15"),
            3 if is_x86_feature_detected!("avx512f") => {
                fused!(rounds, "vfmadd231pd zmm\\i, zmm14, zmm15")
            }
            0 => arithmetic!(
                rounds,
                "xorps xmm\\i, xmm\\i",
                "mulsd xmm\\i, xmm14; addsd xmm\\i, xmm15",
                ""
            ),
            1 => arithmetic!(
                rounds,
                "xorps xmm\\i, xmm\\i",
                "mulpd xmm\\i, xmm14; addpd xmm\\i, xmm15",
                ""
            ),
            2 if is_x86_feature_detected!("avx") => {
                fused!(rounds, "vmulpd ymm\\i, ymm\\i, ymm14; vaddpd ymm\\i, ymm\\i, ymm15")
            }
            _ => return None,
        }
    }
    Some(rounds * CHAINS * (2 << width))
}

/// `rax` runs up to 0 in blocks, from the ends of the arrays in `rdi`, `rsi` and `rdx`.
macro_rules! sweep {
    ($ends:expr, $bytes:expr, $rounds:expr, $size:literal, $step:literal, $end:literal) => {
        asm!(
            "2:",
            "mov rax, r8",
            ".balign 64",
            "3:",
            ".irp i, 0, 1, 2, 3, 4, 5, 6, 7",
            $step,
            ".endr",
            concat!("add rax, 8 * ", $size),
            "jnz 3b",
            "dec rcx",
            "jnz 2b",
            $end,
            in("rdi") $ends[0], in("rsi") $ends[1], in("rdx") $ends[2],
            in("r8") $bytes.wrapping_neg(), inout("rcx") $rounds => _,
            clobber_abi("C"),
            options(nostack),
        )
    };
}

/// Reads all of `data` for some rounds with the widest loads. Returns the bytes.
pub fn load(data: &mut [Block], rounds: u64) -> u64 {
    let (ends, bytes, rounds) = ([data.as_ptr_range().end; 3], size_of_val(data), rounds.max(1));
    // SAFETY: each kernel reads just `data`, and runs only where the processor has its instructions.
    unsafe {
        match () {
            () if data.is_empty() => {}
            () if is_x86_feature_detected!("avx512f") => {
                sweep!(
                    ends,
                    bytes,
                    rounds,
                    64,
                    "vmovapd zmm\\i, [rdi + rax + 64 * \\i]",
                    "vzeroupper"
                )
            }
            () if is_x86_feature_detected!("avx") => {
                sweep!(
                    ends,
                    bytes,
                    rounds,
                    32,
                    "vmovapd ymm\\i, [rdi + rax + 32 * \\i]",
                    "vzeroupper"
                )
            }
            () => sweep!(ends, bytes, rounds, 16, "movapd xmm\\i, [rdi + rax + 16 * \\i]", ""),
        }
    }
    bytes as u64 * rounds
}

/// Stores the sum of two thirds of `data` in the other, as STREAM does. Returns the bytes.
pub fn add(data: &mut [Block], rounds: u64) -> u64 {
    let (third, start, rounds) = (data.len() / 3, data.as_mut_ptr(), rounds.max(1));
    let (ends, bytes) = ([1, 2, 3].map(|it| start.wrapping_add(it * third)), third * BLOCK_BYTES);
    // SAFETY: each kernel stays within `data`, and runs only where the processor has its instructions.
    unsafe {
        match () {
            () if third == 0 => {}
            () if is_x86_feature_detected!("avx512f") => sweep!(
                ends,
                bytes,
                rounds,
                64,
                "vmovapd zmm\\i, [rsi + rax + 64 * \\i]; vaddpd zmm\\i, zmm\\i, [rdx + rax + 64 * \\i]; vmovapd [rdi + rax + 64 * \\i], zmm\\i",
                "vzeroupper"
            ),
            () if is_x86_feature_detected!("avx") => sweep!(
                ends,
                bytes,
                rounds,
                32,
                "vmovapd ymm\\i, [rsi + rax + 32 * \\i]; vaddpd ymm\\i, ymm\\i, [rdx + rax + 32 * \\i]; vmovapd [rdi + rax + 32 * \\i], ymm\\i",
                "vzeroupper"
            ),
            () => sweep!(
                ends,
                bytes,
                rounds,
                16,
                "movapd xmm\\i, [rsi + rax + 16 * \\i]; addpd xmm\\i, [rdx + rax + 16 * \\i]; movapd [rdi + rax + 16 * \\i], xmm\\i",
                ""
            ),
        }
    }
    3 * bytes as u64 * rounds
}
