//! Code in the making, whose place in an area is known.

use rocsys_abi::event::{Kind, Tag};
use rocsys_abi::patch::{Origin, OriginRow, PROBE_BYTES, PROBE_PUSH};

use super::stubs::{MAX_INSTRUCTIONS, Probe, Stubs};
use super::x86_64;
use super::x86_64::Flow;

/// New code in place of a probe.
pub struct Draft<'a> {
    pub stubs: &'a Stubs,
    pub probe: Probe,
    /// The address of the area, which starts with a copy of the guest's routine.
    pub routine: u64,
    pub start: usize,
    pub code: Vec<u8>,
    pub rows: Vec<OriginRow>,
    /// The ends of the branches to an ordinary probe, and what must run before that.
    pub slow: Option<(Vec<usize>, Vec<&'static [u8]>)>,
}

impl Draft<'_> {
    fn address(&self) -> u64 {
        self.routine + (self.start + self.code.len()) as u64
    }

    fn row(&mut self, origin: Origin, has_probe: bool) {
        let offset = (self.start + self.code.len()) as u32;
        self.rows.push(OriginRow::new(offset, origin.address, origin.stack_offset > 0, has_probe));
    }

    /// An instruction that stands for the probe, and leaves the stack pointer alone.
    pub fn put(&mut self, instruction: &[u8]) {
        self.row(self.probe.origin, false);
        self.code.extend(instruction);
    }

    /// A branch to `tidy`, which is followed by an ordinary probe.
    pub fn put_branch_to_probe(&mut self, opcode: [u8; 2], tidy: &[&'static [u8]]) {
        self.put(&[&opcode[..], &[0; 4]].concat());
        self.slow.get_or_insert_with(|| (Vec::new(), tidy.into())).0.push(self.code.len());
    }

    /// For a way in from just after a probe's first instruction. Returns its address.
    pub fn step_back_over_red_zone(&mut self) -> u64 {
        // Its row is that of a probe, whose second instruction has the same stack.
        self.row(self.probe.origin, true);
        self.code.resize(PROBE_PUSH as usize, x86_64::TRAP);
        let address = self.address();
        self.code.extend(x86_64::STEP_BACK);
        address
    }

    /// Where the code starts that takes the probe's place.
    pub fn begin(&self) -> u64 {
        self.address()
    }

    pub fn code_from(&self, address: u64) -> &[u8] {
        &self.code[(address - self.routine) as usize - self.start..]
    }

    fn jump_to_stub(&mut self, offset: u32) -> Option<()> {
        let jump = x86_64::jump(self.address(), self.stubs.address_of(offset))?;
        self.row(self.stubs.origin(offset)?, false);
        self.code.extend(jump);
        Some(())
    }

    /// Copies what follows the probe, which saves two jumps. A counted call needs no exit.
    fn copy_window(&mut self) -> Option<()> {
        let (mut offset, exit) = (self.probe.end(), Tag::new(Kind::Exit, self.probe.tag.payload()));
        for _ in 0..MAX_INSTRUCTIONS {
            match self.stubs.probe_at(offset) {
                Some(tag) if tag == Some(exit) => offset += PROBE_BYTES,
                Some(_) => break,
                None => {
                    let code = self.stubs.code_from(offset);
                    let instruction = x86_64::decode(code, self.stubs.address_of(offset));
                    if instruction.flow == Flow::Strange {
                        break;
                    }
                    let moved = instruction.moved(code, self.address())?;
                    self.row(self.stubs.origin(offset)?, false);
                    self.code.extend(moved);
                    if instruction.flow == Flow::Ends {
                        return Some(());
                    }
                    offset += instruction.len;
                }
            }
        }
        self.jump_to_stub(offset)
    }

    /// `None` if something is out of reach.
    pub fn finish(&mut self) -> Option<()> {
        self.copy_window()?;
        let Some((branches, tidy)) = self.slow.take() else { return Some(()) };
        for end in branches {
            let distance = (self.code.len() - end) as u32;
            self.code[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        tidy.into_iter().for_each(|instruction| self.put(instruction));
        let probe = x86_64::probe(self.probe.tag, self.address(), self.routine)?;
        self.row(self.probe.origin, true);
        self.code.extend(probe);
        self.jump_to_stub(self.probe.end())
    }

    pub fn into_parts(self) -> Parts {
        (self.start, self.code, self.rows)
    }
}

/// An offset in the area, with the code and the rows for it.
pub type Parts = (usize, Vec<u8>, Vec<OriginRow>);
