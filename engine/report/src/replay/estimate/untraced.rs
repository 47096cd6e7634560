//! Names the hot functions that could not be traced, whose time is in their callers' own.

use std::cmp::Reverse;
use std::ops::Range;

use rocsys_format::recording::{Module, VerdictKind};
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;

use crate::sampled::{NOT_TRACED, Sampled};

/// A function is hot with so many samples, and this part of all.
const MIN_SAMPLES: u64 = 10;
const MIN_SHARE: f64 = 0.02;
const MAX_NAMED: usize = 3;

/// The code of the functions that were skipped, by address, each with the reason.
fn skipped(module: &Module) -> Vec<(Range<u64>, &str)> {
    let groups = module.selection.iter().flat_map(|selection| &selection.verdicts);
    let groups = groups.filter(|group| group.kind() == VerdictKind::Skipped);
    let mut all = Vec::from_iter(groups.flat_map(|group| {
        let code = |(start, &size): (u32, &u32)| start.into()..u64::from(start) + u64::from(size);
        group.addresses().zip(&group.sizes).map(move |it| (code(it), group.reason.as_str()))
    }));
    all.dyn_sort_by_key(|(code, _)| code.start);
    all
}

/// What became of the code at a sample's location.
enum TraceStatus<'a> {
    Traced,
    /// With the reason.
    Untraced(&'a str),
    /// It is part of a runtime.
    Unwanted,
}

pub fn notes(modules: &[Module], sampled: &Sampled) -> Vec<String> {
    let of_path = |path: &str| modules.iter().find(|module| module.path == path);
    let known = Vec::from_iter(
        sampled.modules.iter().map(|it| of_path(&it.path).map(|it| (it, skipped(it)))),
    );
    let trace_status = |location: u32| {
        let location = &sampled.locations[location as usize];
        let Some((module, skipped)) = location.module.and_then(|it| known[it as usize].as_ref())
        else {
            return TraceStatus::Unwanted;
        };
        let before = &skipped[..skipped.partition_point(|it| it.0.start <= location.address)];
        match before.last().filter(|it| it.0.contains(&location.address)) {
            Some(&(_, reason)) => TraceStatus::Untraced(reason),
            None if module.left_out.is_some() => TraceStatus::Untraced("its library is not traced"),
            None if module.selection.is_some() => TraceStatus::Traced,
            None => TraceStatus::Unwanted,
        }
    };
    let (mut counts, mut all) = (FxHashMap::<_, u64>::default(), 0_u64);
    for (key, tally) in sampled.tallies().into_iter().filter(|it| sampled.tells_of_running(it.0)) {
        all = all.saturating_add(tally.count);
        let mut fates = sampled.locations_of(key.stack).map(|it| (it, trace_status(it)));
        if let Some((at, TraceStatus::Untraced(reason))) =
            fates.find(|it| !matches!(it.1, TraceStatus::Unwanted))
        {
            let name = sampled.locations[at as usize].frames[0].function;
            let count = counts.entry((name, reason)).or_default();
            *count = count.saturating_add(tally.count);
        }
    }
    let is_hot = |count: u64| count >= MIN_SAMPLES && count as f64 >= MIN_SHARE * all as f64;
    let mut hot = Vec::from_iter(counts.into_iter().filter(|it| is_hot(it.1)));
    hot.dyn_sort_by_key(|&((name, _), count)| (Reverse(count), name));
    let note = |&((name, reason), count): &((u32, &str), u64)| {
        format!(
            "{} has about {:.0}% of the sampled CPU time but could not be traced ({reason}), so that time is \
             in its callers' own",
            sampled.text(name).trim_end_matches(NOT_TRACED),
            100.0 * count as f64 / all as f64
        )
    };
    hot.iter().take(MAX_NAMED).map(note).collect()
}
