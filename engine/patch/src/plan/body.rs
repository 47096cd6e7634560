//! The instructions of a function, with where control enters and leaves it.

use gimli::UnwindContext;

use super::instruction::Instruction;
use super::jumps::Jumps;
use crate::Reason;
use crate::survey::{Group, Part, Survey};
use crate::x86_64::{self, Kind, Reference};

/// The code of one function, or of several that share room.
#[derive(Clone, Default)]
pub struct Body {
    pub instructions: Vec<Instruction>,
    /// The first instruction of each function that is not `endbr64`.
    pub entries: Vec<usize>,
    /// Whether it does without the probes where control leaves and resumes.
    pub is_untimed: bool,
}

impl Body {
    pub fn read(
        survey: &Survey<'_>,
        group: &Group,
        function: u32,
        context: &mut UnwindContext<usize>,
    ) -> Result<Self, Reason> {
        let mut indices = group.parts.clone();
        indices.sort_unstable();
        let parts: Vec<_> = indices.iter().map(|&part| &survey.parts[part]).collect();
        let mut body = Self::default();
        body.instructions.reserve(parts.iter().map(|part| part.scan.ops.len()).sum());
        for part in &parts {
            body.add_instructions(survey, part, function);
        }
        let start =
            body.index_of(survey.parts[group.parts[0]].range.start).ok_or(Reason::Undecodable)?;
        let has_landing = body.instructions[start].kind == Kind::Landing;
        if has_landing && body.after(start).is_none() {
            return Err(Reason::NoRoomAtEntry);
        }
        let entry = start + usize::from(has_landing);
        body.entries.push(entry);
        body.instructions[entry].pinned = true;
        if body.instructions[entry].kind == Kind::Halt && body.instructions[entry].len == 2 {
            body.instructions[entry].kind = Kind::Trap;
        }

        body.link_branches(survey, &parts, start, entry)?;
        let has_indirect_jump = parts.iter().any(|part| part.scan.has_indirect_jump);
        body.find_padding(survey, has_indirect_jump)?;
        if !body.may_jump_to_label(survey) {
            body.unpin_cold_returns(survey, group);
        }
        body.judge_jumps(survey, group, &parts, context)?;
        Ok(body)
    }

    fn add_instructions(&mut self, survey: &Survey<'_>, part: &Part, function: u32) {
        let code = survey.elf.code_in(part.range.clone());
        let (mut after_call, mut after_setjmp) = (false, false);
        for (address, op) in part.instructions() {
            let bytes = &code[(address - part.range.start) as usize..][..op.len.into()];
            let target = if op.kind.has_target() { x86_64::target(bytes, address) } else { 0 };
            self.instructions.push(Instruction {
                address,
                target,
                destination: None,
                function,
                len: op.len,
                spare: 0,
                kind: op.kind,
                pinned: after_call || survey.pinned.contains(address),
                targeted: false,
                exits: matches!(op.kind, Kind::Return | Kind::JumpSlot),
                resumes: after_setjmp || survey.landing_pads.contains(address),
            });
            after_call = op.kind.is_call();
            after_setjmp = after_call && survey.setjmps.contains(&target);
        }
    }

    fn may_jump_to_label(&self, survey: &Survey<'_>) -> bool {
        self.instructions.iter().any(|instruction| instruction.may_jump_to_label(survey))
    }

    fn index_of(&self, address: u32) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    /// The instruction of the same function that lies directly after this one.
    pub fn after(&self, index: usize) -> Option<usize> {
        let (this, next) = (&self.instructions[index], self.instructions.get(index + 1)?);
        (this.end() == next.address && this.function == next.function).then_some(index + 1)
    }

    /// The instruction from which control falls into this one.
    pub fn predecessor(&self, index: usize) -> Option<usize> {
        let before = index.checked_sub(1)?;
        self.after(before)
            .filter(|_| self.instructions[before].kind.falls_through())
            .map(|_| before)
    }

    /// Tells the branches within the function from its tail calls.
    fn link_branches(
        &mut self,
        survey: &Survey<'_>,
        parts: &[&Part],
        start: usize,
        entry: usize,
    ) -> Result<(), Reason> {
        for index in 0..self.instructions.len() {
            let Instruction { kind, target, .. } = self.instructions[index];
            if !kind.is_direct_branch() {
                continue;
            }
            if parts.iter().any(|part| part.range.contains(&target)) {
                let destination = self.index_of(target).ok_or(Reason::Undecodable)?;
                let destination = if destination == start { entry } else { destination };
                self.instructions[destination].targeted = true;
                self.instructions[index].destination = Some(destination as u32);
            } else {
                // A branch that is never taken may lead to the padding after the function.
                let leads_nowhere = parts.iter().any(|part| part.range.end == target)
                    && survey.part_at(target).is_none();
                self.instructions[index].exits = !leads_nowhere;
            }
        }
        let loops_to_entry = |&(reference, target): &(Reference, u32)| {
            reference == Reference::FixedBranch
                && self.index_of(target).is_some_and(|to| (start..=entry).contains(&to))
        };
        match parts.iter().flat_map(|part| &part.scan.references).any(loops_to_entry) {
            true => Err(Reason::NoRoomAtEntry),
            false => Ok(()),
        }
    }

    /// GCC makes cold parts of a bare `ret`. No jump fits there, but only the function's own
    /// branches lead there, and those can go to the stub.
    fn unpin_cold_returns(&mut self, survey: &Survey<'_>, group: &Group) {
        for range in group.parts[1..].iter().map(|&part| &survey.parts[part].range) {
            let is_private = range.len() == 1 && !survey.taken.contains(range.start);
            if let Some(index) = self.index_of(range.start).filter(|_| is_private) {
                let instruction = &mut self.instructions[index];
                instruction.pinned &= !instruction.targeted || instruction.resumes;
            }
        }
    }

    /// Counts the filler after each instruction that control does not pass, and checks that
    /// something is known to lead to whatever follows the filler.
    fn find_padding(&mut self, survey: &Survey<'_>, has_indirect_jump: bool) -> Result<(), Reason> {
        let may_have_labels = self.may_jump_to_label(survey);
        for index in 0..self.instructions.len() {
            let kind = self.instructions[index].kind;
            if kind.falls_through() || kind == Kind::Filler {
                continue;
            }
            let is_reached = |instruction: &Instruction| instruction.pinned || instruction.targeted;
            let mut last = index;
            while let Some(next) = self.after(last).filter(|&next| {
                let instruction = &self.instructions[next];
                matches!(instruction.kind, Kind::Nop | Kind::Breakpoint) && !is_reached(instruction)
            }) {
                self.instructions[next].kind = Kind::Filler;
                last = next;
            }
            let mut end = self.instructions[last].end();
            match self.after(last).map(|next| &mut self.instructions[next]) {
                None => end += padding_at(survey, end),
                Some(next) if next.targeted || next.resumes => {}
                // It is not a label, as the function cannot jump to one. So it may be data.
                Some(next) if survey.computed.contains(next.address) && !may_have_labels => {
                    return Err(Reason::Undecodable);
                }
                Some(next) if next.pinned => {}
                Some(next) if has_indirect_jump && next.kind.falls_through() => {
                    return Err(Reason::UnresolvedJump);
                }
                Some(next) => next.pinned = true,
            }
            let instruction = &mut self.instructions[index];
            instruction.spare = u8::try_from(end - instruction.end()).unwrap_or(u8::MAX);
        }
        Ok(())
    }

    /// Finds the jumps that seem to leave the function, but cannot be its tail calls.
    fn judge_jumps(
        &mut self,
        survey: &Survey<'_>,
        group: &Group,
        parts: &[&Part],
        context: &mut UnwindContext<usize>,
    ) -> Result<(), Reason> {
        let is_doubtful = |it: &Instruction| {
            it.exits && it.kind.is_direct_branch() && !survey.is_function(it.target)
        };
        if !self.instructions.iter().any(|it| it.may_jump_to_label(survey) || is_doubtful(it)) {
            return Ok(());
        }
        let jumps = Jumps::new(survey, group, parts, context);
        for instruction in self.instructions.iter_mut().filter(|it| is_doubtful(it)) {
            instruction.exits = !jumps.is_in_frame(instruction.address);
        }
        if self.may_jump_to_label(survey) {
            for (address, stays) in jumps.judge(&self.instructions)? {
                let index = self.index_of(address).ok_or(Reason::Undecodable)?;
                self.instructions[index].exits = !stays;
            }
        }
        Ok(())
    }

    pub fn forget_exits(&mut self) {
        self.is_untimed = true;
        self.instructions.iter_mut().for_each(|instruction| instruction.exits = false);
    }

    /// Both bodies as one.
    pub fn joined(&self, other: &Self) -> Self {
        let (mut body, shift) = (self.clone(), self.instructions.len());
        body.entries.extend(other.entries.iter().map(|entry| entry + shift));
        body.instructions.extend(other.instructions.iter().map(|instruction| Instruction {
            destination: instruction.destination.map(|destination| destination + shift as u32),
            ..*instruction
        }));
        body
    }

    /// The number of basic blocks, and of loops that lie in no other.
    pub fn blocks_and_loops(&self) -> (u32, u32) {
        let (mut blocks, mut loop_starts) = (0, Vec::new());
        let mut after_branch = true;
        for (index, instruction) in self.instructions.iter().enumerate() {
            blocks += u32::from(
                (after_branch || instruction.targeted) && instruction.kind != Kind::Filler,
            );
            after_branch = instruction.kind == Kind::Branch || !instruction.kind.falls_through();
            if let Some(start) = instruction
                .destination
                .filter(|&to| to as usize <= index && instruction.kind == Kind::Branch)
            {
                let mut start = start;
                while let Some((earlier, _)) = loop_starts.pop_if(|&mut (_, end)| end >= start) {
                    start = start.min(earlier);
                }
                loop_starts.push((start, index as u32));
            }
        }
        (blocks, loop_starts.len() as u32)
    }
}

/// The bytes of filler at `address`, which is just past a part.
fn padding_at(survey: &Survey<'_>, address: u32) -> u32 {
    const ENOUGH: u32 = 64;
    let gap = &survey.elf.before_fini;
    if gap.start == address && !gap.clone().any(|byte| survey.pinned.contains(byte)) {
        return gap.len() as u32;
    }
    // A section that starts here belongs to no part of the one before.
    let rest = survey.elf.code_from(address - 1).get(1..).unwrap_or_default();
    let free = (address..)
        .take(rest.len().min(ENOUGH as usize))
        .take_while(|&byte| !survey.pinned.contains(byte));
    x86_64::padding(&rest[..free.count()]).sum()
}
