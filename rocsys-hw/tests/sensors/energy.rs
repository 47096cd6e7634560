use rocsys_hw::sensors;

use crate::machine::{Library, on_machine, put};

#[test]
#[ignore = "needs mount namespaces"]
fn the_kernels_counters_are_found_and_add_up_across_wrap_arounds() {
    on_machine("-n 0 --rapl", Library::SystemSmi, || {
        let mut counters = sensors::energy_counters().unwrap();
        let names: Vec<_> = counters.iter().map(|counter| counter.name()).collect();
        assert_eq!(names, ["package-0", "package-0 core", "package-0 dram"]);
        for seconds in 0..10 {
            for (zone, watts) in [("0", 60), ("0:0", 45), ("0:1", 8)] {
                let count = (90 + watts * seconds) % 100 * 1_000_000;
                put(format!("/sys/class/powercap/intel-rapl:{zone}/energy_uj"), count);
            }
            let summed = counters.iter_mut().filter(|counter| counter.adds_to_total());
            let total: Option<f64> = summed.map(|counter| counter.joules()).sum();
            assert_eq!(total, Some(f64::from(68 * seconds)));
        }
    });
}

#[test]
#[ignore = "needs mount namespaces"]
fn no_counters_are_one_line() {
    on_machine("-n 0", Library::SystemSmi, || {
        let reason = sensors::energy_counters().unwrap_err().to_string();
        assert!(reason.starts_with("there are no RAPL energy counters") && !reason.contains('\n'));
    });
}
