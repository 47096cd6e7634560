//! Finds the send of each receive, and the ranks of each collective call.
//!
//! MPI lets no message overtake another with the same sender, receiver, communicator and tag. So
//! the k-th send among those belongs to the k-th of the receives, in the order of their posts.

use rayon::prelude::*;
use rocsys_format::fact::{ANY, Deed, pattern};
use rustc_hash::FxHashMap;

use super::clocks::Precedence;
use super::digest::Extent;
use crate::facts::{ENDS_AT_MARK, Entry};
use crate::summary::Messages;
use crate::timeline::Shift;

/// An entry of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct At {
    pub member: u32,
    pub index: u32,
}

#[derive(Clone, Copy)]
pub struct Message {
    pub send: At,
    pub receive: At,
    /// The index in the receiver's log of the call that posted the receive.
    pub post: u32,
}

pub struct Exchange {
    pub logs: Vec<Vec<Entry>>,
    /// By receiver, in the order of its log. Both ends of each are in the recordings.
    pub messages: Vec<Message>,
    /// The calls that have a pattern, with those of one instance side by side.
    collectives: Vec<At>,
    unmatched: u64,
}

pub fn channel(entry: &Entry) -> (i32, u32, i32) {
    (entry.peer, entry.communicator, entry.tag)
}

/// The indices of the sends, by channel and then in order.
fn sends_of(log: &[Entry]) -> Vec<u32> {
    let is_send =
        |&index: &u32| matches!(log[index as usize].deed(), Some(Deed::Send | Deed::BlockingSend));
    let mut sends = Vec::from_iter((0..log.len() as u32).filter(is_send));
    sends.sort_unstable_by_key(|&index| (channel(&log[index as usize]), log[index as usize].order));
    sends
}

/// The same for the receives: the indices of where each took its message, and of its post. One that
/// was never seen to end may still have taken a message, so its post stands for it.
fn receives_of(log: &[Entry]) -> Vec<(u32, u32)> {
    let (mut pending, mut receives) = (FxHashMap::default(), Vec::new());
    let deeds = || (0..).zip(log).filter_map(|(index, entry)| Some((index, entry, entry.deed()?)));
    // Another thread may have ended it, whose entries come earlier.
    pending.extend(
        deeds()
            .filter(|it| matches!(it.2, Deed::Post | Deed::Match))
            .map(|(index, entry, _)| (entry.order, index)),
    );
    for (index, entry, deed) in deeds().filter(|it| matches!(it.2, Deed::Receive | Deed::Cancel)) {
        let post = pending.remove(&entry.order).unwrap_or(index);
        let has_probe = log[post as usize].deed() == Some(Deed::Match);
        receives.extend(
            (deed == Deed::Receive).then_some((if has_probe { post } else { index }, post)),
        );
    }
    // After such a wildcard, nothing tells which message is which.
    let mut doubts = FxHashMap::default();
    for (order, index) in pending {
        let entry = &log[index as usize];
        if entry.peer == ANY || entry.tag == ANY {
            let first = doubts.entry(channel(entry)).or_insert(order);
            *first = order.min(*first);
        } else {
            receives.push((index, index));
        }
    }
    receives.retain(|&(index, _)| {
        let Entry { peer, communicator, tag, order, .. } = log[index as usize];
        let is_after = |(peer, tag)| {
            doubts.get(&(peer, communicator, tag)).is_some_and(|&first| first < order)
        };
        doubts.is_empty() || ![(ANY, ANY), (peer, ANY), (ANY, tag)].into_iter().any(is_after)
    });
    receives.sort_unstable_by_key(|&(index, _)| {
        (channel(&log[index as usize]), log[index as usize].order)
    });
    receives
}

impl Exchange {
    pub fn new(extents: &[Extent], logs: Vec<Vec<Entry>>) -> Self {
        let members = FxHashMap::from_iter(
            (0..).zip(extents).filter_map(|(member, it)| Some((it.world_rank? as i32, member))),
        );
        let sends: Vec<_> = logs.par_iter().map(|log| sends_of(log)).collect();
        let of_receiver = |(receiver, log): (usize, &Vec<Entry>)| {
            let (own, mut messages) =
                (extents[receiver].world_rank.unwrap_or(0) as i32, Vec::new());
            let mut unmatched = log
                .iter()
                .filter(|it| it.deed() == Some(Deed::Receive) && members.contains_key(&it.peer))
                .count();
            for alike in receives_of(log)
                .chunk_by(|a, b| channel(&log[a.0 as usize]) == channel(&log[b.0 as usize]))
            {
                let (peer, communicator, tag) = channel(&log[alike[0].0 as usize]);
                let Some(&sender) = members.get(&peer) else { continue };
                let (theirs, sends, wanted) =
                    (&logs[sender as usize], &sends[sender as usize], (own, communicator, tag));
                let sends = &sends
                    [sends.partition_point(|&index| channel(&theirs[index as usize]) < wanted)..];
                for (&send, &(index, post)) in sends.iter().zip(alike) {
                    let (sent, received) = (&theirs[send as usize], &log[index as usize]);
                    // Different sizes mean that an entry is missing, so all later pairs are in doubt.
                    if channel(sent) != wanted
                        || received.deed() == Some(Deed::Receive) && sent.check != received.check
                    {
                        break;
                    }
                    let has_message = received.deed() != Some(Deed::Post);
                    unmatched = unmatched.saturating_sub(has_message.into());
                    if has_message && sent.is_shown() && received.is_shown() {
                        let (send, receive) = (
                            At { member: sender, index: send },
                            At { member: receiver as u32, index },
                        );
                        messages.push(Message { send, receive, post });
                    }
                }
            }
            messages.sort_unstable_by_key(|message| message.receive.index);
            (messages, unmatched as u64)
        };
        let (messages, unmatched): (Vec<_>, Vec<_>) =
            logs.par_iter().enumerate().map(of_receiver).unzip();

        let is_patterned = |entry: &Entry| {
            entry.deed() == Some(Deed::Collective)
                && entry.tag != pattern::LOOSE
                && entry.is_shown()
        };
        let calls = (0..).zip(&logs).flat_map(|(member, log)| {
            (0..).zip(log).map(move |(index, entry)| (entry, At { member, index }))
        });
        let mut calls = Vec::from_iter(
            calls
                .filter(|(entry, _)| is_patterned(entry))
                .map(|(entry, at)| (entry.communicator, entry.order, at)),
        );
        calls.par_sort_unstable_by_key(|&(communicator, order, at)| {
            (communicator, order, at.member)
        });
        let collectives = calls.iter().map(|call| call.2).collect();
        Self { logs, messages: messages.concat(), collectives, unmatched: unmatched.iter().sum() }
    }

    pub fn entry(&self, at: At) -> &Entry {
        &self.logs[at.member as usize][at.index as usize]
    }

    /// The calls of the ranks that took part in each.
    pub fn collectives(&self) -> impl Iterator<Item = &[At]> {
        let instance = |&at: &At| (self.entry(at).communicator, self.entry(at).order);
        self.collectives.chunk_by(move |a, b| instance(a) == instance(b))
    }

    pub fn for_each_precedence(&self, visit: &mut dyn FnMut(Precedence)) {
        let mut tell = |earlier: At, later: At| {
            if earlier.member != later.member {
                visit([
                    (earlier.member, self.entry(earlier).begin_ns),
                    (later.member, self.entry(later).end_ns),
                ]);
            }
        };
        self.messages.iter().for_each(|message| tell(message.send, message.receive));
        for calls in self
            .collectives()
            .filter(|calls| calls.iter().all(|&at| self.entry(at).tag == pattern::ALL))
        {
            // The shortest call is that of the last to come, whatever the clocks say.
            let length = |&&at: &&At| self.entry(at).end_ns.wrapping_sub(self.entry(at).begin_ns);
            let last = calls.iter().min_by_key(length).copied().unwrap_or(calls[0]);
            for &other in calls {
                tell(last, other);
                tell(other, last);
            }
        }
    }

    /// The flow of each entry of each log, or 0.
    pub fn flows(&self, shifts: &[Shift]) -> (Vec<Vec<u32>>, Messages) {
        let (mut flows, mut backwards) =
            (Vec::from_iter(self.logs.iter().map(|log| vec![0; log.len()])), 0);
        for (flow, &Message { send, receive, .. }) in (1..).zip(&self.messages) {
            let (received, shift) = (self.entry(receive), &shifts[receive.member as usize]);
            let sent_ns = shifts[send.member as usize].apply(self.entry(send).begin_ns);
            if sent_ns < shift.apply(received.end_ns) {
                let ending =
                    if sent_ns < shift.apply(received.begin_ns) { 0 } else { ENDS_AT_MARK };
                flows[send.member as usize][send.index as usize] = flow;
                flows[receive.member as usize][receive.index as usize] = flow | ending;
            } else {
                backwards += 1;
            }
        }
        (
            flows,
            Messages { matched: self.messages.len() as u64, unmatched: self.unmatched, backwards },
        )
    }
}

#[cfg(test)]
mod tests {
    use rocsys_format::fact::Fact;

    use super::*;

    /// The deed, peer, tag, bytes and order of a fact.
    type Brief = (Deed, i32, i32, u64, u64);

    /// Gives the indices of each send and its receive.
    fn pairs(logs: [&[Brief]; 2]) -> (Vec<(u32, u32)>, u64) {
        let entry = |&(deed, peer, tag, amount, order): &_| {
            Entry::new(&Fact { peer, tag, amount, order, ..Fact::of(deed) }, Some(1), 2)
        };
        let extents = [0, 1].map(|rank| Extent { world_rank: Some(rank), ..Extent::default() });
        let exchange =
            Exchange::new(&extents, logs.map(|log| log.iter().map(entry).collect()).into());
        (
            exchange.messages.iter().map(|it| (it.send.index, it.receive.index)).collect(),
            exchange.unmatched,
        )
    }

    const SENDS: &[Brief] =
        &[(Deed::Send, 1, 7, 8, 1), (Deed::Send, 1, 9, 8, 2), (Deed::Send, 1, 7, 8, 3)];

    #[test]
    fn receives_go_by_their_posts_and_not_by_their_ends() {
        let receives = [
            (Deed::Post, ANY, 7, 0, 1),
            (Deed::Post, 0, 7, 0, 2),
            (Deed::Post, 0, 7, 0, 3),
            (Deed::Cancel, ANY, ANY, 0, 2),
            (Deed::Receive, 0, 7, 8, 3),
            (Deed::Receive, 0, 7, 8, 1),
            (Deed::Receive, 0, 9, 8, 4),
        ];
        assert_eq!(pairs([SENDS, &receives]), (vec![(2, 4), (0, 5), (1, 6)], 0));
    }

    #[test]
    fn a_receive_that_never_ends_keeps_its_message_and_no_pair_is_guessed() {
        let later = [(Deed::Receive, 0, 7, 8, 2), (Deed::Receive, 0, 9, 8, 3)];
        assert_eq!(
            pairs([SENDS, &[(Deed::Post, 0, 7, 0, 1), later[0], later[1]]]),
            (vec![(2, 1), (1, 2)], 0)
        );
        assert_eq!(
            pairs([SENDS, &[(Deed::Post, ANY, 7, 0, 1), later[0], later[1]]]),
            (vec![(1, 2)], 1)
        );
        assert_eq!(pairs([SENDS, &[(Deed::Receive, 0, 7, 4, 1), later[0]]]), (vec![], 2));
    }
}
