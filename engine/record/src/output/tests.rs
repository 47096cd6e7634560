use std::time::Duration;

use rocsys_config::Settings;
use rocsys_format::recording::checkpoint::{Part, RunTotals};
use rocsys_format::recording::{
    Aggregator, Counted, End, Limits, Program, Reader, Step, StepCompressor, StepEncoder, Tally,
    past_limit,
};
use tempfile::TempDir;

use super::*;

const THREADS: u32 = 4;
const RECORDS: u64 = 100;
/// In each record, beside one that is only counted.
const CALLS: u64 = 99;
const ALL_CALLS: u64 = THREADS as u64 * RECORDS * (CALLS + 1);

fn calls_in(record: &Record) -> u64 {
    match record {
        Record::Calls(calls) => {
            let mut count = calls.counted.iter().map(|it| it.calls).sum();
            let visit = |_, step, _: &mut rocsys_format::recording::Details<'_>| {
                count += u64::from(matches!(step, Step::Enter(_)));
                Ok(())
            };
            calls.for_each_step(visit).unwrap();
            count
        }
        Record::Checkpoint(checkpoint) => match &checkpoint.parts[0].part {
            Some(Part::Run(run)) => run.calls,
            _ => 0,
        },
        _ => 0,
    }
}

struct Counter(u64);

impl Aggregator for Counter {
    fn fold(&mut self, record: Record) -> io::Result<()> {
        self.0 += calls_in(&record);
        Ok(())
    }

    fn save(&mut self, put: &mut dyn FnMut(Part)) -> io::Result<()> {
        put(Part::Run(RunTotals { calls: self.0, ..RunTotals::default() }));
        Ok(())
    }
}

fn retention(given: &[(&str, &str)]) -> Retention {
    let mut settings = Settings::default();
    given.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    Retention::new(&settings, |_| Ok(Box::new(Counter(0))))
}

struct Run {
    output: Output,
    directory: TempDir,
}

impl Run {
    /// Each thread has a step every 10 ns, and a tally follows each record.
    fn new(given: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        let output =
            Output::create(&directory.path().join("file"), Process::default(), retention(given))
                .unwrap();
        let (mut compressor, mut encoder) = (StepCompressor::new().unwrap(), StepEncoder::new(0));
        for _ in 0..RECORDS {
            for step in [Step::Enter(0), Step::Return].repeat(CALLS as usize) {
                encoder.extend(&[step], &[encoder.last_ns() + 10]);
            }
            let counted = vec![Counted { function: 0, calls: 1 }];
            let calls = Calls { counted, ..encoder.take(&mut compressor).unwrap() };
            (0..THREADS)
                .for_each(|thread| output.write_calls(Calls { thread, ..calls.clone() }, CALLS));
            output.write(Record::Tally(Tally { losses: output.losses(), ..Tally::default() }));
        }
        Self { output, directory }
    }

    fn close(&self) {
        assert!(self.output.write(Record::End(End::default())));
        assert!(self.output.close().is_none());
    }

    /// The size of the file, and its records.
    fn read(&self) -> (usize, Vec<Record>) {
        let bytes = fs::read(self.directory.path().join("file")).unwrap();
        let mut reader = Reader::new(bytes.as_slice()).unwrap();
        (bytes.len(), std::iter::from_fn(|| reader.next_record().unwrap()).collect())
    }
}

#[test]
fn a_cap_counts_what_it_drops_and_ends_each_thread_at_its_first_missing_step() {
    let run = Run::new(&[("recording_max_mb", "0.01")]);
    run.close();
    let (bytes, records) = run.read();
    let [.., Record::Tally(tally), Record::End(_)] = &records[..] else { panic!("it has no end") };
    let kept: u64 = records.iter().map(calls_in).sum();
    assert!((5000..=10_000).contains(&bytes), "{bytes}");
    assert_eq!(kept + tally.losses[past_limit::CALLS], ALL_CALLS);
    for thread in 0..THREADS {
        let own = records.iter().filter_map(|record| match record {
            Record::Calls(calls) if calls.thread == thread => Some(calls.end_ns),
            _ => None,
        });
        let mut ends = Vec::from_iter(own);
        let last = ends.pop().unwrap();
        assert_eq!(last, Some(ends.len() as u64 * 2 * CALLS * 10 + 10));
        assert!(ends.iter().all(Option::is_none));
    }
}

#[test]
fn programs_past_a_cap_are_counted_and_take_no_room() {
    let run = Run::new(&[("recording_max_mb", "0.01")]);
    (0..1000).for_each(|pid| {
        _ = run.output.write(Record::Program(Program { pid, ..Program::default() }))
    });
    run.close();
    assert!(run.read().0 <= 10_000);
    assert_eq!(run.output.losses()[past_limit::PROGRAMS], 1000);
}

#[test]
fn a_flight_recorder_writes_a_bounded_file_on_request_and_at_the_end() {
    let run = Run::new(&[("flight_recorder_mb", "0.005")]);
    assert_eq!(run.read().1.len(), 1);
    run.output.snapshot().unwrap();
    assert!(matches!(run.read().1.last(), Some(Record::Snapshot(_))));
    run.close();
    run.output.snapshot().unwrap();
    let (bytes, records) = run.read();
    assert!((4000..5200).contains(&bytes), "{bytes}");
    assert!(matches!(records.last(), Some(Record::End(_))));
    assert_eq!(records.iter().map(calls_in).sum::<u64>(), ALL_CALLS);
    assert_eq!((run.output.losses().len(), fs::read_dir(&run.directory).unwrap().count()), (0, 1));
}

#[test]
fn a_flight_recorder_drops_what_is_older_than_its_time() {
    let run = Run::new(&[("flight_recorder_seconds", "0.01")]);
    std::thread::sleep(Duration::from_millis(20));
    run.output.write_calls(Calls::default(), 0);
    run.close();
    assert_eq!(Vec::from_iter(run.read().1.iter().map(calls_in)), [0, ALL_CALLS, 0, 0, 0]);
}

#[test]
fn a_snapshot_that_fails_leaves_the_recording_going() {
    let run = Run::new(&[("flight_recorder_mb", "1")]);
    let obstacle = run.directory.path().join("file.partial");
    fs::create_dir(&obstacle).unwrap();
    assert!(run.output.snapshot().is_err());
    fs::remove_dir(obstacle).unwrap();
    run.close();
    assert_eq!(run.read().1.iter().map(calls_in).sum::<u64>(), ALL_CALLS);
}

#[test]
fn calls_after_a_failure_are_counted_as_lost() {
    let run = Run::new(&[]);
    run.output.fail(io::ErrorKind::StorageFull.into());
    run.output.write_calls(
        Calls { counted: vec![Counted { function: 0, calls: 5 }], ..Calls::default() },
        2,
    );
    assert_eq!(run.output.losses()["calls-not-written"], 7);
    assert_eq!(run.output.close().unwrap().kind(), io::ErrorKind::StorageFull);
}

#[test]
fn a_cap_beside_a_flight_recorder_limits_that() {
    let both = retention(&[("flight_recorder_seconds", "2"), ("recording_max_mb", "3")]);
    assert!(matches!(both, Retention::End(Limits { bytes: 3_000_000, ns: 2_000_000_000 }, _)));
    assert!(both.is_flight() && !retention(&[("recording_max_mb", "3")]).is_flight());
}
