//! What a rewritten file tells rocsys about itself. It is found by the program headers alone.
//!
//! ```text
//! the segment: | region | ... | Patch, ... | payload | Trailer |
//! ```

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable, pod_read_unaligned};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};
use rocsys_abi::event::{MAX_PAYLOAD, Tag};
use rocsys_abi::patch::{Patch, RegionHeader};
use rocsys_abi::ring::PAGE;

use super::Error;
use super::region::Region;
use crate::Linked;
use crate::elf::is_executable;
use crate::x86_64::encode::PROBE_TAG;

const MAGIC: [u8; 12] = *b"\x7frocsys.inst";
/// Raise it with any change to the trailer, or to regions, probes or patches.
const LAYOUT: u32 = 2;
/// In this one the patches are in the code too.
const APPLIED_LAYOUT: u32 = 1;

/// Every layout ends with the last two fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Trailer {
    region_bytes: u64,
    patch_bytes: u64,
    payload_bytes: u64,
    layout: u32,
    magic: [u8; 12],
}

/// The end of the segment.
pub(super) fn encode(region_bytes: usize, patches: &[Patch], payload: &[u8]) -> Vec<u8> {
    let trailer = Trailer {
        region_bytes: region_bytes as u64,
        patch_bytes: size_of_val(patches) as u64,
        payload_bytes: payload.len() as u64,
        layout: LAYOUT,
        magic: MAGIC,
    };
    [bytemuck::cast_slice(patches), payload, bytemuck::bytes_of(&trailer)].concat()
}

/// What [`rewrite`](super::rewrite) put in a file.
#[derive(Clone, Debug)]
pub struct Embedded<'a> {
    /// Where the region starts, as an address in the file. Nothing else lies in its pages.
    pub region_address: u64,
    /// A header, the stubs and their rows. The rows are in order, and their probes lie within the
    /// stubs. The bytes are only as well aligned as those of the file.
    pub region: &'a [u8],
    /// They are sorted, and lie in the file's code segments.
    pub patches: Vec<Patch>,
    /// Whether the file's code has them already.
    pub is_applied: bool,
    /// The bytes that were given to `rewrite`.
    pub payload: &'a [u8],
}

impl<'a> Embedded<'a> {
    /// `None` for all that is not a rewritten file. Of most files, it reads only the headers.
    pub fn find(bytes: &'a [u8]) -> Result<Option<Self>, Error> {
        let headers = elf::FileHeader64::<LE>::parse(bytes)
            .and_then(|header| header.program_headers(LE, bytes))
            .unwrap_or_default();
        let loads = headers.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD);
        let code: Vec<_> = loads.clone().filter(|header| is_executable(header)).collect();
        // The first is the original's, unless that has no code. Tools such as patchelf may add more
        // segments after the new one. The last comes first, since the original's code may end like ours.
        let ends_with_data = loads.clone().next_back().is_some_and(|last| !is_executable(last));
        for (index, header) in code.iter().enumerate().skip(ends_with_data.into()).rev() {
            if let Ok(segment) = header.data(LE, bytes)
                && segment.ends_with(&MAGIC)
            {
                let embedded = Self::decode(segment, header.p_vaddr(LE))?;
                return match lie_in(&embedded.patches, &code[..index]) {
                    true => Ok(Some(embedded)),
                    false => Err(Error::Damaged("its patches are out of place")),
                };
            }
        }
        Ok(None)
    }

    fn decode(mut segment: &'a [u8], region_address: u64) -> Result<Self, Error> {
        const MISFIT: Error = Error::Damaged("its parts do not fit their segment");
        let mut take_last = |count: u64| {
            let start = segment.len().checked_sub(usize::try_from(count).ok()?)?;
            segment.split_off(start..)
        };
        let trailer: Trailer =
            pod_read_unaligned(take_last(size_of::<Trailer>() as u64).ok_or(MISFIT)?);
        let is_applied = trailer.layout == APPLIED_LAYOUT;
        if trailer.layout != LAYOUT && !is_applied {
            return Err(Error::UnknownLayout { found: trailer.layout, expected: LAYOUT });
        }
        let payload = take_last(trailer.payload_bytes).ok_or(MISFIT)?;
        let patches = take_last(trailer.patch_bytes).ok_or(MISFIT)?;
        let whole_pages = &segment[..segment.len() / PAGE * PAGE];
        let region = whole_pages.get(..trailer.region_bytes as usize).ok_or(MISFIT)?;
        if patches.len() % size_of::<Patch>() != 0
            || !region_address.is_multiple_of(PAGE as u64)
            || u32::try_from(region_address).is_err()
        {
            return Err(MISFIT);
        }
        Region::parse(region).ok_or(Error::Damaged("its stubs do not match their rows"))?;
        let patches = bytemuck::pod_collect_to_vec(patches);
        Ok(Self { region_address, region, patches, is_applied, payload })
    }

    /// The region for a file loaded with `bias`, with `first_id` added to the id of each probe that
    /// is switched on. Ids stop at [`MAX_PAYLOAD`].
    pub fn renumbered(&self, bias: u64, first_id: u32) -> Linked {
        let mut bytes = self.region.to_vec();
        if let Some(region) = Region::parse(self.region) {
            bytes[offset_of!(RegionHeader, bias)..][..8].copy_from_slice(&bias.to_le_bytes());
            for row in region.rows().filter(|&row| region.has_live_probe(row)) {
                let field = &mut bytes[row.offset() as usize + PROBE_TAG..][..4];
                let tag = Tag(pod_read_unaligned(field));
                let id = tag.payload().saturating_add(first_id).min(MAX_PAYLOAD);
                field.copy_from_slice(&(tag.0 & !MAX_PAYLOAD | id).to_le_bytes());
            }
        }
        let (out_of_reach, sites_out_of_reach) = Default::default();
        Linked { region: bytes, patches: self.patches.clone(), out_of_reach, sites_out_of_reach }
    }
}

/// Whether the patches are in order and without overlap, each within one of the segments.
fn lie_in(patches: &[Patch], segments: &[&elf::ProgramHeader64<LE>]) -> bool {
    let mut segments = segments.iter().peekable();
    let mut free = 0;
    patches.iter().all(|patch| {
        let start = u64::from(patch.address);
        let is_in_order = start >= std::mem::replace(&mut free, start + u64::from(patch.len));
        let is_past = |segment: &&&elf::ProgramHeader64<LE>| {
            free > segment.p_vaddr(LE).saturating_add(segment.p_filesz(LE))
        };
        while segments.next_if(is_past).is_some() {}
        is_in_order
            && (1..=patch.after.len()).contains(&patch.len.into())
            && segments.peek().is_some_and(|segment| start >= segment.p_vaddr(LE))
    })
}
