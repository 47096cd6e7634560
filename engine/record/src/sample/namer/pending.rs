//! Ticks that wait for their thread's next ordinary sample. By then perf and the timer have both told
//! of them, and those without a stack can be given one.

use rocsys_format::recording::stand_in;

use super::{BlindSpot, Namer, Thread, Ticked};
use crate::sample::unwind::Stack;

/// More than this do not wait.
const MAX_PENDING: usize = 256;
/// By [`BlindSpot`], the ticks of perf after which the timer is taken to have missed them. It takes
/// fewer samples of a stack that is too large to copy.
const TIMEOUT: [u64; 2] = [24, 256];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Unseen(BlindSpot),
    StandsIn(BlindSpot),
}

pub struct Pending {
    ticked: Ticked,
    path: Option<Vec<u32>>,
    top: Option<&'static str>,
    role: Role,
}

/// Ticks with their stack.
#[derive(Clone)]
pub struct Resolved {
    pub ticked: Ticked,
    pub path: Vec<u32>,
    pub top: Option<&'static str>,
}

impl Namer {
    pub(super) fn hold(
        &mut self,
        ticked: Ticked,
        stack: Option<Stack>,
        top: Option<&'static str>,
        role: Role,
    ) {
        self.with_thread(ticked.tid, |namer, thread| {
            if !matches!(role, Role::StandsIn(_)) {
                namer.count_ticks_of_perf(thread, ticked);
            }
            let sample = stack.map(|stack| namer.resolve(thread.record.pid, ticked, &stack, top));
            // A thread that is back in user mode has had the timer's signal.
            let is_complete = role == Role::Unseen(BlindSpot::LargeStack) && top.is_none();
            let (path, top) = sample.map_or((None, top), |it| (Some(it.path), it.top));
            thread.pending.push(Pending { ticked, path, top, role });
            if is_complete || thread.pending.len() > MAX_PENDING {
                namer.settle(thread, &[]);
            }
        });
    }

    /// As much of the next stack as can be trusted for ticks that have none.
    fn infer(&mut self, last: &[u32], next: &[u32], kernel_ticks: Option<u64>) -> Vec<u32> {
        let functions = self.locations.functions(next);
        let depth = match kernel_ticks {
            Some(ticks) => self.callers.charge(functions, ticks),
            // A thread can lose its CPU anywhere.
            None => {
                self.locations.functions(last).zip(functions).take_while(|it| it.0 == it.1).count()
            }
        };
        next[..depth].to_vec()
    }

    /// Writes the pending ticks, except those of perf that may yet go to a sample of the timer.
    pub(super) fn settle(&mut self, thread: &mut Thread, next_path: &[u32]) {
        let pending = std::mem::take(&mut thread.pending);
        let is_kernels = |top| [Some(stand_in::KERNEL), Some(stand_in::WAITING)].contains(&top);
        let was_in_kernel = pending.iter().any(|it| it.path.is_none() && is_kernels(it.top));
        let is_cut = |namer: &Self, path: &[u32]| {
            path.first().is_some_and(|&root| namer.locations.stands_for(root, stand_in::CUT))
        };
        let (mut written, mut of_timer) = (Vec::new(), [Vec::new(), Vec::new()]);
        for (index, &Pending { ticked, ref path, top, role }) in pending.iter().enumerate() {
            let cause = top.filter(|_| path.is_none() && role == Role::Plain);
            if !matches!(role, Role::Unseen(_)) {
                *self.ticks.entry((ticked.trigger, cause)).or_default() += ticked.count;
            }
            let mut whole = pending[index..].iter().filter_map(|it| it.path.as_deref());
            let path = match path {
                Some(path) if matches!(role, Role::Unseen(_)) => path.clone(),
                Some(path) => {
                    thread.path.clone_from(path);
                    path.clone()
                }
                None => {
                    let next = whole.find(|path| !is_cut(self, path)).unwrap_or(next_path);
                    let next = if next.is_empty() && !was_in_kernel { &thread.path } else { next };
                    let charged = if is_kernels(top) { ticked.count } else { 1 };
                    let mut path = self.infer(&thread.path, next, was_in_kernel.then_some(charged));
                    // The next wait that is caught may well be in another function.
                    if top == Some(stand_in::WAITING) {
                        path = self.infer(&thread.path, &path, None);
                    }
                    path
                }
            };
            let resolved = Resolved { ticked, path, top };
            match role {
                Role::Plain => written.push(resolved),
                Role::Unseen(blind) => thread.ledgers[blind as usize].add_ticks_of_perf(resolved),
                Role::StandsIn(blind) => of_timer[blind as usize].push(resolved),
            }
        }
        for ((tick_account, mut samples), patience) in
            thread.ledgers.iter_mut().zip(of_timer).zip(TIMEOUT)
        {
            tick_account.weigh(&mut samples);
            written.append(&mut samples);
            written.extend(std::iter::from_fn(|| tick_account.take_overdue(patience)));
        }
        self.add_all(thread, written);
    }

    fn add_all(&mut self, thread: &mut Thread, mut all: Vec<Resolved>) {
        all.sort_by_key(|it| it.ticked.time_ns);
        for Resolved { ticked, path, top } in all.into_iter().filter(|it| it.ticked.count > 0) {
            self.add(thread, ticked, &path, top);
        }
    }

    /// For the end of a thread.
    pub(super) fn settle_all(&mut self, thread: &mut Thread) {
        // No signal comes on the way out of a thread, which is all in the kernel.
        let last = thread.pending.iter_mut().rev().take_while(|it| it.path.is_none());
        last.for_each(|it| it.role = Role::Plain);
        thread.path.clear();
        self.settle(thread, &[]);
        for (blind, tick_account) in std::mem::take(&mut thread.ledgers).into_iter().enumerate() {
            let (mut rest, lead) = tick_account.close();
            // Among short threads, a few get the samples that stand for all.
            match thread.short_thread.ticks {
                0 => self.leftovers.deduct(lead),
                _ => self.leads[blind] += lead,
            }
            for Resolved { ticked, .. } in &mut rest {
                let covered = ticked.count.min(self.leads[blind]);
                self.leads[blind] -= covered;
                *ticked = ticked.with_count(ticked.count - covered);
            }
            self.add_all(thread, rest);
        }
        let rest =
            self.leftovers.close(std::mem::take(&mut thread.short_thread), self.threads.is_empty());
        for Resolved { ticked, path, top } in &rest {
            let cause = top.filter(|_| path.is_empty());
            *self.ticks.entry((ticked.trigger, cause)).or_default() += ticked.count;
        }
        self.add_all(thread, rest);
    }
}
