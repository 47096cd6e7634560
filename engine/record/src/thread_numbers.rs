//! Gives each thread of a sampled run one number, whether its samples or its events come first.
//!
//! The first thread of a process has 0, and the others follow in the order of their creation.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::{lock, procfs};

/// Each asks once about a thread, so a second question means that the kernel has reused its id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requester {
    Sampler,
    Tracer,
}

struct Numbered {
    number: u32,
    /// By the asker.
    is_told: [bool; 2],
}

#[derive(Default)]
struct Process {
    threads: FxHashMap<u32, Numbered>,
    last_number: u32,
}

impl Process {
    fn add(&mut self, tid: u32) {
        self.last_number += 1;
        self.threads.insert(tid, Numbered { number: self.last_number, is_told: [false; 2] });
    }
}

/// Its clones share the numbers.
#[derive(Clone, Default)]
pub struct ThreadNumbers(Arc<Mutex<FxHashMap<u32, Process>>>);

impl ThreadNumbers {
    /// The number of a thread that is new to the asker, and is not the first of its process.
    pub fn of(&self, pid: u32, tid: u32, requester: Requester) -> u32 {
        let mut processes = lock(&self.0);
        let process = processes.entry(pid).or_default();
        if process.threads.get(&tid).is_none_or(|it| it.is_told[requester as usize]) {
            // The sampler hears of threads in order, but the tracer only of those with events.
            let living =
                if requester == Requester::Tracer { procfs::threads(pid) } else { Vec::new() };
            let earlier = match living.iter().position(|&it| it == tid) {
                Some(place) => &living[..place],
                None => &living[..living.partition_point(|&it| it < tid)],
            };
            for &tid in earlier.iter().filter(|&&it| it != pid) {
                if !process.threads.contains_key(&tid) {
                    process.add(tid);
                }
            }
            process.add(tid);
        }
        process.threads.get_mut(&tid).map_or(0, |thread| {
            thread.is_told[requester as usize] = true;
            thread.number
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Requester::{Sampler, Tracer};
    use super::*;

    #[test]
    fn both_get_the_same_number_in_either_order_and_a_reused_id_gets_a_new_one() {
        // No process has this id.
        let (numbers, pid) = (ThreadNumbers::default(), u32::MAX);
        let asked =
            [(7, Sampler), (8, Sampler), (8, Tracer), (9, Tracer), (9, Sampler), (8, Tracer)];
        assert_eq!(
            asked.map(|(tid, requester)| numbers.of(pid, tid, requester)),
            [1, 2, 2, 3, 3, 4]
        );
        assert_eq!([(8, Sampler), (7, Tracer)].map(|it| numbers.of(pid, it.0, it.1)), [4, 1]);
    }
}
