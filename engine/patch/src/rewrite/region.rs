//! A linked stub region whose header and rows have been checked.

use bytemuck::pod_read_unaligned;
use rocsys_abi::patch::{OriginRow, PROBE_BYTES, RegionHeader};

use crate::x86_64::encode::SKIP_PROBE;

pub struct Region<'a> {
    /// The header and the stubs.
    pub code: &'a [u8],
    pub rows: &'a [u8],
}

impl<'a> Region<'a> {
    /// `None` unless the rows fill the rest of `bytes`, are in order, and lie within the stubs.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header: RegionHeader = pod_read_unaligned(bytes.get(..size_of::<RegionHeader>())?);
        let (code, rows) = bytes.split_at_checked(header.rows_offset as usize)?;
        let region = Self { code, rows };
        let mut free = size_of::<RegionHeader>() as u32;
        for row in region.rows() {
            if row.offset() < free {
                return None;
            }
            free = row.offset() + if row.has_probe() { PROBE_BYTES } else { 0 };
        }
        (free <= header.rows_offset
            && code.len() % align_of::<OriginRow>() == 0
            && rows.len() == header.row_count as usize * size_of::<OriginRow>())
        .then_some(region)
    }

    pub fn rows(&self) -> impl Iterator<Item = OriginRow> + use<'a> {
        self.rows.chunks_exact(size_of::<OriginRow>()).map(pod_read_unaligned)
    }

    /// Whether `row` starts with a probe that the linker has not switched off.
    pub fn has_live_probe(&self, row: OriginRow) -> bool {
        row.has_probe() && !self.code[row.offset() as usize..].starts_with(&SKIP_PROBE)
    }
}
