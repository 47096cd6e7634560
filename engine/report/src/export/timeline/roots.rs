//! The slices that stand for whole programs.

use std::io;

use super::Timeline;
use crate::marks::{Batch, Filter, Lane, Track, proto};
use crate::names::CATEGORY;
use crate::programs::{Programs, ThreadId};
use crate::replay::Profile;

impl Timeline {
    fn first_track(&mut self, program: u32) -> io::Result<u32> {
        let thread = ThreadId::first_of(program);
        self.number_of(Track { thread, tid: 0, fiber: 0, lane: Lane::Calls }, &[])
    }

    fn begin_root(&mut self, number: u32, programs: &Programs) -> io::Result<()> {
        if !programs.have_roots || !self.roots.insert(number) {
            return Ok(());
        }
        let (track, program) = (self.first_track(number)?, &programs[number]);
        let name = program.record.name.clone();
        self.event(program.begin_ns, track, proto::TYPE_SLICE_BEGIN, CATEGORY, name)
    }

    /// Comes before the batches are written, since the file's order decides among equal times.
    pub fn begin_roots(&mut self, batches: &[Batch], programs: &Programs) -> io::Result<()> {
        let numbers = batches.iter().map(|run| run.track.thread.program);
        numbers
            .filter(|&it| programs[it].has_calls)
            .try_for_each(|it| self.begin_root(it, programs))
    }

    /// Comes after all calls. Later programs are left out if they lie outside `window`, or before
    /// the tail of a flight recording.
    pub fn end_roots(&mut self, profile: &Profile, window: Filter) -> io::Result<()> {
        let programs = &profile.programs;
        for number in programs.shown() {
            let begin_ns = programs[number].begin_ns;
            let end_ns = begin_ns.saturating_add(profile.span_ns(ThreadId::first_of(number)));
            let is_in_tail = profile.tail.is_none_or(|tail| end_ns > tail.from_ns);
            if number == 0 || is_in_tail && window.overlaps(begin_ns, end_ns) {
                self.first_track(number)?;
                self.begin_root(number, programs)?;
            }
            if self.roots.contains(&number) {
                let track = self.first_track(number)?;
                self.event(end_ns, track, proto::TYPE_SLICE_END, "", String::new())?;
            }
        }
        Ok(())
    }
}
