//! Reduces the ranks' parts in each collective call to one, over a tree of tasks.

use std::io;

use bytemuck::{Pod, Zeroable};
use rocsys_abi::fact::pattern;

use super::rank_list::RankList;
use super::shifts::Shifts;
use super::{MergeDirectory, digest};
use crate::error::Error;
use crate::external::{merged, next_if, seek};
use crate::facts::log::{COLLECTIVES, Collective};

const FAN_IN: usize = 16;
pub const NOBODY: u32 = u32::MAX;

/// Which rank's part stands for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    /// That of the last to come whatever the clocks say, if all wait for all.
    Shortest,
    /// The last to begin, by the aligned clocks. The times are those too.
    Latest,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    pub call: Collective,
    pub member: u32,
    /// The member that is the root, or [`NOBODY`], and when that began.
    pub root: u32,
    pub root_begin_ns: u64,
}

fn key(call: &Collective) -> (u64, u64) {
    (call.communicator, call.order)
}

impl Pick {
    fn choose(self, a: Instance, b: Instance) -> Instance {
        let rank = |it: &Instance| match self {
            Self::Shortest => (it.call.end_ns.wrapping_sub(it.call.begin_ns), it.member),
            Self::Latest => (!it.call.begin_ns, !it.member),
        };
        let (mut kept, other) = if rank(&a) <= rank(&b) { (a, b) } else { (b, a) };
        if other.call.pattern != pattern::ALL {
            kept.call.pattern = other.call.pattern;
        }
        if other.root != NOBODY {
            (kept.root, kept.root_begin_ns) = (other.root, other.root_begin_ns);
        }
        kept
    }

    fn name(self, level: usize, task: usize) -> String {
        format!("{self:?}-{level}-{task}.table")
    }
}

/// How many tasks each level has. The last has one.
pub fn levels(members: usize) -> impl Iterator<Item = usize> {
    let next = |&tasks: &usize| (tasks > 1).then(|| tasks.div_ceil(FAN_IN));
    std::iter::successors(Some(members.div_ceil(FAN_IN)), next)
}

type Stream = Box<dyn Iterator<Item = io::Result<Instance>>>;

fn of_member(
    pick: Pick,
    member: u32,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
) -> io::Result<Stream> {
    let shift = match pick {
        Pick::Shortest => Default::default(),
        Pick::Latest => Shifts::open(merge_dir)?.get(member)?.clone(),
    };
    let world_rank = rank_list.world_ranks[member as usize].map(|it| it as i32);
    let instance = move |mut call: Collective| {
        [call.begin_ns, call.end_ns] = [call.begin_ns, call.end_ns].map(|ns| shift.apply(ns));
        let (root, root_begin_ns) =
            if world_rank == Some(call.root) { (member, call.begin_ns) } else { (NOBODY, 0) };
        Instance { call, member, root, root_begin_ns }
    };
    let calls = merge_dir.table(&digest::log(rank_list.rank(member)))?.read(COLLECTIVES)?;
    Ok(Box::new(calls.map(move |call| call.map(&instance))))
}

pub fn reduce(
    (pick, level): (Pick, usize),
    task: usize,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
) -> Result<(), Error> {
    let members = rank_list.members.len();
    let inputs = level.checked_sub(1).and_then(|it| levels(members).nth(it)).unwrap_or(members);
    let open =
        |input: usize| match level {
            0 => of_member(pick, input as u32, rank_list, merge_dir),
            _ => Ok(Box::new(merge_dir.table(&pick.name(level - 1, input))?.read(0..u64::MAX)?)
                as Stream),
        };
    merge_dir.store_table(&pick.name(level, task), |table| {
        let streams = (task * FAN_IN..inputs).take(FAN_IN).map(open);
        let mut all = merged(streams.collect::<io::Result<Vec<_>>>()?).peekable();
        while let Some(mut kept) = all.next().transpose()? {
            while let Some(other) = next_if(&mut all, |it| key(&it.call) == key(&kept.call))? {
                kept = pick.choose(kept, other);
            }
            table.push(kept.call.communicator, &kept)?;
        }
        Ok(())
    })
}

/// Gives each collective call of a member, with what stands for all that took part in it.
pub fn for_each(
    pick: Pick,
    member: u32,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
    mut visit: impl FnMut(&Collective, &Instance),
) -> io::Result<()> {
    let reduced = merge_dir.table(&pick.name(levels(rank_list.members.len()).count() - 1, 0))?;
    let calls =
        merge_dir.table(&digest::log(rank_list.rank(member)))?.read::<Collective>(COLLECTIVES)?;
    let mut calls = calls.peekable();
    while let Some(first) = calls.next().transpose()? {
        let (mut instances, mut next) =
            (reduced.section(first.communicator)?.peekable(), Some(first));
        while let Some(call) = next {
            seek(&mut instances, call.order, |it: &Instance| it.call.order)?
                .inspect(|instance| visit(&call, instance));
            next = next_if(&mut calls, |it| it.communicator == first.communicator)?;
        }
    }
    Ok(())
}
