//! Turns each event of a thread into the steps that are recorded for it.

use rocsys_abi::event::{Event, Kind, STACK_UNIT};
use rocsys_abi::fact::{Fact, FactKind};
use rocsys_abi::names::MAX_TEXT_BYTES;
use rocsys_abi::ring::{Owner, Slot};
use rocsys_abi::runtimes::TeamLink;
use rocsys_abi::{Category, event};
use rocsys_format::recording::{Note, NoteValue, Step};
use rustc_hash::FxHashMap;

use super::DrainContext;
use super::counts::Counts;
use super::gate::{Gate, Unmatched};
use super::sink::{Named, Use};
use super::stacks::Stacks;
use super::steps::Stage;
use super::teams::Member;
use super::unmatched::UnmatchedEvents;
use crate::{python, resources, sys};

/// More annotations than this that wait for a mark mean that it is not coming.
const MAX_WAITING_NOTES: usize = 1024;
/// The cost of so many probes that give no step is recorded at once.
const IDLE_PROBES: u64 = 32;

pub struct Interpreter {
    pub stacks: Stacks,
    pub gate: Gate,
    pub member: Member,
    pub counts: Counts,
    /// The events of counted functions whose code was not changed yet, since their cost was recorded.
    idle_probes: u64,
    names: FxHashMap<u32, Named>,
    /// The latest readings, after a word that is 0 unless they were taken for the current event.
    readings: Vec<u64>,
    /// How many it has taken, and in how many nanoseconds.
    all_readings: [u64; 2],
    for_next_mark: Vec<Note>,
    pub unmatched_pops: UnmatchedEvents,
    pub stray_annotations: UnmatchedEvents,
    /// When the thread began to run its destructors.
    pub ending_ns: Option<u64>,
    /// Whether it has taken readings at its end.
    pub is_closing: bool,
    /// When it called `exec`, if that was its last event.
    pub exec_ns: Option<u64>,
    /// How many regions were open before the selected one that it is in.
    selected_depth: Option<usize>,
    /// What tells it from other threads.
    identity: u64,
    resources: resources::OfThread,
}

impl Interpreter {
    pub fn new(owner: &Owner, words: usize, start_ns: u64) -> Self {
        Self {
            stacks: Stacks::new(owner.stack_low..owner.stack_high),
            gate: Gate::default(),
            member: Member::new(owner.process.ticket),
            counts: Counts::new(start_ns),
            idle_probes: 0,
            names: FxHashMap::default(),
            readings: vec![0; words],
            all_readings: [0; 2],
            for_next_mark: Vec::new(),
            unmatched_pops: UnmatchedEvents::default(),
            stray_annotations: UnmatchedEvents::default(),
            ending_ns: None,
            is_closing: false,
            exec_ns: None,
            selected_depth: None,
            identity: owner.stack_high,
            resources: resources::OfThread::new(*owner),
        }
    }

    pub fn leave_selection(&mut self, time_ns: u64, drain_context: &DrainContext) {
        if let Some((selection, _)) =
            drain_context.policy.selection.as_ref().zip(self.selected_depth.take())
        {
            selection.close(self.identity, time_ns);
        }
    }

    /// Whether plain calls and regions need nothing but [`Interpreter::follow_plain`].
    #[inline]
    pub fn is_plain(&self, drain_context: &DrainContext) -> bool {
        self.readings.is_empty() && self.gate.is_open(&drain_context.policy)
    }

    /// A faster way to do what `consume` would, for the first few slots. Returns how many it took.
    #[inline]
    pub fn follow_plain(
        &mut self,
        slots: &[Slot],
        steps: &mut [Step],
        drain_context: &DrainContext,
    ) -> usize {
        let events = slots.iter().inspect(|slot| sys::prefetch_after(*slot)).map(Slot::event);
        let recorded = |id| {
            self.names
                .get(&id)
                .copied()
                .filter(|named| drain_context.policy.records(named.category) && !named.is_rejected)
        };
        let taken = match slots.first().and_then(|slot| slot.event().tag().kind()) {
            Some(Kind::Push | Kind::Pop) => {
                let calls = self.stacks.running_calls().len() as u32;
                self.gate.follow_plain(events, recorded, calls, steps)
            }
            _ => self.stacks.follow_plain(events, drain_context.sink.familiar_calls(), steps),
        };
        self.exec_ns.take_if(|_| taken > 0);
        taken
    }

    #[inline]
    fn named(&mut self, id: u32, drain_context: &DrainContext) -> Option<Named> {
        self.names.get(&id).copied().or_else(|| {
            let named = drain_context.sink.name_text(id, drain_context.memory.names())?;
            Some(*self.names.entry(id).or_insert(named))
        })
    }

    /// Takes one event, with the slots that belong to it. `None` if they make no sense.
    #[inline]
    pub fn consume(
        &mut self,
        slots: &mut impl Iterator<Item = Event>,
        time_of: impl Fn(Event) -> u64,
        stage: &mut Stage<'_>,
        drain_context: &DrainContext,
    ) -> Option<()> {
        let (mut event, mut reading_ns) = (slots.next()?, 0);
        if event.tag().kind() == Some(Kind::Readings)
            && event.tag().payload() as usize == self.readings.len()
        {
            for pair in self.readings.chunks_mut(2) {
                pair.iter_mut().zip(slots.next()?.0).for_each(|(word, value)| *word = value);
            }
            reading_ns = drain_context.clock.span_ns(event.address());
            self.all_readings =
                [self.all_readings[0] + 1, self.all_readings[1].saturating_add(reading_ns)];
            event = slots.next()?;
        } else if let Some(valid) = self.readings.first_mut() {
            *valid = 0;
        }
        // Readings are taken before the timestamp of a start, and after any other.
        let is_start = matches!(event.tag().kind(), Some(Kind::Enter | Kind::Push));
        stage.add_reading_time(if is_start { reading_ns } else { 0 });
        let outcome = self.consume_event(event, slots, time_of, stage, drain_context);
        stage.add_reading_time(if is_start { 0 } else { reading_ns });
        outcome
    }

    #[inline]
    fn consume_event(
        &mut self,
        event: Event,
        slots: &mut impl Iterator<Item = Event>,
        time_of: impl Fn(Event) -> u64,
        stage: &mut Stage<'_>,
        drain_context: &DrainContext,
    ) -> Option<()> {
        let (kind, payload, time_ns) = (event.tag().kind()?, event.tag().payload(), time_of(event));
        self.exec_ns = (kind == Kind::Exec).then_some(time_ns);
        let step = match kind {
            Kind::Push => {
                let Named { number, category, closer, is_rejected, is_selected } =
                    self.named(payload, drain_context)?;
                if let Some(selection) = drain_context
                    .policy
                    .selection
                    .as_ref()
                    .filter(|_| is_selected && self.selected_depth.is_none())
                {
                    self.selected_depth = Some(self.gate.depth());
                    selection.open(self.identity, time_ns);
                }
                let link = TeamLink::from_address(event.address());
                let is_wanted = (event.address() == 0 || link.is_some())
                    && !is_rejected
                    && self.gate.wants(category, time_ns, &drain_context.policy);
                if let Some(link) = link.filter(|_| is_wanted) {
                    self.begin_in_team((closer, number), link, time_ns, stage, drain_context);
                    return Some(());
                }
                let calls = self.stacks.running_calls().len() as u32;
                self.gate.push(closer, is_wanted.then_some(number), calls);
                is_wanted.then_some(Step::Enter(number))
            }
            Kind::Pop => {
                let number =
                    self.gate.pop(payload).map_err(|Unmatched| self.unmatched_pops.add(payload));
                if self.selected_depth.is_some_and(|depth| self.gate.depth() <= depth) {
                    self.leave_selection(time_ns, drain_context);
                }
                number.ok().flatten().map(Step::Pop)
            }
            Kind::Note => return self.note(event, time_ns, slots, stage, drain_context),
            _ => return self.consume_other(event, time_ns, stage, drain_context),
        };
        if let Some(step) = step {
            if !self.readings.is_empty() {
                stage.put_readings(&self.readings, time_ns);
            }
            stage.put(step, time_ns);
        }
        Some(())
    }

    /// For a parallel region or an implicit task, with the id that ends it and its number.
    #[inline(never)]
    fn begin_in_team(
        &mut self,
        (closer, mut number): (u32, u32),
        link: TeamLink,
        time_ns: u64,
        stage: &mut Stage<'_>,
        DrainContext { sink, .. }: &DrainContext,
    ) {
        let Self { gate, stacks, member, .. } = self;
        let (calls, is_linked) = (stacks.running_calls().len() as u32, sink.links_teams());
        if is_linked && !link.opens && calls == 0 && gate.depth() == 0 {
            number = member.join(link.key, number, sink);
        }
        gate.push(closer, Some(number), calls);
        if is_linked && link.opens {
            let numbers = stacks.running_calls().map(|id| sink.number_of(id));
            member.open(link.key, |path| gate.merge_path(numbers, path), sink);
        }
        if !self.readings.is_empty() {
            stage.put_readings(&self.readings, time_ns);
        }
        stage.put_linked(Step::Enter(number), link, time_ns);
    }

    #[inline(never)]
    fn consume_other(
        &mut self,
        event: Event,
        time_ns: u64,
        stage: &mut Stage<'_>,
        drain_context: &DrainContext,
    ) -> Option<()> {
        let (kind, address, payload) =
            (event.tag().kind()?, event.address(), event.tag().payload());
        let mut unwritten = Some(self.readings.as_slice()).filter(|readings| !readings.is_empty());
        // The values of the whole thread need these, even if no step does.
        if matches!(kind, Kind::ThreadEnd | Kind::Exec | Kind::Checkpoint) && !stage.is_blank() {
            unwritten.take().inspect(|readings| stage.put_readings(readings, time_ns));
        }
        let purpose = || drain_context.sink.use_of(payload);
        if matches!(kind, Kind::Enter | Kind::Exit) && matches!(purpose(), Some(Use::Counted(_))) {
            self.idle_probes = (self.idle_probes + 1) % IDLE_PROBES;
            if self.idle_probes == 0 {
                stage
                    .put_overhead(IDLE_PROBES * drain_context.sink.costs.probes_ps / 2000, time_ns);
            }
        }
        if kind == Kind::Enter
            && let Some(Use::Counted(place)) = purpose()
        {
            let is_wanted = self.gate.wants(Category::HOST, time_ns, &drain_context.policy);
            // A thread's span begins with its first step.
            if is_wanted && stage.is_blank() {
                stage.put(Step::Overhead(0), time_ns);
            }
            self.counts.add(place, is_wanted);
            return Some(());
        }
        let gate = &mut self.gate;
        let emit = &mut |step| {
            if gate.passes(step, time_ns, &drain_context.policy) {
                unwritten.take().inspect(|readings| stage.put_readings(readings, time_ns));
                stage.put(step, time_ns);
            }
        };
        let memory = || address..address + u64::from(payload) * STACK_UNIT;
        match kind {
            Kind::Enter => self.stacks.enter(address, drain_context.sink.call(payload)?, emit),
            Kind::Exit if matches!(purpose(), Some(Use::Counted(_))) => {
                self.stacks.exit_if_open(address, payload, emit)
            }
            Kind::Site => match purpose()? {
                Use::Loop => {
                    self.stacks.enter_loop(address, drain_context.sink.call(payload)?, emit)
                }
                Use::Point(point) => drain_context.sink.visit(point, 1),
                Use::Timed | Use::Counted(_) => return None,
            },
            Kind::LoopEnd => self.stacks.leave_loop(address, payload, emit),
            Kind::Exit => self.stacks.exit(address, payload, emit),
            Kind::Resume => self.stacks.resume(address, emit),
            Kind::FiberStack => self.stacks.declare_fiber_stack(memory(), emit),
            Kind::SignalStack => self.stacks.declare_signal_stack(memory()),
            Kind::ThreadEnd => {
                self.stacks.leave_all(emit);
                (self.ending_ns, self.is_closing) = (Some(time_ns), true);
            }
            Kind::Exec => {}
            Kind::Checkpoint => self.is_closing |= payload != 0,
            Kind::Mute => self.gate.mute = payload,
            Kind::Push | Kind::Pop | Kind::Note | Kind::Readings => return None,
        }
        Some(())
    }

    #[inline]
    fn fact(
        &mut self,
        mut fact: Fact,
        time_ns: u64,
        stage: &mut Stage<'_>,
        drain_context: &DrainContext,
    ) -> Option<()> {
        let is_shown = matches!(self.gate.find(None), Ok(Some(_)));
        if is_shown || fact.kind.is_lasting() {
            if fact.name != 0 {
                fact.name = self.named(fact.name, drain_context)?.number;
            }
            if fact.kind == FactKind::BarrierOfOther {
                fact.amount = drain_context.clock.span_ns(fact.amount);
            }
            stage.put_fact(&fact, is_shown, time_ns);
        }
        Some(())
    }

    fn switch_greenlet(
        &mut self,
        next: u64,
        time_ns: u64,
        stage: &mut Stage<'_>,
        drain_context: &DrainContext,
    ) {
        let (left, has_regions, gate) =
            (self.stacks.greenlet, self.gate.depth() > 0, &mut self.gate);
        gate.switch_greenlet(left, next);
        self.stacks.switch_greenlet(next, has_regions, &mut |step| {
            if gate.passes(step, time_ns, &drain_context.policy) {
                stage.put(step, time_ns);
            }
        });
    }

    /// It counts by its own time, and not by that at which some thread tells of it.
    fn work(
        &mut self,
        mut span: Fact,
        time_ns: u64,
        slots: &mut impl Iterator<Item = Event>,
        stage: &mut Stage<'_>,
        drain_context: &DrainContext,
    ) -> Option<()> {
        let id = slots.next()?.tag().payload();
        let work = Fact::from_slots(id, event::Note::from_slot(slots.next()?), slots.next()?)
            .filter(|it| it.kind == FactKind::Work)?;
        let Named { number, category, .. } = self.named(id, drain_context)?;
        if span.name != 0 {
            span.name = self.named(span.name, drain_context)?.number;
        }
        if self.gate.wants(category, span.amount, &drain_context.policy) {
            stage.put_work(&span, &Fact { name: number, ..work }, time_ns);
        }
        Some(())
    }

    #[inline]
    fn note(
        &mut self,
        header: Event,
        time_ns: u64,
        slots: &mut impl Iterator<Item = Event>,
        stage: &mut Stage<'_>,
        drain_context: &DrainContext,
    ) -> Option<()> {
        let (id, given) = (header.tag().payload(), event::Note::from_slot(slots.next()?));
        if rocsys_abi::resources::NOTES.contains(&given.kind) {
            let open_regions = || {
                let mut numbers = Vec::new();
                self.gate.merge_path(std::iter::empty(), &mut numbers);
                numbers
            };
            let DrainContext { memory, clock, sink, .. } = drain_context;
            let (span_ns, names) = (clock.span_ns(header.address()), memory.names());
            let context = resources::Context { time_ns, span_ns, names, open_regions };
            return sink.resources.as_ref()?.add(
                &mut self.resources,
                (header, given),
                slots,
                context,
            );
        }
        if given.kind == Fact::FIRST_NOTE + FactKind::Span as u32 {
            return self.work(
                Fact::from_slots(id, given, slots.next()?)?,
                time_ns,
                slots,
                stage,
                drain_context,
            );
        }
        if given.kind >= Fact::FIRST_NOTE {
            return self.fact(
                Fact::from_slots(id, given, slots.next()?)?,
                time_ns,
                stage,
                drain_context,
            );
        }
        self.given_note(id, given, time_ns, slots, stage, drain_context)
    }

    #[inline(never)]
    fn given_note(
        &mut self,
        id: u32,
        given: event::Note,
        time_ns: u64,
        slots: &mut impl Iterator<Item = Event>,
        stage: &mut Stage<'_>,
        drain_context: &DrainContext,
    ) -> Option<()> {
        let value = match given.kind {
            python::note::BYTECODE => {
                if let Some(stacks) = &drain_context.sink.python {
                    stacks.add_bytecode(id, given.value);
                }
                return Some(());
            }
            python::note::GREENLET => {
                self.switch_greenlet(given.value, time_ns, stage, drain_context);
                return Some(());
            }
            python::note::COROUTINE_END => {
                let fact =
                    Fact { name: id, amount: given.value, ..Fact::of(FactKind::CoroutineEnd) };
                return self.fact(fact, time_ns, stage, drain_context);
            }
            event::Note::OVERHEAD => {
                stage.put_overhead(given.value, time_ns);
                return Some(());
            }
            event::Note::CALL_COST => {
                let category = Category::from_number(drain_context.memory.names().read(id)?.0)?;
                drain_context.sink.costs.revise(
                    category,
                    [given.value as u32, (given.value >> 32) as u32],
                    self.all_readings[1] / self.all_readings[0].max(1),
                );
                return Some(());
            }
            event::Note::PLACE => Some(NoteValue::Text(
                drain_context.sink.place(given.value as u32, drain_context.memory.names()),
            )),
            _ => note_value(given, slots)?,
        };
        let Named { number, category, .. } = self.named(id, drain_context)?;
        let mut note = Note { name: number, region: None, value };
        let is_wanted = self.gate.wants(category, time_ns, &drain_context.policy);
        match (given.kind, given.target) {
            (event::Note::COUNTER, _) if is_wanted => stage.put_note(&note, time_ns),
            (event::Note::COUNTER, _) => {}
            (event::Note::MARK, _) => {
                let notes = std::mem::take(&mut self.for_next_mark).into_iter().chain([note]);
                notes.filter(|_| is_wanted).for_each(|note| stage.put_note(&note, time_ns));
            }
            (_, event::Note::ON_NEXT_MARK) if self.for_next_mark.len() < MAX_WAITING_NOTES => {
                self.for_next_mark.push(note);
            }
            (_, target) => {
                match self.gate.find((target != event::Note::ON_INNERMOST).then_some(target)) {
                    Ok(None) => {}
                    Ok(region) => {
                        note.region = region;
                        stage.put_note(&note, time_ns);
                    }
                    // The end of that region is counted as unmatched.
                    Err(Unmatched) if given.kind == event::Note::READING => {}
                    Err(Unmatched) if target == event::Note::ON_INNERMOST => {
                        self.stray_annotations.add(id)
                    }
                    Err(Unmatched) => self.stray_annotations.add(target),
                }
            }
        }
        Some(())
    }
}

/// The inner `None` is for a mark.
fn note_value(
    note: event::Note,
    slots: &mut impl Iterator<Item = Event>,
) -> Option<Option<NoteValue>> {
    let bits = note.value;
    Some(Some(match note.kind {
        event::Note::MARK => return Some(None),
        event::Note::COUNTER => NoteValue::Counter(f64::from_bits(bits)),
        event::Note::SIGNED => NoteValue::Signed(bits as i64),
        event::Note::UNSIGNED => NoteValue::Unsigned(bits),
        event::Note::REAL => NoteValue::Real(f64::from_bits(bits)),
        event::Note::READING => NoteValue::Reading(bits),
        event::Note::POINTER => NoteValue::Pointer(bits),
        event::Note::TEXT if bits <= MAX_TEXT_BYTES as u64 => {
            let words =
                slots.take((bits as usize).div_ceil(size_of::<Event>())).flat_map(|slot| slot.0);
            let bytes: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
            NoteValue::Text(String::from_utf8_lossy(bytes.get(..bits as usize)?).into_owned())
        }
        _ => return None,
    }))
}
