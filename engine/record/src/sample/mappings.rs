//! The executable mappings of a process, as `/proc` lists them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::perf::Mapping;
use crate::procfs;

/// The executable memory of a process just now.
pub fn mappings(pid: u32) -> Vec<Mapping> {
    let mapping = |line: &[u8]| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (span, permissions, offset, _, inode) = (text()?, text()?, text()?, text()?, text()?);
        let (start, end) = span.split_once('-').filter(|_| permissions.contains('x'))?;
        let address = |digits| u64::from_str_radix(digits, 16).ok();
        Some(Mapping {
            start: address(start)?,
            end: address(end)?,
            offset: address(offset)?,
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    };
    // Once the main thread has ended, only the others have the list.
    let listing = |tid| fs::read(format!("/proc/{tid}/maps")).ok().filter(|text| !text.is_empty());
    let of_others = || procfs::threads(pid).into_iter().find_map(listing);
    let listing = listing(pid).or_else(of_others).unwrap_or_default();
    listing.split(|&byte| byte == b'\n').filter_map(mapping).collect()
}
