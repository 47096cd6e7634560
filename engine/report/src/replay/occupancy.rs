//! When a thread is inside any call, and in which, in a few events for each tick however many calls it makes.

use std::ops::Range;

use rocsys_profile::NodeId;

use crate::event::{Event, TICK_BITS};
use crate::programs::ThreadId;

#[derive(Default)]
pub struct Occupancy {
    /// The time inside calls in the current tick.
    inside_ns: u64,
    events: Vec<Event>,
    ticks: Vec<(NodeId, Range<u64>)>,
}

impl Occupancy {
    /// Takes the time from one step to the next. `innermost` is `None` outside all calls.
    #[inline(always)]
    pub fn add(&mut self, from_ns: u64, to_ns: u64, innermost: Option<NodeId>, root: NodeId) {
        if (from_ns ^ to_ns) >> TICK_BITS == 0 {
            self.inside_ns += (to_ns - from_ns) * u64::from(innermost.is_some());
        } else {
            self.pass_tick(from_ns..to_ns, innermost, root);
        }
    }

    /// Takes the time of a caller, and then that of its callee.
    #[inline(always)]
    pub fn add_call(&mut self, [from_ns, call_ns, to_ns]: [u64; 3], [caller, callee]: [NodeId; 2]) {
        if (from_ns ^ to_ns) >> TICK_BITS == 0 {
            self.inside_ns += to_ns - from_ns;
        } else {
            self.add(from_ns, call_ns, Some(caller), caller);
            self.add(call_ns, to_ns, Some(callee), caller);
        }
    }

    #[cold]
    fn pass_tick(&mut self, times_ns: Range<u64>, innermost: Option<NodeId>, root: NodeId) {
        self.leave_tick(times_ns.start, innermost.map_or(times_ns.start, |_| times_ns.end));
        self.ticks.push((innermost.unwrap_or(root), times_ns));
    }

    fn leave_tick(&mut self, last_step_ns: u64, to_ns: u64) {
        let from_ns = last_step_ns.saturating_sub(std::mem::take(&mut self.inside_ns));
        self.events.extend((from_ns < to_ns).then_some(Event::InCalls { from_ns, to_ns }));
    }

    /// Hands on all that is known up to the thread's last step.
    pub fn hand_over(
        &mut self,
        (thread, tid): (ThreadId, u32),
        last_step_ns: u64,
        events: &mut Vec<Event>,
    ) {
        self.leave_tick(last_step_ns, last_step_ns);
        events.append(&mut self.events);
        if !self.ticks.is_empty() {
            events.push(Event::Ticks { thread, tid, ticks: std::mem::take(&mut self.ticks) });
        }
    }
}
