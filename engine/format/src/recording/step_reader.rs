//! Reads the columns of steps.

use super::details::take_varint;
use super::steps::operation::*;
use super::steps::{MAX_COLUMN_BYTES, Step};
use super::{Calls, Details, Error};

fn inflate(frame: &[u8]) -> Result<Vec<u8>, Error> {
    if frame.is_empty() {
        return Ok(Vec::new());
    }
    super::file::inflate_within(frame, MAX_COLUMN_BYTES)
        .ok_or(Error::Damaged("a block of calls cannot be decompressed"))
}

fn malformed() -> Error {
    Error::Damaged("a block of calls is malformed")
}

/// The steps of a record that have yet to be read.
#[derive(Clone, Copy)]
pub struct StepReader<'a> {
    operations: &'a [u8],
    delays: &'a [u8],
    time_ns: u64,
}

impl<'a> StepReader<'a> {
    /// A delay below this takes one byte.
    pub const BRIEF_NS: usize = 0x80;

    #[inline(always)]
    fn take_time(&mut self) -> Option<u64> {
        self.time_ns = self.time_ns.checked_add(take_varint(&mut self.delays)?)?;
        Some(self.time_ns)
    }

    #[inline(always)]
    fn take_number(&mut self) -> Option<u32> {
        take_varint(&mut self.operations)?.try_into().ok()
    }

    #[inline(always)]
    fn take_step(&mut self) -> Option<(u64, Step)> {
        let step = match take_varint(&mut self.operations)? {
            code @ FIRST_ENTER.. => Step::Enter((code - FIRST_ENTER).try_into().ok()?),
            RETURN => Step::Return,
            UNWIND => Step::Unwind,
            SWITCH => Step::Switch(self.take_number()?),
            POP => Step::Pop(self.take_number()?),
            READINGS => Step::Readings,
            NOTE => Step::Note,
            CLOSING => Step::Closing,
            FACT => Step::Fact,
            OVERHEAD => Step::Overhead(self.take_number()?),
            _ => return None,
        };
        Some((self.take_time()?, step))
    }

    /// If the next step is a [`Step::Return`], gives its time and the steps after it.
    #[inline(always)]
    pub fn after_return(mut self) -> Option<(u64, Self)> {
        self.operations = self.operations.strip_prefix(&[RETURN as u8])?;
        Some((self.take_time()?, self))
    }

    /// If the next step enters this function, gives its time and the steps after it.
    #[inline(always)]
    pub fn after_entry(mut self, number: u32) -> Option<(u64, Self)> {
        take_varint(&mut self.operations).filter(|&it| it == FIRST_ENTER + u64::from(number))?;
        Some((self.take_time()?, self))
    }

    /// The time of the last step that was taken.
    #[inline]
    pub fn time_ns(&self) -> u64 {
        self.time_ns
    }

    /// Takes a batch of calls of this function that call nothing, if one comes next and all its
    /// delays are brief. Gives the delays before the entry and before the return of each.
    #[inline]
    pub fn take_brief_calls(&mut self, number: u32) -> Option<&'a [[u8; 2]]> {
        const CALLS: usize = 64;
        let (_, second) = self.after_entry(number)?.1.after_return()?;
        let period = self.operations.len() - second.operations.len();
        let (batch, operations) = self.operations.split_at_checked(CALLS * period)?;
        let (pairs, delays) = self.delays.split_first_chunk::<{ 2 * CALLS }>()?;
        let is_brief = usize::from(pairs.iter().fold(0, |all, it| all | it)) < Self::BRIEF_NS;
        (is_brief && batch[period..] == batch[..batch.len() - period]).then_some(())?;
        let length_ns: u16 = pairs.iter().map(|&it| u16::from(it)).sum();
        *self = Self { operations, delays, time_ns: self.time_ns.checked_add(length_ns.into())? };
        Some(pairs.as_chunks().0)
    }
}

impl Calls {
    /// Gives each step, with its time, to `visit`, until that fails.
    #[inline]
    pub fn for_each_step(
        &self,
        mut visit: impl FnMut(u64, Step, &mut Details<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.read_steps(|time_ns, step, details, _| visit(time_ns, step, details))
    }

    /// As [`Calls::for_each_step`], but `visit` may also take some of the steps that follow.
    #[inline]
    pub fn read_steps(
        &self,
        mut visit: impl FnMut(u64, Step, &mut Details<'_>, &mut StepReader<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (operations, delays) = (&inflate(&self.operations)?, &inflate(&self.delays)?);
        let mut reader = StepReader { operations, delays, time_ns: self.base_ns };
        let details = inflate(&self.details)?;
        let mut details = Details::new(&details);
        while !reader.operations.is_empty() {
            let (time_ns, step) = reader.take_step().ok_or_else(malformed)?;
            visit(time_ns, step, &mut details, &mut reader)?;
        }
        Ok(())
    }
}
