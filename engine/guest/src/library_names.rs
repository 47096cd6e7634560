//! Gives rocsys's libraries names in the loader's list that mean the same to every reader.
//!
//! They are loaded through descriptors. The process's own are soon closed and used again, and the
//! collector's process id will be another's one day. So the names lie in the shared memory, where
//! the collector replaces them as it ends.

use core::ffi::c_char;
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::handshake::is_inherited;
use rocsys_abi::ring::LibraryName;

use crate::process::Process;
use crate::sys::Text;

/// The descriptor, if the name is that of one of this process's.
fn descriptor_in(name: &[u8], pid: u32) -> Option<u32> {
    let (owner, descriptor) =
        str::from_utf8(name).ok()?.strip_prefix("/proc/")?.split_once("/fd/")?;
    (owner.parse() == Ok(pid)).then(|| descriptor.parse().ok())?
}

/// Every process that claims the same descriptor writes the same bytes.
fn claim(names: &[LibraryName], holder: u32, descriptor: u32) -> Option<&LibraryName> {
    let is_for_it = |name: &&LibraryName| {
        let owner = name.descriptor.compare_exchange(0, descriptor, Relaxed, Relaxed);
        owner.is_ok() || owner == Err(descriptor)
    };
    let (name, mut bytes) = (names.iter().find(is_for_it)?, [0; LibraryName::BYTES]);
    write!(Text::new(&mut bytes), "/proc/{holder}/fd/{descriptor}").ok()?;
    name.set(&bytes);
    Some(name)
}

/// Gives each library of rocsys its new name. They must come in the order of the loader's list.
pub fn renamer(process: &Process) -> impl FnMut(&[u8]) -> Option<*const c_char> {
    let (control, holder) = (process.control, process.holder_pid);
    let mut preloads = control.preloads.iter().map(|it| it.load(Relaxed)).filter(|&it| it != 0);
    move |name| {
        let descriptor = match is_inherited(name) {
            true => preloads.next(),
            false => descriptor_in(name, holder),
        };
        Some(claim(&control.library_names, holder, descriptor?)?.path.as_ptr().cast())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_holders_descriptors_are_ours() {
        let names: [&[u8]; 4] = [b"/proc/7/fd/12", b"/proc/70/fd/12", b"/proc/7/fd/1/a.so", b"a"];
        assert_eq!(names.map(|it| descriptor_in(it, 7)), [Some(12), None, None, None]);
    }

    #[test]
    fn a_descriptor_keeps_its_place_while_there_is_room() {
        let names: [LibraryName; 2] = Default::default();
        let place = |descriptor| {
            let name = claim(&names, 4_194_304, descriptor)?;
            names.iter().position(|it| core::ptr::eq(it, name))
        };
        assert_eq!([5, 1_048_576, 5, 6].map(place), [Some(0), Some(1), Some(0), None]);
        let path = names[1].path.each_ref().map(|it| it.load(Relaxed));
        assert!(path.starts_with(b"/proc/4194304/fd/1048576\0"));
    }
}
