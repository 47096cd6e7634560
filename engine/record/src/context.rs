//! What the recording says about the machine and the launch.

use std::collections::BTreeMap;
use std::{env, fs};

use rocsys_config::Settings;
use rocsys_format::recording::Pair;

use crate::{procfs, secrets};

/// The environment, with only the values that are safe to pass around. It is this process's, unless
/// another is named.
pub fn environment(pid: Option<u32>, settings: &Settings) -> Vec<Pair> {
    let pair = |(key, value): (&str, &str)| Pair {
        key: key.into(),
        value: secrets::recorded_value(key, value, &settings.recording.variables.0),
    };
    match pid.map(|pid| procfs::text(format!("/proc/{pid}/environ")).unwrap_or_default()) {
        Some(text) => {
            text.split('\0').filter_map(|entry| entry.split_once('=')).map(pair).collect()
        }
        None => env::vars_os()
            .map(|(name, value)| pair((&name.to_string_lossy(), &value.to_string_lossy())))
            .collect(),
    }
}

/// Facts by upstream's names. Those that this machine does not give are left out.
pub fn info() -> BTreeMap<String, String> {
    // Reading all of it takes long on a machine with many CPUs.
    let first_cpu: Vec<_> = fs::File::open("/proc/cpuinfo")
        .map(|file| std::io::BufRead::lines(std::io::BufReader::new(file)).map_while(Result::ok))
        .map(|lines| lines.take_while(|line| !line.is_empty()).collect())
        .unwrap_or_default();
    let cpu = |field: &str| {
        let (_, value) = first_cpu
            .iter()
            .filter_map(|line| line.split_once(':'))
            .find(|(name, _)| name.trim() == field)?;
        Some(value.trim().to_owned())
    };
    let cache_bytes = |index: u32| {
        let size =
            fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size"))
                .ok()?;
        Some((size.trim().strip_suffix('K')?.parse::<u64>().ok()? * 1024).to_string())
    };
    let system = nix::sys::utsname::uname().ok();
    let of_system = |field: fn(&nix::sys::utsname::UtsName) -> &std::ffi::OsStr| {
        system.as_ref().map(|system| field(system).to_string_lossy().into_owned())
    };
    let now = jiff::ZonedDateTime::now();
    [
        ("ROCPROFSYS_VERSION", Some(env!("CARGO_PKG_VERSION").to_owned())),
        ("ROCPROFSYS_SYSTEM_NAME", of_system(|system| system.sysname())),
        ("ROCPROFSYS_SYSTEM_VERSION", of_system(|system| system.release())),
        ("ROCPROFSYS_SYSTEM_PROCESSOR", of_system(|system| system.machine())),
        ("HOSTNAME", of_system(|system| system.nodename())),
        ("LAUNCH_DATE", Some(now.strftime("%F").to_string())),
        ("LAUNCH_TIME", Some(now.strftime("%T").to_string())),
        ("PWD", env::current_dir().ok().map(|path| path.display().to_string())),
        ("USER", env::var("USER").ok()),
        ("HOME", env::var("HOME").ok()),
        ("SHELL", env::var("SHELL").ok()),
        ("CPU_MODEL", cpu("model name")),
        ("CPU_VENDOR", cpu("vendor_id")),
        ("CPU_FREQUENCY", cpu("cpu MHz")),
        ("CPU_FEATURES", cpu("flags")),
        (
            "HW_CONCURRENCY",
            std::thread::available_parallelism().ok().map(|count| count.to_string()),
        ),
        ("HW_PHYSICAL_CPU", cpu("cpu cores")),
        ("HW_L1_CACHE_SIZE", cache_bytes(0)),
        ("HW_L2_CACHE_SIZE", cache_bytes(2)),
        ("HW_L3_CACHE_SIZE", cache_bytes(3)),
    ]
    .into_iter()
    .filter_map(|(name, value)| Some((name.to_owned(), value?)))
    .collect()
}
