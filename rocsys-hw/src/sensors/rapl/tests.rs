use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;

use tempfile::TempDir;

use super::*;

const RANGE: u64 = 100_000_000;

/// Zones by directory and name. Each is 10 J short of wrapping around.
fn powercap(zones: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    fs::create_dir(root.path().join("intel-rapl")).unwrap();
    for (zone, name) in zones {
        fs::create_dir(root.path().join(zone)).unwrap();
        put(&root, &format!("{zone}/name"), name);
        put(&root, &format!("{zone}/max_energy_range_uj"), RANGE);
        put(&root, &format!("{zone}/energy_uj"), 90_000_000);
    }
    root
}

fn put(root: &TempDir, file: &str, value: impl ToString) {
    fs::write(root.path().join(file), value.to_string() + "\n").unwrap();
}

fn listed(zones: &[(&str, &str)]) -> Vec<String> {
    let counters = counters(powercap(zones).path()).unwrap();
    let mark = |counter: &EnergyCounter| if counter.adds_to_total() { "+" } else { "" };
    counters.iter().map(|counter| format!("{}{}", mark(counter), counter.name())).collect()
}

#[test]
fn the_total_counts_nothing_twice() {
    let zones = [
        ("intel-rapl-mmio:0", "package-0"),
        ("intel-rapl-mmio:0:0", "dram"),
        ("intel-rapl:0", "package-0"),
        ("intel-rapl:0:0", "core"),
        ("intel-rapl:0:1", "uncore"),
        ("intel-rapl:0:2", "dram"),
        ("intel-rapl:2", "package-1-die-0"),
        ("intel-rapl:2:0", "dram"),
        ("intel-rapl:10", "psys"),
    ];
    let expected = [
        "+package-0",
        "package-0 core",
        "package-0 uncore",
        "+package-0 dram",
        "+package-1-die-0",
        "+package-1-die-0 dram",
        "psys",
    ];
    assert_eq!(listed(&zones), expected);
}

#[test]
fn what_would_count_twice_counts_when_it_is_alone() {
    assert_eq!(listed(&[("intel-rapl-mmio:0", "package-0")]), ["+package-0"]);
    assert_eq!(listed(&[("intel-rapl:0", "psys")]), ["+psys"]);
}

#[test]
fn equal_names_are_told_apart() {
    let zones = [("intel-rapl:0", "package-0"), ("intel-rapl:1", "package-0")];
    assert_eq!(listed(&zones), ["+package-0", "+package-0 (intel-rapl:1)"]);
}

#[test]
fn energy_adds_up_across_wrap_arounds() {
    let root = powercap(&[("intel-rapl:0", "package-0")]);
    let mut counter = counters(root.path()).unwrap().remove(0);
    for joules in (0..1000).step_by(35) {
        put(&root, "intel-rapl:0/energy_uj", (90 + joules) * 1_000_000 % RANGE);
        assert_eq!(counter.joules(), Some(joules as f64));
    }
}

#[test]
fn a_failed_reading_is_no_wrap_around_and_loses_nothing() {
    let root = powercap(&[("intel-rapl:0", "package-0")]);
    let mut counter = counters(root.path()).unwrap().remove(0);
    for invalid in ["", "-1", "many", "100000001", &"0".repeat(40)] {
        put(&root, "intel-rapl:0/energy_uj", invalid);
        assert_eq!(counter.joules(), None, "{invalid}");
    }
    put(&root, "intel-rapl:0/energy_uj", 92_500_000);
    assert_eq!(counter.joules(), Some(2.5));
}

#[test]
fn a_broken_domain_costs_only_itself() {
    let root = powercap(&[("intel-rapl:0", "package-0"), ("intel-rapl:0:0", "dram")]);
    put(&root, "intel-rapl:0/energy_uj", "");
    assert_eq!(counters(root.path()).unwrap()[0].name(), "package-0 dram");
    put(&root, "intel-rapl:0:0/max_energy_range_uj", 0);
    let reason = counters(root.path()).unwrap_err().to_string();
    assert!(reason.contains("intel-rapl:0 cannot be read"), "{reason}");
}

#[test]
fn missing_counters_name_the_module() {
    let root = powercap(&[]);
    for directory in [root.path(), &root.path().join("absent")] {
        assert!(
            counters(directory).unwrap_err().to_string().contains("load the intel_rapl_msr module")
        );
    }
}

#[test]
fn counters_for_root_alone_say_what_to_ask_for() {
    const NOBODY: libc::uid_t = 65534;
    let root = powercap(&[("intel-rapl:0", "package-0")]);
    let file = root.path().join("intel-rapl:0/energy_uj");
    fs::set_permissions(root.path(), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(file, Permissions::from_mode(0o000)).unwrap();
    let as_a_user = thread::spawn(move || {
        // Root could read the file all the same.
        // SAFETY: it affects this thread alone, and fails harmlessly for other users.
        unsafe { libc::setfsuid(NOBODY) };
        (counters(root.path()), root)
    });
    let reason = as_a_user.join().unwrap().0.unwrap_err().to_string();
    assert!(reason.starts_with("only root may read") && reason.contains("*/energy_uj"), "{reason}");
}
