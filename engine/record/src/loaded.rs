//! A file in a process, and the way to it from this one.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rocsys_abi::handshake::is_inherited;
use rocsys_abi::ring::LibraryName;

use crate::procfs;

/// A file in a process.
#[derive(Clone, Debug)]
pub struct LoadedModule {
    /// Where the loader found it.
    pub path: PathBuf,
    /// What to open. It may lead to a file that has been replaced at `path`.
    pub(crate) source: PathBuf,
    pub(crate) bias: u64,
    /// The address of its dynamic section, as the loader saw it.
    pub(crate) dynamic: Option<u64>,
    /// Why it cannot be patched in this process.
    pub(crate) obstacle: Option<&'static str>,
}

/// Tells a file from all others, and from what it was before a change.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    pub bytes: u64,
    inode: (u64, u64),
    changed: (i64, i64),
}

/// The way from here to what the process `pid` means by `path`.
pub fn as_seen_by(pid: u32, path: &Path) -> PathBuf {
    let process = PathBuf::from(format!("/proc/{pid}"));
    match (path.strip_prefix("/proc/self"), path.strip_prefix("/dev/fd")) {
        (Ok(rest), _) => process.join(rest),
        (_, Ok(number)) => process.join("fd").join(number),
        _ if path.is_absolute() => path.to_owned(),
        _ => {
            fs::read_link(process.join("cwd")).unwrap_or_default().join(path).components().collect()
        }
    }
}

/// Whether the loader's name is that of a part of the program, and not of rocsys or the kernel.
pub fn is_in_image(name: &Path) -> bool {
    let bytes = name.as_os_str().as_bytes();
    let is_ours = is_inherited(bytes)
        || bytes.starts_with(LibraryName::GONE.as_bytes())
        || name.starts_with("/proc")
            && crate::preloads::own_descriptors().is_ok_and(|own| name.starts_with(own));
    !is_ours && name != Path::new("linux-vdso.so.1") && !is_timer(name)
}

impl LoadedModule {
    /// A file that is only examined.
    pub fn unloaded(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            source: path.to_owned(),
            bias: 0,
            dynamic: None,
            obstacle: None,
        }
    }

    /// `name` is the loader's, which is empty for the executable.
    pub(crate) fn in_process(pid: u32, name: &Path, bias: u64, dynamic: u64) -> Self {
        let is_executable = name.as_os_str().is_empty();
        let source =
            as_seen_by(pid, if is_executable { Path::new("/proc/self/exe") } else { name });
        let path = is_executable
            .then(|| fs::read_link(&source).ok())
            .flatten()
            .unwrap_or_else(|| source.clone());
        Self { path, source, bias, dynamic: Some(dynamic), obstacle: None }
    }

    /// For a program that is about to start. Before glibc 2.34, the constructors of its libraries
    /// run before the guest's.
    pub(crate) fn spare_running_libraries(modules: &mut [Self], pid: u32) {
        if procfs::threads(pid).len() > 1 {
            let reason = "threads were already running when rocsys was loaded";
            modules.iter_mut().skip(1).for_each(|library| library.obstacle = Some(reason));
        }
    }

    pub(super) fn identity(&self) -> Identity {
        let missing = Identity { inode: (0, self.bias), ..Identity::default() };
        self.source.metadata().map_or(missing, |it| Identity {
            bytes: it.len(),
            inode: (it.dev(), it.ino()),
            changed: (it.mtime(), it.mtime_nsec()),
        })
    }
}

pub const TIMER_STEM: &str = "librocsys-timer";

pub fn is_timer(path: &Path) -> bool {
    let path = fs::read_link(path).unwrap_or_else(|_| path.into());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.trim_start_matches("memfd:").starts_with(TIMER_STEM)
}
