//! Reads linked stubs back: their probes, and the patches that lead to them.

use std::ops::Range;
use std::sync::OnceLock;

use rocsys_abi::event::{Kind, Tag};
use rocsys_abi::patch::{Origin, OriginRow, PROBE_BYTES, Patch, RegionHeader};

use super::x86_64::{self, Flow};
use crate::Linked;
use crate::x86_64::encode::SHORT_CALL;

/// Bounds the walk through a window.
pub const MAX_INSTRUCTIONS: usize = 32;

#[derive(Clone, Copy)]
pub struct Probe {
    pub offset: u32,
    pub tag: Tag,
    pub origin: Origin,
}

impl Probe {
    pub fn end(self) -> u32 {
        self.offset + PROBE_BYTES
    }
}

/// Made when it is first needed, which for most modules is never.
struct Index {
    rows: Vec<OriginRow>,
    /// Each tag with the offset of a probe that has it, sorted.
    probes: Vec<(u32, u32)>,
    /// Each offset that a patch leads to, with the index of that patch, sorted.
    targets: Vec<(u32, u32)>,
}

pub struct Stubs {
    linked: Linked,
    address: u64,
    bias: u64,
    index: OnceLock<Index>,
}

fn with_key(sorted: &[(u32, u32)], key: u32) -> impl Iterator<Item = u32> {
    let rest = &sorted[sorted.partition_point(|&(own, _)| own < key)..];
    rest.iter().take_while(move |&&(own, _)| own == key).map(|&(_, value)| value)
}

impl Stubs {
    pub fn new(linked: Linked, address: u64, bias: u64) -> Self {
        Self { linked, address, bias, index: OnceLock::new() }
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let Linked { region, patches, .. } = &self.linked;
            let header: RegionHeader =
                bytemuck::pod_read_unaligned(&region[..size_of::<RegionHeader>()]);
            let mut rows: Vec<OriginRow> =
                bytemuck::pod_collect_to_vec(&region[header.rows_offset as usize..]);
            rows.truncate(header.row_count as usize);
            let offsets = rows.iter().filter(|row| row.has_probe()).map(|row| row.offset());
            let mut probes =
                Vec::from_iter(offsets.filter_map(|offset| {
                    Some((x86_64::tag_of(self.code_from(offset))?.0, offset))
                }));
            let mut targets = Vec::from_iter(
                (0..).zip(patches).filter_map(|(index, it)| Some((self.target_of(it)?, index))),
            );
            probes.sort_unstable();
            targets.sort_unstable();
            Index { rows, probes, targets }
        })
    }

    pub fn address_of(&self, offset: u32) -> u64 {
        self.address + u64::from(offset)
    }

    fn offset_of(&self, address: u64) -> Option<u32> {
        let offset = address.wrapping_sub(self.address);
        (offset < self.linked.region.len() as u64).then_some(offset as u32)
    }

    pub fn place_of(&self, patch: &Patch) -> u64 {
        self.bias.wrapping_add(patch.address.into())
    }

    fn target_of(&self, patch: &Patch) -> Option<u32> {
        let displacement = i32::from_le_bytes(*patch.after.get(..patch.len.into())?.last_chunk()?);
        self.offset_of(
            (self.place_of(patch) + u64::from(patch.len)).wrapping_add_signed(displacement.into()),
        )
    }

    pub fn code_from(&self, offset: u32) -> &[u8] {
        self.linked.region.get(offset as usize..).unwrap_or_default()
    }

    pub fn origin(&self, offset: u32) -> Option<Origin> {
        OriginRow::find(&self.index().rows, offset)
    }

    /// `Some(None)` for one that is switched off.
    pub fn probe_at(&self, offset: u32) -> Option<Option<Tag>> {
        let rows = &self.index().rows;
        let row = rows[..rows.partition_point(|row| row.offset() <= offset)].last()?;
        (row.offset() == offset && row.has_probe()).then(|| x86_64::tag_of(self.code_from(offset)))
    }

    pub fn probes(&self, tag: Tag) -> Vec<Probe> {
        let probe = |offset| Some(Probe { offset, tag, origin: self.origin(offset)? });
        with_key(&self.index().probes, tag.0).filter_map(probe).collect()
    }

    pub fn patches_to(&self, offset: u32) -> impl Iterator<Item = &Patch> {
        with_key(&self.index().targets, offset).map(|index| &self.linked.patches[index as usize])
    }

    fn patches_in(&self, addresses: Range<u32>) -> &[Patch] {
        let first_at =
            |address| self.linked.patches.partition_point(|patch| patch.address < address);
        &self.linked.patches
            [first_at(addresses.start)..first_at(addresses.end.max(addresses.start))]
    }

    /// The start of `code`, which lies at `address`, as it was before any patch.
    pub fn unpatched(&self, address: u32, code: &[u8]) -> Vec<u8> {
        let mut code = code[..code.len().min(128)].to_vec();
        for patch in self.patches_in(address..address.saturating_add(code.len() as u32)) {
            let places =
                code[(patch.address - address) as usize..].iter_mut().take(patch.len.into());
            places.zip(patch.before).for_each(|(place, byte)| *place = byte);
        }
        code
    }

    pub fn reads_stack(&self, offset: u32) -> bool {
        x86_64::decode(self.code_from(offset), self.address_of(offset)).names_stack
    }

    fn is_island(&self, patch: &Patch) -> bool {
        let origin = self.target_of(patch).and_then(|target| self.origin(target));
        patch.len == 5 && origin.is_none_or(|origin| origin.address != patch.address)
    }

    /// A loop back to the entry goes there, so as not to count as a call.
    fn follows_entry(&self, offset: u32) -> bool {
        let tag =
            offset.checked_sub(PROBE_BYTES).and_then(|offset| self.probe_at(offset)).flatten();
        tag.is_some_and(|tag| tag.kind() == Some(Kind::Enter))
    }

    /// The patches that serve nothing but exits of this probe's function, and lead to it.
    pub fn patches_only_for(&self, exit: Probe) -> impl Iterator<Item = &Patch> {
        let targets = &self.index().targets;
        let nearest =
            targets[..targets.partition_point(|&(target, _)| target <= exit.offset)].last();
        let window =
            nearest.and_then(|&(start, _)| Some((start, self.end_of_plain_window(start, exit)?)));
        window.into_iter().flat_map(move |(start, end)| {
            // A thread may be standing on an island, or on its way there or to a shortened call.
            let is_free = move |patch: &&Patch| {
                patch.len < 5
                    || !self
                        .patches_in(patch.address..end.max(patch.address + 1))
                        .iter()
                        .any(|it| self.is_island(it) || it.after.starts_with(&SHORT_CALL))
            };
            self.patches_to(start).filter(is_free)
        })
    }

    /// Where the original of the code from `offset` ends, if that does nothing but pass `exit`.
    fn end_of_plain_window(&self, mut offset: u32, exit: Probe) -> Option<u32> {
        if self.follows_entry(offset) {
            return None;
        }
        for _ in 0..MAX_INSTRUCTIONS {
            if let Some(tag) = self.probe_at(offset) {
                tag.is_none_or(|tag| tag == exit.tag).then(|| offset += PROBE_BYTES)?;
                continue;
            }
            let instruction = x86_64::decode(self.code_from(offset), self.address_of(offset));
            let inner = instruction.target.and_then(|target| self.offset_of(target));
            match instruction.flow {
                _ if inner.is_some_and(|inner| self.follows_entry(inner)) => return None,
                Flow::Strange => return None,
                Flow::Ends => {
                    let end = self.origin(offset)?.address + instruction.len;
                    return (offset > exit.offset).then_some(end);
                }
                Flow::GoesOn => offset += instruction.len,
            }
        }
        None
    }
}
