//! An executable or library, and the parts of it that have been read so far.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rocsys_patch::SharedBytes;

use crate::Error;
use crate::elf::debug_files::{self, DebugFile};
use crate::elf::{Contents, Elf};
use crate::name_tables::Names;
use crate::unwind_tables::Tables;

/// An executable or shared library. It keeps its file open, so it outlasts the file's removal.
pub struct Image {
    /// Tells images apart in a cache, where an address might be reused.
    pub(crate) id: u64,
    name: String,
    pub(crate) path: Option<PathBuf>,
    pub(crate) debug_directory: PathBuf,
    pub(crate) elf: Elf,
    debug_file: OnceLock<Option<DebugFile>>,
    pub(crate) tables: Tables,
    pub(crate) names: Names,
}

impl Image {
    /// Reads the headers of `file`. `path` gives the name, and where to look for debug files.
    pub fn open(file: File, path: &Path) -> Result<Self, Error> {
        Self::at(path, Contents::of(file)?)
    }

    /// As [`Image::open`], for a file whose contents are in memory already.
    pub fn with_contents(bytes: SharedBytes, path: &Path) -> Result<Self, Error> {
        Self::at(path, Contents::Memory(bytes))
    }

    fn at(path: &Path, contents: Contents) -> Result<Self, Error> {
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        Self::new(&name, Some(path), contents)
    }

    /// An image that has no file, such as the vDSO.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Self::new(name, None, Contents::Memory(Arc::new(bytes)))
    }

    fn new(name: &str, path: Option<&Path>, contents: Contents) -> Result<Self, Error> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let elf = Elf::parse(contents)?;
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            name: name.to_owned(),
            path: path.map(Path::to_owned),
            debug_directory: debug_files::SYSTEM_DIRECTORY.into(),
            debug_file: OnceLock::new(),
            tables: Tables::default(),
            names: Names::new(&elf),
            elf,
        })
    }

    /// Looks for debug files under `directory` instead of `/usr/lib/debug`.
    #[must_use]
    pub fn with_debug_directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { debug_directory: directory.into(), ..self }
    }

    /// The name of the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its GNU build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf.build_id.as_deref()
    }

    /// The address in the file of an executable mapping that starts at `file_offset`. The bias of
    /// the mapping is its run-time start less this address.
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.elf.address_of(file_offset)
    }

    /// Whether this address is in an executable segment.
    pub fn has_code_at(&self, address: u64) -> bool {
        self.elf.code_range(address).is_some()
    }

    pub(crate) fn debug_file(&self) -> Option<&DebugFile> {
        let find = || debug_files::separate(&self.elf, self.path.as_deref(), &self.debug_directory);
        self.debug_file.get_or_init(find).as_ref()
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Image").field("name", &self.name).finish_non_exhaustive()
    }
}
