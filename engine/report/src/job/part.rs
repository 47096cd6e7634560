//! Writes the part of the timeline that one rank has, and finds its waits.

use std::io;
use std::path::Path;

use rocsys_config::Settings;
use serde::{Deserialize, Serialize};

use super::diagnosis::MemberWaits;
use super::matching::Message;
use super::plan::{self, Plan};
use super::rank_list::RankList;
use super::shifts::Shifts;
use super::waits::{self, Blames};
use super::{MergeDirectory, labels};
use crate::error::Error;
use crate::export::otf2;
use crate::facts::log::{ENDS_AT_MARK, Flows};
use crate::pass::Pass;
use crate::playback::Playback;
use crate::summary::Slices;

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    /// `None` if there is no part.
    pub slices: Option<Slices>,
    pub notes: Vec<String>,
    /// `None` if the messages could not be matched.
    pub blames: Option<Blames>,
    /// For how long it waited for other members.
    pub waited_ns: u64,
}

/// The name of the file with the part itself.
pub fn bytes(rank: u32) -> String {
    format!("{rank}.part")
}

/// The name of the file with a part's [`Outcome`].
pub fn outcome(rank: u32) -> String {
    format!("{rank}.outcome")
}

fn first_flow(member: u32) -> u64 {
    (u64::from(member) + 1) << 38
}

fn flows(member: u32, rank_list: &RankList, merge_dir: &MergeDirectory) -> io::Result<Flows> {
    let flow = |message: Message| {
        let ending = if message.send_ns[0] < message.receive_ns[0] { 0 } else { ENDS_AT_MARK };
        (message.index, (first_flow(message.sender()) + message.send_index) | ending)
    };
    // Finding the waits has read them all.
    let messages = waits::aligned_messages(member, rank_list, merge_dir)?.map_while(Result::ok);
    let forwards = messages.filter(|it| !it.is_probe() && !waits::runs_backwards(it));
    let of_receives: Box<dyn Iterator<Item = _> + Send + Sync> = Box::new(forwards.map(flow));
    Ok(Flows { first: first_flow(member), of_receives: of_receives.peekable() })
}

fn write(
    member: u32,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
    settings: &Settings,
) -> Result<(Slices, Vec<String>), Error> {
    let rank = rank_list.rank(member);
    let Plan { mut placement, filter, max_points } = merge_dir.load(&plan::name(rank))?;
    let shift = Shifts::open(merge_dir).and_then(|mut shifts| shifts.get(member).cloned());
    placement.shift = shift.map_err(|error| merge_dir.failure(error))?;
    let (path, mut settings) = (merge_dir.path(&bytes(rank)), settings.clone());
    settings.timeline.max_slices = max_points;
    let recording =
        labels::open(&rank_list.members[member as usize], merge_dir, rank_list.has_labels)?;
    let mut pass = Pass::for_timeline(&recording, (&path, placement), filter, &settings);
    pass.run.replay.outputs.profile.facts.log.flows = flows(member, rank_list, merge_dir).ok();
    Playback::new(recording).finish(&mut [&mut pass], &[], ("", &()));
    let result = pass.finish_timeline(|_| Vec::new(), &[]).transpose();
    result.map(Option::unwrap_or_default).map_err(|source| Error::Output { path, source })
}

/// The name of the file with what a rank brings to an archive of OTF2.
pub fn otf2_part(rank: u32) -> String {
    format!("{rank}.otf2")
}

fn write_otf2(
    member: u32,
    anchor: &Path,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
    settings: &Settings,
) -> Result<(), Error> {
    let shift = Shifts::open(merge_dir)
        .and_then(|mut shifts| shifts.get(member).cloned())
        .map_err(|it| merge_dir.failure(it))?;
    let placement =
        otf2::Placement { anchor: anchor.into(), member, members: rank_list.places.clone(), shift };
    let recording =
        labels::open(&rank_list.members[member as usize], merge_dir, rank_list.has_labels)?;
    let mut pass = Pass::for_otf2(&recording, placement, settings);
    Playback::new(recording).finish(&mut [&mut pass], &[], ("", &()));
    let part =
        pass.finish_otf2().map_err(|source| Error::Output { path: anchor.into(), source })?;
    merge_dir.store(&otf2_part(rank_list.rank(member)), &part)
}

pub fn run(
    member: u32,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
    settings: &Settings,
) -> Vec<Error> {
    let (mut own, mut errors) = (Outcome::default(), Vec::new());
    let mut all_waits = MemberWaits::new(member, rank_list, merge_dir);
    own.blames = waits::of(member, rank_list, merge_dir, &mut all_waits)
        .map_err(|it| errors.push(merge_dir.failure(it)))
        .ok();
    own.waited_ns = all_waits.ns;
    errors.extend(all_waits.store(member, rank_list, merge_dir).err());
    match rank_list.has_timeline.then(|| write(member, rank_list, merge_dir, settings)) {
        Some(Ok((slices, notes))) => (own.slices, own.notes) = (Some(slices), notes),
        Some(Err(error)) => errors.push(error),
        None => {}
    }
    errors.extend(
        rank_list
            .otf2
            .iter()
            .filter_map(|it| write_otf2(member, it, rank_list, merge_dir, settings).err()),
    );
    errors.extend(merge_dir.store(&outcome(rank_list.rank(member)), &own).err());
    errors
}
