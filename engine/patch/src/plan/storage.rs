//! A plan as bytes, for the cache. Only the build that wrote them reads them.
//!
//! ```text
//! for each list: its length in bytes (u64), then its items        then: CRC-32 of all before
//! ```

use std::io::{self, Write};

use bytemuck::{Pod, cast_slice};

use super::Plan;

fn take<T: Pod>(bytes: &mut &[u8]) -> Option<Vec<T>> {
    let length = u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?);
    let items = bytes.split_off(..usize::try_from(length).ok()?)?;
    let mut list = vec![T::zeroed(); items.len() / size_of::<T>()];
    let room = bytemuck::cast_slice_mut::<T, u8>(&mut list);
    (room.len() == items.len()).then(|| room.copy_from_slice(items))?;
    Some(list)
}

impl Plan {
    /// Writes the plan for [`Plan::from_bytes`].
    pub fn write_to(&self, output: &mut impl Write) -> io::Result<()> {
        let Self {
            functions,
            extents,
            sites,
            spans,
            arcs,
            units,
            code,
            rows,
            fixups,
            fields,
            patches,
        } = self;
        let lists: [&[u8]; 11] = [
            cast_slice(functions),
            cast_slice(extents),
            cast_slice(sites),
            cast_slice(spans),
            cast_slice(arcs),
            cast_slice(units),
            code,
            cast_slice(rows),
            cast_slice(fixups),
            cast_slice(fields),
            cast_slice(patches),
        ];
        let mut checksum = crc32fast::Hasher::new();
        for list in lists {
            for bytes in [&(list.len() as u64).to_le_bytes(), list] {
                checksum.update(bytes);
                output.write_all(bytes)?;
            }
        }
        output.write_all(&checksum.finalize().to_le_bytes())
    }

    /// `None` if the bytes are cut or damaged.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (mut bytes, &checksum) = bytes.split_last_chunk()?;
        if crc32fast::hash(bytes) != u32::from_le_bytes(checksum) {
            return None;
        }
        let bytes = &mut bytes;
        Some(Self {
            functions: take(bytes)?,
            extents: take(bytes)?,
            sites: take(bytes)?,
            spans: take(bytes)?,
            arcs: take(bytes)?,
            units: take(bytes)?,
            code: take(bytes)?,
            rows: take(bytes)?,
            fixups: take(bytes)?,
            fields: take(bytes)?,
            patches: take(bytes)?,
        })
    }
}
