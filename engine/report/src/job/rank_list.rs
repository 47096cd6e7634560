//! The ranks of a merge, once their recordings have been read.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Member;
use super::extent::Extent;
use crate::analysis::history::Outline;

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
    pub has_chart: bool,
    /// The anchor file of an archive to write.
    pub otf2: Option<PathBuf>,
    pub ranks: Vec<u32>,
    /// Each on its own clock.
    pub outlines: Vec<Outline>,
}

impl RankList {
    pub fn new(members: Vec<Member>, extents: &[Extent]) -> Self {
        let world_ranks = Vec::from_iter(extents.iter().map(|it| it.world_rank));
        let places =
            (0..).zip(&world_ranks).filter_map(|(place, &it)| Some((it? as i32, place))).collect();
        let (ranks, outlines) = members
            .iter()
            .zip(extents)
            .map(|(member, it)| (member.rank, it.outline.clone()))
            .unzip();
        let (has_labels, has_timeline, has_chart, otf2) = Default::default();
        Self {
            members,
            world_ranks,
            places,
            has_labels,
            has_timeline,
            has_chart,
            otf2,
            ranks,
            outlines,
        }
    }

    pub fn rank(&self, member: u32) -> u32 {
        self.members[member as usize].rank
    }
}
