//! Copies `.eh_frame` to another address. gimli does not tell where a pointer is stored, and writing
//! the entries anew would risk what it does not understand, so this finds the pointers itself.

use gimli::constants::{self as dw, DwEhPe};
use gimli::{EndianSlice, LittleEndian, Reader};
use rustc_hash::FxHashMap;

use crate::rewrite::Error;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// How the entries that share a CIE store their pointers.
#[derive(Clone, Copy)]
struct Encodings {
    code: DwEhPe,
    exception_table: DwEhPe,
}

struct Mover<'a> {
    original: Slice<'a>,
    copy: Vec<u8>,
    distance: u64,
    has_fixed_addresses: bool,
    /// By the offset of the CIE.
    encodings: FxHashMap<usize, Encodings>,
}

/// The entries as they must be `distance` further on, without the final terminator.
pub fn moved(original: &[u8], distance: u64, has_fixed_addresses: bool) -> Result<Vec<u8>, Error> {
    let mut mover = Mover {
        original: Slice::new(original, LittleEndian),
        copy: original.to_vec(),
        distance,
        has_fixed_addresses,
        encodings: FxHashMap::default(),
    };
    let end =
        mover.entries().ok_or(Error::Unsupported("its unwind tables have an unusual form"))?;
    mover.copy.truncate(end);
    Ok(mover.copy)
}

fn width(encoding: DwEhPe) -> Option<usize> {
    match encoding.format() {
        dw::DW_EH_PE_sdata4 | dw::DW_EH_PE_udata4 => Some(4),
        dw::DW_EH_PE_absptr | dw::DW_EH_PE_sdata8 | dw::DW_EH_PE_udata8 => Some(8),
        _ => None,
    }
}

impl<'a> Mover<'a> {
    /// Returns where the last entry ends.
    fn entries(&mut self) -> Option<usize> {
        let (mut rest, mut end) = (self.original, 0);
        while rest.len() >= 4 {
            let start = rest.offset_from(self.original);
            let length = rest.read_u32().ok()?;
            if length == 0 {
                continue;
            }
            let mut entry = rest.split(length as usize).ok()?;
            match entry.read_u32().ok()? {
                0 => {
                    let encodings = self.cie(entry)?;
                    self.encodings.insert(start, encodings);
                }
                back => {
                    let cie = (start + 4).checked_sub(back as usize)?;
                    self.fde(entry, *self.encodings.get(&cie)?)?;
                }
            }
            end = rest.offset_from(self.original);
        }
        Some(end)
    }

    fn cie(&mut self, mut entry: Slice<'a>) -> Option<Encodings> {
        let mut encodings =
            Encodings { code: dw::DW_EH_PE_absptr, exception_table: dw::DW_EH_PE_omit };
        let _version = entry.read_u8().ok()?;
        let letters = match entry.read_null_terminated_slice().ok()?.slice() {
            [] => return Some(encodings),
            letters => letters.strip_prefix(b"z")?,
        };
        // The two alignments, the register of the return address, and the length of what follows.
        (0..4).try_for_each(|_| entry.skip_leb128()).ok()?;
        for letter in letters.iter().filter(|&&letter| letter != b'S') {
            let encoding = DwEhPe(entry.read_u8().ok()?);
            match letter {
                b'R' => encodings.code = encoding,
                b'L' => encodings.exception_table = encoding,
                b'P' => self.pointer(&mut entry, encoding)?,
                _ => return None,
            }
        }
        Some(encodings)
    }

    fn fde(&mut self, mut entry: Slice<'a>, encodings: Encodings) -> Option<()> {
        self.pointer(&mut entry, encodings.code)?;
        if !encodings.exception_table.is_absent() {
            entry.skip(width(encodings.code)?).ok()?;
            entry.skip_leb128().ok()?;
            self.pointer(&mut entry, encodings.exception_table)?;
        }
        Some(())
    }

    fn pointer(&mut self, input: &mut Slice<'a>, encoding: DwEhPe) -> Option<()> {
        let (offset, width) = (input.offset_from(self.original), width(encoding)?);
        let value = input.read_uint(width).ok()?;
        match encoding.application() {
            // Null is stored as 0 in every encoding.
            _ if value == 0 => {}
            dw::DW_EH_PE_pcrel => {
                let moved = value.wrapping_sub(self.distance).to_le_bytes();
                self.copy[offset..][..width].copy_from_slice(&moved[..width]);
            }
            // Elsewhere the loader relocates such a pointer, and would miss the copy.
            dw::DW_EH_PE_absptr if self.has_fixed_addresses => {}
            _ => return None,
        }
        Some(())
    }
}
