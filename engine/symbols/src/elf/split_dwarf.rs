//! Finds the units that `-gsplit-dwarf` has left in `.dwo` files, or `dwp` has put into a package.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, LittleEndian, SectionId};
use rocsys_patch::{DwarfSlice, load_dwarf};

use super::Elf;
use super::debug_files::{directory_of, open};

/// The split units of one executable or library.
pub struct SplitUnits {
    /// That file, and its debug file.
    paths: Vec<PathBuf>,
    package: OnceCell<Option<DwarfPackage<DwarfSlice>>>,
}

fn section(elf: &Elf, id: SectionId) -> Option<Arc<[u8]>> {
    elf.named_section_data(id.dwo_name()?).map(Arc::from)
}

fn read_package(binary: &Path) -> Option<DwarfPackage<DwarfSlice>> {
    let mut path = binary.canonicalize().unwrap_or_else(|_| binary.into()).into_os_string();
    path.push(".dwp");
    let elf = open(path.into())?.elf;
    let slice = |bytes: Option<Arc<[u8]>>| DwarfSlice::new(bytes.unwrap_or_default(), LittleEndian);
    DwarfPackage::load(|id| Ok::<_, gimli::Error>(slice(section(&elf, id))), slice(None)).ok()
}

/// The file's DWARF, unless it was compiled again after the program was linked.
fn read_object(path: PathBuf, wanted: &SplitDwarfLoad<DwarfSlice>) -> Option<Dwarf<DwarfSlice>> {
    let elf = open(path)?.elf;
    let mut dwarf = load_dwarf(|id| section(&elf, id));
    dwarf.make_dwo(&wanted.parent);
    let mut headers = dwarf.units();
    let mut units = std::iter::from_fn(|| dwarf.unit(headers.next().ok()??).ok());
    units.any(|unit| unit.dwo_id == Some(wanted.dwo_id)).then_some(dwarf)
}

impl SplitUnits {
    pub fn beside<'a>(paths: impl Iterator<Item = &'a Path>) -> Self {
        Self { paths: paths.map(Path::to_owned).collect(), package: OnceCell::new() }
    }

    /// From a package, from where the compiler wrote it, or from beside a program that was moved.
    pub fn load(&self, wanted: &SplitDwarfLoad<DwarfSlice>) -> Option<Dwarf<DwarfSlice>> {
        let package =
            self.package.get_or_init(|| self.paths.iter().find_map(|it| read_package(it)));
        let packed =
            package.as_ref().and_then(|it| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        packed.or_else(|| {
            let path = |bytes: &DwarfSlice| PathBuf::from(OsStr::from_bytes(bytes));
            let name = path(wanted.path.as_ref()?);
            let recorded = wanted.comp_dir.as_ref().map(path).unwrap_or_default().join(&name);
            let last = Path::new(name.file_name()?);
            let directories = self.paths.iter().filter_map(|it| directory_of(it));
            let moved = directories.flat_map(|it| [it.join(&name), it.join(last)]);
            [recorded].into_iter().chain(moved).find_map(|path| read_object(path, wanted))
        })
    }
}
