//! Finds the files that hold the debug information of another, where GDB would look.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lzma_rust2::XzReader;

use super::{Contents, Elf, open_regular, string_at};

/// Where distributions install debug files.
pub const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

pub struct DebugFile {
    pub elf: Elf,
    pub path: PathBuf,
}

pub fn open(path: PathBuf) -> Option<DebugFile> {
    Some(DebugFile { elf: Elf::parse(Contents::of(open_regular(&path)?).ok()?).ok()?, path })
}

fn by_build_id(id: &[u8], root: &Path) -> Option<DebugFile> {
    let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (directory, name) = digits.split_at_checked(2)?;
    open(root.join(format!(".build-id/{directory}/{name}.debug")))
        .filter(|file| file.elf.build_id.as_deref() == Some(id))
}

/// The directory in which a file really lies, if it still exists.
pub fn directory_of(path: &Path) -> Option<PathBuf> {
    Some(path.canonicalize().as_deref().unwrap_or(path).parent()?.to_owned())
}

fn by_link(elf: &Elf, path: &Path, root: &Path) -> Option<DebugFile> {
    let link = elf.named_section_data(".gnu_debuglink")?;
    let name = Path::new(OsStr::from_bytes(string_at(&link, 0))).file_name()?;
    let crc = u32::from_le_bytes(*link.last_chunk()?);
    let beside = directory_of(path)?;
    let mirrored = root.join(beside.strip_prefix("/").unwrap_or(&beside));
    let matches = |file: &DebugFile| match (&elf.build_id, &file.elf.build_id) {
        // The link may have the name of the stripped file, which has the same id.
        (Some(wanted), Some(found)) => {
            wanted == found
                && [".symtab", ".debug_info"].iter().any(|s| file.elf.section(s).is_some())
        }
        _ => file.elf.contents.crc32() == Some(crc),
    };
    let directories = [beside.join(".debug"), beside, mirrored, root.to_owned()];
    directories.iter().filter_map(|directory| open(directory.join(name))).find(matches)
}

/// The file with the symbols and DWARF that were stripped from `elf`.
pub fn separate(elf: &Elf, path: Option<&Path>, root: &Path) -> Option<DebugFile> {
    (elf.build_id.as_deref().and_then(|id| by_build_id(id, root)))
        .or_else(|| by_link(elf, path?, root))
}

/// MiniDebugInfo: the function symbols that Fedora and RHEL keep in a stripped file, compressed.
pub fn embedded(elf: &Elf) -> Option<Elf> {
    const MAX_BYTES: u32 = 256 << 20;
    let compressed = elf.named_section_data(".gnu_debugdata")?;
    let mut bytes = Vec::new();
    let reader = XzReader::new_mem_limit(&compressed[..], false, MAX_BYTES >> 10);
    reader.take(MAX_BYTES.into()).read_to_end(&mut bytes).ok()?;
    Elf::parse(Contents::Memory(Arc::new(bytes))).ok()
}

/// The file into which `dwz` moved the DWARF that `elf` shares with others.
pub fn supplementary(elf: &Elf, path: Option<&Path>, root: &Path) -> Option<Elf> {
    let link = elf.named_section_data(".gnu_debugaltlink")?;
    let name = string_at(&link, 0);
    let id = link.get(name.len() + 1..)?;
    let name = Path::new(OsStr::from_bytes(name));
    let candidates = [
        Some(path.and_then(directory_of).unwrap_or_default().join(name)),
        name.strip_prefix(SYSTEM_DIRECTORY).ok().map(|rest| root.join(rest)),
    ];
    let mut named = candidates.into_iter().flatten().filter_map(open);
    let file = named.find(|file| file.elf.build_id.as_deref() == Some(id));
    Some(file.or_else(|| by_build_id(id, root))?.elf)
}
