//! The absolute paths of files, as ids.

use core::fmt::Write;

use rocsys_abi::resources::FILE;
use rocsys_abi::ring::PAGE;

use crate::process::Process;
use crate::sys::{self, Text};

/// Past these parts of the area for names, a new file goes by its directory, and then by the root.
const PERCENT_FOR_FILES: u64 = 25;
const PERCENT_FOR_DIRECTORIES: u64 = 40;
const WORKING_DIRECTORY: i32 = -100;
/// Their files are no storage, and most have the id of a process or a device in their names.
const FOLDED: [&[u8]; 2] = [b"/proc/", b"/sys/"];

/// What a descriptor or a path leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Name {
    File(u32),
    /// A pipe, a socket, or a file of rocsys.
    Other,
    Unknown,
}

fn directory_of(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&it| it == b'/').map_or(0, |slash| slash + 1)]
}

fn intern(process: &Process, path: &[u8]) -> Name {
    if !path.starts_with(b"/") || path.starts_with(b"/memfd:rocsys") {
        return Name::Other;
    }
    let (names, path) =
        (process.names(), FOLDED.into_iter().find(|it| path.starts_with(it)).unwrap_or(path));
    let id = (names.intern_up_to(PERCENT_FOR_FILES, path, FILE))
        .or_else(|| names.intern_up_to(PERCENT_FOR_DIRECTORIES, directory_of(path), FILE))
        .or_else(|| names.intern(b"/", FILE));
    id.map_or(Name::Unknown, Name::File)
}

fn push_descriptor(text: &mut Text<'_>, descriptor: i32) -> Option<()> {
    match descriptor {
        WORKING_DIRECTORY => text.push_link(format_args!("/proc/thread-self/cwd")),
        _ => text.push_link(format_args!("/proc/thread-self/fd/{descriptor}")),
    }
}

/// The kernel knows it, however the descriptor came about.
pub fn of_descriptor(process: &Process, descriptor: i32, room: &mut [u8]) -> Name {
    if sys::is_pipe(descriptor) {
        return Name::Other;
    }
    let mut text = Text::new(room);
    let Some(()) = push_descriptor(&mut text, descriptor) else { return Name::Unknown };
    intern(process, text.bytes().strip_suffix(b" (deleted)").unwrap_or(text.bytes()))
}

/// A call that has failed may have done so because its path cannot be read.
///
/// # Safety
/// Unless it has failed, the address must be null or that of a C string.
unsafe fn path_at<'a>(address: usize, has_failed: bool) -> Option<&'a [u8]> {
    let is_readable = |at: usize| {
        !has_failed || at != address && !at.is_multiple_of(PAGE) || sys::is_mapped(at, 1)
    };
    for length in (0..PAGE).take_while(|&it| address != 0 && is_readable(address + it)) {
        // SAFETY: the bytes up to this one are readable.
        unsafe {
            if *((address + length) as *const u8) == 0 {
                return Some(core::slice::from_raw_parts(address as *const u8, length));
            }
        }
    }
    (address == 0 && !has_failed).then_some(&[])
}

/// For a path within a directory, which is the working one if there is none. A search for a file
/// tries many names, so a call that has failed goes by its directory.
///
/// # Safety
/// The address must be that of the call's path.
pub unsafe fn of_path(
    process: &Process,
    (directory, address): (Option<i32>, usize),
    has_failed: bool,
    room: &mut [u8],
) -> Name {
    let directory = directory.unwrap_or(WORKING_DIRECTORY);
    // SAFETY: passed on to the caller.
    let Some(path) = (unsafe { path_at(address, has_failed) }) else { return Name::Other };
    if path.is_empty() {
        return if has_failed { Name::Other } else { of_descriptor(process, directory, room) };
    }
    let mut text = Text::new(room);
    if !path.starts_with(b"/")
        && push_descriptor(&mut text, directory).and_then(|()| text.write_char('/').ok()).is_none()
    {
        return if has_failed { Name::Other } else { Name::Unknown };
    }
    // Otherwise a directory would pass for the sum of its files.
    let end = path.iter().rposition(|&it| it != b'/').map_or(1, |last| last + 1);
    let part = if has_failed { directory_of(&path[..end]) } else { &path[..end] };
    text.push(part).map_or(Name::Unknown, |()| intern(process, text.bytes()))
}
