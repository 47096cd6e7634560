//! When a thread is inside any call, in a few events for each tick however many calls it makes.

use crate::event::{Event, TICK_BITS};

#[derive(Default)]
pub struct Occupancy {
    /// The time inside calls in the current tick.
    inside_ns: u64,
    events: Vec<Event>,
}

impl Occupancy {
    /// Takes the time from one step to the next.
    #[inline(always)]
    pub fn add(&mut self, from_ns: u64, to_ns: u64, is_inside: bool) {
        if (from_ns ^ to_ns) >> TICK_BITS == 0 {
            self.inside_ns += (to_ns - from_ns) * u64::from(is_inside);
        } else {
            self.leave_tick(from_ns, if is_inside { to_ns } else { from_ns });
        }
    }

    #[cold]
    fn leave_tick(&mut self, last_step_ns: u64, to_ns: u64) {
        let from_ns = last_step_ns.saturating_sub(std::mem::take(&mut self.inside_ns));
        self.events.extend((from_ns < to_ns).then_some(Event::InCalls { from_ns, to_ns }));
    }

    /// Hands on all that is known up to the thread's last step.
    pub fn hand_over(&mut self, last_step_ns: u64, events: &mut Vec<Event>) {
        self.leave_tick(last_step_ns, last_step_ns);
        events.append(&mut self.events);
    }
}
