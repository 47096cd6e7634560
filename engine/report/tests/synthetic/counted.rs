//! Calls that were only counted.

use rocsys_format::recording::Step::{Enter, Return};
use rocsys_format::recording::{Calls, Counted, Process, Record};
use serde_json::json;

use crate::support::*;

fn counting(function: u32, calls: u64) -> Calls {
    Calls { tid: PID, counted: vec![Counted { function, calls }], ..Calls::default() }
}

fn outputs(given: &[(&str, &str)]) -> Outputs {
    let timed = [
        (2000, Enter(MAIN)),
        (2100, Enter(TINY)),
        (2110, Return),
        (2200, Enter(TINY)),
        (2230, Return),
    ];
    let records = [
        functions(),
        Record::Calls(steps(&timed)),
        Record::Calls(counting(TINY, 600)),
        Record::Calls(Calls { thread: 1, tid: 101, ..counting(TINY, 98) }),
        Record::Calls(counting(TINY, 300)),
        Record::Calls(steps(&[(11_000, Return)])),
        end(12_298),
    ];
    Outputs::of(
        Process { timed_call_ps: 100_000, counted_call_ps: 1000, ..process() },
        &records,
        given,
    )
}

#[test]
fn they_have_a_row_without_time_below_their_thread() {
    let outputs = outputs(&[]);
    assert_eq!(
        outputs.rows(PID)[2..],
        ["0>>>   |_tiny 2 40", "0>>> |_tiny 900 -", "1>>> start_thread 1 0", "1>>> |_tiny 98 -"]
    );
    let text = outputs.text("wall_clock-100.txt");
    assert!(text.contains(" 900 * |") && text.contains("Note: functions marked *"), "{text}");
}

#[test]
fn a_flat_profile_has_the_exact_count_and_the_mean_of_the_timed_calls() {
    let outputs = outputs(&[("flat_profile", "on"), ("collapse_threads", "on")]);
    let row =
        &outputs.json("wall_clock-100.json")["timemory"]["wall_clock"]["ranks"][0]["graph"][2];
    let stats = &row["stats"];
    assert_eq!(
        json!([row["prefix"], row["counted_calls"], stats["count"], stats["mean"], stats["min"]]),
        json!([">>> tiny", 998, 1000, 20.0, 10.0])
    );
}

#[test]
fn the_summary_has_the_exact_count_and_the_overhead() {
    let outputs = outputs(&[]);
    let mut summary = outputs.summary();
    summary["totals"][1].as_object_mut().unwrap().remove("across");
    take_shares(&mut summary["totals"][1], 11_298);
    assert_eq!(
        summary["totals"][1],
        json!({"name": "tiny", "calls": 1000, "counted_calls": 998, "self_ns": 40, "total_ns": 40})
    );
    assert_eq!(summary["calls"]["recorded"], 3);
    assert_eq!(
        summary["overhead"],
        json!({"estimated_ns": 1298, "percent": 12.98, "counted_functions": 1, "counted_calls": 998})
    );
    let terminal = outputs.terminal();
    assert!(
        terminal.contains("Functions by calls\n   0.4      40 ns      40 ns         1,000  tiny *")
    );
    assert!(
        terminal
            .contains("Overhead  about 13.0% (1.3 us); 998 calls of 1 function were only counted")
    );
}

#[test]
fn absurd_counts_do_not_overflow_and_unknown_functions_are_damage() {
    let calls = [counting(TINY, u64::MAX), counting(TINY, 5), counting(9, 1)].map(Record::Calls);
    let outputs = Outputs::of(process(), &[&[functions()], &calls[..]].concat(), &[]);
    assert_eq!(outputs.summary()["totals"][0]["calls"], u64::MAX);
    assert_eq!(outputs.summary()["losses"], json!({"recording-damaged": 1}));
    assert!(!outputs.terminal().contains("Overhead"));
}
