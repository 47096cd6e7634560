//! Finds the debug information of an image.

use std::sync::Arc;

use rocsys_patch::{DebugInfo, load_dwarf};

use crate::Image;
use crate::elf::split_dwarf::SplitUnits;
use crate::elf::{Elf, debug_files};

/// From the file itself or its debug file, and from those to which that refers.
pub fn read(image: &Image) -> Option<DebugInfo> {
    let (elf, path) = match image.elf.section(".debug_info") {
        Some(_) => (&image.elf, image.path.as_deref()),
        None => image.debug_file().map(|file| (&file.elf, Some(&*file.path)))?,
    };
    let load = |elf: &Elf| load_dwarf(|id| elf.named_section_data(id.name()).map(Arc::from));
    let mut dwarf = load(elf);
    if let Some(shared) = debug_files::supplementary(elf, path, &image.debug_directory) {
        dwarf.set_sup(load(&shared));
    }
    let split_units = SplitUnits::beside(image.path.as_deref().into_iter().chain(path));
    DebugInfo::new(dwarf, move |wanted| split_units.load(&wanted))
}
