//! Unwind entries for stubs.
//!
//! They present a stub as a signal frame on top of the instruction that it stands for, from where
//! the function's own entry applies. The mark of a signal frame makes unwinders take that address as
//! it is, not as a return address, and makes gdb's `step` and `next` walk through the stub.

use gimli::X86_64;
use gimli::constants::{
    DW_CFA_advance_loc, DW_CFA_advance_loc4, DW_CFA_def_cfa, DW_CFA_def_cfa_offset,
    DW_CFA_val_expression, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_OP_breg7, DW_OP_breg16, DW_OP_deref,
    DW_OP_lit0, DW_OP_minus,
};
use gimli::leb128::write::Leb128;
use rocsys_abi::patch::{OriginRow, PROBE_BYTES, PROBE_CALL, PROBE_PUSH, ROUTINE_BYTES};

use super::index::Entry;
use crate::rewrite::region::Region;

/// An unwinder reads an entry from its start, and each entry costs 25 bytes.
const ROWS_PER_ENTRY: usize = 32;

const RSP: u8 = X86_64::RSP.0 as u8;
const RIP: u8 = X86_64::RA.0 as u8;

struct Writer<'a> {
    frames: &'a mut Vec<u8>,
    frames_address: u64,
    region_address: u64,
    cie: usize,
    entries: Vec<Entry>,
}

/// Appends the entries for a region to the `.eh_frame` at `frames_address`, and lists them.
pub fn describe(
    region: &Region<'_>,
    region_address: u64,
    frames: &mut Vec<u8>,
    frames_address: u64,
) -> Vec<Entry> {
    let cie = frames.len();
    let mut writer = Writer { frames, frames_address, region_address, cie, entries: Vec::new() };
    writer.cie();
    writer.fde(0, ROUTINE_BYTES as u32, routine_rules);

    let rows: Vec<_> = region.rows().collect();
    let end_of =
        |index: usize| rows.get(index).map_or(region.code.len() as u32, |row| row.offset());
    for (first, group) in (0..).step_by(ROWS_PER_ENTRY).zip(rows.chunks(ROWS_PER_ENTRY)) {
        let start = group[0].offset();
        writer.fde(start, end_of(first + group.len()), |bytes| {
            let mut rules = Rules { bytes, region_address, offset: start, stack_offset: 0 };
            for (index, &row) in (first..).zip(group) {
                let steps = steps(region, row).iter().map(|step| row.offset() + step);
                steps.filter(|&at| at < end_of(index + 1)).for_each(|at| rules.set(row, at));
            }
        });
    }
    writer.entries
}

/// Where, from the start of a row, the way back to the original changes.
fn steps(region: &Region<'_>, row: OriginRow) -> &'static [u32] {
    match (row.has_probe(), region.has_live_probe(row)) {
        (false, _) => &[0],
        (true, false) => &[0, PROBE_BYTES],
        (true, true) => &[0, PROBE_PUSH, PROBE_CALL, PROBE_BYTES],
    }
}

/// Unwinds to the probe's call as if that had not run. At the end of the probe the frame would have
/// this one's address, and gdb would stop there.
fn routine_rules(bytes: &mut Vec<u8>) {
    let call = DW_OP_lit0.0 + (PROBE_BYTES - PROBE_CALL) as u8;
    let address = [DW_OP_breg7.0, 0, DW_OP_deref.0, call, DW_OP_minus.0];
    bytes.extend([DW_CFA_def_cfa_offset.0, 8, DW_CFA_val_expression.0, RIP, address.len() as u8]);
    bytes.extend(address);
}

impl Writer<'_> {
    /// Writes a length, and then what `body` does, padded.
    fn record(&mut self, body: impl FnOnce(&mut Vec<u8>)) {
        let start = self.frames.len();
        self.frames.extend([0; 4]);
        body(self.frames);
        self.frames.resize(self.frames.len().next_multiple_of(4), 0);
        let length = (self.frames.len() - start - 4) as u32;
        self.frames[start..][..4].copy_from_slice(&length.to_le_bytes());
    }

    fn cie(&mut self) {
        self.record(|bytes| {
            bytes.extend(0u32.to_le_bytes());
            // Version 1; alignments 1 and -8; one byte of augmentation data.
            bytes.extend([1, b'z', b'R', b'S', 0, 1, 0x78, RIP, 1]);
            bytes.extend([(DW_EH_PE_pcrel | DW_EH_PE_sdata4).0, DW_CFA_def_cfa.0, RSP, 0]);
        });
    }

    fn fde(&mut self, start: u32, end: u32, rules: impl FnOnce(&mut Vec<u8>)) {
        let (offset, cie) = (self.frames.len(), self.cie);
        let code = self.region_address + u64::from(start);
        let fde = self.frames_address + offset as u64;
        self.record(|bytes| {
            let fields =
                [(offset + 4 - cie) as u32, code.wrapping_sub(fde + 8) as u32, end - start];
            bytes.extend(fields.map(u32::to_le_bytes).as_flattened());
            // No augmentation data.
            bytes.push(0);
            rules(bytes);
        });
        self.entries.push(Entry { code, fde });
    }
}

/// The instructions of one entry, and what they have said so far.
struct Rules<'a> {
    bytes: &'a mut Vec<u8>,
    region_address: u64,
    offset: u32,
    stack_offset: u32,
}

impl Rules<'_> {
    /// Says what `row` does of the code from `offset` on.
    fn set(&mut self, row: OriginRow, offset: u32) {
        let Some(origin) = OriginRow::find(&[row], offset) else { return };
        match offset - std::mem::replace(&mut self.offset, offset) {
            0 => {}
            near @ ..64 => self.bytes.push(DW_CFA_advance_loc.0 | near as u8),
            far => self.bytes.extend([DW_CFA_advance_loc4.0].into_iter().chain(far.to_le_bytes())),
        }
        if std::mem::replace(&mut self.stack_offset, origin.stack_offset) != origin.stack_offset {
            self.bytes.push(DW_CFA_def_cfa_offset.0);
            self.bytes.extend(Leb128::unsigned(origin.stack_offset.into()).bytes());
        }
        // As a distance from `rip`, the original's address holds wherever the file is loaded.
        let here = self.region_address as i64 + i64::from(offset);
        let distance = Leb128::signed(i64::from(origin.address) - here);
        self.bytes.extend([DW_CFA_val_expression.0, RIP, 1 + distance.len() as u8, DW_OP_breg16.0]);
        self.bytes.extend(distance.bytes());
    }
}
