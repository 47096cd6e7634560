//! Plays back only some threads, and cuts their calls to a window.

use rocsys_format::recording::{Calls, Error};
use rocsys_profile::NodeId;
use rocsys_profile::table::Cell;
use rustc_hash::FxHashSet;

use super::thread::Thread;
use super::{Profile, Replay};
use crate::programs::ThreadId;
use crate::window::Cut;

pub struct Cutter {
    cut: Cut,
    /// The threads that have reached the window, and those that have passed it.
    entered: FxHashSet<ThreadId>,
    left: FxHashSet<ThreadId>,
}

impl Profile {
    fn forget_calls_below(&mut self, top: NodeId) {
        for (node, _) in Vec::from_iter(self.tree.walk(top)) {
            self.tree[node] = Cell::default();
            self.evidence.uncover(node);
            self.declared.forget(node);
            self.cells_of(node).1.fill(Cell::default());
        }
    }
}

impl Cutter {
    pub fn cut(&self) -> &Cut {
        &self.cut
    }

    /// For each time at which the thread does something. Returns whether that is past the window.
    fn passes(
        &mut self,
        thread: &mut Thread,
        time_ns: u64,
        has_entered: &mut bool,
        profile: &mut Profile,
    ) -> bool {
        if !*has_entered && time_ns >= self.cut.from_ns {
            *has_entered = self.entered.insert(thread.id);
            profile.forget_calls_below(thread.node);
            profile.threads.entry(thread.id).and_modify(|root| root.overhead_ns = 0);
            thread.restart(self.cut.from_ns);
        }
        time_ns > self.cut.to_ns
    }
}

impl Replay {
    /// Before the first record.
    pub fn cut_to(&mut self, cut: Cut) {
        self.outputs.profile.latencies.window_ns = (cut.from_ns, cut.to_ns);
        self.cutter =
            Some(Cutter { cut, entered: FxHashSet::default(), left: FxHashSet::default() });
    }

    fn end_cut(&mut self, cutter: &mut Cutter, mut thread: Thread, end_ns: u64) {
        let mut has_entered = cutter.entered.contains(&thread.id);
        if cutter.passes(&mut thread, end_ns, &mut has_entered, &mut self.outputs.profile) {
            thread.measuring.iter_mut().for_each(|measuring| measuring.is_closing = true);
        }
        cutter.left.insert(thread.id);
        self.set_aside(thread.id, thread, Some(end_ns.min(cutter.cut.to_ns)));
    }

    pub(super) fn add_cut_calls(
        &mut self,
        cutter: &mut Cutter,
        calls: &Calls,
    ) -> Result<(), Error> {
        let id = ThreadId::of(calls);
        if !cutter.cut.threads.contains(id.number) || cutter.left.contains(&id) {
            return Ok(());
        }
        if !cutter.cut.is_window() {
            return self.add_calls(calls);
        }
        let (mut thread, mut has_entered, mut is_past) =
            (self.thread(id, calls.tid)?, cutter.entered.contains(&id), false);
        let result = calls.for_each_step(|time_ns, step, details| {
            is_past = is_past
                || cutter.passes(&mut thread, time_ns, &mut has_entered, &mut self.outputs.profile);
            if is_past { Ok(()) } else { thread.step(time_ns, step, details, &mut self.outputs) }
        });
        let profile = &mut self.outputs.profile;
        profile.programs.all[id.program as usize].has_calls = true;
        let result = result.and_then(|()| profile.add_counted(id, &calls.counted));
        match if is_past { Some(u64::MAX) } else { calls.end_ns } {
            Some(end_ns) => self.end_cut(cutter, thread, end_ns),
            None => self.set_aside(id, thread, None),
        }
        result
    }

    /// Ends the threads that still run, and drops what a checkpoint has brought of others.
    pub(super) fn finish_cut(&mut self, mut cutter: Cutter, end_ns: u64) {
        if cutter.cut.is_window() {
            std::mem::take(&mut self.running)
                .into_values()
                .for_each(|thread| self.end_cut(&mut cutter, thread, end_ns));
        }
        self.running.retain(|id, _| cutter.cut.threads.contains(id.number));
        let (profile, is_window) = (&mut self.outputs.profile, cutter.cut.is_window());
        let mut unwanted = Vec::new();
        for (id, root) in &mut profile.threads {
            let is_wanted = cutter.cut.threads.contains(id.number)
                && (!is_window || cutter.entered.contains(id));
            root.counted.retain(|_, _| is_wanted);
            // Counted calls have no timestamps, but their functions may have samples in the window.
            root.counted.values_mut().for_each(|calls| *calls *= u64::from(!is_window));
            root.overhead_ns *= u64::from(is_wanted);
            unwanted.extend((!is_wanted).then_some(root.node));
        }
        unwanted.into_iter().for_each(|node| profile.forget_calls_below(node));
    }
}
