//! Work of a known amount.

use std::hint::black_box;

pub const LINE_BYTES: usize = 64;

/// It takes the number of rounds.
pub type Loop = fn(u64);

/// A loop of one floating-point instruction.
pub struct Arithmetic {
    pub name: &'static str,
    pub is_double: bool,
    /// In each round.
    pub operations: u32,
    pub run: Loop,
}

pub fn page_bytes() -> usize {
    // SAFETY: it has no conditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Zeros that have no memory yet, and will get it in small pages.
pub fn fresh_pages(bytes: usize) -> Vec<u8> {
    let mut buffer = vec![0; bytes];
    let skipped = buffer.as_ptr().align_offset(page_bytes());
    let whole = &mut buffer[skipped..];
    // SAFETY: the advice changes no contents, and is for pages of this buffer.
    unsafe { libc::madvise(whole.as_mut_ptr().cast(), whole.len(), libc::MADV_NOHUGEPAGE) };
    buffer
}

pub fn touch(buffer: &mut [u8]) {
    buffer.iter_mut().step_by(page_bytes()).for_each(|byte| *byte = black_box(1));
}

/// Loads one byte of each line, so many times.
pub fn stream(buffer: &[u8], passes: usize) {
    for _ in 0..passes {
        black_box(black_box(buffer).iter().step_by(LINE_BYTES).fold(0, |all, byte| all | byte));
    }
}

fn next_random(state: u64) -> u64 {
    state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407)
}

/// Loads from random places, each of which depends on the load before.
pub fn chase(buffer: &[u8], loads: u64) {
    let step = |state: u64, _| {
        next_random(state + u64::from(buffer[(state >> 24) as usize % buffer.len()]))
    };
    black_box((0..loads).fold(1, step));
}

/// Takes a branch at random, which is mispredicted half of the time.
pub fn toss(rounds: u64) {
    let mut state = black_box(1_u64);
    for _ in 0..rounds {
        state = next_random(state & u64::MAX >> 1);
        if state >> 63 == 1 {
            black_box(&mut state.clone());
        }
    }
}
