//! The processes of a launch, whether traced or sampled.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocsys_abi::fact::FactKind;
use rocsys_sort::DynSort;
use serde::Serialize;

use crate::programs::{ProcessPrograms, Programs};
use crate::replay::{Profile, SEPARATE_THREADS};
use crate::sampled::Sampled;
use crate::units::{counted, grouped};

const MAX_NOTES: usize = 5;

#[derive(Serialize)]
pub struct Entry {
    pid: u32,
    rank: u32,
    /// The last that it ran.
    command: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_pid: Option<u32>,
    /// Not known of one that was only sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<usize>,
}

/// The first is the one that was launched.
pub fn traced(profile: &Profile, rank: u32) -> Vec<Entry> {
    let (programs, starts) =
        (&profile.programs, Vec::from_iter(profile.facts.kept(FactKind::Init)));
    let started = starts.iter();
    let entry = |process: &ProcessPrograms| Entry {
        pid: process.pid,
        rank: started
            .clone()
            .find(|key| process.programs.contains(&key.thread.program))
            .map_or(rank, |key| key.peer as u32),
        command: programs.last_of(process).command.clone(),
        parent_pid: Some(programs.first_of(process).parent_pid).filter(|&pid| pid != 0),
        threads: Some(profile.thread_count(process)),
    };
    programs.processes.iter().map(entry).collect()
}

pub fn only_sampled(sampled: &Sampled, programs: &Programs, rank: u32) -> Vec<Entry> {
    let others = sampled.processes.values().filter(|it| programs.process(it.pid).is_none());
    others
        .map(|it| Entry {
            pid: it.pid,
            rank,
            command: it.command.clone(),
            parent_pid: None,
            threads: None,
        })
        .collect()
}

/// Tells of the programs that were not traced, the most frequent first.
pub fn left_out(programs: &Programs) -> Vec<String> {
    let mut groups = BTreeMap::<_, u64>::new();
    for program in programs.all.iter().map(|program| &program.record) {
        if let Some(reason) = &program.left_out {
            *groups.entry((&program.name, reason)).or_default() += 1;
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.dyn_sort_by_key(|&(_, runs)| Reverse(runs));
    let rest = groups.split_off(groups.len().min(MAX_NOTES));
    let note = |((name, reason), runs)| match runs {
        1 => format!("{name} was not traced: {reason}"),
        _ => format!("{name} ran {} times and was not traced: {reason}", grouped(runs)),
    };
    let last = (!rest.is_empty()).then(|| {
        let runs = rest.iter().map(|(_, runs)| runs).sum();
        format!("{} not traced", counted(runs, "more program was", "more programs were"))
    });
    groups.into_iter().map(note).chain(last).collect()
}

pub fn merged_threads(profile: &Profile) -> Option<String> {
    let merged = profile.threads.values().map(|root| root.threads).filter(|&threads| threads > 1);
    let threads = Some(merged.sum()).filter(|&threads| threads > 0)?;
    Some(format!(
        "the flight recorder merged the rows of {} threads that had ended; the first {SEPARATE_THREADS} of a program keep their own",
        grouped(threads)
    ))
}
