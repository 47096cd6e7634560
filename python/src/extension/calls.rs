//! The open calls of each thread, and whether it records.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use pyo3::prelude::*;
use rocsys_abi::Category;
use rocsys_recorder::{FrontEnd, Name, Recorder};

use super::verdict::Verdict;
use crate::protocol::note;

/// Whether all threads record, as under the launcher.
static EVERYTHING: AtomicBool = AtomicBool::new(false);
/// The open blocks of `profile`, in all threads.
static BLOCKS: AtomicUsize = AtomicUsize::new(0);
static NEW_THREADS_ARE_STOPPED: AtomicBool = AtomicBool::new(false);

struct Open {
    /// The address of its code, or of its built-in function.
    key: usize,
    /// With the name that was pushed, if any.
    verdict: Verdict,
}

/// What a greenlet keeps while another runs.
#[derive(Default)]
struct Waiting {
    open: Vec<Open>,
    hidden: usize,
}

/// Those of one thread, by their addresses.
#[derive(Default)]
struct Greenlets {
    /// The one that ran when the thread's recording began, or 0 before the first switch.
    first: usize,
    running: usize,
    waiting: BTreeMap<usize, Waiting>,
}

pub struct Thread {
    open: Vec<Open>,
    blocks: usize,
    /// Whether it was started inside a block, and so records for as long as there is any.
    pub is_heir: bool,
    /// One for each block of `noprofile`, and for each open call that hides its callees.
    hidden: usize,
    is_stopped: bool,
    pub follows_greenlets: bool,
    greenlets: Greenlets,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::new(Thread {
        open: Vec::new(),
        blocks: 0,
        is_heir: false,
        hidden: 0,
        is_stopped: NEW_THREADS_ARE_STOPPED.load(Relaxed),
        follows_greenlets: false,
        greenlets: Greenlets::default(),
    });
}

/// `None` while the thread ends. The action must not call into Python.
#[inline(always)]
pub fn with<T>(action: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    THREAD
        .try_with(|thread| thread.try_borrow_mut().ok().map(|mut it| action(&mut it)))
        .ok()
        .flatten()
}

impl Thread {
    #[inline]
    fn is_wanted(&self) -> bool {
        EVERYTHING.load(Relaxed) || self.blocks > 0 || self.is_heir && BLOCKS.load(Relaxed) > 0
    }

    #[inline]
    pub fn records(&self) -> bool {
        self.hidden == 0 && !self.is_stopped && self.is_wanted()
    }

    pub fn is_in_rocsys(&self) -> bool {
        self.open.last().is_none_or(|call| call.verdict.has(Verdict::INTERNAL))
    }

    /// The key of the innermost open call, and its verdict.
    #[inline]
    pub fn innermost(&self) -> Option<(usize, Verdict)> {
        self.open.last().map(|call| (call.key, call.verdict))
    }

    pub fn has_open(&self, key: usize) -> bool {
        self.open.iter().any(|call| call.key == key)
    }

    /// For a block of `profile` that begins or ends in this thread.
    pub fn count_block(&mut self, begins: bool) {
        self.blocks = self.blocks.saturating_add_signed(if begins { 1 } else { -1 });
    }

    pub fn switch_greenlet(&mut self, origin: usize, target: usize, recorder: Recorder) {
        let Greenlets { first, running, waiting } = &mut self.greenlets;
        if origin == target {
            return;
        }
        if *first == 0 {
            *first = origin;
        }
        let next = waiting.remove(&target).unwrap_or_default();
        let left = Waiting {
            open: std::mem::replace(&mut self.open, next.open),
            hidden: std::mem::replace(&mut self.hidden, next.hidden),
        };
        if !left.open.is_empty() || left.hidden > 0 {
            waiting.insert(origin, left);
        }
        *running = target;
        let (name, id) = (recorder.name(b"greenlet", Category::USER), target as u64);
        recorder.note_for_collector(note::GREENLET, name, if target == *first { 0 } else { id });
    }

    /// Its region must have begun, unless it has no name.
    #[inline]
    pub fn enter(&mut self, key: usize, verdict: Verdict) {
        self.hidden += usize::from(verdict.has(Verdict::HIDES));
        self.open.push(Open { key, verdict });
    }

    #[inline]
    fn close_innermost(&mut self, recorder: Recorder) {
        if let Some(Open { verdict, .. }) = self.open.pop() {
            self.hidden -= usize::from(verdict.has(Verdict::HIDES));
            recorder.pop(verdict.name());
        }
    }

    #[inline]
    pub fn leave_if_innermost(&mut self, key: usize, recorder: Recorder) -> bool {
        let is_innermost = self.open.last().is_some_and(|call| call.key == key);
        if is_innermost {
            self.close_innermost(recorder);
        }
        is_innermost
    }

    /// A call may have begun before the hook. Those above one that ends were left without an event, as
    /// when another profiler has had the hook.
    #[cold]
    pub fn leave_outer(&mut self, key: usize, recorder: Recorder) {
        let index = self.open.iter().rposition(|call| call.key == key);
        self.close_down_to(index.unwrap_or(usize::MAX), recorder);
    }

    fn close_down_to(&mut self, depth: usize, recorder: Recorder) {
        while self.open.len() > depth {
            self.close_innermost(recorder);
        }
    }

    /// Returns whether it still needs the hook.
    fn settle(&mut self) -> bool {
        let is_needed = self.is_wanted() || has_ties();
        if let Some(recorder) = Recorder::known().filter(|_| !is_needed) {
            self.close_all(recorder);
        }
        is_needed
    }

    /// Ends the open calls of all greenlets.
    fn close_all(&mut self, recorder: Recorder) {
        let running = self.greenlets.running;
        let has_calls = |(&address, it): (&usize, &Waiting)| it.open.first().map(|_| address);
        for other in Vec::from_iter(self.greenlets.waiting.iter().filter_map(has_calls)) {
            self.switch_greenlet(running, other, recorder);
            self.close_down_to(0, recorder);
            self.switch_greenlet(other, running, recorder);
        }
        self.close_down_to(0, recorder);
    }
}

pub fn switch(is_on: bool, with_new_threads: bool) {
    with(|thread| thread.is_stopped = !is_on);
    if with_new_threads {
        NEW_THREADS_ARE_STOPPED.store(!is_on, Relaxed);
    }
}

#[pyfunction]
pub fn trace_everything(is_on: bool) {
    EVERYTHING.store(is_on, Relaxed);
    if let Some(recorder) = Recorder::known().filter(|_| !is_on) {
        with(|thread| (!thread.is_wanted()).then(|| thread.close_all(recorder)));
    }
}

#[pyfunction]
pub fn begin_block() {
    BLOCKS.fetch_add(1, Relaxed);
    with(|thread| thread.count_block(true));
}

#[pyfunction]
pub fn end_block() {
    let _ = BLOCKS.fetch_update(Relaxed, Relaxed, |blocks| blocks.checked_sub(1));
    with(|thread| thread.count_block(false));
}

/// Returns whether this thread still needs the hook, and whether any may. One that does not has its
/// open calls ended.
#[pyfunction]
pub fn needs_hook() -> (bool, bool) {
    let may_any = EVERYTHING.load(Relaxed) || BLOCKS.load(Relaxed) > 0 || has_ties();
    (with(Thread::settle) == Some(true), may_any)
}

#[pyfunction]
pub fn pause(is_paused: bool) {
    with(|thread| {
        let by_calls = if is_paused {
            0
        } else {
            thread.open.iter().filter(|it| it.verdict.has(Verdict::HIDES)).count()
        };
        thread.hidden = if is_paused {
            thread.hidden + 1
        } else {
            thread.hidden.saturating_sub(1).max(by_calls)
        };
    });
}

/// For a forked child, in whose recording the calls that are open have not begun. Returns whether it is
/// being traced.
#[pyfunction]
pub fn forget_calls() -> bool {
    let is_wanted = with(|thread| {
        let Greenlets { first, running, waiting } = &mut thread.greenlets;
        *first = *running;
        for call in waiting.values_mut().flat_map(|it| &mut it.open).chain(&mut thread.open) {
            call.verdict = call.verdict.named(Name::default());
        }
        thread.is_wanted()
    });
    is_wanted == Some(true)
}

/// Whether any frame is tied to a region.
pub static HAS_TIES: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn has_ties() -> bool {
    HAS_TIES.load(Relaxed)
}
