//! The start of the diagnostic log: what about the machine and the job most often explains a failure.

use std::ffi::OsString;
use std::sync::Once;
use std::{env, fs};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use rocsys_config::Settings;

use crate::job::Rank;
use crate::secrets::masked_command;

const LIMITS: [(&str, Resource); 6] = [
    ("open files", Resource::RLIMIT_NOFILE),
    ("locked memory", Resource::RLIMIT_MEMLOCK),
    ("processes", Resource::RLIMIT_NPROC),
    ("address space", Resource::RLIMIT_AS),
    ("file size", Resource::RLIMIT_FSIZE),
    ("stack", Resource::RLIMIT_STACK),
];
const KERNEL_FILES: [&str; 5] = [
    "/proc/sys/kernel/perf_event_paranoid",
    "/proc/sys/kernel/perf_event_mlock_kb",
    "/proc/sys/kernel/yama/ptrace_scope",
    "/proc/sys/vm/max_map_count",
    "/sys/devices/system/clocksource/clocksource0/current_clocksource",
];
const STATUS_FIELDS: [&str; 6] =
    ["Uid:", "Cpus_allowed_list:", "Seccomp:", "NoNewPrivs:", "CapEff:", "TracerPid:"];
/// They decide which libraries a program gets, and where caches and temporary files go.
const VARIABLES: [&str; 7] = [
    "LD_PRELOAD",
    "LD_LIBRARY_PATH",
    "ROCM_PATH",
    "CUDA_HOME",
    "XDG_CACHE_HOME",
    "TMPDIR",
    "SLURM_JOB_ID",
];

/// The name of this machine.
pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}

/// A command as one line, without its secrets.
pub fn masked_words(words: &[OsString]) -> String {
    masked_command(&Vec::from_iter(words.iter().map(|it| it.to_string_lossy().into()))).join(" ")
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

/// Logs the versions, the limits, the rank and the settings, once in a process.
pub fn log_context(settings: &Settings) {
    static ONCE: Once = Once::new();
    if !log::log_enabled!(log::Level::Info) {
        return;
    }
    ONCE.call_once(|| {
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let (version, glibc) = (env!("CARGO_PKG_VERSION"), crate::sys::glibc_version());
        log::info!("rocsys {version} on Linux {}, glibc {glibc}", kernel.trim());
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let status =
            status.lines().filter(|line| STATUS_FIELDS.iter().any(|it| line.starts_with(it)));
        log::info!(
            "process: {}",
            joined(status.map(|it| Vec::from_iter(it.split_whitespace().take(2)).join(" ")))
        );
        let limits = LIMITS.map(|(name, resource)| match getrlimit(resource) {
            Ok((RLIM_INFINITY, _)) | Err(_) => format!("{name} unlimited"),
            Ok((soft, _)) => format!("{name} {soft}"),
        });
        log::info!("limits: {}", joined(limits));
        let values = KERNEL_FILES.iter().filter_map(|path| {
            Some(format!("{} {}", path.rsplit('/').next()?, fs::read_to_string(path).ok()?.trim()))
        });
        log::info!("kernel: {}", joined(values));
        let directory = format!("in {}", env::current_dir().unwrap_or_default().display());
        let variables =
            VARIABLES.iter().filter_map(|it| Some(format!("{it}={}", env::var(it).ok()?)));
        log::info!("{}", joined([directory].into_iter().chain(variables)));
        match Rank::find(settings) {
            Some(rank) => log::info!(
                "the launcher's variables make this rank {} of {}",
                rank.number,
                rank.size
            ),
            None => log::info!("no launcher's variable gives this process a rank"),
        }
        let given = settings
            .given_settings()
            .map(|it| format!("{}={}", it.variable(), it.value_in(settings)));
        log::info!("settings: {}", masked_command(&Vec::from_iter(given)).join(" "));
    });
}
