//! Writes a copy of a file that has its stubs and a list of its patches in it.
//!
//! The guest applies the patches. Without it, no handler of a fault could be shown the original
//! address of a moved instruction, so a copy that runs alone runs the original code. The copy has one more segment, above all others:
//!
//! ```text
//! .rocsys.text     the region's header and stubs   \  whole pages, which the guest
//! .rocsys.rows     its rows, and padding           /  may overwrite
//! .interp, ...     what gave way to the new program header
//! .eh_frame        the original's entries, then those of the stubs
//! .eh_frame_hdr    their index
//! .rocsys.data     the patches, the payload, and a trailer that finds them
//! ```
//!
//! `strip` keeps only what sections describe, so every part is one. The build id stays: it finds
//! the original's debug information, which is right for the copy too.

mod displaced;
mod edits;
mod embedded;
mod error;
mod program_headers;
mod region;
mod sections;
mod segment;
mod unwind;

use std::io::{BufWriter, Write};

use object::{LittleEndian as LE, Object, elf, pod};

use self::displaced::Displaced;
use self::edits::Edits;
pub use self::embedded::Embedded;
pub use self::error::Error;
use self::program_headers::ProgramHeaders;
use self::region::Region;
use self::sections::Sections;
use self::segment::Segment;
use crate::elf::STUB_SECTION;
use crate::{Binary, Linked, Linker};

/// `ret 136`: a routine that only undoes what a probe did to the stack.
const IDLE_ROUTINE: [u8; 3] = [0xc2, 0x88, 0x00];

/// What became of the wanted functions.
#[derive(Clone, Debug)]
pub struct Rewritten {
    /// Those that were left as they are, because their stubs cannot reach their code or data.
    pub out_of_reach: Vec<usize>,
}

/// Writes a copy of `binary` that runs on its own as the original does.
///
/// `ids` is as for [`Linker::new`]. [`Embedded::find`] gives `payload` back. `output` needs no
/// buffer, and nothing is written to it unless the file can be rewritten.
pub fn rewrite(
    binary: &Binary,
    ids: &[Option<u32>],
    payload: &[u8],
    output: &mut impl Write,
) -> Result<Rewritten, Error> {
    let elf = binary.elf().ok_or(Error::Malformed("it changed while it was read"))?;
    if elf.file.section_by_name(STUB_SECTION).is_some()
        || !matches!(Embedded::find(elf.file.data()), Ok(None))
    {
        return Err(Error::AlreadyRewritten);
    }
    let (mut headers, mut sections) = (ProgramHeaders::read(&elf), Sections::read(&elf)?);
    let displaced = Displaced::find(&elf);
    if displaced.is_none() {
        headers.drop_one()?;
    }
    let kept = sections.bytes_to_keep();
    let mut segment = Segment::above(&elf, kept.len())?;

    let Linked { region: mut stubs, patches, out_of_reach, .. } =
        Linker::new(binary.plan(), ids).link(segment.end(), 0);
    stubs[..IDLE_ROUTINE.len()].copy_from_slice(&IDLE_ROUTINE);
    let region = Region::parse(&stubs).ok_or(Error::Malformed("its stubs do not fit together"))?;
    let (code, rows) = segment.append_region(&region);
    sections.add_stubs(code);
    sections.add_data(".rocsys.rows", rows);

    let mut edits = Edits::default();
    if let Some(displaced) = displaced {
        displaced.move_to(&mut segment, &mut headers, &mut sections, &mut edits)?;
    }
    unwind::append(&elf, &region, code.address, &mut segment, &mut headers, &mut sections)?;
    let data = embedded::encode(stubs.len(), &patches, payload);
    sections.add_data(".rocsys.data", segment.append(1, &data));
    headers.add(segment.header()?);

    let mut file_header = *elf.file.elf_header();
    let tables = sections.encode(segment.end_offset(), &mut file_header);
    file_header.e_phnum.set(LE, headers.list.len() as u16);
    edits.add(0, pod::bytes_of::<elf::FileHeader64<LE>>(&file_header));
    edits.add(file_header.e_phoff.get(LE), pod::bytes_of_slice(&headers.list));

    let mut output = BufWriter::with_capacity(256 << 10, output);
    edits.write(kept, &mut output)?;
    segment.write(&mut output)?;
    output.write_all(&tables)?;
    output.flush()?;
    Ok(Rewritten { out_of_reach })
}
