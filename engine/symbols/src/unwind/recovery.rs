//! Finds a frame when the value that it is based on is missing.
//!
//! Of a blocked thread, only the instruction and stack pointers are known. In most functions the
//! frame pointer lies a fixed distance above the stack pointer. After `alloca` or a realignment it
//! must be searched for, among the remains of calls that have long returned.

use std::ops::Range;

use super::{Unwinder, remembered};
use crate::rule::{Failure, Frame, Rule};
use crate::target::Registers;
use crate::x86_64::Call;
use crate::{Image, target, x86_64};

const MAX_SEARCH_BYTES: u64 = 1 << 20;
/// Bounds the work of one search, over all its candidates.
const MAX_TRIAL_STEPS: u32 = 4096;

/// Where a function lies.
struct Extent<'a> {
    image: &'a Image,
    /// The part that is running, which may be a cold part.
    range: Range<u64>,
    entry: u64,
}

impl Extent<'_> {
    fn key(&self) -> (u64, u64) {
        (self.image.id, self.entry)
    }

    fn is_reached_by(&self, caller: &Image, call: Call) -> Verdict {
        let slot = match call {
            Call::Indirect => return Verdict::Maybe,
            Call::Through(slot) => slot,
            Call::Direct(target) => match x86_64::linkage_stub(&caller.elf, target, target) {
                Some((_, slot)) => slot,
                None => return self.is_reached_from(caller, target),
            },
        };
        let Some(name) = caller.import_in(slot) else { return Verdict::Maybe };
        let verdicts = self.image.exports(name).map(|start| match start {
            Some(start) => self.is_reached_from(self.image, start),
            None => Verdict::Maybe,
        });
        verdicts.max().unwrap_or(Verdict::No)
    }

    fn is_reached_from(&self, image: &Image, start: u64) -> Verdict {
        // A function that ends with a tail call leaves no frame of its own.
        let has_no_exit = |end| x86_64::exits(&image.elf, &(start..end)).is_empty();
        if (image.id, start) == self.key() {
            Verdict::Yes
        } else if image.unwind_entry(start).is_some_and(|entry| has_no_exit(entry.range.end)) {
            Verdict::No
        } else {
            Verdict::Maybe
        }
    }
}

/// Whether a call leads to a certain function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    No,
    Maybe,
    Yes,
}

impl Unwinder<'_, '_, '_> {
    /// Applies a rule that needs the frame pointer, which `registers` lack.
    pub(super) fn without_bp(
        &mut self,
        image: &Image,
        address: u64,
        rule: &Rule,
        section: &[u8],
        registers: &Registers,
    ) -> Result<Registers, Failure> {
        let sought = self.extent(image, address, registers).ok_or(Failure::Invalid)?;
        let with_bp = |unwinder: &mut Self, bp| {
            let mut registers = *registers;
            registers.bp = Some(bp);
            rule.apply(&mut Frame { registers: &registers, section, read: unwinder.read })
        };
        if let Some(depth) = self.depth(&sought, address) {
            let caller = with_bp(self, registers.sp.wrapping_add(depth))?;
            return self.checked(caller);
        }
        let least = x86_64::least_frame_depth(&image.elf, sought.entry);
        let first = (registers.sp.checked_add(least))
            .and_then(|bp| bp.checked_next_multiple_of(target::STACK_ALIGNMENT))
            .ok_or(Failure::Invalid)?;
        let candidates = first..first.saturating_add(MAX_SEARCH_BYTES);
        self.search(
            &sought,
            candidates.step_by(target::STACK_ALIGNMENT as usize),
            |unwinder, bp| {
                // Every such frame has its return address here; a realigned one has a copy.
                let ip = (unwinder.read)(bp.wrapping_add(8)).ok_or(Failure::NeedsStack)?;
                let caller = target::may_be_code(ip).then(|| with_bp(unwinder, bp).ok()).flatten();
                Ok(caller.filter(|caller| caller.ip == ip))
            },
        )
    }

    /// Applies a rule that needs the word at `missing`, below the stack pointer, where a copy of
    /// the stack does not reach. OpenSSL keeps the old stack pointer there, and in the frame too.
    pub(super) fn without_red_zone(
        &mut self,
        image: &Image,
        address: u64,
        rule: &Rule,
        section: &[u8],
        registers: &Registers,
        missing: u64,
    ) -> Result<Registers, Failure> {
        let sought = self.extent(image, address, registers).ok_or(Failure::Invalid)?;
        let frame = registers.sp..registers.sp.saturating_add(target::PAGE_BYTES);
        self.search(&sought, frame.clone().step_by(8), |unwinder, slot| {
            let word = (unwinder.read)(slot).ok_or(Failure::NeedsStack)?;
            let read = &mut |at| if at == missing { Some(word) } else { (unwinder.read)(at) };
            let apply = || rule.apply(&mut Frame { registers, section, read }).ok();
            Ok((slot..frame.end).contains(&word).then(apply).flatten())
        })
    }

    /// The first caller that `propose` makes of a candidate, and whose frames are in use.
    fn search(
        &mut self,
        sought: &Extent<'_>,
        candidates: impl Iterator<Item = u64>,
        propose: impl Fn(&mut Self, u64) -> Result<Option<Registers>, Failure>,
    ) -> Result<Registers, Failure> {
        if !self.may_search {
            return Err(Failure::NeedsRegister(target::BP));
        }
        let mut budget = MAX_TRIAL_STEPS;
        for candidate in candidates {
            let Some(caller) = propose(self, candidate)? else { continue };
            let verdict = self.calls(caller.ip, sought);
            if verdict == Verdict::No {
                continue;
            }
            self.may_search = false;
            let is_live = self.is_live(caller, sought, verdict == Verdict::Yes, &mut budget);
            self.may_search = true;
            if is_live? {
                return Ok(caller);
            }
        }
        Err(Failure::Invalid)
    }

    fn extent<'a>(
        &mut self,
        image: &'a Image,
        address: u64,
        registers: &Registers,
    ) -> Option<Extent<'a>> {
        let part = image.unwind_entry(address.wrapping_sub(u64::from(!registers.interrupted)))?;
        let start = part.range.start;
        let find = || image.parent_of(&part).unwrap_or(start);
        let entry = remembered(&mut self.cache.entries, (image.id, start), find);
        Some(Extent { image, range: part.range, entry })
    }

    fn depth(&mut self, function: &Extent<'_>, address: u64) -> Option<u64> {
        remembered(&mut self.cache.depths, (function.image.id, address), || {
            x86_64::frame_depth(&function.image.elf, &function.range, address)
        })
    }

    /// Whether the call that returns to the run-time address `ip` leads to `callee`.
    fn calls(&mut self, ip: u64, callee: &Extent<'_>) -> Verdict {
        let Some((image, address)) = target::may_be_code(ip).then(|| (self.locate)(ip)).flatten()
        else {
            return Verdict::No;
        };
        let Some(call) = self.cache.call_before(image, address) else {
            let is_planted = self.cache.is_return_address(image, address);
            return if is_planted { Verdict::Maybe } else { Verdict::No };
        };
        let key = [image.id, address, callee.image.id, callee.entry];
        remembered(&mut self.cache.verdicts, key, || callee.is_reached_by(image, call))
    }

    /// Whether the frames from `registers` on are in use, and not left over. An error means that
    /// this cannot be told, and then no later candidate can be trusted either.
    fn is_live(
        &mut self,
        mut registers: Registers,
        sought: &Extent<'_>,
        is_direct: bool,
        budget: &mut u32,
    ) -> Result<bool, Failure> {
        loop {
            *budget = budget.checked_sub(1).ok_or(Failure::Invalid)?;
            let Some((image, address)) = (self.locate)(registers.ip) else {
                return if self.locates_all { Ok(false) } else { Err(Failure::Invalid) };
            };
            let function = self.extent(image, address, &registers);
            let itself = function.as_ref().filter(|function| function.key() == sought.key());
            let is_sought = itself.is_some();
            // What the function itself called before it grew its frame leads back to it.
            if let Some(itself) = itself.filter(|_| !is_direct) {
                let least = x86_64::least_frame_depth(&image.elf, itself.entry);
                let has_grown = registers.bp != Some(registers.sp.wrapping_add(least))
                    && self.depth(itself, address).is_none();
                return if has_grown { Err(Failure::Invalid) } else { Ok(false) };
            }
            // A frame pointer that is left over may point anywhere.
            let is_wild = |bp: u64| bp.wrapping_sub(registers.sp) > MAX_SEARCH_BYTES;
            registers = match self.caller(image, address, &registers) {
                Ok(Some(caller)) => caller,
                Ok(None) => return Ok(true),
                Err(Failure::Invalid) => return Ok(false),
                Err(Failure::NeedsStack)
                    if registers.bp.is_some_and(is_wild)
                        && self.cache.method(image, address, registers.interrupted).needs_bp() =>
                {
                    return Ok(false);
                }
                Err(_) if is_direct => return Ok(true),
                Err(failure) => return Err(failure),
            };
            if let Some(function) = function.filter(|_| !registers.interrupted) {
                let is_foreign = !self.locates_all && (self.locate)(registers.ip).is_none();
                if is_foreign && is_direct {
                    return Ok(true);
                }
                // What the caller called earlier leads to the true return address.
                let is_overwritten = !is_sought && self.calls(registers.ip, sought) == Verdict::Yes;
                if is_overwritten
                    || !is_foreign && self.calls(registers.ip, &function) == Verdict::No
                {
                    return Ok(false);
                }
            }
        }
    }
}
