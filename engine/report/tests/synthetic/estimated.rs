//! The cost of probes, the time of counted calls, and the numbers of sampled threads.

use rocsys_format::recording::Step::{Enter, Overhead, Return};
use rocsys_format::recording::{
    CallCost, Calls, Counted, Counting, Frame, Location, Process, Record, Sample, SampledThread,
    Samples, Sampling, Stack, Trigger, TriggerKind,
};

use crate::support::*;

fn sampling() -> Sampling {
    let trigger = |kind: TriggerKind| Trigger {
        kind: kind.into(),
        period: 1000,
        is_clock: true,
        ..Trigger::default()
    };
    let triggers = [TriggerKind::Running, TriggerKind::Waiting].map(trigger).into();
    Sampling { backend: "perf".into(), triggers, ..Sampling::default() }
}

/// Each sample has a time and a stack, which is main, main > work or main > work > tiny.
fn samples(thread: SampledThread, taken: &[(i64, u32)]) -> Samples {
    let location = |function| Location {
        address: 1,
        frames: vec![Frame { function, file: None, line: 0 }],
        ..Location::default()
    };
    let mut last_ns = 0;
    let sample = |&(time_ns, stack): &(i64, u32)| {
        let delay_ns = time_ns - std::mem::replace(&mut last_ns, time_ns);
        Sample { delay_ns, count: 1, value: 1000, stack, ..Sample::default() }
    };
    let stack = |location: u32| Stack { caller: location.checked_sub(1), location };
    Samples {
        threads: vec![thread],
        texts: ["main", "work", "tiny"].map(String::from).into(),
        locations: [MAIN, WORK, TINY].map(location).into(),
        stacks: [MAIN, WORK, TINY].map(stack).into(),
        samples: taken.iter().map(sample).collect(),
        ..Samples::default()
    }
}

#[test]
fn probes_and_waits_go_to_their_own_row_and_no_time_is_negative() {
    let cost = CallCost { category: String::new(), inside_ps: 20_000, outside_ps: 40_000 };
    let calls = steps(&[
        (2000, Enter(MAIN)),
        (2100, Enter(TINY)),
        (2105, Return),
        (3000, Enter(WORK)),
        (9000, Overhead(50)),
        (9100, Return),
        (9200, Return),
    ]);
    let process = Process { call_costs: vec![cost], ..process() };
    let outputs = Outputs::of(process, &[functions(), Record::Calls(calls), end(10_000)], &[]);
    assert_eq!(
        outputs.rows(PID),
        [
            "0>>> app 1 9000",
            "0>>> |_main 1 2060",
            "0>>>   |_tiny 1 0",
            "0>>>   |_work 1 1080",
            "0>>> |_[rocsys] 0 5180"
        ]
    );
}

#[test]
fn samples_divide_a_timed_call_whether_they_come_before_its_steps_or_after() {
    // `work` is counted from 3000 on, and calls `tiny`, which stays timed.
    let late = [(3000, Overhead(0)), (7000, Enter(TINY)), (8000, Return), (12_000, Return)];
    let counted = vec![Counted { function: WORK, calls: 70 }];
    let calls = Record::Calls(Calls { counted, ..steps(&late) });
    let thread = SampledThread { pid: PID, tid: PID, ..SampledThread::default() };
    let taken = [(4000, MAIN), (5000, WORK), (7500, TINY), (9000, WORK), (11_000, WORK)];
    let samples = Record::AuxiliarySamples(samples(thread, &taken));
    let first = [
        functions(),
        Record::Calls(steps(&[(2000, Enter(MAIN)), (3000, Overhead(0))])),
        Record::Counting(Counting { sampling: Some(sampling()), refusal: None }),
    ];
    for rest in [[calls.clone(), samples.clone(), end(12_000)], [samples, calls, end(12_000)]] {
        let outputs = Outputs::of(process(), &[&first[..], &rest].concat(), &[]);
        assert_eq!(
            outputs.rows(PID)[1..],
            ["0>>> |_main 1 10000", "0>>>   |_work 70 7000", "0>>>     |_tiny 1 1000"]
        );
    }
}

#[test]
fn the_samples_of_an_older_recording_get_the_thread_numbers_of_its_calls() {
    let thread = SampledThread { pid: PID, tid: 107, number: 3, ..SampledThread::default() };
    let records = [
        functions(),
        Record::Samples(samples(thread, &[(2500, WORK)])),
        worker(0, 1, 107, [2000, 3000]),
        end(4000),
    ];
    let outputs = Outputs::of(Process { sampling: Some(sampling()), ..process() }, &records, &[]);
    assert!(outputs.text("wall_clock-100.txt").contains("|1>>> |_work"));
    assert!(outputs.text("sampling_cpu_clock-100.txt").contains("|1>>> |_work"));
}
