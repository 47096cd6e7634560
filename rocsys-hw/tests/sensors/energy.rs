use std::time::{Duration, Instant};

use rocsys_core::Meter;
use rocsys_hw::components::{Energy, GpuBusy, GpuPower};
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

#[test]
#[ignore = "needs mount namespaces"]
fn a_meter_measures_energy_and_the_load_of_gpus() {
    on_machine("-n 2 --rapl", Library::SystemSmi, || {
        let mut meter =
            Meter::new((Energy, GpuBusy::all(), GpuBusy::of(1), GpuPower::all())).unwrap();
        let before = Instant::now();
        let region = meter.start("region");
        put("/sys/class/powercap/intel-rapl:0/energy_uj", 97_000_000);
        std::thread::sleep(Duration::from_millis(50));
        let (joules, busy, busy_of_second, watts) = region.stop().unwrap();
        let gpu_seconds = (joules - 7.0) / 301.0;
        assert!((0.05..=before.elapsed().as_secs_f64()).contains(&gpu_seconds), "{joules}");
        assert_eq!(
            [busy, busy_of_second, watts].map(|it| (10.0 * it).round()),
            [425.0, 430.0, 3010.0]
        );
    });
}
