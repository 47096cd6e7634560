//! Gives the functions of all ranks labels that tell them apart.

use rayon::prelude::*;

use super::{Board, Member, Merge, Profiles, digest};
use crate::Recording;
use crate::error::Error;
use crate::namesakes::{Census, Namesakes};

/// The name of the file with the functions of all ranks, which exists only if that changes a label.
const OF_JOB: &str = "labels";

impl Merge<'_> {
    fn census(&self, name: &str) -> Option<Census> {
        self.board.load(name).ok()
    }

    /// Ranks may run different programs, or open different libraries, with functions of one name.
    /// Those whose labels grow by that are digested again. Returns whether there are any.
    pub(super) fn align_labels(&self, errors: &mut Vec<Error>) -> bool {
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
            return false;
        }
        if let Err(error) = self.board.store(OF_JOB, &all.census()) {
            errors.push(error);
            return false;
        }
        let again = |member: &&Member| self.make_digest(member, Profiles::All, true);
        errors.par_extend(outdated.par_iter().flat_map_iter(again));
        true
    }
}

/// A rank's recording, with the labels of the whole job if that has any.
pub fn open(member: &Member, board: &Board, has_labels: bool) -> Result<Recording, Error> {
    let mut recording = Recording::open(&member.path)?;
    if has_labels {
        recording.namesakes.add_census(board.load(OF_JOB)?);
        recording.namesakes.settle();
    }
    Ok(recording)
}
