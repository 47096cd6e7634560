//! The ranks of a merge, once their recordings have been read.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Member;
use super::digest::Extent;

/// The steps know a rank by its place here.
#[derive(Serialize, Deserialize)]
pub struct RankList {
    pub members: Vec<Member>,
    /// Those that MPI gave the members that have a log.
    pub world_ranks: Vec<Option<u32>>,
    /// The reverse.
    pub places: FxHashMap<i32, u32>,
    /// Whether the job has labels that its ranks alone have not.
    pub has_labels: bool,
    pub has_timeline: bool,
}

impl RankList {
    pub fn new(members: Vec<Member>, extents: &[Extent]) -> Self {
        let world_ranks = Vec::from_iter(extents.iter().map(|it| it.world_rank));
        let places =
            (0..).zip(&world_ranks).filter_map(|(place, &it)| Some((it? as i32, place))).collect();
        Self { members, world_ranks, places, has_labels: false, has_timeline: false }
    }

    pub fn rank(&self, member: u32) -> u32 {
        self.members[member as usize].rank
    }
}
