//! Keeps plans between launches.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, BufWriter};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, time};

use nix::unistd::Uid;
use object::read::elf::ElfFile64;
use object::{Endianness, Object};
use rocsys_config::Settings;
use rocsys_patch::{Options, Plan, PlanCache};

use crate::sys;

/// A smaller file is planned in about the time that its plan takes to load.
const MIN_FILE_BYTES: u64 = 32 << 10;
/// Past this size, the oldest plans are removed.
const MAX_CACHE_BYTES: u64 = 1 << 30;

/// Tells a file from any other that had its path or its build id. Tools that edit a file keep the
/// build id, and often the time of modification too, but none can keep the time of the last change.
fn fingerprint(metadata: &Metadata) -> String {
    let (inode, size) = (metadata.ino(), metadata.len());
    format!("{inode:x}.{size:x}.{:x}.{:x}", metadata.ctime(), metadata.ctime_nsec())
}

/// Plans are valid only for the build of rocsys that made them.
static PLANNER: LazyLock<Option<u32>> = LazyLock::new(|| {
    let metadata = fs::metadata("/proc/self/exe").ok()?;
    Some(crc32fast::hash(fingerprint(&metadata).as_bytes()))
});

/// The place of one file's plan, if it has one.
pub struct CacheEntry {
    place: Option<(PathBuf, String)>,
    /// Whether a file was there. If the plan is new all the same, that file is of no use.
    was_found: AtomicBool,
}

/// A plan is code that will run in the program, so nobody else may have written it.
pub fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == Uid::effective().as_raw() && metadata.mode() & 0o022 == 0
}

pub fn cache_directory() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(caches.join("rocsys"))
}

impl CacheEntry {
    pub fn new(file: &File, options: Options, settings: &Settings) -> Self {
        let variant = options.variant();
        let place = || {
            let metadata =
                file.metadata().ok().filter(|metadata| metadata.len() >= MIN_FILE_BYTES)?;
            Some((
                cache_directory()?.join("plans"),
                format!("{}-{:08x}-{variant}", fingerprint(&metadata), (*PLANNER)?),
            ))
        };
        Self { place: settings.selection.plan_cache.then(place).flatten(), was_found: false.into() }
    }

    /// What names the plan and its cache, if it belongs there and is not there.
    pub fn missing(&self, file: &File) -> Option<String> {
        let ((directory, name), bytes) = (self.place.as_ref()?, sys::map_file(file).ok()?);
        let elf = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
        let cache = crc32fast::hash(directory.as_os_str().as_encoded_bytes());
        let path = self.path(elf.build_id().ok().flatten().unwrap_or_default())?;
        (!path.exists()).then(|| format!("{cache:08x}-{name}"))
    }

    fn path(&self, build_id: &[u8]) -> Option<PathBuf> {
        let (directory, suffix) = self.place.as_ref()?;
        let build_id: String = build_id.iter().take(32).map(|byte| format!("{byte:02x}")).collect();
        Some(directory.join(format!("{suffix}-{build_id}")))
    }

    pub fn store(&self, build_id: &[u8], plan: &Plan) -> io::Result<()> {
        let (Some(path), Some((directory, _))) = (self.path(build_id), &self.place) else {
            return Ok(());
        };
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        trim(directory)?;
        let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(directory)?);
        plan.write_to(&mut file)?;
        if self.was_found.load(Relaxed) {
            let _ = fs::remove_file(&path);
        }
        // Another host may have stored it meanwhile and mapped it. On NFS, replacing it would end that one.
        file.into_inner()?.persist_noclobber(path)?;
        Ok(())
    }
}

impl PlanCache for CacheEntry {
    fn load(&self, build_id: &[u8]) -> Option<Plan> {
        let path = self.path(build_id)?;
        let file = File::open(&path)
            .inspect_err(|error| log::debug!("no plan at {}: {error}", path.display()))
            .ok()?;
        log::debug!("found the plan {}", path.display());
        self.was_found.store(true, Relaxed);
        file.metadata().ok().filter(is_private)?;
        Plan::from_bytes(&sys::map_file(&file).ok()?)
    }
}

fn trim(directory: &Path) -> io::Result<()> {
    let mut plans: Vec<(time::SystemTime, u64, PathBuf)> = fs::read_dir(directory)?
        .filter_map(|entry| {
            let (path, metadata) =
                entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).ok()?;
            Some((metadata.modified().ok()?, metadata.len(), path))
        })
        .collect();
    plans.sort_unstable();
    let mut total = 0;
    for (_, size, path) in plans.iter().rev() {
        total += size;
        if total > MAX_CACHE_BYTES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
