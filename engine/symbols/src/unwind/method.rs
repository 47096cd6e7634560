//! Decides how the frame at an address is unwound.

use gimli::{CfaRule, RegisterRule, UnwindContext};

use crate::rule::Rule;
use crate::unwind_tables::{Entry, Kind};
use crate::{Image, target, x86_64};

pub enum Method {
    /// The outermost frame of a thread or fiber.
    Root,
    /// By a row of a table, which framehop can follow if it `is_common`.
    Table { rule: Rule, kind: Kind, is_common: bool },
    /// By what the code does on its way to a return. The result needs a check.
    Inferred(Rule),
    /// By the context that the kernel saved for a signal handler.
    SignalReturn,
    /// By the frame pointer, if that leads to a return address.
    Guess,
}

impl Method {
    /// `address` is the next instruction to run. Unless `interrupted`, it follows a call.
    pub fn find(
        image: &Image,
        address: u64,
        interrupted: bool,
        context: &mut UnwindContext<usize>,
    ) -> Self {
        let inside = address.wrapping_sub(u64::from(!interrupted));
        let entry = image.unwind_entry(inside);
        let may_be_planted =
            !interrupted && entry.as_ref().is_none_or(|it| it.range.end == address);
        if may_be_planted && x86_64::ends_fiber(&image.elf, address) {
            return Self::Root;
        }
        let Some(entry) = entry else { return Self::without_table(image, address, inside) };
        match Self::from_table(&entry, inside, context) {
            Some(Self::Root) => Self::Root,
            // The fiber's function has returned, and the entry would take its link for a caller.
            _ if entry.is_blank() && x86_64::ends_fiber(&image.elf, entry.range.start) => {
                Self::Root
            }
            // Some assembly, such as OpenBLAS's, opens and closes an entry but describes nothing.
            _ if entry.is_blank() && x86_64::builds_frame(&image.elf, &entry.range) => {
                Self::from_code(image, address, Some(&entry))
            }
            Some(method) => method,
            None => Self::from_code(image, address, Some(&entry)),
        }
    }

    /// Whether the frame may be found by the frame pointer.
    pub fn needs_bp(&self) -> bool {
        let (Self::Table { rule, .. } | Self::Inferred(rule)) = self else { return false };
        !matches!(rule.cfa, CfaRule::RegisterAndOffset { register, .. } if register != target::BP)
    }

    fn from_table(
        entry: &Entry<'_>,
        address: u64,
        context: &mut UnwindContext<usize>,
    ) -> Option<Self> {
        let row = entry.row(address, context)?;
        let return_address = match row.register(target::IP)? {
            RegisterRule::Undefined => return Some(Self::Root),
            rule => rule,
        };
        let saved = row.registers().filter(|(register, _)| target::is_general(*register));
        let rule = Rule {
            cfa: row.cfa().clone(),
            return_address,
            saved: saved.cloned().collect(),
            is_signal: entry.is_signal,
        };
        let is_common = x86_64::CommonUnwinder::can_follow(&rule, address);
        Some(Self::Table { rule, kind: entry.table.kind, is_common })
    }

    fn without_table(image: &Image, address: u64, inside: u64) -> Self {
        if x86_64::returns_from_signal(&image.elf, address) {
            Self::SignalReturn
        } else if x86_64::starts_process(&image.elf, inside)
            || inside != address && x86_64::ends_thread(&image.elf, address)
        {
            Self::Root
        } else {
            Self::from_code(image, address, None)
        }
    }

    fn from_code(image: &Image, address: u64, entry: Option<&Entry<'_>>) -> Self {
        let is_foreign = |address| match entry {
            Some(entry) => !entry.range.contains(&address),
            None => image.unwind_entry(address).is_some(),
        };
        let read = |start, length| image.elf.code(start, length);
        x86_64::rule_from_code(&read, address, &is_foreign).map_or(Self::Guess, Self::Inferred)
    }
}
