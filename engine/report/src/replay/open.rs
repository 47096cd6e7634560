//! Saves and restores a thread that has not ended, with its open calls.
//!
//! The replay subtracts times without checking, so all that it relies on is checked here.

use rocsys_format::recording::checkpoint::{OpenCall, OpenStack, OpenThread, Part};
use rocsys_profile::{Lap, NodeId, Readings};
use rustc_hash::FxHashMap;

use super::Profile;
use super::costs::PendingCost;
use super::extras::{ExtraId, Measuring};
use super::stack::{Frame, Stack};
use super::thread::Thread;
use crate::programs::ThreadId;

impl Thread {
    /// `paths` has the number of each node of the thread.
    pub(super) fn save(
        &self,
        paths: &FxHashMap<NodeId, u32>,
        profile: &Profile,
        put: &mut dyn FnMut(Part),
    ) {
        let words = |of: fn(&Measuring) -> Option<Vec<u64>>| {
            self.measuring.as_ref().and_then(of).unwrap_or_default()
        };
        let stack = |stack: &Stack| OpenStack {
            suspended_ns: stack.suspended_ns,
            left_ns: stack.left_ns,
            left_readings: stack.left_readings.to_words(),
        };
        put(Part::OpenThread(Box::new(OpenThread {
            tid: self.tid,
            begin_ns: self.begin_ns,
            last_ns: self.last_ns,
            recorded_ns: self.recorded_ns,
            floor_ns: self.floor_ns,
            own_ns: self.own_ns,
            debt: self.debt.to_bits(),
            stacks: self.stacks.iter().map(stack).collect(),
            current: self.current as u32,
            readings: words(|it| Some(it.now.to_words())),
            valid_readings: words(|it| Some(it.last_valid.to_words())),
            lap: words(|it| it.lap.as_ref().map(Lap::to_words)),
            is_closing: self.measuring.as_ref().is_some_and(|it| it.is_closing),
        })));
        for (stack, Stack { frames, .. }) in (0..).zip(&self.stacks) {
            for frame in frames {
                let extra = self.extras.peek(frame.extra);
                let lap = extra.map(|it| &it.lap).filter(|_| self.measuring.is_some());
                put(Part::OpenCall(OpenCall {
                    stack,
                    path: paths[&frame.node],
                    function: frame.number,
                    has_crossed: frame.has_crossed,
                    begin_ns: frame.begin_ns,
                    suspended_before_ns: frame.suspended_before_ns,
                    own_ns: frame.own_ns,
                    lap: lap.map_or(Vec::new(), Lap::to_words),
                    declared: extra.map_or(Vec::new(), |it| profile.declared.saved(&it.declared)),
                }));
            }
        }
    }

    fn reading_count(&self) -> usize {
        self.measuring.as_ref().map_or(0, |measuring| measuring.now.values.len())
    }

    pub(super) fn restore(
        open: &OpenThread,
        node: NodeId,
        id: ThreadId,
        profile: &Profile,
    ) -> Option<Self> {
        let OpenThread { tid, begin_ns, last_ns, recorded_ns, floor_ns, own_ns, .. } = *open;
        let (fresh, current) = (Self::new(node, id, tid, profile), open.current as usize);
        let count = fresh.reading_count();
        let stack = |(index, stored): (usize, &OpenStack)| {
            let OpenStack { suspended_ns, left_ns, .. } = *stored;
            let left_readings =
                Readings::from_words(&stored.left_readings, count).unwrap_or_default();
            let fits = left_ns <= last_ns
                && suspended_ns <= if index == current { last_ns } else { left_ns };
            fits.then(|| Stack { suspended_ns, left_ns, left_readings, ..Stack::default() })
        };
        let stacks = open.stacks.iter().enumerate().map(stack).collect::<Option<Vec<_>>>()?;
        let fits = current < stacks.len() && own_ns.max(begin_ns.unwrap_or(0)) <= last_ns;
        let mut thread = fits.then_some(Self {
            begin_ns,
            last_ns,
            recorded_ns,
            floor_ns,
            own_ns,
            debt: PendingCost::from_bits(open.debt),
            stacks,
            current,
            ..fresh
        })?;
        if let Some(measuring) = &mut thread.measuring {
            measuring.now = Readings::from_words(&open.readings, count)?;
            measuring.last_valid = Readings::from_words(&open.valid_readings, count)?;
            (measuring.lap, measuring.is_closing) =
                (Lap::from_words(&open.lap, count), open.is_closing);
        }
        Some(thread)
    }

    pub(super) fn restore_call(
        &mut self,
        call: &OpenCall,
        node: NodeId,
        profile: &mut Profile,
    ) -> Option<()> {
        let OpenCall {
            function: number, has_crossed, begin_ns, suspended_before_ns, own_ns, ..
        } = *call;
        let (is_region, count) =
            (profile.known.get(number as usize)?.is_region, self.reading_count());
        let stack = self.stacks.get_mut(call.stack as usize)?;
        let ran_until_ns =
            if call.stack as usize == self.current { self.last_ns } else { stack.left_ns };
        let suspended_ns = stack.suspended_ns.checked_sub(suspended_before_ns)?;
        let running_ns = ran_until_ns.checked_sub(begin_ns)?.checked_sub(suspended_ns)?;
        if own_ns > running_ns
            || stack.frames.last().is_some_and(|caller| caller.begin_ns > begin_ns)
        {
            return None;
        }
        let mut extra = ExtraId::default();
        if self.measuring.is_some() {
            self.extras.require(&mut extra).lap = Lap::from_words(&call.lap, count)?;
        }
        if !call.declared.is_empty() {
            let Profile { declared, names, components, .. } = profile;
            self.extras.require(&mut extra).declared =
                declared.restore(&call.declared, names, components)?;
        }
        stack.frames.push(Frame {
            node,
            number,
            is_region,
            has_crossed,
            extra,
            begin_ns,
            suspended_before_ns,
            own_ns,
        });
        Some(())
    }
}
