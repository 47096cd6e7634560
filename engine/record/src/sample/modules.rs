//! The files whose code the sampled processes have mapped. Each is opened as soon as it is heard
//! of, since it may be gone by the time that a name is needed.

use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rocsys_abi::runtimes::{FORWARD_BYTES, FORWARD_SYMBOL};
use rocsys_symbols::Image;
use rustc_hash::FxHashMap;

use super::perf::Mapping;
use super::remote;
use crate::instrument::FileMapping;

const VDSO: &str = "[vdso]";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Program,
    /// The guest or the meter.
    Probes,
    Timer,
}

pub struct Module {
    pub number: u32,
    pub path: PathBuf,
    /// `None` if the file cannot be read.
    pub image: Option<Image>,
    pub owner: Owner,
    /// The address of the guest's routine that calls wrapped functions.
    forward: Option<u64>,
}

impl Module {
    pub fn forwards_at(&self, address: u64) -> bool {
        self.forward.is_some_and(|start| address.wrapping_sub(start) < FORWARD_BYTES as u64)
    }
}

/// What tells a file from any other that had its place.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    File {
        device: u64,
        inode: u64,
        length: u64,
        modified: (i64, i64),
    },
    Name(PathBuf),
    /// With its build id.
    Built(PathBuf, Vec<u8>),
}

pub struct Modules {
    known: FxHashMap<Identity, Arc<Module>>,
    /// Those that have not been passed on yet.
    pub fresh: Vec<Arc<Module>>,
    launch_seconds: i64,
}

fn descriptors(process: String) -> impl Iterator<Item = PathBuf> {
    let entries = [process].into_iter().flat_map(|process| fs::read_dir(process + "/fd"));
    entries.flatten().flatten().map(|entry| entry.path())
}

/// The kernel gives every process the same one.
fn own_vdso() -> Option<Image> {
    let pid = std::process::id();
    let mapping =
        super::mappings::mappings(pid).into_iter().find(|it| it.path == Path::new(VDSO))?;
    let mut bytes = vec![0; (mapping.end - mapping.start) as usize];
    remote::read_memory(pid, mapping.start, &mut bytes);
    Image::from_bytes(VDSO, bytes).ok()
}

impl Modules {
    pub fn new() -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            known: FxHashMap::default(),
            fresh: Vec::new(),
            launch_seconds: now.as_secs() as i64,
        }
    }

    /// A path that leads to the mapped file, even if that is in a container or has been deleted.
    fn locate(&self, pid: u32, mapping: &Mapping) -> Option<(PathBuf, Metadata)> {
        let process = format!("/proc/{pid}");
        let inside = mapping.path.strip_prefix("/").unwrap_or(&mapping.path);
        let named = [mapping.path.clone(), Path::new(&process).join("root").join(inside)];
        let linked = [
            format!("{process}/map_files/{:x}-{:x}", mapping.start, mapping.end),
            format!("{process}/exe"),
        ];
        let described = |path: PathBuf| {
            fs::metadata(&path).ok().filter(Metadata::is_file).map(|metadata| (path, metadata))
        };
        let is_same = |(_, metadata): &(_, Metadata)| metadata.ino() == mapping.inode;
        let is_deleted = mapping.path.as_os_str().as_bytes().ends_with(b" (deleted)");
        // The program may close its descriptor at any moment, and use the number again.
        let held = ["/proc/self".into(), process.clone()].into_iter().filter(|_| is_deleted);
        let all = (named.clone().into_iter().chain(linked.map(PathBuf::from)))
            .chain(held.flat_map(descriptors));
        // Some file systems number an inode differently in a mapping, so an old file will do.
        all.filter_map(described).find(is_same).or_else(|| {
            let mut found = named.into_iter().rev().filter_map(described);
            found.find(|(_, metadata)| metadata.ctime() <= self.launch_seconds)
        })
    }

    /// `None` for code that was made at run time.
    pub fn of(&mut self, pid: u32, mapping: &Mapping) -> Option<Arc<Module>> {
        let text = mapping.path.to_string_lossy();
        if text == VDSO {
            return Some(self.add(Identity::Name(VDSO.into()), VDSO.into(), own_vdso));
        }
        if mapping.inode == 0 || text.starts_with("//anon") || text.starts_with("/dev/zero") {
            return None;
        }
        let path = text.strip_suffix(" (deleted)").map_or(mapping.path.clone(), PathBuf::from);
        let Some((found, metadata)) = self.locate(pid, mapping) else {
            return Some(self.add(Identity::Name(path.clone()), path, || None));
        };
        let identity = Identity::File {
            device: metadata.dev(),
            inode: metadata.ino(),
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        };
        let module = self.add(identity, path.clone(), || match FileMapping::held(&metadata) {
            Some(mapping) => Image::with_contents(Arc::new(mapping), &path).ok(),
            None => {
                let is_same =
                    |file: &File| file.metadata().is_ok_and(|it| it.ino() == metadata.ino());
                Image::open(File::open(found).ok().filter(is_same)?, &path).ok()
            }
        });
        // Some compilers map their code twice, through an anonymous file.
        (module.image.is_some() || !text.starts_with("/memfd:")).then_some(module)
    }

    /// For a module of which the loader has told. A file with another build id has replaced it.
    pub fn of_path(&mut self, path: &Path, build_id: &[u8]) -> Arc<Module> {
        // Samples have the name that the kernel gives it.
        let shown = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        self.add(Identity::Built(shown.clone(), build_id.into()), shown.clone(), || {
            let image = Image::open(rocsys_symbols::open_regular(path)?, &shown).ok();
            image.filter(|it| it.build_id().unwrap_or_default() == build_id)
        })
    }

    fn add(
        &mut self,
        identity: Identity,
        path: PathBuf,
        open: impl FnOnce() -> Option<Image>,
    ) -> Arc<Module> {
        let number = self.known.len() as u32;
        let make = || {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let owner = match name.trim_start_matches("memfd:") {
                "rocsys-guest" | "rocsys-meter" | "rocsys-kokkos" | "rocsys-gpu"
                | "rocsys-python" | "_rocsys.abi3.so" => Owner::Probes,
                _ if crate::loaded::is_timer(&path) => Owner::Timer,
                _ => Owner::Program,
            };
            let image = open();
            let own = image.as_ref().filter(|_| owner == Owner::Probes);
            let forward = own.and_then(|image| image.symbol_address(FORWARD_SYMBOL));
            let module = Arc::new(Module { number, image, owner, path, forward });
            self.fresh.push(module.clone());
            module
        };
        self.known.entry(identity).or_insert_with(make).clone()
    }
}
