//! Finds the signal frames on a thread's stacks.

use std::ops::Range;

use crate::maps::Maps;
use crate::memory::Memory;
use crate::x86_64::signal_frame::{self, SignalFrame};

/// How much stack a signal handler is taken to use at most.
const MAX_DEPTH: u64 = 1 << 20;
/// Bounds the way from one alternate stack to the next.
const MAX_STACKS: usize = 8;

/// Frames are known by their look, so the remains of a handler that has returned may be among them.
pub fn signal_frames(memory: &Memory, maps: &Maps, stack_pointer: u64) -> Vec<SignalFrame> {
    let (mut frames, mut searched) = (Vec::new(), Vec::<Range<u64>>::new());
    let mut starts = vec![stack_pointer];
    while let Some(start) = starts.pop().filter(|_| searched.len() < MAX_STACKS) {
        let Some(stack) = maps.at(start).filter(|stack| stack.is_readable) else { continue };
        if searched.iter().any(|range| range.contains(&start)) {
            continue;
        }
        let range = start & !(signal_frame::ALIGNMENT - 1)..stack.range.end.min(start + MAX_DEPTH);
        let Ok(words) = memory.values(range.start, (range.end - range.start) as usize / 8) else {
            continue;
        };
        for frame in SignalFrame::find_all(range.start, &words) {
            starts.push(frame.stack_pointer);
            frames.push(frame);
        }
        searched.push(range);
    }
    frames
}
