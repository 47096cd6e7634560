//! Turns a thread's events into balanced steps, by the stack addresses that they carry.
//!
//! A call is open until its exit event, or until an event from further up its stack shows that an
//! exception or `longjmp` has left it. An event from another stack is a switch between fibers.

use std::collections::BTreeMap;
use std::ops::Range;

use rocsys_abi::event::{Event, Kind, Tag};
use rocsys_format::recording::Step;

use super::call::{Call, Frame};
use super::unmatched::UnmatchedEvents;

/// On a stack of unknown bounds, a call this far below the caller's frame is still its callee:
/// untraced functions may lie between. Fiber stacks are rarely as small as twice this.
const UNTRACED_BYTES: u32 = 6 << 10;

const OWN_STACK: usize = 0;

/// Memory that is used as a fiber's stack.
#[derive(Clone, Copy)]
struct Area {
    /// Known if it was given to `makecontext`.
    low: Option<u64>,
    /// The stack of its open calls, if it has any or is running.
    stack: Option<usize>,
}

pub struct Stacks {
    /// The open calls of the running stack.
    frames: Vec<Frame>,
    /// Addresses that are on the running stack beyond doubt.
    certain: Range<u64>,
    current: usize,
    /// The key of the running stack's area.
    current_area: Option<u64>,
    /// The open calls of the other stacks.
    suspended: Vec<Vec<Frame>>,
    unused: Vec<usize>,
    /// By their highest address.
    areas: BTreeMap<u64, Area>,
    /// The address of the greenlet that has the thread's own stack, or 0 for the first.
    pub greenlet: u64,
    /// The stacks of the open calls of the others, by their addresses.
    greenlets: BTreeMap<u64, usize>,
    own: Range<u64>,
    signal: Range<u64>,
    /// Exits from calls whose entry this thread did not see.
    pub unmatched_exits: UnmatchedEvents,
}

fn fresh_stack(unused: &mut Vec<usize>, suspended: &mut Vec<Vec<Frame>>) -> usize {
    unused.pop().unwrap_or_else(|| {
        suspended.push(Vec::new());
        suspended.len() - 1
    })
}

impl Stacks {
    pub fn new(own: Range<u64>) -> Self {
        Self {
            frames: Vec::new(),
            certain: own.clone(),
            current: OWN_STACK,
            current_area: None,
            suspended: vec![Vec::new()],
            unused: Vec::new(),
            areas: BTreeMap::new(),
            greenlet: 0,
            greenlets: BTreeMap::new(),
            own,
            signal: 0..0,
            unmatched_exits: UnmatchedEvents::default(),
        }
    }

    /// Takes events for as long as each is a plain call or return on the running stack, and puts
    /// its step in `steps`. Returns how many it took. This is only a faster way to do what `enter`
    /// and `exit` would, for nearly all events. `entered` must know no id above the largest payload.
    #[inline(never)]
    pub fn follow_plain(
        &mut self,
        events: impl Iterator<Item = Event>,
        entered: impl Fn(u32) -> Option<Call>,
        steps: &mut [Step],
    ) -> usize {
        /// Deeper calls are left for the next turn.
        const ROOM: usize = 32;
        let Range { start: lowest, end: highest } = self.certain;
        let is_certain = |frame: &&Frame| (lowest..highest).contains(&(frame.place as u64));
        // Only frames within these bounds take part, so a return needs no check of its own.
        let shared = self.frames.iter().rev().take(ROOM).take_while(is_certain).count();
        let Some(&top) = self.frames.last().filter(|_| shared > 0) else { return 0 };
        let base = self.frames.len() - shared;
        let mut frames = [top; 2 * ROOM];
        frames[..shared].copy_from_slice(&self.frames[base..]);

        let (mut depth, mut taken) = (shared - 1, 0);
        for (event, step) in events.zip(steps) {
            let Some(top) = frames.get(depth) else { break };
            let (address, tag) = (event.address(), event.tag());
            if tag.0 == Tag::new(Kind::Exit, 0).0 | top.id && top.place == address as i64 {
                depth = depth.wrapping_sub(1);
                *step = Step::Return;
            } else if let Some(call) = entered(tag.0 ^ Tag::new(Kind::Enter, 0).0)
                && let place = address + u64::from(call.stack_offset)
                && (lowest..top.place as u64).contains(&place)
                && let Some(frame) = frames.get_mut(depth + 1)
            {
                *frame = call.frame_at(place as i64);
                depth += 1;
                *step = Step::Enter(call.number);
            } else {
                break;
            }
            taken += 1;
        }
        self.frames.truncate(base);
        self.frames.extend(&frames[..depth.wrapping_add(1)]);
        taken
    }

    pub fn enter(&mut self, address: u64, call: Call, emit: &mut impl FnMut(Step)) {
        let address = address + u64::from(call.stack_offset);
        let place = self.place(address, emit).unwrap_or_else(|| self.start_fiber(address, emit));
        self.unwind_below(place + 1, emit);
        self.frames.push(call.frame_at(place));
        emit(Step::Enter(call.number));
    }

    pub fn exit(&mut self, address: u64, id: u32, emit: &mut impl FnMut(Step)) {
        let Some(place) = self.place(address, emit) else {
            // A function that switches stacks is entered on one and returns on a new one.
            if self.frames.last().is_none_or(|top| top.id != id) {
                self.unmatched_exits.add(id);
            }
            return;
        };
        // A function that takes its arguments off the stack, or adds some, moves its return address.
        let level = self.frames.iter().rfind(|frame| frame.place >= place);
        if level.is_none_or(|frame| (frame.place, frame.id) != (place, id))
            && self.frames.pop_if(|top| top.id == id).is_some()
        {
            return emit(Step::Return);
        }
        self.unwind_below(place, emit);
        match self.frames.pop_if(|top| top.place == place && top.id == id) {
            Some(_) => emit(Step::Return),
            None => self.unmatched_exits.add(id),
        }
    }

    /// For a function that is only counted now: most of its exits have no open call.
    pub fn exit_if_open(&mut self, address: u64, id: u32, emit: &mut impl FnMut(Step)) {
        let Some(place) = self.place(address, emit) else { return };
        if self
            .frames
            .iter()
            .rfind(|frame| frame.place >= place)
            .is_some_and(|it| (it.place, it.id) == (place, id))
        {
            self.exit(address, id, emit);
        }
    }

    /// A loop's place is just below the stack pointer: within its function, and above its callees.
    pub fn enter_loop(&mut self, stack_pointer: u64, call: Call, emit: &mut impl FnMut(Step)) {
        self.resume(stack_pointer, emit);
        // A way in may lie within the loop too.
        if self.frames.last().is_none_or(|top| top.id != call.id) {
            self.enter(stack_pointer.saturating_sub(1), call, emit);
        }
    }

    pub fn leave_loop(&mut self, stack_pointer: u64, id: u32, emit: &mut impl FnMut(Step)) {
        if self.frames.last().is_none_or(|top| top.id != id)
            || !self.certain.contains(&stack_pointer)
        {
            self.resume(stack_pointer, emit);
        }
        if self.frames.pop_if(|top| top.id == id).is_some() {
            emit(Step::Return);
        }
    }

    pub fn resume(&mut self, stack_pointer: u64, emit: &mut impl FnMut(Step)) {
        if let Some(place) = self.place(stack_pointer, emit) {
            self.unwind_below(place - 1, emit);
        }
    }

    /// The id of each open call, with the address of its return address. That is 0 in a handler
    /// on the signal stack.
    pub fn open_calls(&self) -> impl Iterator<Item = (u32, u64)> {
        let frames = self.frames.iter().chain(self.suspended.iter().flatten());
        frames.map(|frame| (frame.id, frame.place.max(0) as u64))
    }

    /// The ids of the open calls of the running stack, from the outermost.
    pub fn running_calls(&self) -> impl ExactSizeIterator<Item = u32> {
        self.frames.iter().map(|frame| frame.id)
    }

    /// The thread's function is over, perhaps by `pthread_exit`.
    pub fn leave_all(&mut self, emit: &mut impl FnMut(Step)) {
        self.switch(None, emit);
        self.certain = 0..0;
        self.unwind_below(i64::MAX, emit);
    }

    pub fn declare_signal_stack(&mut self, memory: Range<u64>) {
        self.signal = memory;
        self.certain = 0..0;
    }

    /// Calls that were still open in that memory will never go on.
    pub fn declare_fiber_stack(&mut self, memory: Range<u64>, emit: &mut impl FnMut(Step)) {
        let Some(last) = memory.end.checked_sub(1).filter(|_| !memory.is_empty()) else { return };
        while let Some(key) = (self.areas.range(memory.start..))
            .find(|&(&key, _)| Some(key) != self.current_area)
            .and_then(|(&key, area)| (area.low.unwrap_or(key) <= last).then_some(key))
        {
            self.discard_area(key, emit);
        }
        self.areas.entry(last).or_insert(Area { low: Some(memory.start), stack: None });
        self.certain = 0..0;
    }

    #[inline(always)]
    fn unwind_below(&mut self, place: i64, emit: &mut impl FnMut(Step)) {
        while self.frames.pop_if(|top| top.place < place).is_some() {
            emit(Step::Unwind);
        }
    }

    /// Switches to the stack that holds `address`, if there is one, and gives the place on it.
    #[inline(always)]
    fn place(&mut self, address: u64, emit: &mut impl FnMut(Step)) -> Option<i64> {
        if self.certain.contains(&address) {
            Some(address as i64)
        } else {
            self.locate(address, emit)
        }
    }

    #[inline(never)]
    fn locate(&mut self, address: u64, emit: &mut impl FnMut(Step)) -> Option<i64> {
        if self.signal.contains(&address) {
            return Some(address as i64 - self.signal.end as i64);
        }
        let above = self.areas.range(address..).next().map(|(&key, &area)| (key, area));
        self.certain = match above {
            Some((key, Area { low: Some(low), .. })) if low <= address => {
                self.switch(Some(key), emit);
                low..key + 1
            }
            _ if self.own.contains(&address) => {
                self.switch(None, emit);
                self.forget_stacks_in_ended_frames(address, emit);
                let lowest_inner = above.and_then(|(_, area)| area.low).unwrap_or(u64::MAX);
                self.own.start..self.own.end.min(lowest_inner)
            }
            Some((key, Area { low: None, stack: Some(stack) }))
                if self.extends_to(stack, key, address) =>
            {
                self.switch(Some(key), emit);
                0..0
            }
            _ => return None,
        };
        if self.certain.contains(&self.signal.start) {
            self.certain.end = self.signal.start;
        }
        Some(address as i64)
    }

    /// Whether a stack of unknown bounds, whose highest address is `key`, reaches down to `address`.
    fn extends_to(&self, stack: usize, key: u64, address: u64) -> bool {
        let frames = if stack == self.current { &self.frames } else { &self.suspended[stack] };
        let innermost = frames.iter().rfind(|frame| frame.place >= 0);
        let (place, frame_bytes) =
            innermost.map_or((key, 0), |frame| (frame.place as u64, frame.frame_bytes));
        address + u64::from(frame_bytes) + u64::from(UNTRACED_BYTES) >= place
    }

    /// A stack may be a local array. It is gone once the thread is at an address above it.
    fn forget_stacks_in_ended_frames(&mut self, address: u64, emit: &mut impl FnMut(Step)) {
        let ended = self.own.start..address;
        if ended.contains(&self.signal.start) {
            self.signal = 0..0;
        }
        while let Some((&key, _)) = self.areas.range(ended.clone()).next() {
            self.discard_area(key, emit);
        }
    }

    #[cold]
    fn start_fiber(&mut self, address: u64, emit: &mut impl FnMut(Step)) -> i64 {
        self.areas.entry(address).or_insert(Area { low: None, stack: None });
        self.switch(Some(address), emit);
        self.certain = 0..0;
        address as i64
    }

    /// Makes the stack of an area the running one, or the thread's own for `None`.
    fn switch(&mut self, area: Option<u64>, emit: &mut impl FnMut(Step)) {
        if area == self.current_area {
            return;
        }
        let left = std::mem::replace(&mut self.current_area, area);
        let is_finished = self.frames.is_empty();
        self.suspended[self.current] = std::mem::take(&mut self.frames);
        // The next fiber gets its number, so that there are only as many as run at one time.
        if let Some(key) = left.filter(|_| is_finished) {
            self.unused.push(self.current);
            match self.areas.get_mut(&key) {
                Some(area) if area.low.is_some() => area.stack = None,
                _ => _ = self.areas.remove(&key),
            }
        }
        let own = self.greenlets.get(&self.greenlet).copied().unwrap_or(OWN_STACK);
        self.current = area.and_then(|key| self.areas.get_mut(&key)).map_or(own, |area| {
            *area.stack.get_or_insert_with(|| fresh_stack(&mut self.unused, &mut self.suspended))
        });
        self.frames = std::mem::take(&mut self.suspended[self.current]);
        emit(Step::Switch(self.current as u32));
    }

    /// Greenlets take turns on the thread's own stack, so addresses cannot tell them apart.
    /// `has_regions` is about the one that is left.
    pub fn switch_greenlet(&mut self, next: u64, has_regions: bool, emit: &mut impl FnMut(Step)) {
        self.switch(None, emit);
        self.certain = 0..0;
        let left = std::mem::replace(&mut self.greenlet, next);
        if !has_regions && self.frames.is_empty() {
            self.unused.extend(self.greenlets.remove(&left));
        }
        self.suspended[self.current] = std::mem::take(&mut self.frames);
        let fresh = || fresh_stack(&mut self.unused, &mut self.suspended);
        self.current =
            if next == 0 { OWN_STACK } else { *self.greenlets.entry(next).or_insert_with(fresh) };
        self.frames = std::mem::take(&mut self.suspended[self.current]);
        emit(Step::Switch(self.current as u32));
    }

    /// Ends the open calls of an area that is not running.
    fn discard_area(&mut self, key: u64, emit: &mut impl FnMut(Step)) {
        if let Some(stack) = self.areas.remove(&key).and_then(|area| area.stack) {
            emit(Step::Switch(stack as u32));
            self.suspended[stack].drain(..).for_each(|_| emit(Step::Unwind));
            emit(Step::Switch(self.current as u32));
            self.unused.push(stack);
        }
    }
}

#[cfg(test)]
mod tests;
