//! What the environment holds between an `exec` and the guest's constructor: two more entries, the
//! size of one record of the auxiliary vector, and a longer `LD_PRELOAD`.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};
use core::{ptr, slice};

use rocsys_format::handshake::{DESCRIPTORS_VARIABLE, INHERITED_PREFIX, PRELOAD_VARIABLE};

use crate::sys::{Descriptor, Text};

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
        descriptors.clone().skip(2).try_for_each(|it| write!(text, "{INHERITED_PREFIX}{it}:"))?;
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
    pair
}
