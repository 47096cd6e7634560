use std::os::unix::fs::symlink;
use std::time::Duration;
use std::{fs, thread};

use rocsys_hw::sensors::{self, Gpu, Metric, Route};

use crate::machine::{Library, loaded, on_machine, put};
use crate::{GIB, readings};

const LIBRARIES: [(Library, Route); 4] = [
    (Library::SystemSmi, Route::RocmSmi),
    (Library::CondaSmi, Route::RocmSmi),
    (Library::SmiThatFailsQueries, Route::Sysfs),
    (Library::SmiThatFailsToStart, Route::Sysfs),
];

fn with_each_library(flags: &str, body: impl Fn(Route)) {
    for (library, route) in LIBRARIES {
        on_machine(flags, library, || body(route));
    }
}

fn amd_gpus() -> Vec<Gpu> {
    sensors::gpus().unwrap().into_iter().filter(|gpu| gpu.route() != Route::Nvml).collect()
}

fn device(card: usize, file: &str) -> String {
    format!("/sys/class/drm/card{card}/device/{file}")
}

fn monitor(card: usize, file: &str) -> String {
    device(card, &format!("hwmon/hwmon{card}/{file}"))
}

/// The first card's files, in the order of the metrics.
fn files(power: &str) -> [String; 4] {
    let (busy, memory) = (device(0, "gpu_busy_percent"), device(0, "mem_info_vram_used"));
    [busy, memory, monitor(0, power), monitor(0, "temp2_input")]
}

const TREES: [(&str, &str); 2] = [("", "power1_average"), ("--mi300", "power1_input")];

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn eight_gpus_each_give_their_own_values() {
    for (flags, power, resolution) in [("-n 8", "average", 1000), ("-n 8 --mi300", "instant", 10)] {
        with_each_library(flags, |route| {
            let mut gpus = amd_gpus();
            assert_eq!(gpus.len(), 8);
            for (index, gpu) in gpus.iter_mut().enumerate() {
                assert_eq!((gpu.index(), gpu.route()), (index, route));
                assert_eq!(gpu.name(), format!("Fake AMD GPU {index}"));
                assert_eq!(gpu.pci_address(), format!("0000:1{index}:00.0"));
                assert_eq!(gpu.metrics(), crate::COMMON);
                assert_eq!(gpu.sensor(Metric::Power), Some(power));
                assert_eq!(gpu.sensor(Metric::Temperature), Some("junction"));
                assert_eq!(gpu.power_resolution(), Duration::from_millis(resolution));
                let offset = index as f64;
                assert_eq!(readings(gpu), [42.0 + offset, GIB, 150.0 + offset, 55.0].map(Some));
            }
        });
    }
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn readings_follow_the_driver_from_any_thread() {
    for (flags, power) in TREES {
        with_each_library(flags, |_| {
            let mut gpu = amd_gpus().remove(0);
            let poll = move || {
                for step in [100_u64, 0, 7] {
                    let raw = [step, step << 29, step * 5_500_000, step * 750];
                    files(power).iter().zip(raw).for_each(|(file, value)| put(file, value));
                    let expected = [1.0, GIB / 2.0, 5.5, 0.75].map(|unit| Some(unit * step as f64));
                    assert_eq!(readings(&mut gpu), expected);
                }
            };
            thread::spawn(poll).join().unwrap();
        });
    }
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn a_failed_reading_is_none_and_the_next_can_succeed() {
    for (flags, power) in TREES {
        with_each_library(flags, |_| {
            let mut gpu = amd_gpus().remove(0);
            for invalid in ["", "N/A\n", "18446744073709551615\n"] {
                files(power).iter().for_each(|file| fs::write(file, invalid).unwrap());
                assert_eq!(readings(&mut gpu), [None; 4], "{invalid:?}");
            }
            files(power).iter().for_each(|file| put(file, 100));
            assert_eq!(readings(&mut gpu), [100.0, 100.0, 1e-4, 0.1].map(Some));
        });
    }
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn the_chosen_library_is_the_one_that_reads() {
    for (library, place) in [(Library::SystemSmi, "/usr/"), (Library::CondaSmi, "/.gpu/")] {
        for (flags, power) in TREES {
            on_machine(flags, library, || {
                let mut gpu = amd_gpus().remove(0);
                let [path] = &loaded("librocm_smi64")[..] else { panic!("not one library") };
                assert!(path.to_str().unwrap().contains(place), "{path:?}");
                // A library opens a file for each reading, so only it notices a new one.
                for file in files(power) {
                    fs::remove_file(&file).unwrap();
                    put(file, 100);
                }
                let has_power_call = library == Library::CondaSmi || flags.is_empty();
                let [busy, memory, watts, temperature] = readings(&mut gpu);
                assert_eq!([busy, memory, temperature], [100.0, 100.0, 0.1].map(Some));
                assert!(watts == Some(1e-4) || !has_power_call && watts == Some(150.0));
            });
        }
    }
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn missing_sensors_are_left_out_or_replaced() {
    with_each_library("-n 3", |_| {
        for file in ["temp2_input", "temp2_label", "power1_average"] {
            fs::remove_file(monitor(0, file)).unwrap();
        }
        fs::remove_file(device(1, "gpu_busy_percent")).unwrap();
        fs::remove_file(device(1, "product_name")).unwrap();
        fs::remove_dir_all(device(2, "hwmon")).unwrap();

        let mut gpus = amd_gpus();
        assert_eq!(gpus[0].metrics(), [Metric::Busy, Metric::Memory, Metric::Temperature]);
        assert_eq!(gpus[0].sensor(Metric::Temperature), Some("edge"));
        assert_eq!(gpus[0].sensor(Metric::Power), None);
        assert_eq!(readings(&mut gpus[0]), [Some(42.0), Some(GIB), None, Some(45.0)]);
        assert_eq!(readings(&mut gpus[1]), [None, Some(GIB), Some(151.0), Some(55.0)]);
        // The library knows the product if the system has a list of PCI ids.
        let name = gpus[1].name();
        assert!(name == "AMD GPU 0x740f" || name.contains("Aldebaran"), "{name}");
        assert_eq!(readings(&mut gpus[2]), [Some(44.0), Some(GIB), None, None]);
    });
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn gpus_are_in_the_order_of_their_addresses_and_other_cards_are_left_out() {
    with_each_library("-n 2", |_| {
        let card = |name| format!("/sys/class/drm/{name}");
        for (from, to) in [("card0", "card7"), ("card1", "card0")] {
            fs::rename(card(from), card(to)).unwrap();
        }
        // A server's display adapter, a partition of an MI300, and a connector.
        put(card(".pci/0000:03:00.0/vendor"), "0x1a03");
        put(card(".platform/amdgpu_xcp_0/uevent"), "");
        for (name, target) in [
            ("card1", ".pci/0000:03:00.0"),
            ("card2", ".platform/amdgpu_xcp_0"),
            ("card0-DP-1", "card0"),
        ] {
            fs::create_dir(card(name)).unwrap();
            symlink(card(target), card(name) + "/device").unwrap();
        }

        let describe = |mut gpu: Gpu| (gpu.pci_address().to_owned(), gpu.read(Metric::Busy));
        let listed: Vec<_> = amd_gpus().into_iter().map(describe).collect();
        assert_eq!(
            listed,
            [("0000:10:00.0".into(), Some(42.0)), ("0000:11:00.0".into(), Some(43.0))]
        );
    });
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn a_gpu_that_the_library_skips_does_not_shift_the_others() {
    for library in [Library::SystemSmi, Library::CondaSmi] {
        on_machine("-n 2", library, || {
            fs::remove_dir_all("/sys/class/kfd/kfd/topology/nodes/1").unwrap();
            let describe = |mut gpu: Gpu| (gpu.route(), gpu.read(Metric::Busy).unwrap());
            let listed: Vec<_> = amd_gpus().into_iter().map(describe).collect();
            assert_eq!(listed, [(Route::Sysfs, 42.0), (Route::RocmSmi, 43.0)]);
        });
    }
}

#[test]
#[ignore = "needs mount namespaces"]
fn without_the_compute_interface_no_library_is_loaded() {
    on_machine("", Library::SystemSmi, || {
        fs::remove_dir_all("/sys/class/kfd").unwrap();
        let mut gpu = amd_gpus().remove(0);
        assert_eq!(gpu.route(), Route::Sysfs);
        assert_eq!(readings(&mut gpu), [42.0, GIB, 150.0, 55.0].map(Some));
        assert!(loaded("librocm_smi64").is_empty());
    });
}

#[test]
#[ignore = "needs mount namespaces and conda-forge's GPU libraries"]
fn a_gpu_without_sensors_is_one_line() {
    with_each_library("", |_| {
        fs::remove_dir_all(device(0, "hwmon")).unwrap();
        files("")[..2].iter().for_each(|file| fs::remove_file(file).unwrap());
        let reason = sensors::gpus_and_failure().1.unwrap().to_string();
        assert!(reason.starts_with("no sensor of the AMD GPU at 0000:10:00.0 can be read; "));
        assert!(!reason.contains('\n'));
    });
}

#[test]
#[ignore = "needs mount namespaces and no GPU"]
fn no_gpu_is_one_line_and_costs_no_library() {
    on_machine("-n 0", Library::SystemSmi, || {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let reason = sensors::gpus().unwrap_err().to_string();
        assert!(reason.starts_with("there is no AMD or NVIDIA GPU") && !reason.contains('\n'));
        assert!(loaded("librocm_smi64").is_empty() && loaded("libnvidia-ml").is_empty());
        assert_eq!(threads(), before);
    });
}
