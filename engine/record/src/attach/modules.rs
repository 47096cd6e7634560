//! The files of a process that has been running, and may have outlived their names.

use std::fs::File;
use std::path::PathBuf;

use rocsys_abi::ring::{LibraryName, PAGE};
use rocsys_patch::rewrite::Embedded;
use rocsys_ptrace::Target;

use crate::loaded::is_in_image;
use crate::{Error, LoadedModule, procfs, sys};

const REWRITTEN: &str = "it is a rewritten file, whose probes cannot be switched on once it runs; \
                         start it with `rocsys run`, or attach to the original";

pub fn of(target: &Target) -> Result<Vec<LoadedModule>, Error> {
    let (pid, modules) =
        (target.pid(), target.modules()?.into_iter().filter(|it| is_in_image(&it.name)));
    Ok(located(
        pid,
        modules.map(|it| LoadedModule::in_process(pid, &it.name, it.bias, it.dynamic)).collect(),
    ))
}

/// Finds each file by its mapping: the process may have changed its directory.
pub fn located(pid: u32, mut modules: Vec<LoadedModule>) -> Vec<LoadedModule> {
    let maps = procfs::text(format!("/proc/{pid}/maps")).unwrap_or_default();
    let mapping = |line| {
        let mut fields = str::splitn(line, 6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let address = |digits| u64::from_str_radix(digits, 16).ok();
        Some((address(start)?..address(end)?, fields.nth(4)?.trim_start()))
    };
    let mappings = Vec::from_iter(maps.lines().filter_map(mapping));
    let mut is_executable = true;
    modules.retain_mut(|module| {
        let address = module.bias.wrapping_add(module.dynamic.unwrap_or(0));
        let found = mappings.iter().find(|(span, _)| span.contains(&address));
        match found.filter(|_| !std::mem::take(&mut is_executable)) {
            Some((_, path)) if path.starts_with("/memfd:rocsys-") => return false,
            Some((span, path)) if path.ends_with(" (deleted)") => {
                module.source =
                    format!("/proc/{pid}/map_files/{:x}-{:x}", span.start, span.end).into();
            }
            Some((_, path)) if path.starts_with('/') => {
                module.source = format!("/proc/{pid}/root{path}").into()
            }
            _ => {}
        }
        let bytes = File::open(&module.source).and_then(|file| sys::map_file(&file));
        module.obstacle =
            bytes.is_ok_and(|it| !matches!(Embedded::find(&it), Ok(None))).then_some(REWRITTEN);
        true
    });
    modules
}

/// The loader's name for this build's guest, if the process has it already. Every copy would take
/// some of the little room that there is for the thread-local variables of later libraries.
pub fn guest_in(target: &Target) -> Result<Option<PathBuf>, Error> {
    let is_guest = |module: &rocsys_ptrace::Module| {
        let mut start = [0; PAGE];
        let images =
            [rocsys_guest::IMAGE, rocsys_guest::MAPPING_IMAGE, rocsys_guest::COUNTING_IMAGE];
        (module.name.starts_with("/proc")
            || module.name.to_string_lossy().starts_with(LibraryName::GONE))
            && target.read(module.bias, &mut start).is_ok()
            && images.iter().any(|image| image.starts_with(&start))
    };
    Ok(target.modules()?.into_iter().find(is_guest).map(|module| module.name))
}
