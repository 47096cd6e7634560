//! The code that a process runs from one `exec` to the next. Its forked children share it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use rocsys_abi::patch::Patch;
use rocsys_patch::Linked;
use rocsys_patch::counting::{Anchors, Area};

use super::Library;
use crate::loaded::LoadedModule;
use crate::lock;

/// How a program was started.
#[derive(Clone, Default)]
pub struct Launched {
    pub pid: u32,
    pub parent_pid: u32,
    pub command: Vec<String>,
    pub name: String,
}

impl Launched {
    /// It is named after `file`, or else after the command's first word. Secrets are masked.
    pub fn new(pid: u32, parent_pid: u32, command: Vec<String>, file: Option<&Path>) -> Self {
        let command = crate::secrets::masked_command(&command);
        let name = file.or(command.first().map(Path::new)).and_then(Path::file_name);
        let name = name.unwrap_or_default().to_string_lossy().into_owned();
        Self { pid, parent_pid, command, name }
    }
}

/// The stubs of a library at one address.
#[derive(Clone, Copy)]
pub struct Placement {
    pub library: &'static Library,
    /// The process that loaded it.
    pub pid: u32,
    pub bias: u64,
    /// Where the stubs are.
    pub address: u64,
    /// The address, size and serial number of its room for counters.
    pub area: Option<(u64, usize, u64)>,
    /// Whether the library stays for as long as the image does.
    pub is_lasting: bool,
    /// How far from the thread pointer the address of a thread's counters of basic blocks is.
    pub counters_offset: i32,
}

impl Placement {
    pub fn link(&self) -> Option<Linked> {
        self.library.link(self.address, self.bias, self.counters_offset)
    }

    pub fn blank_area(&self) -> Option<Area> {
        self.area.map(|(address, size, serial)| Area::new(address, size, self.bias, serial))
    }
}

pub struct Image {
    pub number: u32,
    pub launched: Launched,
    /// Whether calls were open already when the guest came.
    pub was_running: bool,
    pub anchors: Anchors,
    /// What the guest has changed in the loader and the C library, each patch with its bias.
    pub hooks: OnceLock<Vec<(u64, Patch)>>,
    pub(super) placements: Mutex<Vec<Placement>>,
    /// Every file that it has loaded, by its bias.
    pub(super) modules: Mutex<BTreeMap<u64, LoadedModule>>,
}

impl Image {
    /// In an order to which later ones are only added.
    pub fn placements(&self) -> Vec<Placement> {
        lock(&self.placements).clone()
    }

    pub fn add_modules(&self, modules: &[LoadedModule]) {
        lock(&self.modules).extend(modules.iter().map(|module| (module.bias, module.clone())));
    }

    /// The file in which an address lies, if it lies in any.
    pub fn module_below(&self, address: u64) -> Option<LoadedModule> {
        lock(&self.modules).range(..=address).next_back().map(|(_, module)| module.clone())
    }

    pub fn has_probes(&self) -> bool {
        !lock(&self.placements).is_empty()
    }
}
