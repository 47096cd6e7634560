//! Several programs in one recording.

use rocsys_format::recording::{Process, Program, Record};
use serde_json::json;

use crate::support::*;

fn family() -> Outputs {
    let left_out =
        |pid| Program { left_out: Some("it is static".into()), ..program(pid, "tool", 4000) };
    let records = [
        functions(),
        Record::Program(program(200, "app", 2000)),
        worker(1, 0, 200, [2000, 2500]),
        Record::Program(program(200, "child", 2600)),
        worker(2, 1, 201, [2700, 2800]),
        worker(2, 0, 200, [2600, 9000]),
        Record::Program(left_out(300)),
        Record::Program(left_out(301)),
        Record::Program(program(400, "idle", 4000)),
        worker(5, 1, 401, [4100, 4200]),
        worker(0, 0, PID, [1000, 5000]),
        Record::Program(program(PID, "next", 5000)),
        worker(6, 0, PID, [5000, 6001]),
        end(6001),
    ];
    Outputs::of(process(), &records, &[])
}

#[test]
fn each_process_with_calls_has_a_profile_with_a_root_for_each_program() {
    let outputs = family();
    assert_eq!(
        outputs.rows(PID),
        ["0>>> app 1 4000", "0>>> |_work 1 4000", "0>>> next 1 1000", "0>>> |_work 1 1000"]
    );
    assert_eq!(
        outputs.rows(200),
        [
            "0>>> app 1 500",
            "0>>> |_work 1 500",
            "0>>> child 1 6400",
            "0>>> |_work 1 6400",
            "1>>> start_thread 1 100",
            "1>>> |_work 1 100"
        ]
    );
    assert_eq!(outputs.rows(400)[0], "0>>> idle 1 200");
    assert!(outputs.path("metadata-200.json").exists());
    assert!(
        !outputs.path("wall_clock-300.txt").exists() && !outputs.path("metadata-300.json").exists()
    );
}

#[test]
fn the_summary_lists_each_process_once_and_adds_them_up() {
    let outputs = family();
    let summary = outputs.summary();
    let listed = summary["processes"].as_array().unwrap().iter();
    assert_eq!(
        json!(Vec::from_iter(listed.map(|it| [&it["pid"], &it["parent_pid"], &it["command"][0]]))),
        json!([
            [100, null, "./next"],
            [200, 100, "./child"],
            [300, 100, "./tool"],
            [301, 100, "./tool"],
            [400, 100, "./idle"]
        ])
    );
    assert_eq!(summary["processes"][0]["duration_ns"], 8000);
    assert_eq!((&summary["totals"][0]["calls"], &summary["slices"]), (&json!(6), &json!(11)));
    assert_eq!(summary["notes"], json!(["tool ran 2 times and was not traced: it is static"]));
    assert!(
        outputs.terminal().contains("made 6 traced calls on 5 threads of 5 processes in 8.0 us")
    );
}

#[test]
fn a_launcher_without_calls_gives_way_to_the_program_that_it_becomes() {
    let records = [
        functions(),
        Record::Program(program(PID, "next", 2000)),
        worker(1, 0, PID, [2100, 3000]),
        end(3000),
    ];
    let outputs = Outputs::of(Process { was_attached: true, ..process() }, &records, &[]);
    assert_eq!(outputs.rows(PID), ["0>>> next 1 1000", "0>>> |_work 1 900"]);
    assert!(outputs.terminal().starts_with("rocsys: app (pid 100, attached) made 1 traced call"));
}

#[test]
fn many_programs_that_are_left_out_give_few_notes() {
    let left_out = |pid| {
        let name = format!("tool{pid}");
        Record::Program(Program { left_out: Some("no".into()), ..program(pid, &name, 2000) })
    };
    let records = Vec::from_iter((1000..6000).map(left_out).chain([end(3000)]));
    let summary = Outputs::of(process(), &records, &[]).summary();
    assert_eq!(summary["notes"].as_array().unwrap()[5..], ["4,995 more programs were not traced"]);
}

#[test]
fn calls_of_an_unknown_program_are_damage() {
    let outputs = Outputs::of(process(), &[functions(), worker(7, 0, 9, [2000, 3000])], &[]);
    assert_eq!(outputs.summary()["losses"], json!({"recording-damaged": 1}));
}
