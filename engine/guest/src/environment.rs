//! What the environment holds between an `exec` and the guest's constructor: two more entries, the
//! size of one record of the auxiliary vector, and a longer `LD_PRELOAD`.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};
use core::{ptr, slice};

use rocsys_abi::handshake::{DESCRIPTORS_VARIABLE, INHERITED_INFIX, PRELOAD_VARIABLE};

use crate::sys::{self, Descriptor, Text};

const PRELOAD: &str = "LD_PRELOAD";
/// More than the names and numbers take that [`Environment::extended`] adds.
const SPARE_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub struct Environment<'a>(&'a [*const c_char]);

/// # Safety
/// `entries` must be null, or a null-terminated array.
unsafe fn count(entries: *const *const c_char) -> usize {
    // SAFETY: passed on to the caller.
    let is_entry = |&index: &usize| unsafe { !entries.add(index).read().is_null() };
    if entries.is_null() { 0 } else { (0..).take_while(is_entry).count() }
}

impl<'a> Environment<'a> {
    /// # Safety
    /// `entries` must be null, or a null-terminated array of C strings that last for `'a`.
    pub unsafe fn new(entries: *const *const c_char) -> Self {
        // SAFETY: passed on to the caller.
        Self(unsafe {
            entries.as_ref().map_or(&[], |_| slice::from_raw_parts(entries, count(entries)))
        })
    }

    pub fn entries(self) -> &'a [*const c_char] {
        self.0
    }

    /// The place and the value of a variable. Of several, the loader heeds the last.
    pub fn find(self, name: &str) -> Option<(usize, &'a [u8])> {
        self.0.iter().enumerate().rev().find_map(|(index, &entry)| {
            // SAFETY: `new` has asked for that.
            let text = unsafe { CStr::from_ptr(entry) }.to_bytes();
            Some((index, text.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?))
        })
    }

    /// The words that [`Environment::extended`] needs.
    pub fn room_to_extend(self, first_library: &[u8]) -> usize {
        let users = self.find(PRELOAD).map_or(0, |(_, value)| value.len());
        self.0.len() + 3 + (2 * users + first_library.len() + SPARE_BYTES).div_ceil(8)
    }

    /// Makes an environment in `room` that preloads the descriptors after the first two.
    pub fn extended(
        self,
        room: &mut [usize],
        first_library: &[u8],
        descriptors: impl Iterator<Item = usize> + Clone,
    ) -> Result<*const *const c_char, fmt::Error> {
        let (entries, rest) = room.split_at_mut_checked(self.0.len() + 3).ok_or(fmt::Error)?;
        // SAFETY: any bytes make valid words, and the other way round.
        let mut text = Text::new(unsafe { rest.align_to_mut().1 });
        entries.iter_mut().zip(self.0).for_each(|(place, &entry)| *place = entry as usize);
        let users = self.find(PRELOAD);

        write!(text, "{PRELOAD}=")?;
        for libraries in [first_library, users.map_or(&[], |(_, value)| value)] {
            if !libraries.is_empty() {
                text.push(libraries)?;
                text.push(b":")?;
            }
        }
        let (mut libraries, pid) = (descriptors.clone().skip(2), sys::process_id());
        libraries.try_for_each(|it| write!(text, "/proc/{pid}{INHERITED_INFIX}{it}:"))?;
        entries[users.map_or(self.0.len(), |(index, _)| index)] = text.end()? as usize;
        if let Some((_, value)) = users {
            write!(text, "{PRELOAD_VARIABLE}={PRELOAD}=")?;
            text.push(value)?;
            entries[self.0.len()] = text.end()? as usize;
        }
        write!(text, "{DESCRIPTORS_VARIABLE}=")?;
        descriptors.into_iter().try_for_each(|it| write!(text, "{it},"))?;
        entries[self.0.len() + 1..].copy_from_slice(&[text.end()? as usize, 0]);
        Ok(entries.as_ptr().cast())
    }
}

/// Takes what was added out again, so that the program does not see it. Returns the socket and the
/// shared memory.
///
/// # Safety
/// `entries` must be a null-terminated array of C strings that nothing else is using.
pub unsafe fn restore(entries: *mut *const c_char) -> Option<(Descriptor, Descriptor)> {
    // SAFETY: passed on to the caller.
    let found = [DESCRIPTORS_VARIABLE, PRELOAD_VARIABLE, PRELOAD]
        .map(|it| unsafe { Environment::new(entries) }.find(it));
    let [Some((ours, descriptors)), users, preload] = found else { return None };
    // SAFETY: as above.
    let entries = unsafe { slice::from_raw_parts_mut(entries, count(entries)) };
    // `/proc/PID/environ` shows the strings themselves, whose paths would mislead another reader.
    let added = [
        Some((entries[ours], DESCRIPTORS_VARIABLE.len() + 1 + descriptors.len())),
        users.map(|(index, _)| (entries[index], PRELOAD_VARIABLE.len() + 1)),
        preload.map(|(index, value)| (entries[index], PRELOAD.len() + 1 + value.len())),
    ];
    let mut kept = 0;
    for index in 0..entries.len() {
        let entry = core::mem::replace(&mut entries[index], ptr::null());
        let is_here = |found: Option<(usize, _)>| found.is_some_and(|(place, _)| place == index);
        let restored = match entry {
            _ if is_here(preload) => users.map(|(_, entry)| entry.as_ptr().cast()),
            _ if index == ours || is_here(users) => None,
            _ => Some(entry),
        };
        if let Some(entry) = restored {
            entries[kept] = entry;
            kept += 1;
        }
    }
    // Some programs look for the auxiliary vector just past the environment's end. The freed
    // entries become a record of that vector that says nothing.
    const AT_IGNORE: usize = 1;
    for entry in entries.iter_mut().skip(kept + 1).step_by(2) {
        *entry = ptr::without_provenance(AT_IGNORE);
    }
    let numbers = str::from_utf8(descriptors).ok()?.split(',');
    let mut descriptors = numbers.map_while(|number| number.parse().ok().map(Descriptor));
    let pair = descriptors.next().zip(descriptors.next());
    descriptors.for_each(drop);
    for (entry, len) in added.into_iter().flatten() {
        // SAFETY: the kernel has put the strings on the stack, and nothing refers to these parts.
        unsafe { entry.cast_mut().write_bytes(0, len) };
    }
    pair
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::ffi::CString;
    use std::string::String;
    use std::vec;
    use std::vec::Vec;

    use super::*;

    fn pointers(texts: &[*mut c_char]) -> Vec<*const c_char> {
        texts.iter().map(|it| it.cast_const()).chain([ptr::null()]).collect()
    }

    /// # Safety
    /// As for [`Environment::new`].
    unsafe fn texts(entries: *const *const c_char) -> Vec<String> {
        // SAFETY: passed on to the caller.
        let text = |&it| unsafe { CStr::from_ptr(it) }.to_str().unwrap().into();
        // SAFETY: as above.
        unsafe { Environment::new(entries) }.entries().iter().map(text).collect()
    }

    /// The environment as the new program gets it, as it sees it, and what is left of the additions.
    fn through_exec(own: &[&str]) -> (Vec<String>, Vec<String>, String) {
        let own = Vec::from_iter(own.iter().map(|&it| CString::new(it).unwrap().into_raw()));
        let own = pointers(&own);
        // SAFETY: these are C strings that are never freed, and the descriptors are not open.
        unsafe {
            let environment = Environment::new(own.as_ptr());
            let mut room = vec![0; environment.room_to_extend(b"libasan.so")];
            let descriptors = [1 << 20, 1 << 21, 1 << 22].into_iter();
            let entries = environment.extended(&mut room, b"libasan.so", descriptors).unwrap();
            let given = texts(entries);
            let (socket, memory) = restore(entries.cast_mut()).unwrap();
            assert_eq!([socket.0, memory.0], [1 << 20, 1 << 21]);
            let seen = texts(entries);
            let rest = room[own.len() + 2..].iter().flat_map(|word| word.to_ne_bytes());
            (given, seen, rest.filter(|&byte| byte != 0).map(char::from).collect())
        }
    }

    #[test]
    fn a_program_sees_only_its_own_variables_and_nothing_else_stays_in_memory() {
        let (given, seen, rest) = through_exec(&["A=1"]);
        let guest = std::format!("/proc/{}/fd/../fd/4194304:", std::process::id());
        assert_eq!(given[1].strip_prefix("LD_PRELOAD=libasan.so:"), Some(&*guest));
        assert_eq!((&seen[..], &*rest), (&["A=1".into()][..], ""));

        let own = ["LD_PRELOAD=mine.so", "B=2"];
        let (given, seen, rest) = through_exec(&own);
        assert_eq!(given[0].strip_prefix("LD_PRELOAD=libasan.so:mine.so:"), Some(&*guest));
        assert_eq!((seen, &*rest), (own.map(String::from).into(), own[0]));
    }

    #[test]
    fn of_several_values_the_last_counts() {
        let entries = [c"A=1", c"AB=2", c"A=3"].map(|it| it.as_ptr().cast_mut());
        let entries = pointers(&entries);
        // SAFETY: these are C strings.
        let environment = unsafe { Environment::new(entries.as_ptr()) };
        assert_eq!([environment.find("A"), environment.find("B")], [Some((2, &b"3"[..])), None]);
    }
}
