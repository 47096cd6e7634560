//! A made-up run that has some of everything.

use rocsys_format::recording::{
    Calls, Column, Component, Counted, Frame, Function, Functions, Location, Metric, Metrics,
    Process, Record, Sample, SampledThread, Samples, Sampling, Series, Stack, Step, StepCompressor,
    StepEncoder, Trigger, TriggerKind,
};

use crate::support::*;

const REGION: u32 = 3;
const ROUNDS: u64 = 12;
const ROUND_NS: u64 = 10_000;

/// Gives random numbers that a seed fixes.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

#[derive(Default)]
struct Thread {
    /// The open functions of its own stack, and of a fiber's.
    depths: [u32; 2],
    current: usize,
    regions: u32,
    reading: u64,
}

impl Thread {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let depth = &mut self.depths[self.current];
        match dice.below(10) {
            0 => {
                self.current = 1 - self.current;
                Step::Switch(self.current as u32)
            }
            1 if self.regions < 2 => {
                self.regions += 1;
                Step::Enter(REGION)
            }
            2 if self.regions > 0 => {
                self.regions -= 1;
                Step::Pop(REGION)
            }
            roll if *depth > 3 || *depth > 0 && roll > 5 => {
                *depth -= 1;
                if roll == 9 { Step::Unwind } else { Step::Return }
            }
            _ => {
                *depth += 1;
                Step::Enter(dice.below(3) as u32)
            }
        }
    }

    fn calls(&mut self, base_ns: u64, dice: &mut Dice) -> Calls {
        let mut encoder = StepEncoder::new(base_ns);
        for _ in 0..20 {
            self.reading += dice.below(50);
            encoder.add_readings(&[1, self.reading]);
            encoder.extend(
                &[Step::Readings, self.step(dice)],
                &[encoder.last_ns() + dice.below(4).pow(5); 2],
            );
        }
        let counted = vec![Counted { function: TINY, calls: dice.below(9) }];
        Calls { counted, ..encoder.take(&mut StepCompressor::new().unwrap()).unwrap() }
    }
}

fn measured_process() -> Process {
    let column = Column {
        name: "size".into(),
        unit: "bytes".into(),
        quantity: "change".into(),
        places: vec![0],
        ..Default::default()
    };
    let figures = ["sum", "mean", "extremes", "spread"].map(String::from).into();
    let size = Component {
        names: vec!["size".into()],
        stem: "size".into(),
        figures,
        columns: vec![column],
        ..Component::default()
    };
    let trigger = Trigger {
        kind: TriggerKind::Overflow.into(),
        event: "cycles".into(),
        ..Trigger::default()
    };
    let sampling = Some(Sampling { triggers: vec![trigger], ..Sampling::default() });
    Process { components: vec![Component::default(), size], sampling, ..process() }
}

fn observations(round: u64, time_ns: u64) -> [Record; 2] {
    let (delay_ns, stack) = (time_ns as i64, round as u32 / 3);
    let mut samples = Samples {
        samples: vec![Sample {
            thread: 0,
            trigger: 0,
            delay_ns,
            count: 1,
            value: 7,
            stack,
            is_fault: false,
            wait_ns: 0,
        }],
        ..Samples::default()
    };
    let mut metrics = Metrics {
        series: Vec::new(),
        numbers: vec![0],
        delays_ns: vec![delay_ns],
        values: vec![round as f64],
    };
    samples.stacks.extend(
        round.is_multiple_of(3).then(|| Stack { caller: stack.checked_sub(1), location: 0 }),
    );
    if round == 0 {
        samples.threads.push(SampledThread { pid: PID, tid: PID, ..SampledThread::default() });
        samples.texts.push("main".into());
        samples.locations.push(Location { frames: vec![Frame::default()], ..Location::default() });
        metrics.series.push(Series { metric: Metric::GpuBusyPercent.into(), ..Series::default() });
    }
    [Record::Samples(samples), Record::Metrics(metrics)]
}

/// Two threads run throughout, and a child replaces its program twice.
pub fn varied() -> (Process, Vec<Record>) {
    let region = Function { label: "phase".into(), category: "user".into(), ..Function::default() };
    let mut records = vec![functions(), Record::Functions(Functions { functions: vec![region] })];
    let (mut dice, mut threads) = (Dice(1), <[Thread; 3]>::default());
    for round in 0..ROUNDS {
        let (base_ns, child) = (START_NS + round * ROUND_NS, round as u32 / 4 + 1);
        if round.is_multiple_of(4) {
            records.push(Record::Program(program(200, &format!("child{child}"), base_ns)));
            threads[2] = Thread::default();
        }
        let child_end_ns = (round % 4 == 3).then_some(base_ns + ROUND_NS);
        let names = [(0, 0, PID, None), (0, 1, 101, None), (child, 0, 200, child_end_ns)];
        for (thread, (program, number, tid, end_ns)) in threads.iter_mut().zip(names) {
            let calls = thread.calls(base_ns, &mut dice);
            let (thread, own_number) = (program * 2 + number, Some(number));
            records.push(Record::Calls(Calls {
                thread,
                program,
                own_number,
                tid,
                end_ns,
                ..calls
            }));
        }
        records.extend(observations(round, base_ns + ROUND_NS / 2));
    }
    records.push(end(START_NS + ROUNDS * ROUND_NS));
    (measured_process(), records)
}

#[test]
fn kernel_time_without_a_caller_does_not_look_like_all_kernel_time() {
    let [Record::Samples(mut samples), _] = observations(0, START_NS + ROUND_NS) else {
        unreachable!("the first is of samples")
    };
    samples.texts[0] = "[kernel]".into();
    let records = [Record::Samples(samples), end(START_NS + 2 * ROUND_NS)];
    let summary = Outputs::of(measured_process(), &records, &[]).summary();
    assert_eq!(summary["samples"]["functions"][0]["name"], "[kernel] in an unknown caller");
}
