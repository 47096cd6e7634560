//! The region to which code is added while the program runs.
//!
//! ```text
//! | RegionHeader | serial | code ...  | OriginRow, ...  |
//! ```

use std::mem::offset_of;

use bytemuck::Zeroable;
use rocsys_abi::event::{Kind, Tag};
use rocsys_abi::patch::{Origin, OriginRow, PROBE_BYTES, PROBE_PUSH, RegionHeader};
use rocsys_abi::ring::{COUNTS, PAGE};

use super::Change;
use super::stubs::{MAX_INSTRUCTIONS, Probe, Stubs};
use super::x86_64::{self, Flow};

/// For the code and the rows of a function with a few exits.
const BYTES_PER_FUNCTION: usize = 1024;
/// What a counted call runs then lies in one line of the cache.
const ALIGNMENT: usize = 64;

/// Room for the code of counted functions.
pub struct Area {
    address: u64,
    bias: u64,
    serial: u64,
    size: usize,
    used: usize,
    rows: Vec<OriginRow>,
}

impl Area {
    /// The bytes to reserve for a module with so many traced functions.
    pub fn size_for(functions: usize) -> usize {
        ((functions.min(COUNTS) + 4) * BYTES_PER_FUNCTION).next_multiple_of(2 * PAGE)
    }

    /// For `size` bytes at `address`, beside a module with this bias.
    pub fn new(address: u64, size: usize, bias: u64, serial: u64) -> Self {
        let used = size_of::<RegionHeader>() + size_of_val(&serial);
        Self { address, bias, serial, size, used, rows: Vec::new() }
    }

    /// What the guest must put at its start.
    pub fn blank(&self) -> Vec<u8> {
        let header = RegionHeader {
            bias: self.bias,
            rows_offset: self.code_bytes() as u32,
            ..RegionHeader::zeroed()
        };
        [bytemuck::bytes_of(&header), &self.serial.to_le_bytes()].concat()
    }

    /// Its address, and what tells it from any other that has had that.
    pub fn identity(&self) -> (u64, u64) {
        (self.address, self.serial)
    }

    /// The bias of its module.
    pub fn bias(&self) -> u64 {
        self.bias
    }

    /// Where its code ends at the latest.
    pub fn code_bytes(&self) -> usize {
        self.size / 2
    }

    /// What its code stands for.
    pub fn rows(&self) -> &[OriginRow] {
        &self.rows
    }

    pub(super) fn draft<'a>(&self, stubs: &'a Stubs, probe: Probe) -> Draft<'a> {
        let start = self.used.next_multiple_of(ALIGNMENT);
        Draft {
            stubs,
            probe,
            routine: self.address,
            start,
            code: Vec::new(),
            rows: Vec::new(),
            slow: None,
        }
    }

    /// `None` if it is full.
    pub(super) fn add(&mut self, (start, code, rows): Parts) -> Option<Vec<Change>> {
        let (known, first_row) =
            (self.rows.len() as u32, self.code_bytes() + size_of_val(&*self.rows));
        if start + code.len() > self.code_bytes() || first_row + size_of_val(&*rows) > self.size {
            return None;
        }
        self.used = start + code.len();
        self.rows.extend(&rows);
        let change = |offset: usize, after: Vec<u8>, before| Change {
            address: self.address + offset as u64,
            after,
            before,
        };
        let count = (self.rows.len() as u32).to_le_bytes().into();
        Some(vec![
            change(start, code, None),
            change(first_row, bytemuck::cast_slice(&rows).into(), None),
            change(offset_of!(RegionHeader, row_count), count, Some(known.to_le_bytes().into())),
        ])
    }
}

/// An offset in the area, with the code and the rows for it.
type Parts = (usize, Vec<u8>, Vec<OriginRow>);

/// New code in place of a probe.
pub struct Draft<'a> {
    stubs: &'a Stubs,
    probe: Probe,
    /// The address of the area, which starts with a copy of the guest's routine.
    routine: u64,
    start: usize,
    code: Vec<u8>,
    rows: Vec<OriginRow>,
    /// The ends of the branches to an ordinary probe, and what must run before that.
    slow: Option<(Vec<usize>, Vec<&'static [u8]>)>,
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
