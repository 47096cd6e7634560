//! Puts rocsys in front of the programs that `MPI_Comm_spawn` starts. They are a job of their own.

use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;
use core::{ptr, slice};

use rocsys_abi::runtimes::trouble;

use super::abi::Arguments;
use super::{Outcome, communicators};
use crate::sys::{self, Text};
use crate::{linker, tracing};

/// Or else the spawn would succeed and its ranks fail, where alone it would have found the program
/// elsewhere or returned an error.
///
/// # Safety
/// The command must be a C string.
unsafe fn is_found(command: *const c_char) -> bool {
    type Get = Option<unsafe extern "C" fn(*const c_char) -> *const c_char>;
    // SAFETY: that is its type, and the rest is passed on to the caller.
    let (name, directories) = unsafe {
        let get = core::mem::transmute::<usize, Get>(linker::first_definition(c"getenv"));
        let path = get.map(|get| get(c"PATH".as_ptr())).filter(|it| !it.is_null());
        (
            CStr::from_ptr(command).to_bytes(),
            path.map_or(&[][..], |it| CStr::from_ptr(it).to_bytes()),
        )
    };
    let is_in = |directory: &[u8]| {
        let mut room = [0; 4096];
        let mut text = Text::new(&mut room);
        let joined = [directory, b"/", name].iter().try_for_each(|part| text.push(part));
        joined.and_then(|()| text.end()).is_ok_and(sys::is_executable)
    };
    sys::is_executable(command)
        || !name.contains(&b'/') && directories.split(|&it| it == b':').any(is_in)
}

/// # Safety
/// The list must be null, or end with null.
unsafe fn words<'a>(list: usize) -> &'a [usize] {
    let list = list as *const usize;
    // SAFETY: passed on to the caller.
    unsafe {
        let count = (0..).take_while(|&index| !list.is_null() && *list.add(index) != 0).count();
        if count == 0 { &[] } else { slice::from_raw_parts(list, count) }
    }
}

/// Replaces the commands and their arguments. Returns the address and the size of the new ones.
unsafe fn add_prefix(given: Arguments<'_>, is_multiple: bool) -> Option<(usize, usize)> {
    let process = tracing::traced()?;
    let names = process.names();
    let (_, length, prefix) = names.get(process.control.spawn_prefix.load(Relaxed))?;
    // SAFETY: the root's arguments are valid, and the new memory has room for all that is put there.
    unsafe {
        let prefix = slice::from_raw_parts(prefix.as_ptr().cast::<u8>(), length);
        let own = || prefix.split_inclusive(|&it| it == 0).map(|word| word.as_ptr() as usize);
        let count = if is_multiple { given.int(0).max(0) as usize } else { 1 };
        let item = |index: usize, place: usize| match is_multiple {
            true if given.pointer(index + 1) == 0 => 0,
            true => *(given.pointer(index + 1) as *const usize).add(place),
            false => given.pointer(index),
        };
        (0..count).all(|it| item(0, it) != 0 && is_found(item(0, it) as _)).then_some(())?;
        let size: usize =
            (0..count).map(|it| 8 * (3 + own().count() + words(item(1, it)).len())).sum();
        let memory = sys::map_private(None, size).ok()?;
        let all = slice::from_raw_parts_mut(memory as *mut usize, size / 8);
        let (commands, rest) = all.split_at_mut(count);
        let (lists, rest) = rest.split_at_mut(count);
        let mut free = rest.iter_mut();
        for place in 0..count {
            (commands[place], lists[place]) = (own().next()?, free.as_slice().as_ptr() as usize);
            let theirs = words(item(1, place)).iter().copied();
            let list = own().skip(1).chain([item(0, place)]).chain(theirs).chain([0]);
            list.zip(&mut free).for_each(|(word, room)| *room = word);
        }
        for (index, array) in [commands, lists].into_iter().enumerate() {
            match is_multiple {
                true => given.call.replace(index + 1, ptr::from_ref(&array[0]) as usize),
                false => given.call.replace(index, array[0]),
            };
        }
        Some((memory, size))
    }
}

/// # Safety
/// The call must be such a one.
pub unsafe fn spawn(given: Arguments<'_>, is_multiple: bool) -> Outcome {
    let root = 4 + usize::from(is_multiple);
    // SAFETY: passed on to the caller. Only the root's commands mean anything.
    unsafe {
        let communicator = communicators::find(given.abi, given.handle(root + 1));
        let is_root = communicator.is_some_and(|it| it.rank == given.int(root));
        let added = is_root.then(|| add_prefix(given, is_multiple));
        let outcome = Outcome::of(given.call);
        if let Some(added) = added {
            let bit = if added.is_some() { trouble::MPI_SPAWN } else { trouble::MPI_SPAWN_UNSEEN };
            outcome.is_good().then(|| crate::runtimes::tell_of(bit));
            added.inspect(|&(memory, size)| sys::unmap(memory, size));
        }
        outcome
    }
}
