//! Finds the copy that an instruction has in a module's stubs.

use std::mem::offset_of;

use iced_x86::{Decoder, DecoderOptions};
use rocsys_abi::patch::{OriginRow, PROBE_BYTES, RegionHeader};

use crate::Error;
use crate::memory::Memory;

/// Holds the longest instruction.
type InstructionBytes = [u8; 15];

pub struct Region<'a> {
    address: u64,
    /// From the start of the region to its rows.
    code: &'a [u8],
    rows: Vec<OriginRow>,
}

impl<'a> Region<'a> {
    /// Makes sure that the process has this region at `address`, by the header.
    pub fn check(memory: &Memory, address: u64, bytes: &'a [u8]) -> Result<Self, Error> {
        // The guest fills in what comes before.
        const LINKED: usize = offset_of!(RegionHeader, bias);
        let present: RegionHeader = memory.value(address)?;
        let parse = || {
            let header = bytes.get(LINKED..size_of::<RegionHeader>())?;
            let (code, rest) = bytes.split_at_checked(present.rows_offset as usize)?;
            let rows = rest.get(..present.row_count as usize * size_of::<OriginRow>())?;
            let region = Self { address, code, rows: bytemuck::pod_collect_to_vec(rows) };
            (header == &bytemuck::bytes_of(&present)[LINKED..]).then_some(region)
        };
        parse().ok_or(Error::StubsDiffer { address })
    }

    /// The place that does what the instruction at `origin` in the file does, past any probe.
    pub fn copy_of(
        &self,
        origin: u32,
        original: impl Fn() -> Option<InstructionBytes>,
    ) -> Option<u64> {
        let ends = self.rows.iter().skip(1).map(|row| row.offset()).chain([self.code.len() as u32]);
        self.rows.iter().zip(ends).find_map(|(&row, end)| {
            let start = row.offset() + if row.has_probe() { PROBE_BYTES } else { 0 };
            let distance = origin.checked_sub(OriginRow::find(&[row], start)?.address)?;
            let code = self.code.get(start as usize..end as usize)?;
            if distance as usize >= code.len() {
                return None;
            }
            // A row may end with a jump that is longer than what it stands for, or that stands
            // for the taking of a branch or a call. Neither is a copy.
            let mut copies = Decoder::with_ip(64, code, 0, DecoderOptions::NONE).into_iter();
            let copy = copies.find(|copy| copy.ip() == u64::from(distance))?;
            let bytes = original()?;
            let original = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
            // The last row ends with zeros, which decode too.
            let is_padding = code[distance as usize..].starts_with(&[0, 0]) && bytes[..2] != [0, 0];
            (copy.mnemonic() == original.mnemonic() && !is_padding)
                .then(|| self.address + u64::from(start + distance))
        })
    }
}
