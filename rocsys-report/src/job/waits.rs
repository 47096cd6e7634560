//! For whom ranks waited in their calls of MPI.

use rocsys_format::fact::{Deed, pattern};
use rustc_hash::FxHashMap;

use super::digest::Extent;
use super::matching::{At, Exchange, Message, channel};
use crate::summary::{Cause, Waits, Who};
use crate::timeline::Shift;

struct Judge<'a> {
    exchange: &'a Exchange,
    shifts: &'a [Shift],
    /// By cause, the member that was waited for, and the one that waited.
    waits: FxHashMap<(Cause, u32, u32), u64>,
}

impl Judge<'_> {
    fn begin_ns(&self, at: At) -> u64 {
        self.shifts[at.member as usize].apply(self.exchange.entry(at).begin_ns)
    }

    fn end_ns(&self, at: At) -> u64 {
        self.shifts[at.member as usize].apply(self.exchange.entry(at).end_ns)
    }

    /// A call that ended before the other began did not need it.
    fn blame(&mut self, cause: Cause, waiting: At, late: At) {
        let (begin_ns, late_ns) = (self.begin_ns(waiting), self.begin_ns(late));
        if late.member != waiting.member && (begin_ns + 1..=self.end_ns(waiting)).contains(&late_ns)
        {
            let sum = self.waits.entry((cause, late.member, waiting.member)).or_default();
            *sum = sum.saturating_add(late_ns - begin_ns);
        }
    }

    fn judge_messages(&mut self) {
        let exchange = self.exchange;
        let call = |at: At| (at.member, exchange.entry(at).begin_ns);
        for of_call in exchange.messages.chunk_by(|a, b| call(a.receive) == call(b.receive)) {
            let last = of_call.iter().max_by_key(|message| self.begin_ns(message.send));
            last.into_iter()
                .for_each(|last| self.blame(Cause::LateSender, last.receive, last.send));
        }
        for message in exchange
            .messages
            .iter()
            .filter(|it| exchange.entry(it.send).deed() == Some(Deed::BlockingSend))
        {
            let post = At { index: message.post, ..message.receive };
            self.blame(Cause::LateReceiver, message.send, post);
        }
    }

    /// A probe has waited for the message that the next receive of its channel takes.
    fn judge_probes(&mut self) {
        let exchange = self.exchange;
        for of_member in exchange.messages.chunk_by(|a, b| a.receive.member == b.receive.member) {
            let (log, mut probes, mut next) =
                (&exchange.logs[of_member[0].receive.member as usize], FxHashMap::default(), 0);
            for &Message { send, receive, .. } in of_member {
                for index in (next..receive.index)
                    .filter(|&index| log[index as usize].deed() == Some(Deed::Probe))
                {
                    probes.entry(channel(&log[index as usize])).or_insert(At { index, ..receive });
                }
                next = receive.index;
                probes
                    .remove(&channel(exchange.entry(receive)))
                    .inspect(|&probe| self.blame(Cause::LateSender, probe, send));
            }
        }
    }

    fn judge_collective(&mut self, calls: &[At], extents: &[Extent]) {
        let first = self.exchange.entry(calls[0]);
        let is_root = |at: &&At| extents[at.member as usize].world_rank == Some(first.peer as u32);
        let (last, root) =
            (calls.iter().max_by_key(|&&at| self.begin_ns(at)), calls.iter().find(is_root));
        let (late, waiting) = match first.tag {
            pattern::FROM_ROOT => (root, calls),
            _ if first.peer >= 0 => (last, root.map_or(&[][..], std::slice::from_ref)),
            _ => (last, calls),
        };
        late.inspect(|&&late| {
            waiting.iter().for_each(|&at| self.blame(Cause::Collective, at, late))
        });
    }
}

pub fn of(exchange: &Exchange, extents: &[Extent], shifts: &[Shift]) -> Waits {
    let mut judge = Judge { exchange, shifts, waits: FxHashMap::default() };
    judge.judge_messages();
    judge.judge_probes();
    exchange.collectives().for_each(|calls| judge.judge_collective(calls, extents));
    let who = |member: u32| Who::rank(extents[member as usize].rank);
    judge
        .waits
        .into_iter()
        .map(|((cause, late, waiting), ns)| ((cause, who(late), who(waiting)), ns))
        .collect()
}
