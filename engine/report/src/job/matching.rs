//! Finds the send of each of a rank's receives.
//!
//! MPI lets no message overtake another with the same sender, receiver, communicator and tag. So
//! the k-th send among those belongs to the k-th of the receives, in the order of their posts.

use std::io;

use bytemuck::{Pod, Zeroable};
use rocsys_abi::fact::pattern;

use super::collectives::{self, Pick};
use super::precedences::{Precedence, Tightest};
use super::rank_list::RankList;
use super::{MergeDirectory, digest};
use crate::analysis::history::waits::MIN_WAIT_NS;
use crate::error::Error;
use crate::external::{Sorter, next_if, seek};
use crate::facts::log::{Entry, RECEIVES, flag};
use crate::summary::Messages;

/// The sections of a rank's table: its messages, its sample of precedences, and its counts.
const MESSAGES: u64 = 0;
const PRECEDENCES: u64 = 1;
const COUNTS: u64 = 2;
/// The sections from this one on are for each sender: the times of its sends that may have waited long.
const BLOCKED_SENDS: u64 = 3;

/// One whose ends are both in the recordings, or else a probe. They sort as the receiver logged them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Message {
    pub index: u64,
    pub send_index: u64,
    /// The start and the end of each call, on its own clock.
    pub send_ns: [u64; 2],
    pub receive_ns: [u64; 2],
    pub posted_ns: u64,
    /// The sender, the communicator and the tag.
    pub channel: [u32; 3],
    /// Those of the send with [`flag::EXCHANGE`], or [`flag::PROBE`].
    pub flags: u32,
}

impl Message {
    fn new(sender: u32, send: &Entry, receive: &Entry) -> Self {
        Self {
            index: receive.index,
            send_index: send.index,
            send_ns: [send.begin_ns, send.end_ns],
            receive_ns: [receive.begin_ns, receive.end_ns],
            posted_ns: receive.posted_ns,
            channel: [sender, receive.communicator, receive.tag as u32],
            flags: send.flags | receive.flags & flag::EXCHANGE,
        }
    }

    pub fn sender(&self) -> u32 {
        self.channel[0]
    }

    pub fn is_probe(&self) -> bool {
        self.flags & flag::PROBE != 0
    }
}

fn name(rank: u32) -> String {
    format!("{rank}.messages")
}

/// Returns how many receives from recorded ranks have no send.
fn pair(
    member: u32,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
    mut visit: impl FnMut(Message),
) -> io::Result<u64> {
    let log = |member| merge_dir.table(&digest::log(rank_list.rank(member)));
    let Some(own) = rank_list.world_ranks[member as usize] else { return Ok(0) };
    let (mut receives, mut unmatched) = (log(member)?.section::<Entry>(RECEIVES)?.peekable(), 0);
    while let Some(first) = receives.next().transpose()? {
        let Some(&sender) = rank_list.places.get(&first.peer) else { continue };
        let mut sends = log(sender)?.section::<Entry>(own.into())?.peekable();
        let (mut next, mut broken) = (Some(first), None);
        while let Some(receive) = next {
            next = next_if(&mut receives, |it| it.peer == first.peer)?;
            if receive.has(flag::PROBE) {
                visit(Message::new(sender, &receive, &receive));
                continue;
            }
            let channel = (own as i32, receive.communicator, receive.tag);
            let mut send = seek(&mut sends, channel, Entry::channel)?;
            // Different sizes mean that an entry is missing, so all later pairs are in doubt.
            if send.is_some_and(|it| receive.has(flag::SIZED) && it.checksum != receive.checksum) {
                broken = Some(channel);
            }
            send.take_if(|_| receive.has(flag::DOUBTFUL) || broken == Some(channel));
            unmatched += u64::from(send.is_none() && receive.has(flag::COMPLETED));
            let is_shown = receive.has(flag::TAKEN) && receive.has(flag::SHOWN);
            send.filter(|it| is_shown && it.has(flag::SHOWN))
                .inspect(|send| visit(Message::new(sender, send, &receive)));
        }
    }
    Ok(unmatched)
}

pub fn run(member: u32, rank_list: &RankList, merge_dir: &MergeDirectory) -> Result<(), Error> {
    merge_dir.store_table(&name(rank_list.rank(member)), |table| {
        let (mut messages, mut matched) = (Sorter::new(merge_dir.path("")), 0);
        let mut blocked = Sorter::new(merge_dir.path(""));
        let mut tightest = Tightest::new(rank_list.members.len());
        let mut precede = |(earlier, earlier_ns), (later, later_ns)| {
            tightest.add(Precedence { earlier, later, earlier_ns, later_ns })
        };
        let unmatched = pair(member, rank_list, merge_dir, |message| {
            messages.push(message);
            if !message.is_probe() {
                matched += 1;
                let [begin_ns, end_ns] = message.send_ns;
                if message.flags & flag::BLOCKING != 0
                    && end_ns.saturating_sub(begin_ns) >= MIN_WAIT_NS
                {
                    blocked.push([message.sender().into(), begin_ns, end_ns, message.posted_ns]);
                }
                precede((message.sender(), message.send_ns[0]), (member, message.receive_ns[1]));
            }
        })?;
        collectives::for_each(Pick::Shortest, member, rank_list, merge_dir, |own, last| {
            if last.call.pattern == pattern::ALL {
                precede((last.member, last.call.begin_ns), (member, own.end_ns));
                precede((member, own.begin_ns), (last.member, last.call.end_ns));
            }
        })?;
        messages.finish()?.try_for_each(|message| table.push(MESSAGES, &message?))?;
        tightest.finish().iter().try_for_each(|it| table.push(PRECEDENCES, it))?;
        table.push(COUNTS, &[matched, unmatched])?;
        blocked
            .finish()?
            .try_for_each(|it| it.and_then(|it: [u64; 4]| table.push(BLOCKED_SENDS + it[0], &it)))
    })
}

/// Those that a rank received, in the order of its log.
pub fn messages(
    rank: u32,
    merge_dir: &MergeDirectory,
) -> io::Result<impl Iterator<Item = io::Result<Message>> + Send + Sync + use<>> {
    merge_dir.table(&name(rank))?.section(MESSAGES)
}

/// The start and the end of each long blocking send of a member to a rank, on the sender's clock, and
/// when the receive was posted, on the receiver's.
pub fn blocked_sends(
    sender: u32,
    rank: u32,
    merge_dir: &MergeDirectory,
) -> io::Result<impl Iterator<Item = io::Result<[u64; 3]>> + use<>> {
    let sends =
        merge_dir.table(&name(rank))?.section::<[u64; 4]>(BLOCKED_SENDS + u64::from(sender))?;
    Ok(sends.map(|it| it.map(|[_, times_ns @ ..]| times_ns)))
}

/// What the leader needs of a rank's matching.
pub fn outcome(rank: u32, merge_dir: &MergeDirectory) -> io::Result<(Messages, Vec<Precedence>)> {
    let table = merge_dir.table(&name(rank))?;
    let [matched, unmatched] = table.section(COUNTS)?.next().transpose()?.unwrap_or([0; 2]);
    let precedences = table.section(PRECEDENCES)?.collect::<io::Result<_>>()?;
    Ok((Messages { matched, unmatched, backwards: 0 }, precedences))
}

#[cfg(test)]
mod tests {
    use rocsys_abi::fact::{ANY, Fact, FactKind};

    use super::super::Member;
    use super::super::extent::Extent;
    use super::*;
    use crate::facts::log::Sorters;

    /// The kind, peer, tag, bytes and order of a fact.
    type Brief = (FactKind, i32, i32, u64, u64);

    /// Gives the indices of each send and its receive.
    fn pairs(logs: [&[Brief]; 2]) -> (Vec<(u64, u64)>, u64) {
        let directory = tempfile::tempdir().unwrap();
        let merge_dir = MergeDirectory::new(directory.path().into());
        for (rank, log) in (0..).zip(logs) {
            let mut sorters = Sorters::new(directory.path());
            for (index, &(kind, peer, tag, amount, order)) in (0..).zip(log) {
                sorters.add(
                    index,
                    &Fact { peer, tag, amount, order, ..Fact::of(kind) },
                    Some(1),
                    2,
                );
            }
            merge_dir.store_table(&digest::log(rank), |table| sorters.write(table)).unwrap();
        }
        let extents = [0, 1].map(|rank| Extent { world_rank: Some(rank), ..Extent::default() });
        let rank_list =
            RankList::new([0, 1].map(|rank| Member { rank, path: "".into() }).into(), &extents);
        let mut pairs = Vec::new();
        let unmatched =
            pair(1, &rank_list, &merge_dir, |it| pairs.push((it.send_index, it.index))).unwrap();
        pairs.sort_by_key(|pair| pair.1);
        (pairs, unmatched)
    }

    const SENDS: &[Brief] =
        &[(FactKind::Send, 1, 7, 8, 1), (FactKind::Send, 1, 9, 8, 2), (FactKind::Send, 1, 7, 8, 3)];

    #[test]
    fn receives_go_by_their_posts_and_not_by_their_ends() {
        let receives = [
            (FactKind::Post, ANY, 7, 0, 1),
            (FactKind::Post, 0, 7, 0, 2),
            (FactKind::Post, 0, 7, 0, 3),
            (FactKind::Cancel, ANY, ANY, 0, 2),
            (FactKind::Receive, 0, 7, 8, 3),
            (FactKind::Receive, 0, 7, 8, 1),
            (FactKind::Receive, 0, 9, 8, 4),
        ];
        assert_eq!(pairs([SENDS, &receives]), (vec![(2, 4), (0, 5), (1, 6)], 0));
    }

    #[test]
    fn a_receive_that_never_ends_keeps_its_message_and_no_pair_is_guessed() {
        let later = [(FactKind::Receive, 0, 7, 8, 2), (FactKind::Receive, 0, 9, 8, 3)];
        assert_eq!(
            pairs([SENDS, &[(FactKind::Post, 0, 7, 0, 1), later[0], later[1]]]),
            (vec![(2, 1), (1, 2)], 0)
        );
        assert_eq!(
            pairs([SENDS, &[(FactKind::Post, ANY, 7, 0, 1), later[0], later[1]]]),
            (vec![(1, 2)], 1)
        );
        assert_eq!(pairs([SENDS, &[(FactKind::Receive, 0, 7, 4, 1), later[0]]]), (vec![], 2));
    }
}
