//! Plays back the steps of one thread.

use std::collections::BTreeMap;

use rocsys_abi::fact::{Fact, FactKind};
use rocsys_abi::gpu::Work;
use rocsys_format::recording::{Details, Error, Note, NoteValue, OVERHEAD_UNIT_NS, Step};
use rocsys_profile::{Lap, NodeId};

use super::costs::{Charge, PendingCost};
use super::evidence::Stretch;
use super::extras::{Extras, Measuring};
use super::occupancy::Occupancy;
use super::stack::{Context, Frame, Stack};
use super::{Outputs, Profile};
use crate::event::Event;
use crate::marks::{Batch, Lane, Marks, Track, annotation};
use crate::names::Role;
use crate::programs::ThreadId;

const MISFIT: &str = "its calls do not fit together";

pub struct Thread {
    pub id: ThreadId,
    pub node: NodeId,
    pub tid: u32,
    /// `None` until its first step, except for a program's first thread.
    pub begin_ns: Option<u64>,
    pub last_ns: u64,
    /// The time of the last step as it was recorded.
    pub recorded_ns: u64,
    /// The earliest time for the next step.
    pub floor_ns: u64,
    /// The time outside all calls.
    pub own_ns: u64,
    pub debt: PendingCost,
    pub occupancy: Occupancy,
    /// The overhead that its root has not been given yet.
    pub overhead_ns: u64,
    /// What it has done since it was last asked, while the time of counted calls is estimated.
    pub stretches: Option<Vec<Stretch>>,
    pub stacks: Vec<Stack>,
    pub current: usize,
    pub extras: Extras,
    pub measuring: Option<Measuring>,
    pub for_next_mark: Vec<u8>,
    pub points: BTreeMap<Lane, Marks>,
    /// The first half of the work that it is telling of, and work that has yet to get its slices.
    pub span: Option<Fact>,
    pub unplaced: Vec<Work>,
}

impl Thread {
    pub fn new(node: NodeId, id: ThreadId, tid: u32, profile: &Profile) -> Self {
        let (layout, start_ns) =
            (&profile.components.layout, profile.programs[id.program].begin_ns);
        let mut measuring =
            (layout.column_count() > 0).then(|| Measuring::new(layout.blank_readings()));
        // Components without readings never have a first.
        if let Some(measuring) = measuring.as_mut().filter(|it| it.now.values.is_empty()) {
            measuring.lap = Some(Lap::default());
        }
        Self {
            id,
            node,
            tid,
            begin_ns: (id.number == 0).then_some(start_ns),
            last_ns: start_ns,
            recorded_ns: profile.programs[0].begin_ns,
            floor_ns: start_ns,
            own_ns: 0,
            debt: PendingCost::default(),
            occupancy: Occupancy::default(),
            overhead_ns: 0,
            stretches: None,
            stacks: vec![Stack::default()],
            current: 0,
            extras: Extras::default(),
            measuring,
            for_next_mark: Vec::new(),
            points: BTreeMap::new(),
            span: None,
            unplaced: Vec::new(),
        }
    }

    #[inline(always)]
    fn stack(&mut self, index: usize) -> (&mut Stack, Context<'_>) {
        let readings = self.measuring.as_ref().map(|measuring| &measuring.now);
        (&mut self.stacks[index], Context { root: self.node, extras: &mut self.extras, readings })
    }

    /// That of its innermost call, or its root.
    pub fn innermost_node(&self) -> NodeId {
        self.stacks[self.current].frames.last().map_or(self.node, |frame| frame.node)
    }

    #[inline(never)]
    fn add_stretch(&mut self, end_ns: u64, own_ns: u64) {
        let stretch =
            Stretch { begin_ns: self.last_ns, end_ns, own_ns, node: self.innermost_node() };
        if let Some(stretches) = &mut self.stretches {
            stretches.push(stretch);
        }
    }

    /// Returns the time to use. The slices of regions are not written in order, so the step of a
    /// region shares its nanosecond with no other.
    #[inline(always)]
    fn advance(&mut self, recorded_ns: u64, is_of_region: bool, charge: Charge) -> u64 {
        let nudge = u64::from(is_of_region);
        let time_ns = recorded_ns.max(self.floor_ns).max(self.last_ns.saturating_add(nudge));
        if self.begin_ns.is_none() {
            (self.begin_ns, self.last_ns) = (Some(time_ns), time_ns);
        }
        let (stack, interval_ns) = (&mut self.stacks[self.current], time_ns - self.last_ns);
        let overhead_ns = self.debt.take(interval_ns, charge);
        self.overhead_ns += overhead_ns;
        stack.suspended_ns += overhead_ns;
        self.occupancy.add(self.last_ns, time_ns, stack.frames.last().map(|it| it.node), self.node);
        *stack.frames.last_mut().map_or(&mut self.own_ns, |frame| &mut frame.own_ns) +=
            interval_ns - overhead_ns;
        if self.stretches.is_some() {
            self.add_stretch(time_ns, interval_ns - overhead_ns);
        }
        (self.recorded_ns, self.last_ns, self.floor_ns) =
            (recorded_ns, time_ns, time_ns.saturating_add(nudge));
        time_ns
    }

    #[inline(always)]
    pub fn step(
        &mut self,
        time_ns: u64,
        step: Step,
        details: &mut Details<'_>,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        let misfit = || Error::Damaged(MISFIT);
        match step {
            Step::Enter(number) => {
                let known = outputs.profile.known.get(number as usize).ok_or_else(misfit)?;
                let charge = Charge::of_entry(outputs.profile.costs.at(known.cost));
                let time_ns = self.advance(time_ns, known.is_region, charge);
                let (stack, context) = self.stack(self.current);
                stack.open(number, time_ns, context, &mut outputs.profile);
            }
            Step::Return | Step::Unwind => {
                let charge = match step {
                    Step::Return => Charge::of_exit(outputs.profile.costs.of_functions),
                    _ => Charge::default(),
                };
                let time_ns = self.advance(time_ns, false, charge);
                let (stack, context) = self.stack(self.current);
                let index =
                    stack.frames.iter().rposition(|frame| !frame.is_region).ok_or_else(misfit)?;
                stack.close(index, time_ns, context, outputs);
                outputs.profile.tallies.unwound += u64::from(step == Step::Unwind);
            }
            _ => self.other_step(time_ns, step, details, outputs)?.ok_or_else(misfit)?,
        }
        Ok(())
    }

    /// `None` if the step does not fit.
    #[inline(never)]
    fn other_step(
        &mut self,
        time_ns: u64,
        step: Step,
        details: &mut Details<'_>,
        outputs: &mut Outputs,
    ) -> Result<Option<()>, Error> {
        let Profile { known, costs, .. } = &outputs.profile;
        let charge = match step {
            Step::Pop(number) => known
                .get(number as usize)
                .map_or(Charge::default(), |it| Charge::of_exit(costs.at(it.cost))),
            Step::Overhead(time) => Charge::of_time(u64::from(time) * OVERHEAD_UNIT_NS),
            _ => Charge::default(),
        };
        let time_ns = self.advance(time_ns, matches!(step, Step::Pop(_)), charge);
        Ok(match step {
            Step::Overhead(_) => Some(()),
            Step::Pop(number) => {
                self.find_region(number).map(|(stack, index)| self.close(stack, index, outputs))
            }
            Step::Switch(next) => self.switch(next as usize),
            Step::Readings => {
                let count =
                    self.measuring.as_ref().map_or(0, |measuring| measuring.now.values.len());
                self.take_readings(details.readings(count + 1)?)
            }
            Step::Note => self.note(details.note()?, time_ns, outputs),
            Step::Fact => match details.fact()? {
                Some((span, _)) if span.kind == FactKind::Span => {
                    self.span.replace(span).is_none().then_some(())
                }
                Some((work, _)) if work.kind == FactKind::Work => self.work(&work, outputs),
                Some((fact, is_shown)) => self.fact(fact, is_shown, time_ns, outputs),
                None => Some(()),
            },
            _ => self.measuring.as_mut().map(|measuring| measuring.is_closing = true),
        })
    }

    /// The stack and the index of the innermost open region with this number.
    fn find_region(&self, number: u32) -> Option<(usize, usize)> {
        std::iter::once(self.current).chain(0..self.stacks.len()).find_map(|stack| {
            let frames = &self.stacks[stack].frames;
            Some((
                stack,
                frames.iter().rposition(|frame| frame.is_region && frame.number == number)?,
            ))
        })
    }

    fn close(&mut self, stack: usize, index: usize, outputs: &mut Outputs) {
        let (running, time_ns) = (self.current, self.last_ns);
        let (frames, known) = (&self.stacks[stack].frames, &outputs.profile.known);
        let role_of = |frame: &Frame| known[frame.number as usize].role;
        let is_of_team = |role| matches!(role, Some(Role::Parallel | Role::ImplicitTask));
        if let Some(role) = role_of(&frames[index])
            && !(is_of_team(Some(role))
                && frames[..index].iter().rev().map(role_of).any(is_of_team))
        {
            let times_ns = frames[index].begin_ns..time_ns;
            outputs.events.push(Event::RuntimeCall {
                thread: self.id,
                tid: self.tid,
                role,
                times_ns,
            });
        }
        self.switch(stack);
        let (own, context) = self.stack(stack);
        own.close(index, time_ns, context, outputs);
        self.switch(running);
    }

    fn switch(&mut self, next: usize) -> Option<()> {
        if next == self.stacks.len() {
            self.stacks.push(Stack::default());
        }
        self.stacks.get(next)?;
        let (left, time_ns) = (std::mem::replace(&mut self.current, next), self.last_ns);
        if left != next {
            let (stack, context) = self.stack(left);
            stack.suspend(time_ns, context.readings);
            let (stack, context) = self.stack(next);
            stack.resume(time_ns, context);
        }
        Some(())
    }

    fn take_readings(&mut self, words: &[u64]) -> Option<()> {
        let measuring = self.measuring.as_mut()?;
        measuring.take_in(words);
        let Measuring { before, now, lap, .. } = measuring;
        match (self.stacks[self.current].frames.last(), lap.as_mut()) {
            (Some(innermost), _) => self.extras.get(innermost.extra)?.lap.spend(before, now),
            (None, Some(lap)) => lap.spend(before, now),
            (None, None) => {}
        }
        if lap.is_none() && now.valid != 0 {
            lap.insert(Lap::default()).start(now);
        }
        Some(())
    }

    /// For readings that can be had for any time, the thread's end included.
    pub fn supply(&mut self, words: &[u64]) {
        self.take_readings(words);
        self.measuring.iter_mut().for_each(|measuring| measuring.is_closing = true);
    }

    fn note(
        &mut self,
        Note { name, region, value }: Note,
        time_ns: u64,
        outputs: &mut Outputs,
    ) -> Option<()> {
        if let Some(NoteValue::Reading(reading)) = value {
            let (Profile { declared, names, components, .. }, (stack, index)) =
                (&mut outputs.profile, self.find_region(region?)?);
            if let Some(component) = declared.find(name, names, components)? {
                let extra = self.extras.require(&mut self.stacks[stack].frames[index].extra);
                extra.declared.add(component, &components.declared[component], reading);
            }
            return Some(());
        }
        let key = &outputs.profile.names.get(name as usize)?.text;
        let fields = match (&value, region) {
            (None | Some(NoteValue::Counter(_)), _) => {
                let annotations = std::mem::take(&mut self.for_next_mark);
                if let Some(NoteValue::Counter(value)) = value {
                    outputs.profile.counters.entry(name).or_default().add(time_ns, value);
                }
                match value {
                    _ if !outputs.keeps_point(time_ns) => {}
                    Some(NoteValue::Counter(value)) => {
                        self.points.entry(Lane::Counter(name)).or_default().count(time_ns, value)
                    }
                    _ => self.points.entry(Lane::Instants).or_default().begin_with(
                        time_ns,
                        name,
                        |fields| {
                            if outputs.annotates() {
                                annotation::unsigned("ns", time_ns, fields);
                                fields.extend(annotations);
                            }
                        },
                    ),
                }
                return Some(());
            }
            (_, Some(region)) => {
                let (stack, index) = self.find_region(region)?;
                &mut self.extras.require(&mut self.stacks[stack].frames[index].extra).annotations
            }
            (_, None) => &mut self.for_next_mark,
        };
        if outputs.annotates() {
            annotation::note(key, &value?, fields);
        }
        Some(())
    }

    /// Goes on as if the open calls began at this time.
    pub fn restart(&mut self, time_ns: u64) {
        let time_ns = self.advance(time_ns, false, Charge::default());
        let readings = self.measuring.as_ref().map(|it| &it.now);
        // An index skips earlier calls, so a window must not depend on what they owe.
        (self.overhead_ns, self.debt) = (0, PendingCost::default());
        self.stretches.iter_mut().for_each(Vec::clear);
        for stack in &mut self.stacks {
            stack.suspend(time_ns, readings);
            for frame in &mut stack.frames {
                (frame.begin_ns, frame.own_ns, frame.suspended_before_ns) =
                    (time_ns, 0, stack.suspended_ns);
                let Some(extra) = self.extras.get(frame.extra) else { continue };
                // The program has not read its own components at this time.
                extra.declared.clear();
                if let Some(readings) = readings {
                    extra.lap.start(readings);
                }
            }
        }
    }

    pub fn end(&mut self, end_ns: u64, outputs: &mut Outputs) {
        self.advance(end_ns, false, Charge::default());
        if let Some(Measuring { now, last_valid, is_closing, lap, .. }) = &mut self.measuring {
            now.clone_from(last_valid);
            // Outside all calls, a thread's values end with its last readings.
            let is_idle = self.stacks.iter().all(|stack| stack.frames.is_empty());
            if let Some(lap) = lap.as_ref().filter(|_| *is_closing || is_idle) {
                outputs.measure(self.node, lap, now, None);
            }
            now.valid *= u64::from(*is_closing);
        }
        for stack in 0..self.stacks.len() {
            while let Some(&frame) = self.stacks[stack].frames.last() {
                self.advance(end_ns, frame.is_region, Charge::default());
                self.close(stack, self.stacks[stack].frames.len() - 1, outputs);
                outputs.profile.tallies.unfinished += 1;
                outputs.profile.tallies.unfinished_regions += u64::from(frame.is_region);
            }
        }
        let end_ns = self.advance(end_ns, false, Charge::default());
        let times = &mut outputs.profile.tree[self.node];
        times.inclusive.add((end_ns - self.begin_ns.unwrap_or(end_ns)) as f64);
        times.exclusive.add(self.own_ns as f64);
        outputs.profile.threads.entry(self.id).and_modify(|root| root.end_ns = end_ns);
    }

    /// Moves the marks that are ready into `batches`.
    pub fn hand_over(&mut self, batches: &mut Vec<Batch>) {
        let (thread, tid) = (self.id, self.tid);
        let mut add = |fiber, lane, marks: &mut Marks| {
            let marks = std::mem::take(marks);
            if !marks.is_empty() {
                batches.push(Batch { track: Track { thread, tid, fiber, lane }, marks });
            }
        };
        for (fiber, stack) in (0..).zip(&mut self.stacks) {
            add(fiber, Lane::Calls, &mut stack.marks);
            (0..)
                .zip(stack.lanes.marks())
                .for_each(|(lane, marks)| add(fiber, Lane::Regions(lane), marks));
        }
        std::mem::take(&mut self.points).iter_mut().for_each(|(&lane, marks)| add(0, lane, marks));
    }
}
