//! Turns a timed function of a running program into one that is only counted.
//!
//! Its entry is led to new code that adds one to a word of the thread, and its exits get their
//! original bytes back. While a timed call of it is still open, the exits are *guarded* instead: they
//! make an event only at the depth of such a call. Code that may be running is changed only by swaps
//! within one cache line, each of which leaves a valid program.

mod area;
mod counters;
mod draft;
mod stubs;
mod x86_64;

use rocsys_abi::event::{Kind, Tag};
use rocsys_abi::orders::LINE_BYTES;
use rocsys_abi::patch::{PROBE_PUSH, Patch};
use rustc_hash::FxHashMap;

pub use self::area::Area;
use self::draft::Draft;
use self::stubs::{Probe, Stubs};
use self::x86_64::Scratch;
use crate::Linked;
use crate::elf::Elf;
use crate::x86_64::encode::SKIP_PROBE;

/// Where new code finds the guest's state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Anchors {
    /// The address of a word that is all ones while calls are counted.
    pub running: u64,
    /// How far from the thread pointer the address of the thread's counts is.
    pub counts: i32,
}

/// Bytes to write into the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Where.
    pub address: u64,
    /// The new bytes.
    pub after: Vec<u8>,
    /// The old ones, if they may be running.
    pub before: Option<Vec<u8>>,
}

impl Change {
    /// `None` if the bytes that differ cannot be changed in one step.
    fn swap(address: u64, before: &[u8], after: &[u8]) -> Option<Self> {
        let differs = |index: &usize| before.get(*index) != after.get(*index);
        let (first, last) = ((0..after.len()).find(differs)?, (0..after.len()).rfind(differs)?);
        let line = |index: usize| (address + index as u64) / LINE_BYTES;
        (line(first) == line(last)).then(|| Self {
            address: address + first as u64,
            after: after[first..=last].into(),
            before: Some(before[first..=last].into()),
        })
    }
}

/// What has taken the place of an exit's probe.
struct Guard {
    address: u64,
    first_bytes: [u8; 5],
}

/// The stubs of one module in one program.
pub struct Switcher {
    stubs: Stubs,
    area: Area,
    anchors: Anchors,
    may_change_code: bool,
    /// By the offset of the probe.
    guards: FxHashMap<u32, Guard>,
}

impl Switcher {
    /// `linked` lies at `address`. Without `may_change_code`, only stubs are changed, which is for a
    /// module that may be unloaded or has probes of other kinds.
    pub fn new(
        linked: Linked,
        address: u64,
        area: Area,
        anchors: Anchors,
        may_change_code: bool,
    ) -> Self {
        let stubs = Stubs::new(linked, address, area.bias());
        Self { stubs, area, anchors, may_change_code, guards: FxHashMap::default() }
    }

    /// Where the new code goes.
    pub fn area(&self) -> &Area {
        &self.area
    }

    /// Has the calls of function `id` add to the thread's count at `place`. `file` is the module's.
    pub fn count(&mut self, id: u32, place: usize, file: &[u8]) -> Vec<Change> {
        let probes = self.stubs.probes(Tag::new(Kind::Enter, id));
        let count = |probe: Probe| {
            let scratch = self.scratch_at_entry(probe, file);
            let (start, mut changes) = self
                .divert(probe, |draft, anchors| counters::count(draft, anchors, scratch, place))?;
            let entries = self.stubs.patches_to(probe.offset).filter(|_| self.may_change_code);
            changes.extend(entries.filter_map(|patch| self.redirect(patch, start.address)));
            Some(changes)
        };
        probes.into_iter().filter_map(count).flatten().collect()
    }

    /// Keeps the exits of a counted function from making events, except at the depth of a timed call.
    pub fn guard_exits(&mut self, id: u32) -> Vec<Change> {
        let mut changes = Vec::new();
        for probe in self.stubs.probes(Tag::new(Kind::Exit, id)) {
            if !self.stubs.reads_stack(probe.end())
                && let Some((guard, more)) = self.divert(probe, counters::guard)
            {
                self.guards.insert(probe.offset, guard);
                changes.extend(more);
            }
        }
        changes
    }

    /// For a counted function of which no timed call is open.
    pub fn remove_exits(&mut self, id: u32) -> Vec<Change> {
        let mut changes = Vec::new();
        for probe in self.stubs.probes(Tag::new(Kind::Exit, id)) {
            let (at, end) =
                (self.stubs.address_of(probe.offset), self.stubs.address_of(probe.end()));
            let skip = match self.guards.remove(&probe.offset) {
                Some(Guard { address, first_bytes }) => x86_64::jump(address, end)
                    .and_then(|jump| Change::swap(address, &first_bytes, &jump)),
                None => Change::swap(at, self.stubs.code_from(probe.offset), &SKIP_PROBE),
            };
            match skip {
                Some(skip) => changes.push(skip),
                None => changes
                    .extend(self.divert(probe, |_, _| Some(())).into_iter().flat_map(|it| it.1)),
            }
            let windows = self.stubs.patches_only_for(probe).filter(|_| self.may_change_code);
            changes.extend(windows.filter_map(|patch| {
                let length = usize::from(patch.len);
                Change::swap(
                    self.stubs.place_of(patch),
                    &patch.after[..length],
                    &patch.before[..length],
                )
            }));
        }
        changes
    }

    fn scratch_at_entry(&self, probe: Probe, file: &[u8]) -> Scratch {
        let code =
            Elf::parse(file).ok().and_then(|elf| elf.loaded_from(probe.origin.address.into()));
        match code {
            _ if probe.origin.stack_offset > 0 => Scratch::AT_CALL,
            Some(code) => Scratch::at_entry(&self.stubs.unpatched(probe.origin.address, code)),
            None => Scratch::NOTHING,
        }
    }

    /// Leads a probe to new code: `head`, and then a copy of what followed the probe.
    fn divert(
        &mut self,
        probe: Probe,
        head: impl FnOnce(&mut Draft<'_>, Anchors) -> Option<()>,
    ) -> Option<(Guard, Vec<Change>)> {
        let mut draft = self.area.draft(&self.stubs, probe);
        // Of the probe's first two instructions, at most one crosses a line.
        let whole = Change::swap(self.stubs.address_of(probe.offset), &[0; 5], &[1; 5]).is_some();
        let replaced = probe.offset + if whole { 0 } else { PROBE_PUSH };
        let from = self.stubs.address_of(replaced);
        let landing = if whole { None } else { Some(draft.step_back_over_red_zone()) };
        let start = draft.begin();
        let target = landing.unwrap_or(start);
        head(&mut draft, self.anchors)?;
        draft.finish()?;
        let first_bytes = *draft.code_from(start).first_chunk().unwrap_or(&[0; 5]);
        let swap =
            Change::swap(from, self.stubs.code_from(replaced), &x86_64::jump(from, target)?)?;
        let mut changes = self.area.add(draft.into_parts())?;
        changes.push(swap);
        Some((Guard { address: start, first_bytes }, changes))
    }

    fn redirect(&self, patch: &Patch, target: u64) -> Option<Change> {
        let place = self.stubs.place_of(patch);
        let mut after = x86_64::jump(place, target).filter(|_| patch.len == 5)?;
        after[0] = patch.after[0];
        Change::swap(place, &patch.after, &after)
    }
}
