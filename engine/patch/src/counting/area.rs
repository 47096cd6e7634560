//! The region to which code is added while the program runs.
//!
//! ```text
//! | RegionHeader | serial | code ...  | OriginRow, ...  |
//! ```

use std::mem::offset_of;

use bytemuck::Zeroable;
use rocsys_abi::patch::{OriginRow, RegionHeader};
use rocsys_abi::ring::{COUNTS, PAGE};

use super::Change;
use super::draft::{Draft, Parts};
use super::stubs::{Probe, Stubs};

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
