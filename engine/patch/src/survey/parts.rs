//! Parts: the stretches of code that an unwind entry or a symbol describes.

use std::ops::Range;

use gimli::UnwindContext;
use rayon::prelude::*;

use crate::Reason;
use crate::elf::{Elf, Frame, Frames, Pointers, Symbols};
use crate::x86_64::{self, Op, Scan};

/// A whole function, or a piece that the compiler moved away from one.
#[derive(Default)]
pub struct Part {
    pub range: Range<u32>,
    pub frame: Option<Frame>,
    pub scan: Scan,
    pub landing_pads: Vec<u32>,
    pub starts_inside_frame: bool,
    /// Why the function that it belongs to cannot be patched.
    pub flaw: Option<Reason>,
}

impl Part {
    /// Each instruction with its address.
    pub fn instructions(&self) -> impl Iterator<Item = (u32, Op)> {
        self.scan.ops.iter().scan(self.range.start, |next, &op| {
            Some((std::mem::replace(next, *next + u32::from(op.len)), op))
        })
    }

    fn examine(&mut self, elf: &Elf<'_>, frames: &Frames<'_>, context: &mut UnwindContext<usize>) {
        let code = elf.code_in(self.range.clone());
        self.scan =
            x86_64::scan(code, self.range.start, elf.code_span(), elf.has_fixed_addresses());
        if self.scan.has_invalid {
            self.flaw.get_or_insert(Reason::Undecodable);
        }
        if let Some(frame) = &self.frame {
            let facts = frames.facts(elf, frame, context);
            self.starts_inside_frame = facts.starts_inside_frame;
            if facts.is_not_called {
                self.flaw.get_or_insert(Reason::NotCalled);
            }
            match facts.landing_pads {
                Some(pads) => self.landing_pads = pads,
                None => _ = self.flaw.get_or_insert(Reason::UnreadableLandingPads),
            }
        }
    }
}

/// Finds and decodes the parts. Where both describe one, the unwind entry wins over the symbol.
pub fn find(
    elf: &Elf<'_>,
    frames: &Frames<'_>,
    symbols: &Symbols,
    pointers: &Pointers<'_>,
) -> Vec<Part> {
    let from_frames = frames.entries.iter().map(|frame| (frame.range.clone(), Some(frame)));
    let from_symbols = symbols.groups().map(|aliases| {
        let size = aliases.iter().map(|symbol| symbol.size).max().unwrap_or(0);
        (aliases[0].address..aliases[0].address + size, None)
    });
    let mut candidates: Vec<_> = from_frames.chain(from_symbols).collect();
    candidates.push((elf.fini.clone(), None));
    candidates.sort_by_key(|(range, _)| range.start);

    let mut parts: Vec<Part> = Vec::with_capacity(frames.entries.len());
    for (range, frame) in candidates {
        match parts.last_mut().filter(|last| last.range.contains(&range.start)) {
            Some(last) if last.range.start == range.start => {}
            Some(last) => last.flaw = Some(Reason::Overlapping),
            None if range.is_empty() => {}
            None => parts.push(Part { range, frame: frame.cloned(), ..Part::default() }),
        }
    }

    let named_resolvers = symbols.groups().flatten().filter(|symbol| symbol.is_resolver);
    for resolver in
        named_resolvers.map(|symbol| symbol.address).chain(pointers.resolvers.iter().copied())
    {
        if let Ok(index) = parts.binary_search_by_key(&resolver, |part| part.range.start) {
            parts[index].flaw = Some(Reason::IfuncResolver);
        }
    }
    parts
        .par_iter_mut()
        .for_each_init(UnwindContext::new, |context, part| part.examine(elf, frames, context));
    parts
}
