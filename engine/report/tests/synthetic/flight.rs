//! Flight recordings, against whole ones of the same run.

use prost::Message;
use rocsys_format::recording::Step::{Enter, Return};
use rocsys_format::recording::checkpoint::Checkpoint;
use rocsys_format::recording::{FlightRecorder, Frozen, Limits, Process, Reader, Record, Writer};
use serde_json::json;

use crate::run::{Dice, varied};
use crate::support::*;

const ATTEMPTS: u32 = 300;

/// The records arrive 1 ns apart.
fn flown(process: Process, records: &[Record], limits: Limits, now_ns: u64) -> Vec<Frozen> {
    let mut recorder = FlightRecorder::new(process, limits, rocsys_report::aggregator).unwrap();
    for (time_ns, record) in (0..).zip(records) {
        recorder.add(record.clone(), time_ns).unwrap();
    }
    recorder.records(now_ns).unwrap()
}

fn last(records: u64) -> Limits {
    Limits { bytes: u64::MAX, ns: records - 1 }
}

#[test]
fn the_profile_is_that_of_the_whole_run_wherever_the_tail_begins() {
    let (process, records) = varied();
    let whole = Outputs::of(process.clone(), &records, &[]);
    assert_eq!(whole.summary()["losses"].get("recording-damaged"), None);
    let files = [
        "wall_clock-100",
        "wall_clock-200",
        "size-100",
        "size-200",
        "sampling_wall_clock-100",
        "sampling_gpu_busy_percent-100",
    ];
    for kept in (1..records.len() as u64).step_by(7) {
        let flight = Outputs::of_frozen(&flown(process.clone(), &records, last(kept), 0), &[]);
        for file in files.map(|stem| format!("{stem}.json")) {
            assert!(flight.text(&file) == whole.text(&file), "{file} with {kept} records");
        }
        for key in ["processes", "calls", "totals", "overhead", "losses", "samples", "devices"] {
            assert_eq!(flight.summary()[key], whole.summary()[key], "{key} with {kept} records");
        }
    }
}

fn ten_calls_in_main() -> Vec<Record> {
    let work = |at: u64| steps(&[(at * 1000, Enter(WORK)), (at * 1000 + 500, Return)]);
    let calls = [steps(&[(1500, Enter(MAIN))])].into_iter().chain((2..12).map(work));
    [functions()].into_iter().chain(calls.map(Record::Calls)).collect()
}

#[test]
fn the_timeline_has_the_tail_with_the_calls_around_it_and_says_so() {
    let records = [ten_calls_in_main(), vec![end(13_000)]].concat();
    let outputs =
        Outputs::of_frozen(&flown(process(), &records, last(3), 0), &[("trace_max_slices", "5")]);
    let summary = outputs.summary();
    assert_eq!(
        outputs.rows(PID),
        ["0>>> app 1 12000", "0>>> |_main 1 11500", "0>>>   |_work 10 5000"]
    );
    assert_eq!(json!([summary["slices"], summary["timeline_from_ns"]]), json!([5, 7500]));
    let [note] = &summary["notes"].as_array().unwrap()[..] else { panic!("{summary}") };
    assert!(note.as_str().unwrap().contains("complete only from 7.5 us"));
}

#[test]
fn in_a_snapshot_open_calls_last_until_it_was_taken() {
    let outputs = Outputs::of_frozen(&flown(process(), &ten_calls_in_main(), last(3), 21_500), &[]);
    assert_eq!(outputs.rows(PID)[1], "0>>> |_main 1 20000");
    assert_eq!(outputs.summary()["losses"], json!({}));
}

#[test]
fn a_dropped_record_that_makes_no_sense_is_a_loss() {
    let mut records = [ten_calls_in_main(), vec![end(13_000)]].concat();
    records.insert(1, worker(7, 0, 9, [2000, 3000]));
    let summary = Outputs::of_frozen(&flown(process(), &records, last(3), 0), &[]).summary();
    assert_eq!(summary["losses"], json!({"records-not-folded": 1}));
    assert_eq!(summary["calls"]["recorded"], 11);
}

#[test]
fn threads_that_come_and_go_do_not_make_it_grow() {
    let fly = |threads: u32| {
        let thread = |number| {
            worker(0, number, 1000 + number, [0, 5].map(|it| 2000 + u64::from(number) * 10 + it))
        };
        let records =
            [functions()].into_iter().chain((1..=threads).map(thread)).chain([end(99_000)]);
        flown(process(), &Vec::from_iter(records), Limits { bytes: 2000, ns: u64::MAX }, 0)
    };
    let (few, many) = (fly(400), fly(3000));
    let bytes = |records: &[Frozen]| records.iter().map(Frozen::bytes).sum::<u64>();
    assert!(bytes(&many) < bytes(&few) + 100);
    let mut summary = Outputs::of_frozen(&many, &[]).summary();
    let across = summary["totals"][0].as_object_mut().unwrap().remove("across").unwrap();
    assert_eq!(across["threads"]["self"]["max"], 5);
    take_shares(&mut summary["totals"][0], 98_000 + 15_000);
    assert_eq!(
        summary["totals"],
        json!([{"name": "work", "calls": 3000, "self_ns": 15_000, "total_ns": 15_000}])
    );
    assert_eq!(summary["processes"][0]["threads"], 3001);
    assert!(summary["notes"][1].as_str().unwrap().contains("merged the rows of"));
}

#[test]
fn a_garbled_checkpoint_is_refused_or_read_without_a_panic() {
    let (process, records) = varied();
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file).unwrap();
    // So early that open calls make up much of it.
    for record in flown(process.clone(), &records[..12], last(7), 0) {
        writer.append_frozen(&record).unwrap();
    }
    let mut reader = Reader::new(file.as_slice()).unwrap();
    let records = Vec::from_iter(std::iter::from_fn(|| reader.next_record().unwrap()).skip(1));
    let (mut dice, mut refused) = (Dice(2), 0);
    for _ in 0..ATTEMPTS {
        let mut records = records.clone();
        for record in &mut records {
            let Record::Checkpoint(Checkpoint { parts }) = record else { continue };
            let index = dice.below(parts.len() as u64) as usize;
            let mut bytes = parts[index].encode_to_vec();
            let place = dice.below(bytes.len().min(48) as u64) as usize;
            bytes[place] = dice.below(256) as u8;
            parts[index] = Message::decode(bytes.as_slice()).unwrap_or_default();
        }
        let outputs = Outputs::of(process.clone(), &records, &[("profile", "off")]);
        refused += u32::from(outputs.terminal().contains("its checkpoint makes no sense"));
    }
    assert!((1..ATTEMPTS).contains(&refused), "{refused}");
}
