//! For whom a rank waited in its calls of MPI, and who waited for its receives.

use std::io;

use rocsys_abi::fact::pattern;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::collectives::{self, NOBODY, Pick};
use super::diagnosis::MemberWaits;
use super::matching::{self, Message};
use super::rank_list::RankList;
use super::shifts::Shifts;
use super::{MergeDirectory, digest};
use crate::analysis::history::waits::kind;
use crate::analysis::waiting::Cause;
use crate::facts::log::flag;

/// The messages that a member received, with all times on the timeline's clock.
pub fn aligned_messages(
    member: u32,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
) -> io::Result<impl Iterator<Item = io::Result<Message>> + Send + Sync + use<>> {
    let mut shifts = Shifts::open(merge_dir)?;
    let own = shifts.get(member)?.clone();
    Ok(matching::messages(rank_list.rank(member), merge_dir)?.map(move |message| {
        let message = message?;
        let senders = shifts.get(message.sender())?;
        Ok(Message {
            send_ns: message.send_ns.map(|ns| senders.apply(ns)),
            receive_ns: message.receive_ns.map(|ns| own.apply(ns)),
            posted_ns: own.apply(message.posted_ns),
            ..message
        })
    }))
}

/// For an aligned message.
pub fn runs_backwards(message: &Message) -> bool {
    message.send_ns[0] >= message.receive_ns[1]
}

/// What the messages and collective calls of one member tell. No other tells of the same waits.
#[derive(Default, Serialize, Deserialize)]
pub struct Blames {
    /// The cause, the member that was waited for, the one that waited, and the time.
    pub waits: Vec<((Cause, u32, u32), u64)>,
    pub backwards: u64,
}

struct Sums<'a> {
    ns: FxHashMap<(Cause, u32, u32), u64>,
    /// Takes each wait of the member's receives and collective calls.
    own: &'a mut MemberWaits,
}

impl Sums<'_> {
    /// Returns the wait, if there was one. A call that ended before the other began did not need it.
    fn blame(
        &mut self,
        cause: Cause,
        (waiting, [begin_ns, end_ns]): (u32, [u64; 2]),
        (late, late_ns): (u32, u64),
    ) -> Option<[u64; 2]> {
        (late != waiting && begin_ns < late_ns && late_ns <= end_ns).then(|| {
            let sum = self.ns.entry((cause, late, waiting)).or_default();
            *sum = sum.saturating_add(late_ns - begin_ns);
            [begin_ns, late_ns]
        })
    }

    fn blame_sender(&mut self, waiting: (u32, [u64; 2]), message: &Message) {
        let is_exchange = message.flags & flag::EXCHANGE != 0;
        let kind = if is_exchange { kind::EXCHANGE } else { kind::LATE_SENDER };
        let late = (message.sender(), message.send_ns[0]);
        if let Some(times_ns) = self.blame(Cause::LateSender, waiting, late) {
            self.own.add(kind, times_ns, late.0);
        }
    }
}

/// The receivers have matched the member's sends, so they know for which it waited.
fn add_late_receivers(
    member: u32,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
    own: &mut MemberWaits,
) -> io::Result<()> {
    let (log, mut shifts) =
        (merge_dir.table(&digest::log(rank_list.rank(member)))?, Shifts::open(merge_dir)?);
    let shift = shifts.get(member)?.clone();
    for key in log.keys() {
        let Some(&receiver) = i32::try_from(key?).ok().and_then(|peer| rank_list.places.get(&peer))
        else {
            continue;
        };
        for send in matching::blocked_sends(member, rank_list.rank(receiver), merge_dir)? {
            let [begin_ns, end_ns, posted_ns] = send?;
            let (begin_ns, posted_ns) =
                (shift.apply(begin_ns), shifts.get(receiver)?.apply(posted_ns));
            if receiver != member && (begin_ns..=shift.apply(end_ns)).contains(&posted_ns) {
                own.add(kind::LATE_RECEIVER, [begin_ns, posted_ns], receiver);
            }
        }
    }
    Ok(())
}

/// `own` is given each of the member's waits.
pub fn of(
    member: u32,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
    own: &mut MemberWaits,
) -> io::Result<Blames> {
    add_late_receivers(member, rank_list, merge_dir, own)?;
    let (mut sums, mut backwards, mut probes) =
        (Sums { ns: FxHashMap::default(), own }, 0, FxHashMap::default());
    // Among the messages that one call completes, the last to be sent.
    let mut last: Option<Message> = None;
    for message in aligned_messages(member, rank_list, merge_dir)? {
        let message = message?;
        if message.is_probe() {
            probes.entry(message.channel).or_insert(message.receive_ns);
            continue;
        }
        backwards += u64::from(runs_backwards(&message));
        // A probe has waited for the message that the next receive of its channel takes.
        probes
            .remove(&message.channel)
            .inspect(|&times| sums.blame_sender((member, times), &message));
        if message.flags & flag::BLOCKING != 0 {
            let sender = (message.sender(), message.send_ns);
            sums.blame(Cause::LateReceiver, sender, (member, message.posted_ns));
        }
        last.take_if(|it| it.receive_ns[0] != message.receive_ns[0])
            .inspect(|it| sums.blame_sender((member, it.receive_ns), it));
        last = last.filter(|it| it.send_ns[0] > message.send_ns[0]).or(Some(message));
    }
    last.inspect(|it| sums.blame_sender((member, it.receive_ns), it));

    let shift = Shifts::open(merge_dir)?.get(member)?.clone();
    collectives::for_each(Pick::Latest, member, rank_list, merge_dir, |own, all| {
        let late = match own.pattern {
            pattern::FROM_ROOT => (all.root, all.root_begin_ns),
            _ if own.root >= 0 && all.root != member => return,
            _ => (all.member, all.call.begin_ns),
        };
        if late.0 != NOBODY {
            let times = [own.begin_ns, own.end_ns].map(|ns| shift.apply(ns));
            if let Some(times_ns) = sums.blame(Cause::Collective, (member, times), late) {
                sums.own.add(kind::COLLECTIVE, times_ns, late.0);
            }
        }
    })?;
    Ok(Blames { waits: sums.ns.into_iter().collect(), backwards })
}
