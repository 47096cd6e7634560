//! Faster ways to play back the calls that call nothing, which are most calls.
//!
//! They need no frame, and a loop often makes the same one many times in a row. The results are
//! those of [`Thread::step`].

use rocsys_format::recording::{Calls, Error, Step, StepReader};
use rocsys_profile::NodeId;

use super::Outputs;
use super::costs::Charge;
use super::evidence::Stretch;
use super::profile::Known;
use super::thread::Thread;

const BRIEF_NS: usize = StepReader::BRIEF_NS;
/// A batch is looked for after each run of this many equal calls.
const RUN: u32 = 16;

/// Adds the stretch before a call, and that of the call.
#[inline(always)]
fn add_stretches(
    stretches: &mut Option<Vec<Stretch>>,
    times_ns: [u64; 3],
    own_ns: [u64; 2],
    nodes: [NodeId; 2],
) {
    if let Some(stretches) = stretches {
        let stretch = |it: usize| Stretch {
            begin_ns: times_ns[it],
            end_ns: times_ns[it + 1],
            own_ns: own_ns[it],
            node: nodes[it],
        };
        stretches.extend([stretch(0), stretch(1)]);
    }
}

impl Thread {
    /// Plays back all steps of a record.
    #[inline(never)]
    pub fn play(&mut self, calls: &Calls, outputs: &mut Outputs) -> Result<(), Error> {
        let is_plain = self.measuring.is_none() && !outputs.profile.separates_calls;
        let (mut last_node, mut run) = (self.node, 0);
        calls.read_steps(|time_ns, step, details, reader| {
            if let Step::Enter(number) = step
                && is_plain
                && let Some((end_ns, rest)) = reader.after_return()
                && let Some(node) = self.leaf_call(number, (time_ns, end_ns), outputs)
            {
                run = if node == last_node { (run + 1) % RUN } else { 1 };
                *reader =
                    if run == 0 { self.brief_calls(number, node, rest, outputs) } else { rest };
                last_node = node;
                return Ok(());
            }
            self.step(time_ns, step, details, outputs)
        })
    }

    /// Returns the node of the call, or `None` if that is no plain one.
    #[inline(always)]
    fn leaf_call(
        &mut self,
        number: u32,
        (begin_ns, end_ns): (u64, u64),
        Outputs { profile, filter, .. }: &mut Outputs,
    ) -> Option<NodeId> {
        let known = profile.known.get(number as usize).filter(|it| !it.is_region)?;
        let (label, entry) = (known.label, Charge::of_entry(profile.costs.at(known.cost)));
        let stack = &mut self.stacks[self.current];
        let (depth, caller) = (stack.frames.len() + 1, stack.frames.last_mut()?);
        self.begin_ns.filter(|_| begin_ns >= self.floor_ns.max(self.last_ns))?;

        let (gap_ns, duration_ns) = (begin_ns - self.last_ns, end_ns - begin_ns);
        let before_ns = self.debt.take(gap_ns, entry);
        let inside_ns = self.debt.take(duration_ns, Charge::of_exit(profile.costs.of_functions));
        let (node, own_ns) = (profile.tree.child(caller.node, label), duration_ns - inside_ns);
        caller.own_ns += gap_ns - before_ns;
        let (times_ns, own) = ([self.last_ns, begin_ns, end_ns], [gap_ns - before_ns, own_ns]);
        let nodes = [caller.node, node];
        add_stretches(&mut self.stretches, times_ns, own, nodes);
        let times = &mut profile.tree[node];
        times.inclusive.add(own_ns as i64 as f64);
        times.exclusive.add(own_ns as i64 as f64);
        profile.durations.add(duration_ns, 1);
        profile.latencies.add(label, own_ns, (begin_ns, end_ns), self.node);
        profile.tallies.calls += 1;
        if filter.keeps(begin_ns, end_ns, depth) {
            stack.show_leaf(number, begin_ns, end_ns);
        }
        self.pass_leaves([begin_ns, end_ns], nodes, before_ns + inside_ns);
        Some(node)
    }

    #[inline(always)]
    fn pass_leaves(&mut self, [call_ns, end_ns]: [u64; 2], nodes: [NodeId; 2], overhead_ns: u64) {
        self.overhead_ns += overhead_ns;
        self.stacks[self.current].suspended_ns += overhead_ns;
        self.occupancy.add_call([self.last_ns, call_ns, end_ns], nodes);
        (self.recorded_ns, self.last_ns, self.floor_ns) = (end_ns, end_ns, end_ns);
    }

    /// Takes batches that repeat the last call. Their calls are counted by their lengths, and each
    /// length is added to the statistics once. Returns the steps after them.
    #[inline(never)]
    fn brief_calls<'a>(
        &mut self,
        number: u32,
        node: NodeId,
        mut reader: StepReader<'a>,
        Outputs { profile, filter, .. }: &mut Outputs,
    ) -> StepReader<'a> {
        let Known { label, cost, .. } = profile.known[number as usize];
        let mut batches = std::iter::from_fn(|| reader.take_brief_calls(number)).peekable();
        if !profile.latencies.needs_no_times(label, BRIEF_NS as u64) || batches.peek().is_none() {
            return reader;
        }
        let entry = Charge::of_entry(profile.costs.at(cost));
        let exit = Charge::of_exit(profile.costs.of_functions);
        let (mut by_duration, mut by_own_time) = ([0_u32; BRIEF_NS], [0_u32; BRIEF_NS]);
        let (mut debt, mut between_ns, mut last_ns) = (self.debt, 0, self.last_ns);
        let (stack, caller) = (&mut self.stacks[self.current], profile.tree.parent(node));
        let needs_times = self.stretches.is_some() || !filter.drops_below(BRIEF_NS as u64);
        let mut add = |delays: &[u8; 2]| {
            let [gap_ns, duration_ns] = delays.map(u64::from);
            let callers_ns = gap_ns - debt.take(gap_ns, entry);
            let own_ns = duration_ns - debt.take(duration_ns, exit);
            between_ns += callers_ns;
            by_duration[duration_ns as usize % BRIEF_NS] += 1;
            by_own_time[own_ns as usize % BRIEF_NS] += 1;
            [callers_ns, own_ns]
        };
        for batch in batches {
            if !needs_times {
                batch.iter().for_each(|delays| _ = add(delays));
                continue;
            }
            for delays in batch {
                let (own_ns, begin_ns) = (add(delays), last_ns + u64::from(delays[0]));
                let end_ns = begin_ns + u64::from(delays[1]);
                add_stretches(
                    &mut self.stretches,
                    [last_ns, begin_ns, end_ns],
                    own_ns,
                    [caller, node],
                );
                if filter.keeps(begin_ns, end_ns, stack.frames.len() + 1) {
                    stack.show_leaf(number, begin_ns, end_ns);
                }
                last_ns = end_ns;
            }
        }

        let mut overhead_ns = reader.time_ns() - self.last_ns - between_ns;
        for (ns, calls) in (0..).zip(by_own_time.map(u64::from)).filter(|it| it.1 > 0) {
            let times = &mut profile.tree[node];
            times.inclusive.add_repeated(ns as f64, calls);
            times.exclusive.add_repeated(ns as f64, calls);
            profile.latencies.add_without_times(label, ns, calls);
            profile.tallies.calls += calls;
            overhead_ns -= ns * calls;
        }
        (0..).zip(by_duration).for_each(|(ns, calls)| profile.durations.add(ns, calls.into()));
        self.debt = debt;
        if let Some(caller) = self.stacks[self.current].frames.last_mut() {
            caller.own_ns += between_ns;
        }
        self.pass_leaves(
            [self.last_ns + between_ns, reader.time_ns()],
            [caller, node],
            overhead_ns,
        );
        reader
    }
}
