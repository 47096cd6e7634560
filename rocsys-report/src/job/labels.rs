//! Gives the functions of all ranks labels that tell them apart.

use rayon::prelude::*;

use super::{Board, Member, Merge, Profiles, digest};
use crate::namesakes::{Census, Namesakes};
use crate::{Error, Recording};

/// The name of the note with the functions of all ranks, which exists only if that changes a label.
const OF_JOB: &str = "labels";

impl Merge<'_> {
    fn census(&self, name: &str) -> Option<Census> {
        self.board.load::<Census, u8>(name).ok().map(|(census, _)| census)
    }

    /// Ranks may run different programs, or open different libraries, with functions of one name.
    /// Those whose labels grow by that are digested again.
    pub(super) fn align_labels(&self) -> Vec<Error> {
        let census = |member: &Member| self.census(&digest::census(member.rank));
        let mut all = Namesakes::default();
        for census in self.members.iter().filter_map(census) {
            all.add_census(census);
        }
        all.settle();
        let is_outdated = |member: &&Member| {
            census(member).is_some_and(|it| !all.add_census(it).iter().all(|it| all.is_final(it)))
        };
        let outdated = Vec::from_iter(self.members.iter().filter(is_outdated));
        if outdated.is_empty() {
            return Vec::new();
        }
        if let Err(error) = self.board.post_note(OF_JOB, &all.census()) {
            return vec![error];
        }
        outdated
            .par_iter()
            .flat_map_iter(|member| self.make_digest(member, Profiles::All))
            .collect()
    }
}

/// A rank's recording, with the labels of the whole job.
pub fn open(member: &Member, board: &Board) -> Result<Recording, Error> {
    let mut recording = Recording::open(&member.path)?;
    if let Ok((census, _)) = board.load::<Census, u8>(OF_JOB) {
        recording.renamer.namesakes.add_census(census);
        recording.renamer.namesakes.settle();
    }
    Ok(recording)
}
