//! `.eh_frame_hdr`: the sorted index by which an unwinder in the process finds an entry.

use gimli::constants::{
    DW_EH_PE_datarel, DW_EH_PE_omit, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_udata4,
};
use gimli::{BaseAddresses, EhFrameHdr, LittleEndian};

use crate::elf::Elf;

pub struct Entry {
    /// The first address that it covers.
    pub code: u64,
    pub fde: u64,
}

/// The entries of the index at `address`. The inner `None` means that unwinders must search
/// `.eh_frame` itself, and the outer one that the index is damaged.
pub fn read(elf: &Elf<'_>, address: u64) -> Option<Option<Vec<Entry>>> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(address);
    let index = EhFrameHdr::new(elf.loaded_from(address)?, LittleEndian).parse(&bases, 8).ok()?;
    let Some(table) = index.table() else { return Some(None) };
    // The count in the file is not to be trusted with an allocation, so this does not collect.
    let mut entries = Vec::new();
    for pair in table.iter(&bases) {
        let (code, fde) = pair.ok()?;
        entries.push(Entry { code: code.direct().ok()?, fde: fde.direct().ok()? });
    }
    Some(Some(entries))
}

/// An index at `address` of the `.eh_frame` at `frames`, in the one encoding that libgcc bisects.
pub fn encode(address: u64, frames: u64, entries: Option<&[Entry]>) -> Vec<u8> {
    const VERSION: u8 = 1;
    let (count, table) = match entries {
        Some(_) => (DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4),
        None => (DW_EH_PE_omit, DW_EH_PE_omit),
    };
    let relative = |target: u64, base: u64| (target.wrapping_sub(base) as u32).to_le_bytes();
    let mut bytes = vec![VERSION, (DW_EH_PE_pcrel | DW_EH_PE_sdata4).0, count.0, table.0];
    bytes.extend(relative(frames, address + bytes.len() as u64));
    if let Some(entries) = entries {
        bytes.extend((entries.len() as u32).to_le_bytes());
        for entry in entries {
            bytes.extend(relative(entry.code, address));
            bytes.extend(relative(entry.fde, address));
        }
    }
    bytes
}
