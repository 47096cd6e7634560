//! Tells the indirect jumps that stay in a function from its tail calls.
//!
//! A tail call is made with only the return address on the stack, and a jump that stays leads to a
//! label at which the stack is as it was. So only jumps and labels outside the frame need a closer look.

use std::ops::Range;

use gimli::UnwindContext;

use super::instruction::Instruction;
use crate::Reason;
use crate::survey::{Group, Part, Survey};
use crate::x86_64::{self, Through};

/// The most entries of an array that are looked at for one that tells what it holds.
const MAX_BLANK_ENTRIES: usize = 256;

/// The code of one function.
pub struct Jumps<'a, 'elf> {
    survey: &'a Survey<'elf>,
    group: &'a Group,
    /// By address, each with where its frame is not allocated if the unwind tables say.
    parts: Vec<(&'a Part, Option<Vec<Range<u64>>>)>,
}

/// What is known of all the jumps of a function that are made outside its frame.
struct Evidence {
    has_switches: bool,
    /// It has labels that none of those switches accounts for.
    has_loose_labels: bool,
    /// A table that no other jump accounts for belongs to a jump whose target was found earlier.
    has_stray_table: bool,
}

impl<'a, 'elf> Jumps<'a, 'elf> {
    pub fn new(
        survey: &'a Survey<'elf>,
        group: &'a Group,
        parts: &[&'a Part],
        context: &mut UnwindContext<usize>,
    ) -> Self {
        let mut frameless = |part: &Part| survey.frames.frameless(part.frame.as_ref()?, context);
        Self { survey, group, parts: parts.iter().map(|&part| (part, frameless(part))).collect() }
    }

    /// Whether the unwind tables say that more than the return address is on the stack there.
    pub fn is_in_frame(&self, address: u32) -> bool {
        let part = self.parts.iter().find(|(part, _)| part.range.contains(&address));
        part.and_then(|(_, frameless)| frameless.as_ref()).is_some_and(|ranges| {
            let candidate = ranges.partition_point(|range| range.end <= address.into());
            ranges.get(candidate).is_none_or(|range| !range.contains(&address.into()))
        })
    }

    fn code(&self) -> impl Iterator<Item = (&[u8], u32)> {
        let ranges = self.parts.iter().map(|(part, _)| part.range.clone());
        ranges.map(|range| (self.survey.elf.code_in(range.clone()), range.start))
    }

    fn is_label(&self, address: u32) -> bool {
        // The entries for cases that cannot happen may lead to the end of the function.
        let is_end =
            |part: &Part| part.range.end == address && self.survey.part_at(address).is_none();
        address != self.survey.parts[self.group.parts[0]].range.start
            && self.parts.iter().any(|(part, _)| part.range.contains(&address) || is_end(part))
    }

    fn holds_label(&self, slot: u32) -> bool {
        self.survey.stored_at(slot).is_some_and(|target| self.is_label(target))
    }

    /// 0 stands for an entry that the program fills, or that holds no address of code.
    fn entries(&self, table: u32) -> impl Iterator<Item = u32> {
        (table..u32::MAX)
            .step_by(size_of::<u64>())
            .map(|slot| self.survey.stored_at(slot).unwrap_or(0))
    }

    /// Its first entries may be unused, or lead to a cold part that nothing else ties to it.
    fn has_labels(&self, table: u32) -> bool {
        let mut entries = self.entries(table).take(MAX_BLANK_ENTRIES);
        let telling = entries.find(|&it| self.is_label(it) || self.survey.is_function(it));
        telling.is_some_and(|target| self.is_label(target))
    }

    /// Whether an array starts as one of functions does, which the program may fill.
    fn has_functions(&self, table: u32) -> bool {
        let bytes = self.survey.elf.loaded_from(table.into()).and_then(<[u8]>::first_chunk);
        let first = u32::try_from(bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes)));
        first.is_ok_and(|target| target == 0 || self.survey.is_function(target))
    }

    /// The array or slot through which a jump reaches labels, if it names one.
    fn switch_table(&self, through: Through) -> Option<u32> {
        match through {
            Through::Array(table) => table.filter(|&table| self.has_labels(table)),
            Through::Slot(slot) => Some(slot).filter(|&slot| self.holds_label(slot)),
            _ => None,
        }
    }

    /// `labels` are the instructions outside the frame whose addresses are taken.
    fn evidence(&self, jumps: &[(u32, Through)], labels: &[u32]) -> Evidence {
        let is_any = |is_kind: fn(&Through) -> bool| jumps.iter().any(|(_, it)| is_kind(it));
        let tables = match labels {
            [] => Vec::new(),
            _ => Vec::from_iter(jumps.iter().filter_map(|&(_, it)| self.switch_table(it))),
        };
        let has_unlisted_label = || {
            let listed = tables.iter().flat_map(|&table| {
                let entries = self.entries(table).skip_while(|&it| !self.is_label(it));
                entries.take_while(|&it| it != 0 && !self.survey.is_function(it))
            });
            let listed = rustc_hash::FxHashSet::from_iter(listed);
            labels.iter().any(|label| !listed.contains(label))
        };
        let mentions = || {
            let constants = self.code().flat_map(|(code, start)| x86_64::constants(code, start));
            let is_mention =
                |&it: &u32| self.is_label(it) || self.holds_label(it) || tables.contains(&it);
            constants.filter(is_mention).count()
        };
        let any_in_frame = jumps.iter().any(|&(address, _)| self.is_in_frame(address));
        let has_stray_offsets =
            self.group.has_offset_table && !is_any(|it| *it == Through::Arithmetic);
        let has_stray_labels = !labels.is_empty()
            && tables.is_empty()
            && !is_any(|it| matches!(it, Through::Array(_)));
        Evidence {
            has_switches: !tables.is_empty(),
            has_loose_labels: !labels.is_empty()
                && (tables.is_empty() || mentions() > tables.len() || has_unlisted_label()),
            has_stray_table: !any_in_frame && (has_stray_offsets || has_stray_labels),
        }
    }

    fn stays(&self, address: u32, through: Through, evidence: &Evidence) -> Result<bool, Reason> {
        Ok(match through {
            // Some compilers do not describe their epilogues, so this comes before the frame.
            Through::Slot(slot) if self.survey.holds_function(slot) => false,
            _ if self.is_in_frame(address) => true,
            Through::Arithmetic => true,
            Through::Address(target) if self.is_label(target) => true,
            _ if evidence.has_switches && self.switch_table(through).is_some() => true,
            Through::Array(Some(table)) if evidence.has_switches => {
                if evidence.has_loose_labels || !self.has_functions(table) {
                    return Err(Reason::UnresolvedJump);
                }
                false
            }
            Through::Array(_) => evidence.has_loose_labels,
            _ if evidence.has_stray_table => true,
            // A computed goto whose target was loaded earlier looks just like a tail call.
            _ if evidence.has_loose_labels => return Err(Reason::UnresolvedJump),
            _ => false,
        })
    }

    /// The address of each indirect jump, and whether it stays.
    pub fn judge(&self, instructions: &[Instruction]) -> Result<Vec<(u32, bool)>, Reason> {
        let Survey { taken, computed, .. } = self.survey;
        let jumps = self.code().flat_map(|(code, start)| x86_64::indirect_jumps(code, start));
        let jumps = Vec::from_iter(jumps);
        let addresses = instructions.iter().map(|instruction| instruction.address);
        let mut labels =
            Vec::from_iter(addresses.filter(|&it| taken.contains(it) && self.is_label(it)));
        if jumps.iter().any(|jump| jump.1 == Through::Arithmetic)
            && (labels.iter().any(|&label| computed.contains(label))
                || !self.group.has_offset_table)
        {
            return Err(Reason::UnresolvedJump);
        }
        labels.retain(|&label| !self.is_in_frame(label));
        let evidence = self.evidence(&jumps, &labels);
        let judge = |&(address, through)| Ok((address, self.stays(address, through, &evidence)?));
        jumps.iter().map(judge).collect()
    }
}
