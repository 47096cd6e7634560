//! Undoes the patches that earlier attaches may have left in a process, if rocsys was killed.

use std::path::Path;

use bytemuck::Zeroable;
use rocsys_abi::handshake::REGIONS_SYMBOL;
use rocsys_abi::patch::{NO_JOURNAL, OriginRow, Patch, RegionHeader};
use rocsys_ptrace::Target;
use rustc_hash::FxHashSet;

use super::{BUSY, unattachable};
use crate::{Error, LoadedModule};

/// Beyond these, the program has overwritten the list.
const MAX_REGIONS: usize = 1 << 20;
const MAX_PATCHES: u64 = 1 << 24;

/// `guest` is the loader's name for the guest that the process has.
pub fn remove(target: &Target, guest: &Path, modules: &[LoadedModule]) -> Result<(), Error> {
    let found = match target.load_and_call(guest, REGIONS_SYMBOL, [0; 4])? {
        u64::MAX => return Err(unattachable(target.pid(), BUSY)),
        newest_region => find(target, newest_region, modules)?,
    };
    // What cannot be undone here cannot be patched later either, which is told then.
    target
        .stop()?
        .restore(&Vec::from_iter(found.iter().map(|(bias, patches)| (*bias, &patches[..]))));
    Ok(())
}

/// The patches of each module with its bias, the newest first.
fn find(
    target: &Target,
    newest_region: u64,
    modules: &[LoadedModule],
) -> Result<Vec<(u64, Vec<Patch>)>, Error> {
    let (mut address, mut found, mut seen) = (newest_region, Vec::new(), FxHashSet::default());
    for _ in 0..MAX_REGIONS {
        if address == 0 {
            break;
        }
        let mut header = RegionHeader::zeroed();
        target.read(address, bytemuck::bytes_of_mut(&mut header))?;
        let RegionHeader { previous, bias, rows_offset, row_count, journal_count, .. } = header;
        if journal_count == NO_JOURNAL {
            let cause = "still has the probes that rocsys launched it with; use `-M sampling`, or start it again";
            return Err(unattachable(target.pid(), cause));
        }
        let is_loaded = modules.iter().any(|module| module.bias == bias);
        if (1..MAX_PATCHES).contains(&journal_count)
            && is_loaded
            && seen.insert((bias, rows_offset, journal_count))
        {
            let mut patches = vec![Patch::default(); journal_count as usize];
            let offset =
                u64::from(rows_offset) + u64::from(row_count) * size_of::<OriginRow>() as u64;
            target.read(address.wrapping_add(offset), bytemuck::cast_slice_mut(&mut patches))?;
            found.extend(
                patches.iter().all(|it| (1..=5).contains(&it.len)).then_some((bias, patches)),
            );
        }
        address = previous;
    }
    Ok(found)
}
