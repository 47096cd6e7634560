//! A function as stretches of code, each with one source line and one way to its caller. That is all
//! that a signal handler needs to know in a causal run.

use gimli::{CfaRule, RegisterRule, UnwindContext, UnwindTableRow};

use crate::{Image, target, x86_64};

/// How to find the caller from the stack pointer and the frame pointer alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SimpleRule {
    /// Whether the offset counts from the frame pointer, and not from the stack pointer.
    pub is_from_bp: bool,
    /// Where the caller's stack pointer is, with the return address just below.
    pub offset: u32,
    /// How far below that the caller's frame pointer is saved, or 0 if it is unchanged.
    pub saved_bp: u16,
}

/// A function, or a cold part of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    /// Where each stretch starts, in order, with its rule if it has a simple one.
    pub stretches: Vec<(u64, Option<SimpleRule>)>,
    /// Where the last ends.
    pub end: u64,
}

fn simple_rule(row: &UnwindTableRow<usize>) -> Option<SimpleRule> {
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let saved_bp = match row.register(target::BP) {
        None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => 0,
        Some(RegisterRule::Offset(offset)) => offset.checked_neg()?.try_into().ok()?,
        _ => return None,
    };
    let is_simple = [target::SP, target::BP].contains(&register)
        && row.register(target::IP) == Some(RegisterRule::Offset(-8));
    let offset = offset.try_into().ok().filter(|_| is_simple)?;
    Some(SimpleRule { is_from_bp: register == target::BP, offset, saved_bp })
}

impl Image {
    /// Whether the function with this entry looks as if it was compiled without optimisation.
    pub fn is_unoptimised(&self, start: u64) -> bool {
        self.unwind_entry(start).is_some_and(|it| x86_64::is_unoptimised(&self.elf, &it.range))
    }

    /// The code around `address`, which is that byte alone if no unwind table has it. Stretches end
    /// with each source line only if `by_line` asks for that.
    pub fn outline(&self, address: u64, by_line: bool) -> Outline {
        let Some(entry) = self.unwind_entry(address) else {
            return Outline { stretches: vec![(address, None)], end: address.saturating_add(1) };
        };
        let mut rules = Vec::new();
        entry.for_each_row(&mut UnwindContext::new(), &mut |row| {
            rules.push((row.start_address(), simple_rule(row)))
        });
        let mut starts = if by_line { self.line_starts(entry.range.clone()) } else { Vec::new() };
        starts.extend(rules.iter().map(|rule| rule.0).chain([entry.range.start]));
        starts.retain(|start| entry.range.contains(start));
        starts.sort_unstable();
        starts.dedup();
        let rule_at = |start| rules[..rules.partition_point(|rule| rule.0 <= start)].last()?.1;
        let stretches = starts.into_iter().map(|start| (start, rule_at(start))).collect();
        Outline { stretches, end: entry.range.end }
    }
}
