//! Names the regions of runtimes after the code that began them.

use std::fmt::Write;
use std::fs::File;
use std::path::PathBuf;

use rocsys_format::runtimes::Derived;
use rocsys_symbols::Image;
use rustc_hash::FxHashMap;

use crate::LoadedModule;
use crate::instrument::Installer;

/// The files that have been opened so far.
#[derive(Default)]
pub struct Places(FxHashMap<PathBuf, Option<Image>>);

fn open(module: &LoadedModule) -> Option<Image> {
    // The first leads through the process, which may have ended.
    let file = File::open(&module.source).or_else(|_| File::open(&module.path));
    Image::open(file.ok()?, &module.path).ok()
}

fn describe(image: &Image, address: u64) -> String {
    let function = image.function(address);
    let line = image.source(address).into_iter().find_map(|frame| frame.file.zip(frame.line));
    match line.filter(|&(_, line)| line > 0) {
        Some((file, line)) => {
            format!("{} at {}:{line}", function.label, file.rsplit('/').next().unwrap_or_default())
        }
        None if address == function.start => function.label,
        None => format!("{}+{:#x}", function.label, address.wrapping_sub(function.start)),
    }
}

impl Places {
    /// Appends to the stem of a name what else `derived` says.
    pub fn complete(&mut self, label: &mut String, derived: &Derived, installer: &Installer) {
        if derived.parallelism > 0 {
            let _ = write!(label, " [parallelism={}]", derived.parallelism);
        }
        if let Some(place) = self.of(derived, installer) {
            let _ = write!(label, " [{place}]");
        }
    }

    /// The function and line at its address.
    pub fn of(&mut self, derived: &Derived, installer: &Installer) -> Option<String> {
        let image = installer.image(derived.image).filter(|_| derived.address != 0)?;
        let module = image.module_below(derived.address)?;
        let address = derived.address - module.bias;
        let file = self.0.entry(module.path.clone()).or_insert_with(|| open(&module));
        file.as_ref().filter(|file| file.has_code_at(address)).map(|file| describe(file, address))
    }
}
