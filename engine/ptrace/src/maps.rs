//! The mappings of a process.

use std::fs;
use std::ops::Range;

use nix::unistd::Pid;

use crate::{Error, procfs};

pub struct Mapping {
    pub range: Range<u64>,
    pub is_readable: bool,
    pub is_executable: bool,
    /// A path, a name in brackets, or nothing.
    pub name: String,
}

/// Sorted by address.
pub struct Maps(pub Vec<Mapping>);

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let rights = fields.next()?;
        Some(Self {
            range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            is_readable: rights.contains('r'),
            is_executable: rights.contains('x'),
            name: fields.nth(3).unwrap_or("").trim_start().to_owned(),
        })
    }
}

impl Maps {
    pub fn of(thread: Pid) -> Result<Self, Error> {
        let text = fs::read(procfs::path(thread, "maps")).map_err(Error::system("reading maps"))?;
        Ok(Self(String::from_utf8_lossy(&text).lines().filter_map(Mapping::parse).collect()))
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let index = self.0.partition_point(|mapping| mapping.range.end <= address);
        self.0.get(index).filter(|mapping| mapping.range.contains(&address))
    }
}
