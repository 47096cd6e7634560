//! Names the regions of runtimes after the code that began them, and kernels after their symbols.

use std::fmt::Write;
use std::fs::File;
use std::path::PathBuf;

use rocsys_abi::runtimes::Derived;
use rocsys_patch::{full_name, plain_name};
use rocsys_symbols::Image;
use rustc_hash::FxHashMap;

use crate::LoadedModule;
use crate::instrument::Installer;

#[derive(Default)]
pub struct Places {
    /// The files that have been opened so far.
    files: FxHashMap<PathBuf, Option<Image>>,
    /// The signature of the first kernel of each name.
    kernels: FxHashMap<String, String>,
}

fn open(module: &LoadedModule) -> Option<Image> {
    // The first leads through the process, which may have ended.
    let file = File::open(&module.source).or_else(|_| File::open(&module.path));
    Image::open(file.ok()?, &module.path).ok()
}

fn describe(image: &Image, address: u64, is_short: bool) -> String {
    let function = image.function(address);
    let label = if is_short { function.name } else { function.label };
    let line = image.source(address).into_iter().find_map(|frame| frame.file.zip(frame.line));
    match line.filter(|&(_, line)| line > 0) {
        Some((file, line)) => {
            format!("{label} at {}:{line}", file.rsplit('/').next().unwrap_or_default())
        }
        None if address == function.start => label,
        None => format!("{label}+{:#x}", address.wrapping_sub(function.start)),
    }
}

impl Places {
    /// The label of a GPU's kernel. No table lists a kernel's overloads, so the first keeps its name.
    pub fn of_kernel(&mut self, symbol: &[u8], installer: &Installer) -> String {
        // AMD's names are those of the kernels' descriptors.
        let symbol = symbol.strip_suffix(b".kd").unwrap_or(symbol);
        let (name, signature) = (plain_name(symbol), full_name(symbol));
        let is_first =
            *self.kernels.entry(name.clone()).or_insert_with(|| signature.clone()) == signature;
        if is_first || installer.instrumentation.merges_namesakes() { name } else { signature }
    }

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
        let file = self.files.entry(module.path.clone()).or_insert_with(|| open(&module));
        let is_short = installer.instrumentation.merges_namesakes();
        file.as_ref()
            .filter(|file| file.has_code_at(address))
            .map(|file| describe(file, address, is_short))
    }
}
