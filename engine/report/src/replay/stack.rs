//! The open calls of a thread's own stack, or of a fiber's.

use std::mem::take;

use rocsys_profile::{NodeId, Readings};

use super::extras::{Extra, ExtraId, Extras};
use super::lanes::Lanes;
use super::{Outputs, Profile};
use crate::marks::{Marks, annotation};

/// More regions than this that outlive a function were left open by mistake, and stay below it.
const MAX_MOVED_REGIONS: usize = 16;

#[derive(Clone, Copy)]
pub struct Frame {
    pub node: NodeId,
    /// Of its function or region.
    pub number: u32,
    pub is_region: bool,
    /// Whether it has outlived the function in which it began.
    pub has_crossed: bool,
    pub extra: ExtraId,
    pub begin_ns: u64,
    /// The stack's `suspended_ns` then.
    pub suspended_before_ns: u64,
    /// The time for which it was the innermost call.
    pub own_ns: u64,
}

#[derive(Default)]
pub struct Stack {
    pub frames: Vec<Frame>,
    /// How long other stacks and rocsys have run in its place. The profile leaves that out, so
    /// that no time counts twice.
    pub suspended_ns: u64,
    pub left_ns: u64,
    pub left_readings: Readings,
    /// The functions among this many frames have begun on the timeline.
    pub shown: usize,
    pub marks: Marks,
    pub lanes: Lanes,
}

/// What a stack needs of its thread.
pub struct Context<'a> {
    pub root: NodeId,
    pub extras: &'a mut Extras,
    /// `None` if there are no components.
    pub readings: Option<&'a Readings>,
}

impl Stack {
    #[inline(always)]
    pub fn open(&mut self, number: u32, time_ns: u64, context: Context<'_>, profile: &mut Profile) {
        let known = profile.known[number as usize];
        let caller = match self.frames.last() {
            Some(frame) => frame.node,
            None if profile.inherited.is_empty() => context.root,
            None => profile.outermost_caller(context.root, number),
        };
        let mut extra = ExtraId::default();
        if let Some(readings) = context.readings {
            context.extras.require(&mut extra).lap.start(readings);
        }
        self.frames.push(Frame {
            node: profile.node_for(caller, known.label),
            number,
            is_region: known.is_region,
            has_crossed: false,
            extra,
            begin_ns: time_ns,
            suspended_before_ns: self.suspended_ns,
            own_ns: 0,
        });
        profile.tallies.calls += 1;
        profile.tallies.regions += u64::from(known.is_region);
    }

    /// Ends the call with this index. Only regions lie above a function that ends.
    #[inline(always)]
    pub fn close(
        &mut self,
        index: usize,
        time_ns: u64,
        context: Context<'_>,
        outputs: &mut Outputs,
    ) {
        let (frame, is_innermost) = (self.frames[index], index + 1 == self.frames.len());
        let duration = time_ns - frame.begin_ns;
        let running = duration - (self.suspended_ns - frame.suspended_before_ns);
        let times = &mut outputs.profile.tree[frame.node];
        times.inclusive.add(running as i64 as f64);
        times.exclusive.add(frame.own_ns as i64 as f64);
        outputs.profile.durations.add(duration, 1);
        let label = outputs.profile.tree.label(frame.node);
        outputs.profile.latencies.add(label, running, (frame.begin_ns, time_ns), context.root);

        // Whether a call is kept is known only at its end. A function's callers are then kept too.
        let is_kept = outputs.filter.keeps(
            frame.begin_ns,
            time_ns,
            if frame.is_region { 1 } else { index + 1 },
        ) || !frame.is_region && self.shown > index;
        if frame.is_region && !outputs.profile.declared.is_empty() {
            self.finish_declared(index, context.extras, outputs);
        }
        let mut given = None;
        if let Some(extra) = context.extras.give_back(frame.extra) {
            if let Some(readings) = context.readings {
                let is_whole = outputs.measure(
                    frame.node,
                    &extra.lap,
                    readings,
                    is_kept.then_some((running, &mut extra.annotations)),
                );
                outputs.profile.tallies.unmeasured += u64::from(!is_whole);
            }
            given = Some(&*extra);
        }
        if is_kept && frame.is_region {
            self.show_region(&frame, time_ns, !is_innermost, given, outputs);
        } else if is_kept {
            self.show_frames(index + 1);
            self.marks.end(time_ns, given.map_or(&[], |extra| &extra.annotations));
        }
        self.shown -= usize::from(self.shown > index);
        if is_innermost {
            self.frames.truncate(index);
        } else {
            self.remove(index, context.root, &mut outputs.profile);
        }
    }

    /// Begins the slices of the functions among this many frames.
    #[inline(always)]
    fn show_frames(&mut self, count: usize) {
        // `shown` may reach into the regions that outlive a call.
        let unshown = self.frames.get(self.shown..count).unwrap_or_default();
        for frame in unshown.iter().filter(|frame| !frame.is_region) {
            self.marks.begin(frame.begin_ns, frame.number, &[]);
        }
        self.shown = count;
    }

    /// Gives a slice to a call of the innermost frame that has no frame itself.
    #[inline(always)]
    pub fn show_leaf(&mut self, number: u32, begin_ns: u64, end_ns: u64) {
        self.show_frames(self.frames.len());
        self.marks.begin(begin_ns, number, &[]);
        self.marks.end(end_ns, &[]);
    }

    #[inline(never)]
    fn finish_declared(&self, index: usize, extras: &mut Extras, outputs: &mut Outputs) {
        let frame = &self.frames[index];
        let Some(extra) = extras.get(frame.extra) else { return };
        let (readings, mut annotations) = (take(&mut extra.declared), take(&mut extra.annotations));
        let has_readings =
            |it: &&Frame| extras.peek(it.extra).is_some_and(|it| !it.declared.is_empty());
        let outer = self.frames[..index].iter().rfind(has_readings);
        let outer = outer.and_then(|it| extras.get(it.extra)).map(|it| &mut it.declared);
        let Outputs { profile: Profile { declared, components, .. }, units, .. } = outputs;
        declared.finish(frame.node, (&readings, outer), components, |component, column, value| {
            if let Some(units) = units {
                let column = &components.declared[component].descriptions()[0].columns[column];
                annotation::value(column, value, units, &mut annotations);
            }
        });
        if let Some(extra) = extras.get(frame.extra) {
            extra.annotations = annotations;
        }
    }

    #[inline(never)]
    fn show_region(
        &mut self,
        frame: &Frame,
        end_ns: u64,
        crosses: bool,
        extra: Option<&Extra>,
        outputs: &Outputs,
    ) {
        let marks = self.lanes.place(frame.begin_ns, end_ns, frame.has_crossed || crosses);
        marks.begin_with(frame.begin_ns, frame.number, |fields| {
            if outputs.annotates() {
                if outputs.profile.known[frame.number as usize].repeats_times {
                    annotation::unsigned("begin_ns", frame.begin_ns, fields);
                    annotation::unsigned("end_ns", end_ns, fields);
                }
                extra.inspect(|extra| fields.extend_from_slice(&extra.annotations));
            }
            extra.inspect(|extra| fields.extend_from_slice(&extra.flows[0]));
        });
        if let Some(flows) = extra.map(|extra| &extra.flows[2]).filter(|flows| !flows.is_empty()) {
            marks.arrive(end_ns - 1, flows);
        }
        marks.end(end_ns, extra.map_or(&[], |extra| &extra.flows[1]));
    }

    /// A region that a helper function begins belongs to the helper's caller.
    #[cold]
    fn remove(&mut self, index: usize, root: NodeId, profile: &mut Profile) {
        if self.frames.remove(index).is_region {
            return;
        }
        let (below, regions) = self.frames.split_at_mut(index);
        let (mut parent, moves) =
            (below.last().map_or(root, |frame| frame.node), regions.len() <= MAX_MOVED_REGIONS);
        for region in regions {
            region.has_crossed = true;
            if moves {
                region.node = profile.node_for(parent, profile.known[region.number as usize].label);
                parent = region.node;
            }
        }
    }

    pub fn suspend(&mut self, time_ns: u64, readings: Option<&Readings>) {
        self.left_ns = time_ns;
        readings.inspect(|readings| self.left_readings.clone_from(readings));
    }

    pub fn resume(&mut self, time_ns: u64, context: Context<'_>) {
        self.suspended_ns += time_ns - self.left_ns;
        let Some(readings) = context.readings else { return };
        for frame in &self.frames {
            if let Some(extra) = context.extras.get(frame.extra) {
                extra.lap.skip(&self.left_readings, readings);
            }
        }
    }
}
