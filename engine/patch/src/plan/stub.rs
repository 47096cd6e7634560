//! Writes the stub and the patches of an arranged body.

use rocsys_abi::event::{Kind as Event, Tag};
use rocsys_abi::patch::{OriginRow, Patch};

use super::body::Body;
use super::forks::Fork;
use super::instruction::Instruction;
use super::sites::{Action, Options, Place, Probes};
use super::windows::{Arrangement, Window};
use super::{Field, Plan, Unit};
use crate::elf::Elf;
use crate::x86_64::counter::{self, Piece};
use crate::x86_64::{self, JUMP_BYTES, Kind, SHORT_JUMP_BYTES, encode};

/// A place in the stub.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// The start of the window of a fork's guest or of a sliding function, with any entry probe.
    Guest(usize),
    /// The probe of the entry at which a slide ends.
    Slid(usize),
    /// The copy of the instruction that starts a window, past any entry probe.
    Copy(usize),
    /// Where this branch goes when it leaves the function or has sites: probes, and a jump on.
    Departure(usize),
}

struct Writer<'a> {
    elf: &'a Elf<'a>,
    body: &'a Body,
    arrangement: &'a Arrangement,
    probes: &'a Probes,
    options: Options,
    plan: &'a mut Plan,
    /// Where this unit's code starts in the plan.
    base: usize,
    labels: Vec<(Label, u32)>,
    /// Displacements in the stub that wait for a label.
    forward: Vec<(u32, Label)>,
    /// The address that the next byte stands for, if the last row still applies.
    linear: Option<u32>,
}

/// Appends a unit to the plan.
pub fn write(
    elf: &Elf<'_>,
    body: &Body,
    arrangement: &Arrangement,
    (probes, options): (&Probes, Options),
    plan: &mut Plan,
) {
    let base = plan.code.len();
    let mut writer = Writer {
        elf,
        body,
        arrangement,
        probes,
        options,
        plan,
        base,
        labels: Vec::new(),
        forward: Vec::new(),
        linear: None,
    };
    arrangement.windows.iter().for_each(|window| writer.window(window));
    let entry_calls = || arrangement.entries_by_call.iter().map(|entry| entry.call);
    entry_calls().for_each(|call| writer.lead_call(call, true));
    for call in probes.calls().filter(|&call| entry_calls().all(|other| other != call)) {
        writer.lead_call(call, false);
    }
    writer.branches();
    plan.units.push(Unit::ending_with(plan));
}

impl<'a> Writer<'a> {
    fn offset(&self) -> u32 {
        (self.plan.code.len() - self.base) as u32
    }

    fn bytes(&self, instruction: &Instruction) -> &'a [u8] {
        self.elf.code_in(instruction.address..instruction.end())
    }

    fn row(&mut self, origin: u32, in_call: bool, probe: bool) {
        self.plan.rows.push(OriginRow::new(self.offset(), origin, in_call, probe));
        self.linear = Some(origin);
    }

    /// The next instruction stands for the one at `origin`.
    fn at(&mut self, origin: u32) {
        if self.linear != Some(origin) {
            self.row(origin, false, false);
        }
        self.linear = None;
    }

    fn probe(&mut self, event: Event, instruction: &Instruction, in_call: bool) {
        self.row(instruction.address, in_call, true);
        self.plan.code.extend(encode::probe(Tag::new(event, instruction.function)));
    }

    /// The probes of the sites at `place`, where the program is about to run `origin`.
    fn site_probes(&mut self, place: Place, origin: u32) {
        let in_call = matches!(place, Place::InCall(_));
        for (action, site) in self.probes.at(place) {
            match action {
                Action::Count(counter) => self.added_code(counter.code(), site, origin, in_call),
                Action::Write(event) => {
                    self.row(origin, in_call, true);
                    self.plan.code.extend(encode::probe(Tag::new(event, site)));
                }
            }
        }
    }

    fn added_code(&mut self, pieces: Vec<Piece>, site: u32, origin: u32, in_call: bool) {
        self.plan.rows.push(OriginRow::added(self.offset(), origin, in_call, false));
        self.linear = None;
        for piece in pieces {
            let offset = self.offset();
            let mut field = |value: u32, is_of_site| {
                self.plan.fields.push(Field::new(offset, is_of_site));
                self.plan.code.extend(value.to_le_bytes());
            };
            match piece {
                Piece::ThreadField(distance) => field(distance, false),
                Piece::CounterField => field(site, true),
                Piece::Bytes(bytes) => self.plan.code.extend(bytes),
                Piece::Spilled => {
                    self.plan.rows.push(OriginRow::added(offset, origin, in_call, true))
                }
            }
        }
    }

    /// The entry's probe. A thread also claims its counters here, by an event that means nothing.
    fn entry(&mut self, instruction: &Instruction, in_call: bool) {
        let reads_flags = || x86_64::reads_flags(self.elf.code_from(instruction.address));
        if self.options.has_counters && reads_flags() != Some(true) {
            self.added_code(counter::skip_if_claimed(), 0, instruction.address, in_call);
            self.row(instruction.address, in_call, true);
            self.plan.code.extend(encode::probe(Tag::new(Event::Checkpoint, 0)));
        }
        if !self.options.is_untimed {
            self.probe(Event::Enter, instruction, in_call);
        }
    }

    /// An instruction that ends with a displacement to an address in the file.
    fn leading_to_file(&mut self, opcode: &[u8], target: u32) {
        self.plan.code.extend(opcode);
        self.plan.fixups.push(self.offset());
        self.plan.code.extend(target.to_le_bytes());
    }

    fn leading_to_label(&mut self, opcode: &[u8], label: Label) {
        self.plan.code.extend(opcode);
        self.forward.push((self.offset(), label));
        self.plan.code.extend([0; 4]);
    }

    fn patch(&mut self, address: u32, bytes: &[u8]) {
        let mut patch = Patch { address, len: bytes.len() as u16, ..Patch::default() };
        patch.before[..bytes.len()]
            .copy_from_slice(self.elf.code_in(address..address + bytes.len() as u32));
        patch.after[..bytes.len()].copy_from_slice(bytes);
        self.plan.patches.push(patch);
    }

    /// Patches in an instruction, or its end, whose displacement leads to `offset` in the stub.
    fn patch_to_stub(&mut self, address: u32, opcode: &[u8], offset: u32) {
        self.patch(address, &[opcode, &offset.to_le_bytes()].concat());
    }

    fn window(&mut self, window: &Window) {
        let Arrangement { fates, forks, .. } = self.arrangement;
        let (first, last) = (window.instructions.start, window.instructions.end - 1);
        let address = self.body.instructions[first].address;
        if let Some(island) = window.island {
            self.patch(
                address,
                &[encode::SHORT_JUMP, island.wrapping_sub(address + SHORT_JUMP_BYTES) as u8],
            );
        }
        match forks.iter().find(|fork| fork.host == first || fork.guest == first) {
            Some(&fork) if fork.host == first => self.fork(fork),
            Some(_) => self.labels.push((Label::Guest(first), self.offset())),
            None if fates[first].slides_into.is_some() => self.slide(window),
            None if fates[first].bypassed => {}
            None => {
                self.patch_to_stub(window.island.unwrap_or(address), &encode::JUMP, self.offset())
            }
        }
        if fates[first].entry_probe {
            self.end_slide(first);
            self.entry(&self.body.instructions[first], false);
        }
        for index in window.instructions.clone() {
            let instruction = &self.body.instructions[index];
            self.site_probes(Place::Arrival(index), instruction.address);
            if index == first {
                self.labels.push((Label::Copy(first), self.offset()));
            }
            self.copy(index);
            self.site_probes(Place::After(index), instruction.end());
        }

        let instruction = &self.body.instructions[last];
        if instruction.kind.falls_through() {
            match self.body.after(last).filter(|&next| fates[next].moved) {
                Some(next) if forks.iter().any(|fork| fork.host == next) => {
                    self.at(instruction.end());
                    self.leading_to_label(&encode::JUMP, Label::Copy(next));
                }
                // Its window comes next in the stub too.
                Some(_) => {}
                None if instruction.spare > 0 => self.short_call(last + 1),
                None => {
                    self.at(instruction.end());
                    self.leading_to_file(&encode::JUMP, instruction.end());
                }
            }
        }
    }

    /// Writes both ways into the stub, and the branch with which the host's window starts there.
    fn fork(&mut self, fork: Fork) {
        let [host, guest] = [fork.host, fork.guest].map(|it| self.body.instructions[it].address);
        if fork.is_adjacent {
            self.patch(guest, &[encode::CLEAR_CARRY_AND_SKIP]);
            self.patch(host, &[encode::SET_CARRY]);
        } else {
            let distance = (host + 1).wrapping_sub(guest + SHORT_JUMP_BYTES);
            self.patch(guest, &[encode::SHORT_JUMP, distance as u8]);
            self.patch(host, &[encode::CLEAR_CARRY_AND_SKIP, encode::SET_CARRY]);
        }
        self.patch_to_stub(host + fork.prefix_bytes(), &encode::JUMP, self.offset());
        self.row(host, false, false);
        let if_guest = if fork.is_adjacent { encode::IF_NO_CARRY } else { encode::IF_CARRY };
        self.leading_to_label(&if_guest, Label::Guest(fork.guest));
        self.linear = None;
    }

    fn slide(&mut self, window: &Window) {
        let first = window.instructions.start;
        let address = self.body.instructions[first].address;
        self.labels.push((Label::Guest(first), self.offset()));
        self.patch(address, &[encode::PUSH_RSP]);
        if let Some(filler) = (self.body.room(&window.instructions) as usize).checked_sub(2) {
            self.patch(address + 1, encode::FILLERS[filler]);
        }
    }

    /// Sends each function that slides into this entry to its own window, if the slide ends here.
    fn end_slide(&mut self, entry: usize) {
        let (body, fates) = (self.body, &self.arrangement.fates);
        if fates[entry].slides_into.is_some() {
            return;
        }
        let before = |&next: &usize| {
            body.entries.iter().copied().find(|&it| fates[it].slides_into == Some(next as u32))
        };
        let row = Vec::from_iter(std::iter::successors(Some(entry), before));
        if row.len() == 1 {
            return;
        }
        let origin = body.instructions[entry].address;
        for (pushes, &function) in row.iter().enumerate() {
            let label = if pushes == 0 { Label::Slid(entry) } else { Label::Guest(function) };
            let is_last = pushes + 1 == row.len();
            for bytes in encode::TEST_PUSHED_RSP.into_iter().filter(|_| !is_last) {
                self.row(origin, false, false);
                self.plan.code.extend(bytes);
            }
            self.row(origin, false, false);
            self.leading_to_label(if is_last { &encode::JUMP } else { &encode::IF_UNEQUAL }, label);
            if !is_last {
                self.row(origin, false, false);
                self.plan.code.extend(encode::DROP_WORD);
            }
        }
        self.labels.push((Label::Slid(entry), self.offset()));
        self.linear = None;
    }

    /// Makes a call from its last two bytes, so that it pushes the same return address.
    fn short_call(&mut self, call: usize) {
        let &Instruction { address, target, kind, .. } = &self.body.instructions[call];
        let place = self.body.instructions[call].end() - u32::from(x86_64::SHORT_CALL_BYTES);
        self.patch(place, &encode::SHORT_CALL);
        let past_jump = [&encode::ADDRESS_TO_RAX[..], &JUMP_BYTES.to_le_bytes()].concat();
        for bytes in [&encode::SAVE_RAX[..], &past_jump] {
            self.row(address, false, false);
            self.plan.code.extend(bytes);
        }
        self.row(address, false, false);
        self.leading_to_file(&encode::JUMP, place);
        for bytes in [&encode::LANDING[..], &encode::RESTORE_RAX] {
            self.row(address, true, false);
            self.plan.code.extend(bytes);
        }
        self.row(address, true, false);
        let opcode = if kind == Kind::CallSlot { &encode::JUMP_SLOT[..] } else { &encode::JUMP };
        self.leading_to_file(opcode, target);
        self.linear = None;
    }

    fn copy(&mut self, index: usize) {
        let instruction = &self.body.instructions[index];
        let bytes = self.bytes(instruction);
        if self.arrangement.fates[index].resume_probe {
            self.probe(Event::Resume, instruction, false);
        }
        self.site_probes(Place::Before(index), instruction.address);
        if instruction.exits && instruction.kind != Kind::Branch {
            self.probe(Event::Exit, instruction, false);
        }
        self.at(instruction.address);
        if instruction.kind.is_direct_branch() {
            let long_branch = encode::long_branch(bytes);
            let opcode =
                if instruction.kind == Kind::Jump { &encode::JUMP[..] } else { &long_branch };
            return match self
                .label_for(index)
                .filter(|_| !(instruction.exits && instruction.kind == Kind::Jump))
            {
                Some(label) => self.leading_to_label(opcode, label),
                None => self.leading_to_file(opcode, instruction.target),
            };
        }
        let start = self.plan.code.len();
        self.plan.code.extend(bytes);
        self.linear = Some(instruction.end());
        if matches!(instruction.kind, Kind::Relative | Kind::JumpSlot) {
            // An immediate may follow the displacement, so this is the address that the same
            // displacement would name if it ended the instruction.
            let offset = x86_64::displacement_offset(bytes);
            let named = x86_64::target(&bytes[..offset + 4], instruction.address);
            self.plan.code[start + offset..][..4].copy_from_slice(&named.to_le_bytes());
            self.plan.fixups.push((start + offset - self.base) as u32);
        }
    }

    /// Where in the stub a branch leads, if it can stay there.
    fn label_for(&self, branch: usize) -> Option<Label> {
        if self.body.instructions[branch].exits || self.probes.has(Place::Taken(branch)) {
            Some(Label::Departure(branch))
        } else {
            self.copy_of_destination(branch)
        }
    }

    fn copy_of_destination(&self, branch: usize) -> Option<Label> {
        let destination = self.body.instructions[branch].destination? as usize;
        self.arrangement.fates[destination].moved.then_some(Label::Copy(destination))
    }

    /// Lets a call go through the stub.
    fn lead_call(&mut self, call: usize, is_entry: bool) {
        let instruction = &self.body.instructions[call];
        let start = instruction.end() - JUMP_BYTES;
        self.patch_to_stub(start, &[encode::CALL], self.offset());
        if is_entry {
            self.entry(instruction, true);
        }
        self.site_probes(Place::InCall(call), instruction.address);
        if self.options.has_counters {
            self.row(instruction.address, true, false);
        }
        self.linear = None;
        if instruction.kind == Kind::CallSlot {
            self.patch(instruction.address, &[encode::CALL_PREFIX]);
            self.leading_to_file(&encode::JUMP_SLOT, instruction.target);
        } else {
            self.leading_to_file(&encode::JUMP, instruction.target);
        }
    }

    /// Writes the departures, and points every branch at its label.
    fn branches(&mut self) {
        let redirected =
            || (self.arrangement.fates.iter().enumerate()).filter(|(_, fate)| fate.redirected);
        let redirected: Vec<_> = redirected().collect();
        for &(index, fate) in &redirected {
            let instruction = &self.body.instructions[index];
            if instruction.exits && !(fate.moved && instruction.kind == Kind::Jump) {
                self.labels.push((Label::Departure(index), self.offset()));
                self.site_probes(Place::Taken(index), instruction.address);
                self.probe(Event::Exit, instruction, false);
                self.leading_to_file(&encode::JUMP, instruction.target);
            } else if self.probes.has(Place::Taken(index)) {
                self.labels.push((Label::Departure(index), self.offset()));
                self.site_probes(Place::Taken(index), instruction.target);
                self.at(instruction.target);
                match self.copy_of_destination(index) {
                    Some(label) => self.leading_to_label(&encode::JUMP, label),
                    None => self.leading_to_file(&encode::JUMP, instruction.target),
                }
            }
        }
        let mut labels = std::mem::take(&mut self.labels);
        labels.sort_unstable();
        let find = |label| labels[labels.partition_point(|&(known, _)| known < label)].1;
        for (offset, label) in std::mem::take(&mut self.forward) {
            let displacement = find(label).wrapping_sub(offset + 4);
            self.plan.code[self.base + offset as usize..][..4]
                .copy_from_slice(&displacement.to_le_bytes());
        }
        for (index, _) in redirected.into_iter().filter(|(_, fate)| !fate.moved) {
            if let Some(label) = self.label_for(index) {
                self.patch_to_stub(self.body.instructions[index].end() - 4, &[], find(label));
            }
        }
    }
}
