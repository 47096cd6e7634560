//! Moves more instructions of a finished arrangement into its stub, one request at a time.
//!
//! A request succeeds or changes nothing, and looks only at the code near it. Between requests,
//! each moved instruction that control can reach in place has a *door*: a jump to the stub, or a
//! short jump to an island. Doors lie in moved instructions and padding, and share no byte.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::plan::body::Body;
use crate::plan::instruction::Instruction;
use crate::plan::windows::{Arrangement, InstructionAction, windows_of};
use crate::x86_64::{JUMP_BYTES, SHORT_JUMP_BYTES};

/// Bounds the cramped instructions that one request tries to move.
const EFFORT: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum EntryKind {
    None,
    Jump,
    Island(u32),
}

impl EntryKind {
    /// The bytes that it takes, as the door of the instruction at `address`.
    fn bytes(self, address: u32) -> impl Iterator<Item = u32> {
        let (own, island) = match self {
            Self::None => (0, 0..0),
            Self::Jump => (JUMP_BYTES, 0..0),
            Self::Island(island) => (SHORT_JUMP_BYTES, island..island + JUMP_BYTES),
        };
        (address..address + own).chain(island)
    }
}

pub struct Mover<'a> {
    body: &'a Body,
    code: &'a [Instruction],
    /// The instructions in loops, which had better stay in place.
    is_hot: Vec<bool>,
    /// Each branch after its destination, sorted.
    branches: Vec<(usize, usize)>,
    fates: Vec<InstructionAction>,
    doors: Vec<EntryKind>,
    entry_kind_bytes: FxHashSet<u32>,
    /// What the current request has changed, as it was before.
    journal: Vec<(usize, InstructionAction, EntryKind)>,
    effort: u32,
}

impl<'a> Mover<'a> {
    pub fn new(body: &'a Body, start: &Arrangement, is_hot: Vec<bool>) -> Self {
        let code = &body.instructions;
        let mut branches: Vec<_> = (code.iter().enumerate())
            .filter_map(|(index, branch)| Some((branch.destination? as usize, index)))
            .collect();
        branches.sort_unstable();
        let mut mover = Self {
            body,
            code,
            is_hot,
            branches,
            fates: start.fates.clone(),
            doors: vec![EntryKind::None; code.len()],
            entry_kind_bytes: FxHashSet::default(),
            journal: Vec::new(),
            effort: 0,
        };
        for window in &start.windows {
            let first = window.instructions.start;
            if !start.fates[first].bypassed {
                mover.put_entry_kind(
                    first,
                    window.island.map_or(EntryKind::Jump, EntryKind::Island),
                );
            }
        }
        mover
    }

    pub fn finish(mut self, arrangement: &mut Arrangement) {
        arrangement.windows = windows_of(self.body, &self.fates);
        for window in &mut arrangement.windows {
            let first = window.instructions.start;
            self.fates[first].bypassed = self.doors[first] == EntryKind::None;
            if let EntryKind::Island(island) = self.doors[first] {
                window.island = Some(island);
            }
        }
        arrangement.fates = self.fates;
    }

    pub fn is_moved(&self, index: usize) -> bool {
        self.fates[index].moved
    }

    /// Moves an instruction by any means.
    pub fn take(&mut self, index: usize) -> bool {
        self.request(|mover| mover.move_anyhow(index))
    }

    /// Moves an instruction, if that takes no island and changes no other segment.
    pub fn take_if_roomy(&mut self, index: usize) -> bool {
        self.request(|mover| mover.move_plainly(index))
    }

    /// Lets a direct branch lead into the stub.
    pub fn redirect(&mut self, branch: usize) -> bool {
        self.request(|mover| mover.lead(branch))
    }

    /// Lets as many branches as can lead to the copy of a moved instruction, past its door.
    pub fn redirect_branches_to(&mut self, target: usize) {
        self.branches_to(target).for_each(|at| _ = self.redirect(self.branches[at].1));
    }

    fn request(&mut self, change: impl FnOnce(&mut Self) -> bool) -> bool {
        self.journal.clear();
        self.effort = EFFORT;
        self.attempt(change)
    }

    /// Undoes `change` if it fails.
    fn attempt(&mut self, change: impl FnOnce(&mut Self) -> bool) -> bool {
        let start = self.journal.len();
        let succeeded = change(self);
        if !succeeded {
            for (index, fate, entry_kind) in self.journal.split_off(start).into_iter().rev() {
                self.fates[index] = fate;
                self.put_entry_kind(index, entry_kind);
            }
        }
        succeeded
    }

    fn note(&mut self, index: usize) {
        self.journal.push((index, self.fates[index], self.doors[index]));
    }

    fn put_entry_kind(&mut self, index: usize, entry_kind: EntryKind) {
        let address = self.code[index].address;
        for byte in std::mem::replace(&mut self.doors[index], entry_kind).bytes(address) {
            self.entry_kind_bytes.remove(&byte);
        }
        self.entry_kind_bytes.extend(entry_kind.bytes(address));
    }

    /// Fails if another door has any of its bytes.
    fn add_entry_kind(&mut self, index: usize, entry_kind: EntryKind) -> bool {
        let is_free = entry_kind
            .bytes(self.code[index].address)
            .all(|it| !self.entry_kind_bytes.contains(&it));
        if is_free {
            self.note(index);
            self.put_entry_kind(index, entry_kind);
        }
        is_free
    }

    fn mark_moved(&mut self, instructions: Range<usize>) {
        for index in instructions {
            self.note(index);
            self.fates[index].moved = true;
            // A window that follows in the same segment becomes a part of this one.
            if self.body.continues(index + 1) {
                self.note(index + 1);
                self.put_entry_kind(index + 1, EntryKind::None);
            }
        }
    }

    /// A range of `branches`.
    fn branches_to(&self, target: usize) -> Range<usize> {
        let first_for = |target| self.branches.partition_point(|branch| branch.0 < target);
        first_for(target)..first_for(target + 1)
    }

    fn lead(&mut self, branch: usize) -> bool {
        self.note(branch);
        self.fates[branch].redirected = true;
        self.code[branch].is_long() || self.move_anyhow(branch)
    }

    fn move_plainly(&mut self, index: usize) -> bool {
        if self.fates[index].moved {
            true
        } else if self.is_inside_window(index) {
            self.mark_moved(index..index + 1);
            true
        } else {
            self.attempt(|mover| {
                mover.clear(index, JUMP_BYTES) && mover.add_entry_kind(index, EntryKind::Jump)
            })
        }
    }

    /// Moves enough instructions from `first` on to free `bytes`.
    fn clear(&mut self, first: usize, bytes: u32) -> bool {
        let has_room = self.body.has_room(first, bytes);
        if has_room {
            self.mark_moved(self.body.stretch(first, bytes));
        }
        has_room
    }

    fn move_anyhow(&mut self, index: usize) -> bool {
        if self.move_plainly(index) {
            return true;
        }
        if !self.code[index].kind.is_movable() || self.effort == 0 {
            return false;
        }
        self.effort -= 1;
        let bypass = |mover: &mut Self| mover.attempt(|mover| mover.bypass(index));
        let island = |mover: &mut Self| mover.attempt(|mover| mover.lead_to_island(index));
        match self.bypass_slows_a_loop(index) {
            true => island(self) || bypass(self),
            false => bypass(self) || island(self),
        }
    }

    fn bypass_slows_a_loop(&self, index: usize) -> bool {
        let branches = self.branches[self.branches_to(index)].iter().map(|branch| branch.1);
        (branches.filter(|&branch| !self.code[branch].is_long()))
            .chain(self.body.predecessor(index))
            .any(|source| self.is_hot[source] && !self.fates[source].moved)
    }

    /// Leads every way to the instruction into the stub, so that it needs no door.
    fn bypass(&mut self, index: usize) -> bool {
        if self.code[index].pinned {
            return false;
        }
        self.mark_moved(index..index + 1);
        self.body.predecessor(index).is_none_or(|before| self.move_anyhow(before))
            && self.branches_to(index).all(|at| self.lead(self.branches[at].1))
    }

    fn lead_to_island(&mut self, index: usize) -> bool {
        if !self.clear(index, SHORT_JUMP_BYTES) {
            return false;
        }
        let near = self.near(index);
        if self.add_island(index, near.clone()) {
            return true;
        }
        let is_spacious = |&first: &usize| {
            !self.fates[first].moved
                && self.body.reach(index).contains(&(self.code[first].address + JUMP_BYTES))
                && self.body.has_room(first, 2 * JUMP_BYTES)
        };
        let Some(first) = near.clone().filter(is_spacious).min_by_key(|&it| self.is_hot[it]) else {
            return false;
        };
        self.body.stretch(first, 2 * JUMP_BYTES).all(|next| self.move_plainly(next))
            && (self.is_inside_window(index) || self.add_island(index, near))
    }

    fn is_inside_window(&self, index: usize) -> bool {
        self.body.continues(index) && self.fates[index - 1].moved
    }

    /// The instructions around this one whose bytes or padding a short jump from it may reach.
    fn near(&self, index: usize) -> Range<usize> {
        let reach = self.body.reach(index);
        let is_near = |it: &&Instruction| {
            it.address < reach.end + JUMP_BYTES && it.end() + u32::from(it.spare) > reach.start
        };
        let (before, after) = self.code.split_at(index);
        let first = index - before.iter().rev().take_while(is_near).count();
        first..index + after.iter().take_while(is_near).count()
    }

    fn add_island(&mut self, index: usize, near: Range<usize>) -> bool {
        let (reach, address) = (self.body.reach(index), self.code[index].address);
        let dead_bytes = near.flat_map(|other| {
            let it = &self.code[other];
            let start = if self.fates[other].moved { it.address } else { it.end() };
            start.max(reach.start)..it.end() + u32::from(it.spare)
        });
        let is_free = |byte: &u32| {
            !self.entry_kind_bytes.contains(byte)
                && !(address..address + SHORT_JUMP_BYTES).contains(byte)
        };
        let mut run = 0..0;
        let island = dead_bytes.filter(is_free).find_map(|byte| {
            run = if run.end == byte { run.start } else { byte }..byte + 1;
            (run.len() == JUMP_BYTES as usize).then_some(run.start)
        });
        island.is_some_and(|at| {
            reach.contains(&at) && self.add_entry_kind(index, EntryKind::Island(at))
        })
    }
}
