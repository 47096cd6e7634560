//! A job on hosts whose clocks differ and drift, and whose processes have the same ids.

use std::fs;

use serde_json::{Value, json};

use crate::ranks::{self, DELAY_NS, STEP_NS};

#[test]
fn the_clocks_of_hosts_are_aligned_by_their_messages() {
    const STEPS: u64 = 1500;
    let directory = tempfile::tempdir().unwrap();
    let told =
        ranks::merge(directory.path(), ranks::write_job(directory.path(), 12, STEPS)).to_string();
    let summary: Value =
        serde_json::from_slice(&fs::read(directory.path().join("summary.json")).unwrap()).unwrap();
    let job = &summary["job"];
    assert_eq!(job["messages"], json!({"matched": 12 * STEPS, "unmatched": 0, "backwards": 0}));
    let start_ns = |rank: u32| {
        ranks::clock_ns(rank, 0) as i64
            + job["ranks"][rank as usize]["clock_offset_ns"].as_i64().unwrap()
    };
    assert!(
        (0..12).all(|rank| start_ns(rank).abs_diff(start_ns(0)) < STEP_NS / 50),
        "{}",
        job["ranks"]
    );

    assert_eq!(
        (&job["imbalance"]["rank"], &job["imbalance"]["function"]),
        (&json!(1), &json!("compute"))
    );
    let blames = summary["waiting"]["for"].as_array().unwrap();
    let sender = blames.iter().find(|it| it["cause"] == "late_sender").unwrap();
    assert_eq!(
        (&sender["who"]["rank"], &sender["waiters"][0]["who"]["rank"]),
        (&json!(1), &json!(2))
    );
    assert!(sender["ns"].as_u64().unwrap().abs_diff(STEPS * DELAY_NS) < STEPS * DELAY_NS / 20);
    assert!(told.contains("The busiest of 12 pairs of ranks"), "{told}");
}

#[test]
fn a_thousand_ranks_have_their_finding_and_a_small_page() {
    let directory = tempfile::tempdir().unwrap();
    ranks::merge(directory.path(), ranks::write_job(directory.path(), 1000, 300));
    let read = |name| fs::read(directory.path().join(name)).unwrap();
    let summary: Value = serde_json::from_slice(&read("summary.json")).unwrap();
    let first = &summary["findings"][0];
    assert_eq!([&first["kind"], &first["where"]["function"]], ["imbalance", "compute"]);
    assert!(read("report.html").len() < 5_000_000);
}
