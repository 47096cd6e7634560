//! What instructions do, as amounts that add up.

use std::iter::Sum;
use std::ops::{AddAssign, Mul};

/// The widths of floating-point instructions in bits, after the scalar ones.
pub const VECTOR_BITS: [u32; 3] = [128, 256, 512];
/// Scalar, and then each of [`VECTOR_BITS`].
pub const WIDTHS: usize = 4;

/// The work of some instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// How many ran.
    pub instructions: u64,
    /// The bytes that they loaded.
    pub loaded: u64,
    /// The bytes that they stored.
    pub stored: u64,
    /// Their floating-point operations in single precision, at each of the [`WIDTHS`].
    pub single: [u64; WIDTHS],
    /// Those in double precision or more.
    pub double: [u64; WIDTHS],
}

fn total(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}

impl Work {
    /// All its floating-point operations.
    pub fn flops(&self) -> u64 {
        total(self.flops_by_width())
    }

    /// Those at each of the [`WIDTHS`].
    pub fn flops_by_width(&self) -> [u64; WIDTHS] {
        std::array::from_fn(|width| self.single[width].saturating_add(self.double[width]))
    }

    /// Those in single precision, and those in double.
    pub fn flops_by_precision(&self) -> [u64; 2] {
        [self.single, self.double].map(total)
    }

    /// The bytes of its loads and stores.
    pub fn bytes(&self) -> u64 {
        self.loaded.saturating_add(self.stored)
    }

    fn fields(&mut self) -> impl Iterator<Item = &mut u64> {
        let Self { instructions, loaded, stored, single, double } = self;
        [instructions, loaded, stored].into_iter().chain(single).chain(double)
    }

    /// As a recording has it. The order is part of the stored format.
    pub fn to_words(mut self) -> Vec<u64> {
        self.fields().map(|field| *field).collect()
    }

    /// Words that are missing are 0.
    pub fn from_words(words: &[u64]) -> Self {
        let mut work = Self::default();
        work.fields().zip(words).for_each(|(field, &word)| *field = word);
        work
    }
}

impl AddAssign for Work {
    fn add_assign(&mut self, mut other: Self) {
        self.fields().zip(other.fields()).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
    }
}

impl Mul<u64> for Work {
    type Output = Self;

    fn mul(mut self, times: u64) -> Self {
        self.fields().for_each(|field| *field = field.saturating_mul(times));
        self
    }
}

impl Sum for Work {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|work| sum += work);
        sum
    }
}
