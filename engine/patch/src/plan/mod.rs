//! The plan of a file: its functions, and a stub with patches for each that can have one.

mod body;
mod cramped;
mod forks;
mod instruction;
mod jumps;
mod segments;
mod sites;
mod storage;
mod stub;
mod windows;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use gimli::UnwindContext;
use rayon::prelude::*;
use rocsys_abi::event::{Kind as Event, Tag};
use rocsys_abi::patch::{OriginRow, Patch};

use self::body::Body;
use self::cramped::Arranged;
use self::sites::{Arc, Probes, SiteFinder, Span};
pub use self::sites::{Executions, Granularity, Options, Site, SiteKind};
use self::windows::NoRoom;
use crate::elf::{Elf, Symbols};
use crate::survey::{Group, Survey};
use crate::x86_64::encode;
use crate::{Error, Reason};

/// About so many functions are planned together, on one thread.
const BLOCK: usize = 256;

/// A function of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Function {
    /// Its entry, as an address in the file.
    pub address: u32,
    /// Its bytes, cold parts included.
    pub size: u32,
    /// Its instructions.
    pub instructions: u32,
    /// Its basic blocks, or 0 if it could not be followed.
    pub blocks: u32,
    /// Its loops that lie in no other. Without [`Options::loops`], its backward branches tell.
    pub outer_loops: u32,
    /// About how much stack it takes.
    pub frame_bytes: u32,
    /// What to add to the address in its entry event, if its probe runs after the prologue.
    pub entry_stack_offset: u32,
    /// The unit that holds its stub, or `FLAWED` plus the index of a reason.
    unit: u32,
}

const FLAWED: u32 = 1 << 31;

impl Function {
    fn flawed(address: u32, reason: Reason) -> Self {
        Self { address, unit: FLAWED + reason as u32, ..Self::zeroed() }
    }

    /// Why it cannot be patched.
    pub fn flaw(&self) -> Option<Reason> {
        Reason::ALL.get(self.unit.checked_sub(FLAWED)? as usize).copied()
    }

    pub(crate) fn unit(&self) -> Option<usize> {
        (self.unit < FLAWED).then_some(self.unit as usize)
    }
}

/// A stub with its patches, which are installed together or not at all. It serves one function, or
/// also neighbours that borrow room from it. It holds where its items end in each list of the plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Unit {
    code: u32,
    rows: u32,
    fixups: u32,
    fields: u32,
    patches: u32,
}

impl Unit {
    fn ending_with(plan: &Plan) -> Self {
        Self {
            code: plan.code.len() as u32,
            rows: plan.rows.len() as u32,
            fixups: plan.fixups.len() as u32,
            fields: plan.fields.len() as u32,
            patches: plan.patches.len() as u32,
        }
    }
}

/// The items of a [`Unit`]. Offsets count from the start of its code.
pub(crate) struct UnitItems<'a> {
    /// The tag of each probe holds the index of its function, or of its site.
    pub code: &'a [u8],
    pub rows: &'a [OriginRow],
    /// The displacements in the code that hold an address in the file instead.
    pub fixups: &'a [u32],
    pub fields: &'a [Field],
    /// Those of four bytes or more end with an offset in the code instead of a displacement.
    pub patches: &'a [Patch],
}

/// A displacement in the code of a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Field(u32);

impl Field {
    fn new(offset: u32, is_of_site: bool) -> Self {
        Self(offset << 1 | u32::from(is_of_site))
    }

    /// Whether it holds the index of a site, and not an offset from the thread's variable.
    pub fn is_of_site(self) -> bool {
        self.0 & 1 != 0
    }

    /// Replaces its value in the code of its unit.
    pub fn update(self, code: &mut [u8], change: impl FnOnce(u32) -> u32) {
        let bytes = &mut code[self.0 as usize >> 1..][..4];
        let value = change(bytemuck::pod_read_unaligned(bytes));
        bytes.copy_from_slice(&value.to_le_bytes());
    }
}

/// A stretch of a function's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
struct Extent {
    entry: u32,
    start: u32,
    end: u32,
}

/// How to patch each function of a file, wherever it is loaded and whichever are wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    functions: Vec<Function>,
    extents: Vec<Extent>,
    sites: Vec<Site>,
    spans: Vec<Span>,
    /// For each site, in a plan of work.
    arcs: Vec<Arc>,
    units: Vec<Unit>,
    code: Vec<u8>,
    rows: Vec<OriginRow>,
    fixups: Vec<u32>,
    fields: Vec<Field>,
    patches: Vec<Patch>,
}

impl Plan {
    pub(crate) fn make(elf: &Elf<'_>, symbols: &Symbols, options: Options) -> Result<Self, Error> {
        if let Some(reason) = elf.managed_code() {
            return Err(Error::Unsupported(reason));
        }
        if elf.has_text_relocations() {
            return Err(Error::Unsupported("the loader changes its code; build it with -fPIC"));
        }
        // The survey is gone before the blocks are joined, since both are large.
        let (blocks, unplanned) = Self::make_blocks(elf, symbols, options)?;
        let mut plan = Self::concatenate(&blocks);
        // They come last, so that the indices in the probes stay right.
        plan.functions.extend(unplanned);
        if options.coverage.is_some() {
            plan.add_points_of_unread_functions();
        }
        Ok(plan)
    }

    /// Also gives the functions that are in none.
    fn make_blocks(
        elf: &Elf<'_>,
        symbols: &Symbols,
        options: Options,
    ) -> Result<(Vec<Self>, Vec<Function>), Error> {
        let survey = Survey::take(elf, symbols)?;
        let finder = SiteFinder::new(&survey, options)?;
        let blocks: Vec<_> = (blocks_of(&survey).into_par_iter())
            .map_init(UnwindContext::new, |context, block| {
                let (first, groups) = (block.start, &survey.groups[block]);
                plan_block(&survey, finder.as_ref(), options, groups, first, context)
            })
            .collect();
        let unplanned =
            symbols.groups().filter_map(|aliases| match survey.part_at(aliases[0].address) {
                _ if symbols.is_cold_part(&aliases[0]) => None,
                Some(part) if survey.parts[part].range.start == aliases[0].address => None,
                Some(_) => Some(Function::flawed(aliases[0].address, Reason::Overlapping)),
                None => Some(Function::flawed(aliases[0].address, Reason::UnknownSize)),
            });
        Ok((blocks, unplanned.collect()))
    }

    fn concatenate(blocks: &[Self]) -> Self {
        fn joined<T: Copy>(blocks: &[Plan], list: impl Fn(&Plan) -> &[T]) -> Vec<T> {
            blocks.iter().map(list).collect::<Vec<_>>().concat()
        }
        let mut plan = Self {
            extents: joined(blocks, |block| &block.extents),
            code: joined(blocks, |block| &block.code),
            rows: joined(blocks, |block| &block.rows),
            fixups: joined(blocks, |block| &block.fixups),
            arcs: joined(blocks, |block| &block.arcs),
            fields: joined(blocks, |block| &block.fields),
            patches: joined(blocks, |block| &block.patches),
            ..Self::default()
        };
        for block in blocks {
            let (count, before) =
                (plan.units.len() as u32, plan.units.last().copied().unwrap_or_default());
            plan.functions.extend(block.functions.iter().map(|&function| Function {
                unit: function.unit + function.unit().map_or(0, |_| count),
                ..function
            }));
            let first_site = plan.sites.len() as u32;
            plan.sites.extend(block.sites.iter().map(|site| site.after_units(count)));
            plan.spans.extend(block.spans.iter().map(|span| span.after_sites(first_site)));
            if !block.sites.is_empty() {
                block.renumber_sites(first_site, &mut plan.code[before.code as usize..]);
            }
            plan.units.extend(block.units.iter().map(|unit| Unit {
                code: before.code + unit.code,
                rows: before.rows + unit.rows,
                fixups: before.fixups + unit.fixups,
                fields: before.fields + unit.fields,
                patches: before.patches + unit.patches,
            }));
        }
        plan
    }

    /// Adds `first` to the indices of sites in `copy`, which starts with this plan's code.
    fn renumber_sites(&self, first: u32, mut copy: &mut [u8]) {
        for unit in (0..self.units.len()).map(|index| self.unit(index)) {
            for row in unit.rows.iter().filter(|row| row.has_probe()) {
                let probe = &mut copy[row.offset() as usize..];
                let tag = encode::tag_of(probe);
                if let Some(kind @ (Event::Site | Event::LoopEnd)) = tag.kind() {
                    encode::set_tag(probe, Tag::new(kind, tag.payload() + first));
                }
            }
            for field in unit.fields.iter().filter(|field| field.is_of_site()) {
                field.update(copy, |site| site + first);
            }
            copy = &mut copy[unit.code.len()..];
        }
    }

    /// Every function.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The code of a function: the part with its entry, then its cold parts.
    pub fn extents(&self, function: &Function) -> impl Iterator<Item = Range<u32>> {
        let first = self.extents.partition_point(|extent| extent.entry < function.address);
        let own =
            self.extents[first..].iter().take_while(|extent| extent.entry == function.address);
        own.map(|extent| extent.start..extent.end)
    }

    pub(crate) fn unit(&self, index: usize) -> UnitItems<'_> {
        let (start, end) =
            (self.units[..index].last().copied().unwrap_or_default(), self.units[index]);
        UnitItems {
            code: &self.code[start.code as usize..end.code as usize],
            rows: &self.rows[start.rows as usize..end.rows as usize],
            fixups: &self.fixups[start.fixups as usize..end.fixups as usize],
            fields: &self.fields[start.fields as usize..end.fields as usize],
            patches: &self.patches[start.patches as usize..end.patches as usize],
        }
    }
}

/// Divides the functions, if it can between two that have no need of each other's room.
fn blocks_of(survey: &Survey<'_>) -> Vec<Range<usize>> {
    const ROOMY_BYTES: usize = 64;
    let (groups, mut blocks) = (&survey.groups, Vec::new());
    let is_roomy = |index: usize| survey.parts[groups[index].parts[0]].range.len() >= ROOMY_BYTES;
    let mut start = 0;
    while start < groups.len() {
        let latest = groups.len().min(start + 4 * BLOCK);
        let end = (start + BLOCK..latest).find(|&it| is_roomy(it - 1) && is_roomy(it));
        let end = end.unwrap_or(latest);
        blocks.push(std::mem::replace(&mut start, end)..end);
    }
    blocks
}

fn plan_block(
    survey: &Survey<'_>,
    finder: Option<&SiteFinder<'_>>,
    options: Options,
    groups: &[Group],
    first: usize,
    context: &mut UnwindContext<usize>,
) -> Plan {
    let mut plan = Plan::default();
    let (mut arranged, mut cramped) = (Vec::new(), Vec::new());
    for (index, group) in (first as u32..).zip(groups) {
        let mut function = measure(survey, group, &mut plan.extents);
        let body = group.flaw.map_or_else(|| Body::read(survey, group, index, context), Err);
        let outcome = body.and_then(|mut body| {
            (function.blocks, function.outer_loops) = body.blocks_and_loops();
            if options.is_untimed {
                body.forget_exits();
            }
            match windows::arrange(survey.elf, &body, false) {
                Ok(arrangement) => {
                    arranged.push(Arranged { body, arrangement, is_tight: false });
                    Ok(())
                }
                Err(NoRoom(place)) => {
                    let at_entry = body.entries.contains(&place);
                    cramped.push((body.instructions[place].address, body));
                    Err(if at_entry { Reason::NoRoomAtEntry } else { Reason::NoRoomAtExit })
                }
            }
        });
        if let Err(reason) = outcome {
            function.unit = FLAWED + reason as u32;
        }
        plan.functions.push(function);
    }
    for body in cramped::arrange(survey.elf, cramped, &mut arranged, options) {
        finder.inspect(|finder| finder.add_unprobed(&body, &mut plan));
    }
    for (unit, Arranged { body, arrangement, is_tight }) in (0..).zip(&mut arranged) {
        let function_of =
            |instruction: usize| body.instructions[instruction].function as usize - first;
        for &entry in &body.entries {
            plan.functions[function_of(entry)].unit = unit;
        }
        for entry in &arrangement.entries_by_call {
            plan.functions[function_of(entry.call)].entry_stack_offset = entry.stack_offset;
        }
        let probes = match finder {
            Some(finder) if !*is_tight => finder.add(body, arrangement, &mut plan),
            _ => {
                finder.inspect(|finder| finder.add_unprobed(body, &mut plan));
                Probes::default()
            }
        };
        stub::write(survey.elf, body, arrangement, (&probes, options), &mut plan);
    }
    for site in plan.sites.iter().filter(|it| it.kind() == SiteKind::Work && !it.is_probed()) {
        plan.functions[site.function as usize - first].unit =
            FLAWED + Reason::NoRoomForCounter as u32;
    }
    if finder.is_some_and(SiteFinder::finds_loops) {
        plan.functions.iter_mut().for_each(|function| function.outer_loops = 0);
        for site in plan.sites.iter().filter(|site| site.kind() == SiteKind::Loop) {
            plan.functions[site.function as usize - first].outer_loops += 1;
        }
    }
    plan
}

fn measure(survey: &Survey<'_>, group: &Group, extents: &mut Vec<Extent>) -> Function {
    let mut function =
        Function { address: survey.parts[group.parts[0]].range.start, ..Function::zeroed() };
    for part in group.parts.iter().map(|&part| &survey.parts[part]) {
        function.size += part.range.len() as u32;
        function.instructions += part.scan.ops.len() as u32;
        function.frame_bytes = function.frame_bytes.saturating_add(part.scan.frame_bytes);
        extents.push(Extent {
            entry: function.address,
            start: part.range.start,
            end: part.range.end,
        });
    }
    function
}
