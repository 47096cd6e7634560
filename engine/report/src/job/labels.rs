//! Gives the functions of all ranks labels that tell them apart.

use rayon::prelude::*;

use super::{Member, Merge, MergeDirectory, Profiles, digest};
use crate::Recording;
use crate::error::Error;
use crate::namesakes::{FunctionList, Namesakes};

/// The name of the file with the functions of all ranks, which exists only if that changes a label.
const OF_JOB: &str = "labels";

impl Merge<'_> {
    fn function_list(&self, name: &str) -> Option<FunctionList> {
        self.merge_dir.load(name).ok()
    }

    /// Ranks may run different programs, or open different libraries, with functions of one name.
    /// Those whose labels grow by that are digested again. Returns whether there are any.
    pub(super) fn align_labels(&self, errors: &mut Vec<Error>) -> bool {
        let function_list =
            |member: &Member| self.function_list(&digest::function_list(member.rank));
        let mut all = Namesakes::default();
        for function_list in self.members.iter().filter_map(function_list) {
            all.add_function_list(function_list);
        }
        all.settle();
        let is_outdated = |member: &&Member| {
            function_list(member)
                .is_some_and(|it| !all.add_function_list(it).iter().all(|it| all.is_final(it)))
        };
        let outdated = Vec::from_iter(self.members.iter().filter(is_outdated));
        if outdated.is_empty() {
            return false;
        }
        if let Err(error) = self.merge_dir.store(OF_JOB, &all.function_list()) {
            errors.push(error);
            return false;
        }
        let again = |member: &&Member| self.make_digest(member, Profiles::All, true);
        errors.par_extend(outdated.par_iter().flat_map_iter(again));
        true
    }
}

/// A rank's recording, with the labels of the whole job if that has any.
pub fn open(
    member: &Member,
    merge_dir: &MergeDirectory,
    has_labels: bool,
) -> Result<Recording, Error> {
    let mut recording = Recording::open(&member.path)?;
    if has_labels {
        recording.namesakes.add_function_list(merge_dir.load(OF_JOB)?);
        recording.namesakes.settle();
    }
    Ok(recording)
}
