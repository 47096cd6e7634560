//! Makes the rows of one recording from its code, its counts and its samples.

use std::collections::BTreeMap;
use std::sync::Arc;

use rocsys_format::recording::{self, InstructionClass, Procedure, TriggerKind, Work, stand_in};
use rocsys_profile::formula::Formula;
use rustc_hash::FxHashMap;

use super::roofline::{Limits, traffic};
use super::rows::{Body, Function, Mix, Scope, Uncounted, add};
use crate::code::{Hit, base_name, is_counted, scope_suffixes};
use crate::run::Run;

/// The metrics that are the bytes from memory: that of `rocsys roofline`, and that of the group `MEM`.
const MEMORY_METRICS: [&str; 2] = ["memory_bytes", "mem_load_bytes"];

pub fn is_time(run: &Run, hit: &Hit) -> bool {
    run.sampled.kind(hit.key) == TriggerKind::Running
}

/// A sample comes just after the instruction that has held the processor up.
fn class_before(procedure: &Procedure, address: u64) -> Option<InstructionClass> {
    let code = &procedure.instructions;
    let index = code.binary_search_by_key(&address, |it| it.address).ok()?;
    let before = index.checked_sub(1).filter(|_| !code[index].is_target);
    Some(code[before.unwrap_or(index)].class())
}

fn has_divide(procedure: &Procedure, scope: &recording::Scope) -> bool {
    let is_inside = |address: u64| {
        scope.stretches.iter().any(|it| address.wrapping_sub(it.start) < it.bytes.into())
    };
    procedure
        .instructions
        .iter()
        .any(|it| it.class() == InstructionClass::Divide && is_inside(it.address))
}

struct Gatherer<'a> {
    run: &'a Run,
    /// By the places of a procedure and of its scope.
    hits: FxHashMap<(usize, usize), Vec<&'a Hit>>,
    memory_formula: Option<&'a Formula>,
}

impl Gatherer<'_> {
    /// `None` unless the events of the memory have had a counter.
    fn counted_memory_bytes(&self, hits: &[&Hit]) -> Option<f64> {
        let sampled = &self.run.sampled;
        self.memory_formula?.evaluate_named(|name| {
            let trigger = sampled.sampling.triggers.iter().position(|it| it.event == name)?;
            let share = sampled.counted_shares.get(trigger).copied().unwrap_or(1.0);
            let own = hits.iter().filter(|it| it.key.trigger as usize == trigger);
            (share > 0.0).then(|| own.map(|it| it.tally.value as f64).sum::<f64>() / share)
        })
    }

    /// About how many cores of the host run a scope at once.
    fn cores(&self, scope: &Scope) -> f64 {
        let of_job = self.run.process.job.as_ref().map_or(1, |job| job.size);
        let ranks = self.run.code.roofs.as_ref().map_or(of_job, |roofs| roofs.ranks);
        f64::from(ranks.max(1)) * (scope.ns as f64 / scope.busiest_ns.max(1) as f64).max(1.0)
    }

    fn scope(&self, (place, index): (usize, usize), name: String) -> Scope {
        let (code, hits) =
            (&self.run.code, self.hits.get(&(place, index)).map_or(&[][..], Vec::as_slice));
        let (procedure, mut threads) = (&code.procedures[place], FxHashMap::<_, u64>::default());
        let own = &procedure.scopes[index];
        let line = Some(own.line).filter(|&line| line > 0);
        let mut scope =
            Scope { name, file: line.map(|_| own.file.clone()), line, ..Scope::default() };
        for hit in hits.iter().filter(|it| is_time(self.run, it)) {
            add(threads.entry(hit.key.thread).or_default(), hit.tally.ns);
            add(&mut scope.ns, hit.tally.ns);
            add(&mut scope.samples, hit.tally.count);
        }
        scope.busiest_ns = threads.into_values().max().unwrap_or(0);
        let work: Work = own.threads.iter().map(|it| Work::from_words(&it.work)).sum();
        scope.work = is_counted(procedure).then(|| work.into());

        let (body, cores) = (Work::from_words(&own.body), self.cores(&scope));
        let Some(machine) = &code.machine else { return scope };
        let traffic = traffic(body.bytes(), &own.arrays, machine, cores);
        if let Some(roofs) =
            code.roofs.as_ref().filter(|_| is_counted(procedure) && work.instructions > 0)
        {
            let iterations = work.bytes() as f64 / body.bytes().max(1) as f64;
            let mut bytes = Vec::from_iter(traffic.iter().map(|&it| iterations * it as f64));
            let counted = self.counted_memory_bytes(hits);
            // The events miss stores and some prefetches, so they can only raise the estimate.
            if let Some((last, counted)) = bytes.last_mut().zip(counted) {
                *last = last.max(counted);
            }
            let limits = Limits::new(work, bytes, roofs, cores);
            scope.limits = limits.map(|it| Limits { has_counters: counted.is_some(), ..it });
        }
        scope.body = (index > 0 && scope.samples > 0).then(|| Body {
            work: body.into(),
            is_streaming: own.is_streaming,
            has_divide: has_divide(procedure, own),
            has_recurrence: own.has_recurrence,
            array_bytes: own.arrays.iter().map(|it| it.bytes).fold(0, u64::saturating_add),
            traffic,
        });
        scope
    }

    fn function(&self, place: usize, name: String) -> Function {
        let (procedure, locations) =
            (&self.run.code.procedures[place], &self.run.sampled.locations);
        let suffixes = scope_suffixes(procedure).into_iter().enumerate();
        let mut scopes =
            suffixes.map(|(index, suffix)| self.scope((place, index), format!("{name}{suffix}")));
        let outside_loops = scopes.next().unwrap_or_default();
        let loops = scopes
            .filter(|it| it.samples > 0 || it.work.is_some_and(|it| it.instructions > 0))
            .collect();
        let module = base_name(&procedure.module).into();
        let mut function = Function { module, outside_loops, loops, ..Function::default() };

        let hits = (0..procedure.scopes.len())
            .filter_map(|index| self.hits.get(&(place, index)))
            .flatten();
        for hit in hits.filter(|it| is_time(self.run, it)) {
            let location = &locations[hit.location as usize];
            add(&mut function.ns, hit.tally.ns);
            add(&mut function.samples, hit.tally.count);
            function.is_unoptimised |= location.is_unoptimised;
            if let Some(class) = class_before(procedure, location.address) {
                add(function.mix.get_or_insert_with(Mix::default).of(class), hit.tally.ns);
            }
        }
        let work = function.scopes().filter_map(|it| it.work).reduce(|mut sum, more| {
            sum.add(more);
            sum
        });
        Function { name, work, ..function }
    }
}

/// One for each procedure, which has these labels.
pub fn functions(run: &Run, hits: &[Hit], labels: &[String]) -> Vec<Function> {
    let mut columns = run.metrics.iter().flat_map(|group| &group.columns);
    let memory = columns.find(|it| MEMORY_METRICS.contains(&it.name.as_str()));
    let mut gatherer = Gatherer {
        run,
        hits: FxHashMap::default(),
        memory_formula: memory.and_then(|it| it.formula.as_ref()),
    };
    for (hit, scope) in hits.iter().filter_map(|it| Some((it, it.scope?))) {
        gatherer.hits.entry(scope).or_default().push(hit);
    }
    labels
        .iter()
        .enumerate()
        .map(|(place, label)| gatherer.function(place, label.clone()))
        .collect()
}

pub fn uncounted(run: &Run, hits: &[Hit]) -> Vec<Uncounted> {
    let (sampled, mut times) = (&run.sampled, BTreeMap::<_, u64>::new());
    let lacks_counts =
        |hit: &&Hit| hit.scope.is_none_or(|(place, _)| !is_counted(&run.code.procedures[place]));
    for hit in hits.iter().filter(|it| is_time(run, it)).filter(lacks_counts) {
        let name = sampled.text(sampled.function_at(hit.location));
        // Such time belongs to no code that is known.
        if **name != *stand_in::UNSAMPLED {
            add(times.entry((name, sampled.module_name(hit.location))).or_default(), hit.tally.ns);
        }
    }
    let row = |((name, module), ns): ((&Arc<str>, Option<&str>), u64)| Uncounted {
        name: name.to_string(),
        module: module.map(str::to_owned),
        ns,
    };
    times.into_iter().map(row).collect()
}
