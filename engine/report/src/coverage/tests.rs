use std::process::Command;

use rocsys_format::recording::{Coverage, Lines, Point, Visits};
use serde_json::{Value, json};

use super::lcov::Tracefile;
use super::{Covered, upstream};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/coverage/tests.rs");

fn function(name: &str, address: u64, line: u32) -> Point {
    Point {
        address,
        function: name.into(),
        binary: "/bin/app".into(),
        function_address: address,
        symbol: name.into(),
        label: name.into(),
        module: "tests.rs".into(),
        file: FILE.into(),
        line,
        is_probed: true,
        counts_calls: true,
        lines: Vec::new(),
    }
}

fn block(function: &Point, offset: u64, numbers: &[u32]) -> Point {
    Point {
        address: function.address + offset,
        line: numbers[0],
        counts_calls: false,
        lines: vec![Lines { file: FILE.into(), numbers: numbers.into() }],
        ..function.clone()
    }
}

fn unprobed(point: Point) -> Point {
    Point { is_probed: false, ..point }
}

/// Each point comes in a record of its own.
fn covered(points: impl IntoIterator<Item = (Point, u64)>) -> Covered {
    let mut covered = Covered::default();
    for (number, (point, count)) in (0..).zip(points) {
        let visits = vec![Visits { point: number, count }];
        covered.add(&Coverage { points: vec![point], visits }).unwrap();
    }
    covered
}

fn written(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn text(covered: &Covered) -> String {
    written(|bytes| upstream::write_text(covered, bytes))
}

fn parsed_json(covered: &Covered) -> Value {
    let all: Value =
        written(|bytes| upstream::write_json(covered, "rocprofsys", bytes)).parse().unwrap();
    all["rocprofsys"]["coverage"].clone()
}

fn lcov(covered: &Covered) -> String {
    written(|bytes| Tracefile::of(covered).unwrap().write(bytes))
}

#[test]
fn one_of_three_functions_is_never_called() {
    let covered = covered([
        (function("idle", 0x1100, 3), 0),
        (function("main", 0x1200, 5), 1),
        (function("work", 0x1300, 9), 40),
    ]);
    assert_eq!(
        covered.summary_lines(),
        [
            "code coverage     ::  66.67%",
            "module coverage   :: 100.00%",
            "function coverage ::  66.67%"
        ]
    );
    let rows = "      40    0x1300  work\n       1    0x1200  main\n       0    0x1100  idle\n";
    assert_eq!(text(&covered), rows);
    let all = parsed_json(&covered);
    let summary = json!({
        "count": 2, "size": 3,
        "covered": {"addresses": [0x1200, 0x1300], "modules": ["tests.rs"], "functions": ["main", "work"]},
        "possible": {
            "addresses": [0x1100, 0x1200, 0x1300], "modules": ["tests.rs"],
            "functions": ["idle", "main", "work"],
        },
        "coverage": {"total": 2.0 / 3.0, "addresses": 2.0 / 3.0, "modules": 1.0, "functions": 2.0 / 3.0},
    });
    assert_eq!(all["summary"], summary);
    let first = json!({
        "count": 40, "line": 9, "address": 0x1300, "module": "tests.rs", "function": "work", "source": "work",
    });
    assert_eq!(all["details"][0], first);
}

#[test]
fn blocks_count_for_their_functions_and_overloads_count_apart() {
    let (idle, main) = (function("work", 0x100, 3), function("main", 0x200, 5));
    let covered = covered([
        (block(&idle, 8, &[4]), 0),
        (block(&main, 8, &[6]), 0),
        (idle, 0),
        (main, 1),
        (function("work", 0x300, 9), 2),
    ]);
    let lines = covered.summary_lines();
    assert_eq!(
        [&lines[0], &lines[2]],
        ["code coverage     ::  40.00%", "function coverage ::  66.67%"]
    );
}

#[test]
fn what_has_no_probe_is_never_reported_as_not_visited() {
    let main = function("main", 0x200, 5);
    let covered = covered([
        (unprobed(function("cramped", 0x100, 3)), 0),
        (unprobed(block(&main, 8, &[6, 7])), 0),
        (block(&main, 16, &[7, 8]), 0),
        (main, 1),
    ]);
    let lines = covered.summary_lines();
    assert_eq!(lines[0], "code coverage     ::  50.00%");
    assert_eq!(
        lines[2..],
        ["function coverage :: 100.00%", "coverage leaves out 2 of 4 points, which have no probe"]
    );
    assert!(text(&covered).ends_with("?     0x100  cramped\n       ?     0x208  main [line 6]\n"));
    let all = parsed_json(&covered);
    assert_eq!(all["details"].as_array().unwrap().len(), 2);
    assert_eq!(all["unprobed"][0]["function"], "cramped");
    let records =
        "FN:5,main\nFNDA:1,main\nFNF:1\nFNH:1\nDA:5,1\nDA:8,0\nLF:2\nLH:1\nend_of_record\n";
    assert_eq!(lcov(&covered), format!("TN:\nSF:{FILE}\n{records}"));
}

#[test]
fn a_point_that_two_processes_record_is_one() {
    let [main, idle] = [function("main", 0x200, 5), function("idle", 0x100, 3)];
    let elsewhere = Point { binary: "/bin/other".into(), ..main.clone() };
    let points =
        [(main.clone(), 1), (main, 2), (elsewhere, 1), (unprobed(idle.clone()), 0), (idle, 0)];
    let rows = "       3     0x200  main\n       1     0x200  main\n       ?     0x100  idle\n";
    assert_eq!(text(&covered(points)), rows);
}

#[test]
fn a_line_counts_its_busiest_block_in_each_function() {
    let (first, second) = (function("first", 0x100, 3), function("second", 0x200, 5));
    let blocks = [
        (block(&first, 8, &[20]), 4),
        (block(&first, 16, &[20]), 5),
        (block(&second, 8, &[20]), 2),
    ];
    assert!(lcov(&covered(blocks)).contains("\nDA:20,7\n"));
}

#[test]
fn names_stay_text_and_lcov_reads_them() {
    let name = "a,b\nend_of_record\r\u{1b}\"";
    let covered = covered([(function(name, 0x100, 3), 1), (function("a,c", 0x200, 5), 0)]);
    assert_eq!(text(&covered).lines().count(), 2);
    assert_eq!(parsed_json(&covered)["details"][0]["function"], name);
    let tracefile = lcov(&covered);
    assert!(tracefile.contains(r"FNDA:1,a\u{2c}b\nend_of_record\r\u{1b}"), "{tracefile}");

    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("coverage.info"), tracefile).unwrap();
    for command in [&["lcov", "--summary", "coverage.info"][..], &["genhtml", "coverage.info"]] {
        let output = Command::new(command[0]).args(&command[1..]).current_dir(&directory).output();
        let Ok(output) = output else { return eprintln!("skipped: lcov is not installed") };
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() && !said.contains("WARNING"), "{said}");
        assert!(said.contains("(1 of 2 lines)") && said.contains("(1 of 2 functions)"), "{said}");
    }
}

#[test]
fn senseless_records_do_no_harm() {
    let blank = || Point { is_probed: true, counts_calls: true, ..Point::default() };
    let mut covered = covered([(blank(), u64::MAX), (blank(), u64::MAX)]);
    let visits = vec![Visits { point: 2, count: 1 }];
    assert!(covered.add(&Coverage { points: Vec::new(), visits }).is_err());
    assert_eq!(parsed_json(&covered)["details"][0]["count"], u64::MAX);
    assert!(Tracefile::of(&covered).is_none());
    assert!(covered.summary_lines()[3].ends_with("build with -g"));
    assert!(Covered::default().summary_lines().is_empty());
}
