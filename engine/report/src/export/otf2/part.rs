//! What one recording brings to an archive, beside its files of events.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Location {
    pub name: String,
    pub pid: u32,
    pub is_device: bool,
    pub events: u64,
}

/// Its events refer to regions and communicators by their places here.
#[derive(Default, Serialize, Deserialize)]
pub struct Part {
    pub rank: Option<u32>,
    pub host: String,
    /// The id and the name of each.
    pub processes: Vec<(u32, String)>,
    /// The first is the launch's first thread, which stands for its rank in messages.
    pub locations: Vec<Location>,
    /// The name and the category of each.
    pub regions: Vec<(String, String)>,
    pub communicators: Vec<u32>,
    pub times_ns: Range<u64>,
}

pub fn location_id(member: u32, location: usize) -> u64 {
    (location as u64) << 32 | u64::from(member)
}

/// That of a location's events or definitions, in the archive with this anchor file.
pub fn location_path(anchor: &Path, id: u64, extension: &str) -> PathBuf {
    anchor.with_extension("").join(format!("{id}.{extension}"))
}
