//! Finds the parts of the program's C library that a borrowed thread calls, or must not be in.

use crate::loader_locks::LoaderLocks;
use crate::maps::Maps;
use crate::memory::Memory;
use crate::symbols::Dynamic;
use crate::x86_64::trampoline::{self, Functions};
use crate::{Error, Module};

/// `__RTLD_DLOPEN`, which `dlopen` adds by itself and `__libc_dlopen_mode` does not.
const BY_DLOPEN: u64 = 0x8000_0000;
/// How the names of the files start whose code may hold a lock that `dlopen` takes.
const LOCKING_FILES: [&str; 6] =
    ["libc.so", "libc-2.", "ld-linux", "ld-2.", "libpthread", "libdl."];

pub struct Runtime {
    pub functions: Functions,
    pub mmap: u64,
    /// An address in each module that may hold such a lock: the above, and any allocator.
    pub locking: Vec<u64>,
    /// Whether `malloc` is not the C library's.
    pub has_own_allocator: bool,
    pub loader_locks: LoaderLocks,
}

fn is_named(module: &Module, starts: &[&str]) -> bool {
    let name = module.name.file_name().unwrap_or_default().to_string_lossy();
    starts.iter().any(|start| name.starts_with(start))
}

impl Runtime {
    pub fn find(memory: &Memory, modules: &[Module]) -> Result<Self, Error> {
        let (mut own, mut locking) = (Vec::new(), Vec::new());
        // The loader binds `malloc` to the first that it finds.
        let mut has_allocator = false;
        for module in modules {
            if is_named(module, &LOCKING_FILES) {
                own.push(Dynamic::read(memory, module)?);
                locking.push(module.bias.wrapping_add(module.dynamic));
                has_allocator |= own.last().is_some_and(|it| it.function("malloc").is_some());
            } else if !has_allocator {
                // One that hooks `malloc` passes calls on to the next, so the search goes on.
                locking.extend(
                    Dynamic::read(memory, module).ok().and_then(|it| it.function("malloc")),
                );
            }
        }
        let find = |name| own.iter().find_map(|dynamic| dynamic.function(name));
        let need = |name| find(name).ok_or_else(|| memory.explain(Error::NotGlibc(memory.id())));
        let (errno_location, mode) = (need("__errno_location")?, libc::RTLD_NOW as u64);
        let functions = match find("dlopen") {
            Some(dlopen) => {
                let (dlsym, dlerror) = (need("dlsym")?, need("dlerror")?);
                Functions { errno_location, dlopen, mode, dlsym, dlerror }
            }
            // Before glibc 2.34, in a program without libdl.
            None => {
                let (dlopen, dlsym) = (need("__libc_dlopen_mode")?, need("__libc_dlsym")?);
                Functions { errno_location, dlopen, mode: mode | BY_DLOPEN, dlsym, dlerror: 0 }
            }
        };
        let globals = own.iter().find_map(|dynamic| dynamic.extent("_rtld_global"));
        let loader_locks = LoaderLocks(globals.unwrap_or(0..0));
        let has_own_allocator = locking.len() > own.len();
        Ok(Self { functions, mmap: need("mmap")?, locking, has_own_allocator, loader_locks })
    }

    /// The code through which the C library returns from signal handlers.
    pub fn restorer(&self, memory: &Memory, maps: &Maps) -> Result<u64, Error> {
        let missing = || Error::NotGlibc(memory.id());
        let code = &maps.at(self.mmap).filter(|it| it.is_executable).ok_or_else(missing)?.range;
        let bytes: Vec<u8> = memory.values(code.start, (code.end - code.start) as usize)?;
        let mut places = bytes.windows(trampoline::RESTORER.len());
        let offset = places.position(|place| place == trampoline::RESTORER).ok_or_else(missing)?;
        Ok(code.start + offset as u64)
    }
}
