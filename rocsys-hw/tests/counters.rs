//! Counts of known work, on a real driver. Without a PMU, `scripts/test-arm` runs them on an emulated one.

use std::arch::asm;
use std::{fs, thread};

use rocsys_core::{Registry, Stopwatch, region};
use rocsys_hw::Counters;

/// What a reading itself may add.
const READING: f64 = 3_000.0;

/// Runs that many instructions.
fn execute(instructions: u64) {
    // SAFETY: the loop changes only its register and the flags.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) instructions / 2 => _);
    }
    // SAFETY: as above.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!("2: dec {0}", "jnz 2b", inout(reg) instructions / 2 => _);
    }
}

#[track_caller]
fn assert_near(found: Option<f64>, expected: f64, tolerance: f64) {
    assert!(found.is_some_and(|it| (it - expected).abs() <= tolerance), "{found:?} for {expected}");
}

/// A formula for the instructions that also needs raw events, which only take up counters.
fn crowded(name: &str, codes: impl Iterator<Item = u32>) -> String {
    let others = Vec::from_iter(codes.map(|code| format!("r{code:x}")));
    format!("{name} = instructions + 0 * ({})", others.join(" + "))
}

fn stopwatch_of(events: impl IntoIterator<Item = impl AsRef<str>>) -> Stopwatch {
    let mut registry = Registry::default();
    registry.register(Counters::new(events).unwrap()).unwrap();
    Stopwatch::start(&registry.select(["papi_array"]).unwrap()).unwrap()
}

fn value(stopwatch: &mut Stopwatch, name: &str) -> Option<f64> {
    stopwatch.read_named().unwrap().find(|it| it.0 == name).map(|it| it.1).filter(|it| !it.is_nan())
}

#[test]
#[ignore = "needs a PMU"]
fn a_loop_has_its_instructions_also_past_32_bits() {
    let mut stopwatch = stopwatch_of(["PAPI_TOT_INS"]);
    for instructions in [10_000, 10_000_000, 5_000_000_000] {
        stopwatch.restart();
        execute(instructions);
        let (counted, interrupts) =
            (value(&mut stopwatch, "PAPI_TOT_INS"), instructions as f64 * 1e-5);
        assert_near(counted, instructions as f64, READING + interrupts);
    }
}

#[test]
#[ignore = "needs a PMU"]
fn each_thread_counts_its_own_regions() {
    rocsys_core::measure_regions(rocsys_hw::metrics(["pairs = instructions / 2"]).unwrap())
        .unwrap();
    thread::scope(|scope| {
        for (label, instructions) in [("one", 10_000_000), ("two", 20_000_000), ("two", 40_000_000)]
        {
            scope.spawn(move || {
                for _ in 0..4 {
                    let _region = region(label);
                    execute(instructions);
                }
            });
        }
    });
    let results = rocsys_core::results();
    assert_near(results.total("pairs", "one"), 20e6, 4.0 * READING);
    assert_near(results.total("pairs", "two"), 120e6, 8.0 * READING);
}

#[test]
#[ignore = "needs a PMU and reads of counters in user space"]
fn a_reading_makes_no_system_call() {
    let reads = || {
        let text = fs::read_to_string("/proc/thread-self/io").unwrap();
        text.lines().find_map(|it| it.strip_prefix("syscr: ")?.parse::<u64>().ok()).unwrap()
    };
    let mut stopwatch = stopwatch_of(["instructions", "cycles"]);
    let before = reads();
    for _ in 0..1_000 {
        stopwatch.restart();
        assert_near(value(&mut stopwatch, "instructions"), READING / 2.0, READING / 2.0);
    }
    assert!(reads() - before < 10);
}

#[test]
#[ignore = "needs a PMU"]
fn groups_that_do_not_fit_together_take_turns_and_are_scaled() {
    let formulas =
        (0..6).map(|group| crowded(&format!("f{group}"), (1..4).map(|it| group << 4 | it)));
    let mut stopwatch = Stopwatch::start(&rocsys_hw::metrics(formulas).unwrap()).unwrap();
    execute(2_000_000_000);
    for group in 0..6 {
        assert_near(value(&mut stopwatch, &format!("f{group}")), 2e9, 2e8);
    }
    assert!(value(&mut stopwatch, "multiplexed") > Some(40.0));
}

#[test]
#[ignore = "needs a PMU"]
fn a_formula_that_fits_no_group_is_split() {
    let formula = crowded("all", 0x20..0x34);
    let mut stopwatch = Stopwatch::start(&rocsys_hw::metrics([formula]).unwrap()).unwrap();
    execute(2_000_000_000);
    assert_near(value(&mut stopwatch, "all"), 2e9, 2e8);
    assert!(value(&mut stopwatch, "multiplexed") > Some(40.0));
}

#[test]
#[ignore = "needs a PMU"]
fn an_event_that_has_had_no_turn_has_no_value() {
    let names = Vec::from_iter((0x20..0x50).map(|code| format!("r{code:x}")));
    let mut stopwatch = stopwatch_of(&names);
    stopwatch.restart();
    let values = stopwatch.read().unwrap();
    let counted = values[..names.len()].iter().filter(|it| !it.is_nan()).count();
    assert!((1..names.len() / 2).contains(&counted), "{values:?}");
}
