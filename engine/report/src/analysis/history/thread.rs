//! The threads of a history, among which a device counts as one.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::analysis::spread::RankOrThread;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Thread {
    pub who: RankOrThread,
    pub pid: u32,
    pub device: Option<u32>,
    pub life: Range<u64>,
    /// As in `0-3,8`, or nothing.
    pub cpus: String,
    /// How long it ran, and how long it waited for a CPU, if it was polled and not sampled.
    pub usage_ns: Option<[u64; 2]>,
    /// Whether it opens parallel regions or works in them.
    pub is_of_openmp: bool,
    pub opens_regions: bool,
    /// Whether it shares work with the others of its process's teams.
    pub is_in_teams: bool,
}

impl Thread {
    pub fn title(&self) -> String {
        match self.device {
            Some(device) => format!(
                "{}GPU {device}",
                self.who.rank.map_or(String::new(), |it| format!("rank {it} "))
            ),
            None => self.who.to_string(),
        }
    }
}

/// Threads that work side by side for some time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Team {
    pub pid: u32,
    pub times_ns: Range<u64>,
    pub size: u32,
    /// Those among them that open parallel regions, or else 1.
    pub masters: u32,
    /// The time by which its threads started after the first or ended before the last.
    pub absent_ns: u64,
}
