use std::fs;
use std::time::Duration;

use rocsys_hw::sensors::{self, Gpu, Metric, Route};

use crate::machine::{Library, on_machine, put};
use crate::{GIB, readings};

/// See `mock_nvml.c`.
fn plant(index: usize, address: &str) {
    let put = |file, value: &dyn ToString| put(format!("{index}/{file}"), value.to_string());
    put("name", &format!("Mock GPU {index}"));
    put("pci_address", &address);
    put("busy", &(60 + index));
    put("memory", &(5_u64 << 30));
    put("power_instant", &321_500);
    put("power_average", &300_250);
    put("temperature", &61);
}

fn only_gpu() -> Gpu {
    let [gpu] = sensors::gpus().unwrap().try_into().unwrap();
    gpu
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn a_new_driver_gives_instant_power_and_follows_changes() {
    on_machine("-n 0", Library::Nvml, || {
        plant(0, "0000:c3:00.0");
        let mut gpu = only_gpu();
        assert_eq!((gpu.name(), gpu.pci_address()), ("Mock GPU 0", "0000:c3:00.0"));
        assert_eq!((gpu.route(), gpu.metrics()), (Route::Nvml, &crate::COMMON[..]));
        assert_eq!(gpu.sensor(Metric::Power), Some("instant"));
        assert_eq!(gpu.power_resolution(), Duration::from_millis(100));
        assert_eq!(readings(&mut gpu), [60.0, 5.0 * GIB, 321.5, 61.0].map(Some));

        let files = ["0/busy", "0/memory", "0/power_instant", "0/temperature"];
        files.iter().for_each(|file| put(file, ""));
        assert_eq!(readings(&mut gpu), [None; 4]);
        files.iter().for_each(|file| put(file, 75));
        assert_eq!(readings(&mut gpu), [75.0, 75.0, 0.075, 75.0].map(Some));
    });
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn an_old_driver_gives_average_power() {
    on_machine("-n 0", Library::OldNvml, || {
        plant(0, "0000:c3:00.0");
        let mut gpu = only_gpu();
        assert_eq!(gpu.sensor(Metric::Power), Some("average"));
        assert_eq!(gpu.power_resolution(), Duration::from_secs(1));
        assert_eq!(readings(&mut gpu), [60.0, 5.5 * GIB, 300.25, 61.0].map(Some));
    });
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn unsupported_metrics_and_forbidden_gpus_are_left_out() {
    on_machine("-n 0", Library::Nvml, || {
        plant(0, "0000:c3:00.0");
        plant(1, "0000:c4:00.0");
        for file in ["0/pci_address", "1/busy", "1/power_instant", "1/power_average"] {
            fs::remove_file(file).unwrap();
        }
        let mut gpu = only_gpu();
        assert_eq!((gpu.index(), gpu.name()), (0, "Mock GPU 1"));
        assert_eq!(gpu.metrics(), [Metric::Memory, Metric::Temperature]);
        assert_eq!(readings(&mut gpu), [None, Some(5.0 * GIB), None, Some(61.0)]);
    });
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn they_follow_amds_in_the_order_of_their_addresses() {
    on_machine("-n 2", Library::Nvml, || {
        plant(0, "10000:01:00.0");
        plant(1, "0000:0a:00.0");
        plant(2, "2000:00:00.0");
        let describe = |mut gpu: Gpu| {
            let busy = gpu.read(Metric::Busy).unwrap();
            format!("{} {} {busy}", gpu.index(), gpu.pci_address())
        };
        let listed: Vec<_> = sensors::gpus().unwrap().into_iter().map(describe).collect();
        let expected = [
            "0 0000:10:00.0 42",
            "1 0000:11:00.0 43",
            "2 0000:0a:00.0 61",
            "3 2000:00:00.0 62",
            "4 10000:01:00.0 60",
        ];
        assert_eq!(listed, expected);
    });
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn a_driver_without_gpus_is_one_line() {
    on_machine("-n 0", Library::Nvml, || {
        let reason = sensors::gpus().unwrap_err().to_string();
        assert!(reason.starts_with("NVML shows no NVIDIA GPU") && !reason.contains('\n'));
    });
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn the_toolkits_stub_is_one_line_and_spares_amds_gpus() {
    on_machine("-n 1", Library::NvmlStub, || {
        assert_eq!(only_gpu().name(), "Fake AMD GPU 0");
        let reason = sensors::gpus_and_failure().1.unwrap().to_string();
        assert!(reason.starts_with("NVIDIA's NVML cannot start (error 9); "), "{reason}");
        assert!(!reason.contains('\n'));
    });
}
