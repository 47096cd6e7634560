//! A look at all the code of a file: which bytes make up each function, and which instructions
//! can be reached in ways that a patch cannot redirect.

mod addresses;
mod groups;
mod jump_tables;
mod parts;

use std::ops::Range;
use std::sync::OnceLock;

pub use addresses::AddressSet;
pub use groups::Group;
use object::Object;
pub use parts::Part;
use rayon::prelude::*;

use crate::elf::{Elf, Frames, Pointers, Symbols};
use crate::x86_64::{self, Reference};
use crate::{Error, Reason};

pub struct Survey<'a> {
    pub elf: &'a Elf<'a>,
    pub frames: Frames<'a>,
    /// By address, without overlap.
    pub parts: Vec<Part>,
    /// By the address of their entry.
    pub groups: Vec<Group>,
    /// Control may arrive here by a way that cannot be redirected, so no patch may cover one of
    /// these addresses except with its first byte. Too many is safe; too few is not.
    pub pinned: AddressSet,
    /// The pinned addresses that are stored or computed as values.
    pub taken: AddressSet,
    /// The taken addresses that code computes from the instruction pointer.
    pub computed: AddressSet,
    pub landing_pads: AddressSet,
    /// The linkage-table entries and slots of `setjmp` and its kin, which return a second time or
    /// from another stack.
    pub setjmps: Vec<u32>,
    pointers: Pointers<'a>,
    /// The relocated pointers to code by their places, once one is asked for.
    relocated: OnceLock<Vec<(u64, u32)>>,
}

impl<'a> Survey<'a> {
    pub fn take(elf: &'a Elf<'a>, symbols: &Symbols) -> Result<Self, Error> {
        let (frames, pointers) = rayon::join(|| Frames::read(elf), || Pointers::read(elf));
        let (frames, pointers) = (frames?, pointers?);
        let empty = || AddressSet::new(elf.code_span());
        let mut survey = Self {
            elf,
            parts: parts::find(elf, &frames, symbols, &pointers),
            frames,
            groups: Vec::new(),
            pinned: empty(),
            taken: empty(),
            computed: empty(),
            landing_pads: empty(),
            setjmps: setjmps(elf, &pointers),
            pointers,
            relocated: OnceLock::new(),
        };
        survey.pin_known_addresses(symbols);
        survey.pin_targets_of_unknown_code();
        survey.groups = groups::form(&mut survey, symbols);
        jump_tables::pin_targets(&mut survey);
        Ok(survey)
    }

    /// The index of the part that holds `address`.
    pub fn part_at(&self, address: u32) -> Option<usize> {
        let index =
            self.parts.partition_point(|part| part.range.start <= address).checked_sub(1)?;
        self.parts[index].range.contains(&address).then_some(index)
    }

    /// Whether a function, or the stub of an imported one, starts at `address`.
    pub fn is_function(&self, address: u32) -> bool {
        let start = |group: &Group| self.parts[group.parts[0]].range.start;
        let group = self.groups.binary_search_by_key(&address, start);
        group.is_ok_and(|index| self.groups[index].flaw != Some(Reason::ColdPart))
            || self.elf.linkage_tables.iter().any(|table| table.range().contains(&address))
    }

    /// Whether the loader puts the address of a symbol into `slot`.
    pub fn is_import(&self, slot: u32) -> bool {
        self.pointers.imports.contains_key(&slot.into())
    }

    /// The address of code that `slot` holds when the program starts.
    pub fn stored_at(&self, slot: u32) -> Option<u32> {
        if self.elf.has_fixed_addresses() {
            let word = u64::from_le_bytes(*self.elf.loaded_from(slot.into())?.first_chunk()?);
            let code = self.elf.code_span();
            return u32::try_from(word)
                .ok()
                .filter(|it| (code.start..=code.end).contains(it) || self.is_function(*it));
        }
        let relocated = self.relocated.get_or_init(|| {
            let mut relocated = self.pointers.to_code.clone();
            relocated.sort_unstable();
            relocated
        });
        let index = relocated.binary_search_by_key(&slot.into(), |&(place, _)| place).ok()?;
        Some(relocated[index].1)
    }

    pub fn holds_function(&self, slot: u32) -> bool {
        self.is_import(slot) || self.stored_at(slot).is_some_and(|it| self.is_function(it))
    }

    fn pin_known_addresses(&mut self, symbols: &Symbols) {
        self.taken.extend(self.pointers.to_code.iter().map(|&(_, target)| target));
        for part in &self.parts {
            self.landing_pads.extend(part.landing_pads.iter().copied());
            self.pinned.insert(part.range.start);
            for &(reference, target) in &part.scan.references {
                match reference {
                    Reference::Address => self.computed.insert(target),
                    Reference::Constant => self.taken.insert(target),
                    Reference::Call | Reference::FixedBranch | Reference::Access => {
                        self.pinned.insert(target)
                    }
                    // That depends on whether the target belongs to the same function.
                    Reference::Jump | Reference::Branch => {}
                }
            }
        }
        self.pinned.extend(symbols.groups().map(|aliases| aliases[0].address));
        self.pinned.extend(u32::try_from(self.elf.file.entry()));
        self.taken.add_all(&self.computed);
        self.pinned.add_all(&self.taken);
        self.pinned.add_all(&self.landing_pads);
    }

    /// Code between the parts is never patched, but it may jump into them.
    fn pin_targets_of_unknown_code(&mut self) {
        let (elf, parts) = (self.elf, &self.parts);
        let gaps = elf.code.iter().flat_map(|section| {
            let Range { start, end } = section.range();
            let index_of = |address| parts.partition_point(|part| part.range.start < address);
            let inside = &parts[index_of(start)..index_of(end)];
            let starts = std::iter::once(start).chain(inside.iter().map(|part| part.range.end));
            starts
                .zip(inside.iter().map(|part| part.range.start).chain([end]))
                .map(|(start, end)| start..end)
        });
        let references: Vec<_> = gaps
            .filter(|gap| !gap.is_empty())
            .collect::<Vec<_>>()
            .into_par_iter()
            .flat_map_iter(|gap| {
                x86_64::scan(
                    elf.code_in(gap.clone()),
                    gap.start,
                    elf.code_span(),
                    elf.has_fixed_addresses(),
                )
                .references
            })
            .collect();
        self.pinned.extend(references.into_iter().map(|(_, target)| target));
    }
}

fn setjmps(elf: &Elf<'_>, pointers: &Pointers<'_>) -> Vec<u32> {
    let slots: Vec<_> = (pointers.imports.iter())
        .filter(|(_, name)| {
            matches!(
                **name,
                b"setjmp"
                    | b"_setjmp"
                    | b"sigsetjmp"
                    | b"__sigsetjmp"
                    | b"getcontext"
                    | b"swapcontext"
            )
        })
        .filter_map(|(&slot, _)| u32::try_from(slot).ok())
        .collect();
    const SMALLEST_ENTRY: usize = 8;
    let entries = (elf.linkage_tables.iter().filter(|_| !slots.is_empty()))
        .flat_map(|table| table.range().step_by(SMALLEST_ENTRY))
        .filter(|&entry| {
            let slot =
                elf.loaded_from(entry.into()).and_then(|code| x86_64::linkage_slot(code, entry));
            slots.iter().any(|&known| Some(known.into()) == slot)
        });
    entries.chain(slots.iter().copied()).collect()
}
