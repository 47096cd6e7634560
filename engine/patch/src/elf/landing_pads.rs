//! The call-site table of the Itanium C++ ABI, which GCC, Clang and rustc all write.

use std::ops::Range;

use gimli::constants::{self, DwEhPe};
use gimli::{EndianSlice, LittleEndian, Reader};

use super::Elf;

const MAX_ENTRY_BYTES: usize = 32;
const SHORTEST_CALL: usize = 2;
/// The table of a function that Clang has split runs on through those of its later parts.
const SLACK_BYTES: usize = 4096;

fn value(input: &mut EndianSlice<'_, LittleEndian>, encoding: DwEhPe) -> Option<u64> {
    match encoding.format() {
        constants::DW_EH_PE_uleb128 => input.read_uleb128().ok(),
        constants::DW_EH_PE_udata4 => input.read_u32().ok().map(u64::from),
        constants::DW_EH_PE_sdata4 => input.read_i32().ok().map(|value| value as u64),
        constants::DW_EH_PE_absptr | constants::DW_EH_PE_udata8 | constants::DW_EH_PE_sdata8 => {
            input.read_u64().ok()
        }
        _ => None,
    }
}

/// The places where an exception can land, from the table at `table` for `code`.
pub fn read(elf: &Elf<'_>, table: u64, code: &Range<u32>) -> Option<Vec<u32>> {
    let mut input = EndianSlice::new(elf.loaded_from(table)?, LittleEndian);
    let base = match DwEhPe(input.read_u8().ok()?) {
        constants::DW_EH_PE_omit => code.start.into(),
        encoding if encoding.application() == constants::DW_EH_PE_pcrel => {
            value(&mut input, encoding)?.wrapping_add(table).wrapping_add(1)
        }
        encoding => value(&mut input, encoding)?,
    };
    if DwEhPe(input.read_u8().ok()?) != constants::DW_EH_PE_omit {
        let _type_table_offset = input.read_uleb128().ok()?;
    }
    let encoding = DwEhPe(input.read_u8().ok()?);
    let length = usize::try_from(input.read_uleb128().ok()?).ok()?;
    // An entry covers at least one call. Many damaged headers could each claim the whole segment.
    if length > SLACK_BYTES + MAX_ENTRY_BYTES * code.len() / SHORTEST_CALL {
        return None;
    }
    let mut sites = input.split(length).ok()?;

    let mut pads = Vec::new();
    while !sites.is_empty() {
        let _covered = (value(&mut sites, encoding)?, value(&mut sites, encoding)?);
        let pad = value(&mut sites, encoding)?;
        let _action = sites.read_uleb128().ok()?;
        if pad != 0 {
            pads.push(u32::try_from(base.wrapping_add(pad)).ok()?);
        }
    }
    Some(pads)
}
