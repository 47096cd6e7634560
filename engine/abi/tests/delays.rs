//! The delay accounting on a simulated machine. A virtual speedup must predict the time that the
//! program takes when its selected code is really shortened.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rocsys_abi::causal::{Account, Delays, Exchange};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Work(u64),
    Selected(u64),
    Sleep(u64),
    /// Semaphores also stand for mutexes, which begin with a `Post`.
    Wait(usize),
    Post(usize),
    /// Waits for a signal of the first, and then for the mutex that is the second.
    Condition(usize, usize),
    /// A wait that is not wrapped, and is noticed only as time off the CPU.
    HiddenWait(usize),
    /// For this many threads.
    Barrier(usize),
    Spawn(usize),
    Join(usize),
}
use Step::*;

/// Ticks in a unit of work, and so between two samples.
const UNIT: u64 = 10;
const BARRIER: usize = 1000;
const THREADS: usize = 2000;

#[derive(Clone, Default)]
struct Thread {
    account: Account,
    next: usize,
    /// The ticks that it has spent in the step, once it has begun that.
    spent: Option<u64>,
    round: usize,
    is_started: bool,
}

#[derive(Default)]
struct Machine {
    delays: Delays,
    threads: Vec<Thread>,
    tokens: HashMap<usize, usize>,
    /// In tenths: how much shorter selected work is, and how much shorter it is pretended to be.
    real: u64,
    pretended: u64,
}

fn exchange(step: Step) -> Exchange {
    match step {
        Wait(object) => Exchange::take(object),
        Post(object) => Exchange::give(object),
        Condition(condition, mutex) => Exchange::condition(condition, mutex),
        Barrier(_) => Exchange::barrier(BARRIER),
        Join(thread) => Exchange::take(THREADS + thread),
        _ => Exchange::default(),
    }
}

impl Machine {
    fn tokens(&mut self, object: usize) -> &mut usize {
        self.tokens.entry(object).or_default()
    }

    fn take(&mut self, objects: &[usize]) -> bool {
        let are_there = objects.iter().all(|&object| *self.tokens(object) > 0);
        objects.iter().for_each(|&object| *self.tokens(object) -= usize::from(are_there));
        are_there
    }

    /// Does what takes no time, and says whether there was any.
    fn advance(&mut self, index: usize, step: Step) -> bool {
        let mut thread = self.threads[index].clone();
        let Some(spent) = thread.spent else {
            if thread.account.debt(&self.delays) > 0 && !matches!(step, Spawn(_)) {
                return false;
            }
            thread.account.enter(&self.delays, exchange(step));
            match step {
                Post(object) | Condition(_, object) => *self.tokens(object) += 1,
                Barrier(_) => (thread.round, _) = (thread.round + 1, *self.tokens(BARRIER) += 1),
                Spawn(child) => {
                    self.threads[child] = Thread { next: 0, round: 0, ..thread.clone() }
                }
                _ => {}
            }
            self.threads[index] = Thread { spent: Some(0), ..thread };
            return true;
        };
        let is_done = match step {
            Work(units) | Sleep(units) => spent == units * UNIT,
            Selected(units) => spent == units * (UNIT - self.real),
            Wait(object) | HiddenWait(object) => self.take(&[object]),
            Condition(condition, mutex) => self.take(&[condition, mutex]),
            Join(thread) => self.take(&[THREADS + thread]),
            Barrier(count) => *self.tokens(BARRIER) >= thread.round * count,
            Post(_) | Spawn(_) => true,
        };
        if is_done {
            thread.account.leave(&self.delays, exchange(step));
            thread.account.excuse(&self.delays, if let HiddenWait(_) = step { spent } else { 0 });
            self.threads[index] = Thread { spent: None, next: thread.next + 1, ..thread };
        }
        is_done
    }

    fn tick(&mut self, index: usize, step: Step) {
        let thread = &mut self.threads[index];
        let is_running = matches!(step, Work(_) | Selected(_));
        match &mut thread.spent {
            Some(spent) if !is_running => *spent += 1,
            Some(spent) if *spent % UNIT != 0 || thread.account.debt(&self.delays) == 0 => {
                *spent += 1;
                if matches!(step, Selected(_)) && *spent % UNIT == 0 {
                    thread.account.save(&self.delays, self.pretended);
                }
            }
            _ => thread.account.pause(1),
        }
    }

    /// The virtual time at which the first thread ends.
    fn run(mut self, programs: &[Vec<Step>]) -> u64 {
        self.threads = vec![Thread::default(); programs.len()];
        self.threads[0].is_started = true;
        let programs = Vec::from_iter(
            (THREADS..).zip(programs).map(|(own, steps)| [steps, &[Post(own)][..]].concat()),
        );
        let step = |machine: &Self, index: usize| {
            let thread = &machine.threads[index];
            programs[index].get(thread.next).copied().filter(|_| thread.is_started)
        };
        for now in 0..10_000_000 {
            while (0..programs.len()).any(|it| step(&self, it).is_some_and(|s| self.advance(it, s)))
            {
            }
            if step(&self, 0).is_none() {
                return self.threads[0].account.virtual_ns(now);
            }
            for index in 0..programs.len() {
                step(&self, index).inspect(|&step| self.tick(index, step));
            }
        }
        panic!("the program is stuck");
    }
}

/// The predicted gain in percent, which must be within half a point of the true one.
fn gain(programs: &[Vec<Step>], tenths: u64) -> i64 {
    let time =
        |real, pretended| Machine { real, pretended, ..Machine::default() }.run(programs) as f64;
    let [truth, predicted] =
        [time(tenths, 0), time(0, tenths)].map(|it| 100.0 - 100.0 * it / time(0, 0));
    assert!((truth - predicted).abs() <= 0.5, "{predicted} is predicted, and {truth} is true");
    predicted.round() as i64
}

fn with_workers(first: &[Step], workers: &[Vec<Step>]) -> Vec<Vec<Step>> {
    let numbers = || 1..=workers.len();
    let main = first.iter().copied().chain(numbers().map(Spawn)).chain(numbers().map(Join));
    [main.collect()].into_iter().chain(workers.iter().cloned()).collect()
}

fn gains(programs: &[Vec<Step>]) -> [i64; 4] {
    [1, 2, 3, 10].map(|tenths| gain(programs, tenths))
}

#[test]
fn a_thread_gains_until_the_other_is_the_slowest() {
    let pair =
        |first, second| with_workers(&[], &[first, second].map(|it| [it, Barrier(2)].repeat(4)));
    assert_eq!(gains(&pair(Selected(1000), Work(800))), [10, 20, 20, 20]);
    assert_eq!(gains(&pair(Selected(800), Work(500)))[..3], [10, 20, 30]);
    assert_eq!(gains(&pair(Work(800), Selected(500))), [0; 4]);
    assert_eq!(gains(&pair(Selected(800), Selected(800))), [10, 20, 30, 100]);
}

#[test]
fn a_new_thread_owes_nothing_from_before_and_a_joiner_nothing_from_its_wait() {
    let workers = [vec![Selected(200)], vec![Work(100)]];
    assert_eq!(gains(&with_workers(&[Selected(800)], &workers)), [10, 20, 30, 90]);
}

#[test]
fn a_sleep_does_not_get_shorter() {
    assert_eq!(gains(&with_workers(&[], &[vec![Selected(900)], vec![Sleep(1000)]])), [0; 4]);
}

#[test]
fn only_the_inside_of_a_contended_lock_counts() {
    let round = |inside, outside| [Wait(1), inside, Post(1), outside].repeat(100);
    let pair = |steps: Vec<Step>| with_workers(&[Post(1)], &[steps.clone(), steps]);
    assert_eq!(gains(&pair(round(Selected(50), Work(20))))[..3], [10, 20, 30]);
    assert_eq!(gains(&pair(round(Work(50), Selected(20)))), [0; 4]);
}

#[test]
fn a_pipeline_is_as_fast_as_its_slowest_stage_however_that_waits() {
    let producer = [Selected(100), Wait(2), Post(1), Post(2)].repeat(200);
    let waits = [vec![Wait(1)], vec![HiddenWait(1)], vec![Wait(2), Condition(1, 2), Post(2)]];
    for wait in waits {
        let consumer = [wait, vec![Work(60)]].concat().repeat(200);
        let programs = with_workers(&[Post(2)], &[producer.clone(), consumer]);
        assert_eq!([2, 3].map(|tenths| gain(&programs, tenths)), [20, 30]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(9), ..Default::default() })]

    #[test]
    fn any_program_in_phases_is_predicted(
        phases in prop::collection::vec(prop::array::uniform3((0..3_u8, 300..900_u64)), 2..6),
        tenths in 1..8_u64,
    ) {
        let step = |(kind, units)| [Work, Selected, Sleep][usize::from(kind)](units);
        let worker = |index: usize| phases.iter().flat_map(|it| [step(it[index]), Barrier(3)]).collect();
        gain(&with_workers(&[], &[0, 1, 2].map(worker)), tenths);
    }
}
