//! Plays back the facts of a thread: into sums, into the log, and onto the slices of their calls.

use std::borrow::Cow;

use rocsys_abi::Category;
use rocsys_abi::fact::{ANY, Fact, FactKind, direction};

use super::Outputs;
use super::thread::Thread;
use crate::event::Event;
use crate::facts::log::ENDS_AT_MARK;
use crate::facts::{IN_USE, Key, is_outgoing};
use crate::marks::{Lane, annotation};

/// `earlier` facts of the same call have been annotated.
fn annotate(fact: &Fact, earlier: u32, fields: &mut Vec<u8>) {
    let (peer, tag) = (fact.peer.into(), fact.tag.into());
    let (bytes, communicator) =
        (("bytes", fact.amount as i64), ("communicator", fact.communicator.into()));
    let values: &[(&str, i64)] = match fact.kind {
        FactKind::Init => &[("rank", peer), ("size", tag)],
        FactKind::Abort => &[("code", tag)],
        FactKind::Send | FactKind::BlockingSend | FactKind::Receive => {
            &[bytes, ("peer", peer), ("tag", tag), communicator]
        }
        FactKind::Post | FactKind::Match | FactKind::Probe => {
            &[("peer", peer), ("tag", tag), communicator]
        }
        FactKind::Collective if fact.peer == ANY => &[bytes, communicator],
        FactKind::Collective => &[bytes, ("root", peer), communicator],
        FactKind::Put | FactKind::Get => &[bytes, ("peer", peer), communicator],
        FactKind::Transfer | FactKind::Allocate | FactKind::Deallocate => &[bytes],
        FactKind::Barrier | FactKind::Lock | FactKind::Join => &[("waited_for_tid", peer)],
        FactKind::Launch => &[("corr_id", fact.order as i64)],
        FactKind::Span | FactKind::Work | FactKind::Device | FactKind::CoroutineEnd => &[],
        FactKind::Cancel | FactKind::BarrierOfOther | FactKind::ThreadName | FactKind::Metadata => {
            &[]
        }
    };
    for &(key, value) in values {
        let key = if earlier == 0 { Cow::from(key) } else { format!("{key}_{earlier}").into() };
        annotation::signed(&key, value, fields);
    }
}

impl Thread {
    /// `None` if it does not fit.
    pub(super) fn fact(
        &mut self,
        fact: Fact,
        is_shown: bool,
        time_ns: u64,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let (thread, Fact { kind, peer, tag, amount, .. }) = (self.id, fact);
        (fact.name == 0 || (fact.name as usize) < outputs.profile.names.len()).then_some(())?;
        let frames = &mut self.stacks[self.current].frames;
        let frame = frames.iter_mut().rfind(|frame| frame.is_region).filter(|_| is_shown);
        let (facts, mut flow) = (&mut outputs.profile.facts, 0);
        match kind {
            FactKind::Init
            | FactKind::Abort
            | FactKind::ThreadName
            | FactKind::Metadata
            | FactKind::Device => facts.keep(thread, fact),
            FactKind::CoroutineEnd => {
                facts.add(Key { thread, kind, subject: fact.name, peer, tag }, amount);
                return Some(());
            }
            _ if kind.is_lasting() => {
                let begin_ns = frame.as_ref().map(|it| it.begin_ns);
                flow = facts.log.add(thread.program, &fact, begin_ns, time_ns);
            }
            _ => {}
        }
        if kind == FactKind::Init && outputs.profile.tail.is_none() {
            facts.log.open(thread.program);
            facts.init_ns.get_or_insert(time_ns);
        }
        let Some(frame) = frame else { return Some(()) };

        let (call, times_ns) = (frame.number, frame.begin_ns..time_ns);
        outputs.events.push(Event::Fact { thread, path: frame.node, fact, call, times_ns });
        let key = Key { thread, kind, subject: frame.number, peer, tag };
        match kind {
            FactKind::Barrier | FactKind::Lock | FactKind::Join => facts.add(key, frame.own_ns),
            FactKind::Allocate | FactKind::Deallocate => {
                facts.add(Key { tag: fact.name as i32, ..key }, amount);
                facts.add(
                    Key { subject: fact.name, peer: IN_USE, tag: fact.name as i32, ..key },
                    fact.order,
                );
            }
            FactKind::Collective => facts.add(Key { tag: ANY, ..key }, amount),
            FactKind::Transfer if fact.communicator != 0 && !outputs.counts_bytes_of_rccl => {}
            FactKind::Transfer | FactKind::BarrierOfOther => facts.add(key, amount),
            _ if is_outgoing(kind).is_some() => facts.add(key, amount),
            _ => {}
        }
        let of_rccl =
            (kind == FactKind::Transfer && fact.communicator != 0 && outputs.counts_bytes_of_rccl)
                .then_some(fact.communicator == direction::OUT);
        if let Some(is_outgoing) =
            is_outgoing(kind).or(of_rccl).filter(|_| amount > 0 && outputs.counts_bytes)
        {
            let category =
                outputs.profile.known[frame.number as usize].category.unwrap_or(Category::USER);
            let bytes = facts.add_moved((thread, category), is_outgoing, amount);
            if outputs.keeps_point(time_ns) {
                let lane = Lane::Bytes { is_outgoing, category };
                self.points.entry(lane).or_default().count(time_ns, bytes as f64);
            }
        }
        if outputs.filter.keeps_any() {
            let extra = self.extras.require(&mut frame.extra);
            if outputs.annotates() {
                annotate(&fact, extra.facts, &mut extra.annotations);
                extra.facts += 1;
            }
            match kind {
                FactKind::Launch => annotation::begin_flow(
                    outputs.profile.flow_of(thread.program, fact.order),
                    &mut extra.flows[0],
                ),
                _ if flow == 0 => {}
                FactKind::Send | FactKind::BlockingSend => {
                    annotation::begin_flow(flow, &mut extra.flows[0])
                }
                _ if flow & ENDS_AT_MARK != 0 => {
                    annotation::end_flow(flow & !ENDS_AT_MARK, &mut extra.flows[2])
                }
                _ => annotation::end_flow(flow, &mut extra.flows[1]),
            }
        }
        Some(())
    }
}
