//! Chooses the instructions that move into a stub.
//!
//! A *window* is the part of a segment that moves, and a jump to the stub replaces its first bytes.
//! Where a segment is too short for that jump, there are four ways out:
//!
//! - a two-byte jump to an *island*, which is a full jump in bytes that never run;
//! - no jump at all, if every way into the segment can be led to the stub instead;
//! - for an entry that is followed by a call: let that call go to the stub first;
//! - moving more code nearby, only to free bytes for an island.
//!
//! Where none of them helps, a *tight* arrangement also shortens calls and has [forks and slides](super::forks).

use std::ops::Range;

use super::body::Body;
use super::forks::Fork;
use super::instruction::Instruction;
use crate::elf::Elf;
use crate::x86_64::{self, JUMP_BYTES, Kind, SHORT_JUMP_BYTES};

/// Bounds the work on a function with a great many cramped exits.
const MAX_ATTEMPTS: usize = 200;

/// What is done with an instruction.
#[derive(Clone, Copy, Default)]
pub struct InstructionAction {
    pub moved: bool,
    /// It is a branch whose target is now in the stub.
    pub redirected: bool,
    /// It starts a window that nothing reaches in place any more.
    pub bypassed: bool,
    /// It is the entry of a tiny function, which slides into this other entry.
    pub slides_into: Option<u32>,
    pub entry_probe: bool,
    pub resume_probe: bool,
}

pub struct Window {
    pub instructions: Range<usize>,
    pub island: Option<u32>,
}

/// An entry whose probe runs when its function makes its first call.
pub struct EntryByCall {
    pub call: usize,
    /// How far the stack pointer is then below where it was at the entry.
    pub stack_offset: u32,
}

pub struct Arrangement {
    pub fates: Vec<InstructionAction>,
    pub windows: Vec<Window>,
    pub entries_by_call: Vec<EntryByCall>,
    pub forks: Vec<Fork>,
}

/// The instruction at which there is no room.
pub struct NoRoom(pub usize);

/// A tight one is for a body [with short calls](Body::with_short_calls).
pub fn arrange(elf: &Elf<'_>, body: &Body, is_tight: bool) -> Result<Arrangement, NoRoom> {
    // A probe where control resumes is not worth the function, so it does without an island then.
    let has_resumptions = body.instructions.iter().any(|instruction| instruction.resumes);
    match arrange_with(elf, body, SHORT_JUMP_BYTES, is_tight) {
        Err(_) if has_resumptions => arrange_with(elf, body, JUMP_BYTES, is_tight),
        result => result,
    }
}

/// A probe where control resumes goes into a segment of at least `resumption_bytes`.
fn arrange_with(
    elf: &Elf<'_>,
    body: &Body,
    resumption_bytes: u32,
    is_tight: bool,
) -> Result<Arrangement, NoRoom> {
    let fates = vec![InstructionAction::default(); body.instructions.len()];
    let (code, cramped, forks) = (&body.instructions[..], Vec::new(), Vec::new());
    let mut solver = Solver { elf, body, code, is_tight, fates, cramped, forks };
    let mut entries_by_call = Vec::new();
    for &entry in &body.entries {
        match solver.entry_by_call(entry) {
            Some(by_call) => entries_by_call.push(by_call),
            None => solver.probe_entry(entry)?,
        }
    }
    for (index, instruction) in body.instructions.iter().enumerate() {
        if instruction.exits && instruction.kind.is_direct_branch() {
            solver.redirect(index)?;
        } else if instruction.exits {
            solver.cover(index)?;
        }
        if instruction.resumes && !body.is_untimed {
            solver.probe_resumption(index, resumption_bytes)?;
        }
    }
    let windows = solver.settle()?;
    Ok(Arrangement { fates: solver.fates, windows, entries_by_call, forks: solver.forks })
}

/// The windows that the moved instructions make, as yet without islands.
pub fn windows_of(body: &Body, fates: &[InstructionAction]) -> Vec<Window> {
    let mut windows: Vec<Window> = Vec::new();
    for index in (0..fates.len()).filter(|&index| fates[index].moved) {
        match windows
            .last_mut()
            .filter(|last| last.instructions.end == index && body.continues(index))
        {
            Some(last) => last.instructions.end += 1,
            None => windows.push(Window { instructions: index..index + 1, island: None }),
        }
    }
    windows
}

struct Solver<'a> {
    elf: &'a Elf<'a>,
    body: &'a Body,
    code: &'a [Instruction],
    is_tight: bool,
    fates: Vec<InstructionAction>,
    /// Moved segments of a single byte, which no jump fits.
    cramped: Vec<usize>,
    forks: Vec<Fork>,
}

impl Solver<'_> {
    /// Moves an instruction, and enough of its segment for a jump.
    fn cover(&mut self, index: usize) -> Result<(), NoRoom> {
        if !self.code[index].kind.is_movable() {
            return Err(NoRoom(index));
        }
        let mut window = index..index + 1;
        // Once it touches a window of the same segment, the two are one and have room.
        let touches = |window: &Range<usize>| {
            self.body.continues(window.start) && self.fates[window.start - 1].moved
                || self.body.continues(window.end) && self.fates[window.end].moved
        };
        while !self.fates[index].moved && self.body.room(&window) < JUMP_BYTES && !touches(&window)
        {
            if self.body.continues(window.start) {
                window.start -= 1;
            } else if self.body.continues(window.end) {
                window.end += 1;
            } else {
                if self.body.room(&window) < SHORT_JUMP_BYTES {
                    self.cramped.push(window.start);
                }
                break;
            }
        }
        self.fates[window].iter_mut().for_each(|fate| fate.moved = true);
        Ok(())
    }

    fn redirect(&mut self, branch: usize) -> Result<(), NoRoom> {
        self.fates[branch].redirected = true;
        if self.code[branch].is_long() { Ok(()) } else { self.cover(branch) }
    }

    fn redirect_branches_to(&mut self, target: usize) -> Result<(), NoRoom> {
        let code = if self.code[target].targeted { self.code } else { &[] };
        (code.iter().enumerate())
            .filter(|(_, branch)| branch.destination == Some(target as u32))
            .try_for_each(|(branch, _)| self.redirect(branch))
    }

    /// A loop back to the entry is not a call, so it is led past the probe.
    fn probe_entry(&mut self, entry: usize) -> Result<(), NoRoom> {
        self.fates[entry].entry_probe = true;
        self.cover(entry)?;
        self.redirect_branches_to(entry)
    }

    fn entry_by_call(&self, entry: usize) -> Option<EntryByCall> {
        if self.body.has_room(entry, JUMP_BYTES) || self.code[entry].targeted {
            return None;
        }
        let mut call = entry;
        if self.code[entry].kind.is_movable() {
            call = self.body.after(self.body.stretch(entry, JUMP_BYTES).end - 1)?;
            if self.code[call].pinned || self.code[call].targeted {
                return None;
            }
        }
        let prologue = self.elf.code_in(self.code[entry].address..self.code[call].address);
        let stack_offset = x86_64::stack_growth(prologue)? + 8;
        matches!(self.code[call].kind, Kind::Call | Kind::CallSlot)
            .then_some(EntryByCall { call, stack_offset })
    }

    /// This probe only makes the end of abandoned calls exact, so it takes the first place of
    /// `bytes` on the way from `index`, or none.
    fn probe_resumption(&mut self, index: usize, bytes: u32) -> Result<(), NoRoom> {
        const SEARCHED: usize = 8;
        let is_on_the_way =
            |&next: &usize| !self.code[next].targeted && self.body.predecessor(next).is_some();
        let place =
            std::iter::successors(Some(index), |&at| self.body.after(at).filter(is_on_the_way))
                .take(SEARCHED)
                .find(|&at| !self.body.continues(at) && self.body.has_room(at, bytes));
        place.map_or(Ok(()), |place| {
            self.fates[place].resume_probe = true;
            self.cover(place)
        })
    }

    fn can_bypass(&self, first: usize) -> bool {
        let can_move = |before: usize| {
            let is_stuck =
                self.code[before].pinned && !self.body.has_room(before, SHORT_JUMP_BYTES);
            self.code[before].kind.is_movable() && (self.fates[before].moved || !is_stuck)
        };
        !self.code[first].pinned && self.body.predecessor(first).is_none_or(can_move)
    }

    fn bypass(&mut self, first: usize) -> Result<(), NoRoom> {
        if !self.can_bypass(first) {
            return Err(NoRoom(first));
        }
        self.fates[first].bypassed = true;
        self.redirect_branches_to(first)?;
        self.body.predecessor(first).map_or(Ok(()), |before| self.cover(before))
    }

    fn shares_jump(&self, first: usize) -> bool {
        self.fates[first].slides_into.is_some()
            || self.forks.iter().any(|fork| fork.host == first || fork.guest == first)
    }

    /// Lets the window that starts here, and is a whole segment, use the jump of another.
    fn share_jump(&mut self, guest: usize) -> Result<(), NoRoom> {
        if !self.is_tight {
            return Err(NoRoom(guest));
        }
        let next = self.body.entry_after(self.elf, guest).filter(|&it| self.fates[it].entry_probe);
        if !self.shares_jump(guest) {
            self.fates[guest].slides_into = next.map(|it| it as u32);
        }
        if self.shares_jump(guest) {
            return Ok(());
        }
        let bytes = self.body.room(&self.body.stretch(guest, JUMP_BYTES));
        let is_free = |host: usize| !self.shares_jump(host) && !self.fates[host].bypassed;
        let (fork, stretch) = self
            .body
            .forks_for(self.elf, guest, bytes)
            .filter(|(fork, _)| is_free(fork.host))
            // Its own function's code has the unwind rules that are most like the guest's.
            .min_by_key(|(fork, _)| {
                (
                    self.code[fork.host].function != self.code[guest].function,
                    !self.fates[fork.host].moved,
                )
            })
            .ok_or(NoRoom(guest))?;
        self.fates[stretch].iter_mut().for_each(|fate| fate.moved = true);
        self.forks.push(fork);
        Ok(())
    }

    /// Finds a way into every window.
    fn settle(&mut self) -> Result<Vec<Window>, NoRoom> {
        let mut attempts = 0;
        loop {
            let stuck = match self.cramped.pop() {
                Some(first) if self.can_bypass(first) => self.bypass(first).map(|()| first)?,
                Some(first) => self.share_jump(first).map(|()| first)?,
                None => match self.place_islands() {
                    Ok(windows) => return Ok(windows),
                    Err(NoRoom(first)) if self.can_bypass(first) => {
                        self.bypass(first).map(|()| first)?
                    }
                    Err(NoRoom(first)) => self
                        .share_jump(first)
                        .or_else(|_| self.free_bytes_near(first))
                        .map(|()| first)?,
                },
            };
            attempts += 1;
            if attempts > MAX_ATTEMPTS + self.body.entries.len() {
                return Err(NoRoom(stuck));
            }
        }
    }

    fn place_islands(&self) -> Result<Vec<Window>, NoRoom> {
        let mut windows = windows_of(self.body, &self.fates);
        let needs_island = |window: &Window| {
            self.body.room(&window.instructions) < JUMP_BYTES
                && !self.fates[window.instructions.start].bypassed
                && !self.shares_jump(window.instructions.start)
        };
        if !windows.iter().any(needs_island) {
            return Ok(windows);
        }

        let behind_jumps = windows.iter().map(|window| {
            let start = self.code[window.instructions.start].address;
            let fork = self.forks.iter().find(|fork| fork.host == window.instructions.start);
            start + fork.map_or(JUMP_BYTES, |fork| fork.host_bytes())
                ..start + self.body.room(&window.instructions)
        });
        let padding = (self.code.iter().zip(&self.fates))
            .filter(|(instruction, fate)| !fate.moved && !instruction.kind.falls_through())
            .map(|(instruction, _)| {
                instruction.end()..instruction.end() + u32::from(instruction.spare)
            });
        let mut free: Vec<_> = behind_jumps
            .chain(padding)
            .filter(|bytes| bytes.len() >= JUMP_BYTES as usize)
            .collect();
        for window in windows.iter_mut().filter(|window| needs_island(window)) {
            let reach = self.body.reach(window.instructions.start);
            let (bytes, island) = (free.iter_mut())
                .map(|bytes| (bytes.start.max(reach.start), bytes))
                .find_map(|(island, bytes)| {
                    (island + JUMP_BYTES <= bytes.end && reach.contains(&island))
                        .then_some((bytes, island))
                })
                .ok_or(NoRoom(window.instructions.start))?;
            bytes.start = island + JUMP_BYTES;
            window.island = Some(island);
        }
        Ok(windows)
    }

    /// Moves the fewest instructions that might leave an island within reach of the window.
    fn free_bytes_near(&mut self, window: usize) -> Result<(), NoRoom> {
        let reach = self.body.reach(window);
        let unmoved = |stretch: &Range<usize>| {
            self.fates[stretch.clone()].iter().filter(|fate| !fate.moved).count()
        };
        let stretch = (0..self.code.len())
            .filter(|&first| {
                self.code[first].kind.is_movable()
                    && reach.contains(&(self.code[first].address + JUMP_BYTES))
            })
            .map(|first| self.body.stretch(first, 2 * JUMP_BYTES))
            .filter(|stretch| self.body.room(stretch) >= 2 * JUMP_BYTES && unmoved(stretch) > 0)
            // One that extends a window adds no jumps to the function's path.
            .min_by_key(|stretch| (unmoved(stretch) == stretch.len(), unmoved(stretch)))
            .ok_or(NoRoom(window))?;
        self.fates[stretch].iter_mut().for_each(|fate| fate.moved = true);
        Ok(())
    }
}
