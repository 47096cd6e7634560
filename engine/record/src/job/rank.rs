//! What a launcher tells a process about its place in the job.

use std::env;
use std::sync::LazyLock;

use rocsys_config::Settings;
use rocsys_format::recording::Job;

use crate::procfs::{self, Stat, online_cpus};

/// The variables with the rank and with the size. A launcher that runs within another comes first.
const RANKS: [(&str, &[&str]); 7] = [
    ("OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
    ("MV2_COMM_WORLD_RANK", &["MV2_COMM_WORLD_SIZE"]),
    ("PMI_RANK", &["PMI_SIZE"]),
    ("PALS_RANKID", &["PMI_SIZE"]),
    ("FLUX_TASK_RANK", &["FLUX_JOB_SIZE"]),
    ("PMIX_RANK", &["SLURM_STEP_NUM_TASKS"]),
    (OF_SLURM, &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]),
];
const OF_SLURM: &str = "SLURM_PROCID";
/// Slurm numbers its batch scripts and interactive shells from here on.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;
const OF_INTEL_MPI: &str = "I_MPI_HYDRA_UUID";
/// These have one value in all ranks of a job.
const KEYS: [&str; 7] = [
    OF_INTEL_MPI,
    "OMPI_MCA_orte_precondition_transports",
    "PMIX_NAMESPACE",
    "PALS_APID",
    "FLUX_JOB_ID",
    "SLURM_JOB_ID",
    "PBS_JOBID",
];
/// Slurm gives a list, such as `128(x2),64`.
const RANKS_OF_HOST: [&str; 5] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PALS_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
];

/// This process, as one of a job.
#[derive(Clone, Debug)]
pub struct Rank {
    /// Its rank in `MPI_COMM_WORLD`.
    pub number: u32,
    /// How many there are, or 0 if the launcher does not say.
    pub size: u32,
    /// Whether the launcher is known to be `srun`, whose steps tell jobs apart.
    is_of_slurm: bool,
}

fn number_in(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.trim().parse().ok()
}

fn is_slurm_step() -> bool {
    number_in("SLURM_STEP_ID").is_some_and(|step| step < FIRST_SPECIAL_STEP)
}

fn task_of_step() -> Option<(u32, u32)> {
    number_in(OF_SLURM).zip(number_in("SLURM_STEP_NUM_TASKS")).filter(|_| is_slurm_step())
}

/// A step inherits these from the one that started it, and replaces only those of its own kind of PMI.
fn is_set_by_slurm(variable: &str) -> bool {
    let others = ["PALS_RANKID", "FLUX_TASK_RANK"].iter().any(|it| env::var_os(it).is_some());
    match variable {
        "PMI_RANK" => !others && HYDRA_ADDRESS.is_none(),
        "PMIX_RANK" => env::var("PMIX_NAMESPACE").is_ok_and(|it| it.starts_with("slurm.")),
        _ => false,
    }
}

/// Whether the user has typed this command into the shell of `srun --pty`, which is an ordinary step.
/// Steps that are started from there inherit the port, but have no terminal. A shell with job control
/// gives each command a process group, and a script that is the task does not.
///
/// This is settled at its first use, before a rank's collector takes a group of its own.
static IS_IN_SLURM_SHELL: LazyLock<bool> = LazyLock::new(|| {
    let stat = |pid: u32| Stat::read(format!("/proc/{pid}/stat"));
    let is_shell = || {
        let both = number_in("SLURM_TASK_PID").and_then(stat).zip(stat(std::process::id()));
        both.is_none_or(|(task, own)| task.has_terminal && task.group != own.group)
    };
    env::var_os("SLURM_PTY_PORT").is_some()
        && number_in(OF_SLURM) == Some(0)
        && is_shell()
        && HYDRA_ADDRESS.is_none()
});

/// MPICH's launcher puts nothing of the job in the environment, but its helper on each host is told
/// where the launcher listens. Intel's may be told that of another helper, so its variable comes first.
static HYDRA_ADDRESS: LazyLock<Option<String>> = LazyLock::new(|| {
    let parent =
        |&pid: &u32| Some(Stat::read(format!("/proc/{pid}/stat"))?.parent).filter(|&it| it > 1);
    let is_proxy = |words: &Vec<String>| words.first().is_some_and(|it| it.ends_with("_proxy"));
    let ancestors = std::iter::successors(Some(std::process::id()), parent).map(procfs::command);
    let proxies = ancestors.skip(1).skip_while(|it| !is_proxy(it)).take_while(is_proxy);
    let (words, has_id) = (Vec::from_iter(proxies.flatten()), env::var_os(OF_INTEL_MPI).is_some());
    let keys = ["--control-port", "--upstream-host", "--upstream-port", "--pgid"];
    let pairs = words.windows(2).filter(|pair| !has_id && keys.contains(&pair[0].as_str()));
    (!words.is_empty()).then(|| pairs.map(|pair| pair[1].as_str()).collect())
});

impl Rank {
    /// `None` unless a launcher has started this process.
    pub fn find(settings: &Settings) -> Option<Self> {
        let known = RANKS.iter().find_map(|&(rank, sizes)| {
            let given = (number_in(rank)?, sizes.iter().find_map(|it| number_in(it)).unwrap_or(0));
            let (number, size) = task_of_step().filter(|_| is_set_by_slurm(rank)).unwrap_or(given);
            // Slurm sets its variables for batch scripts and for shells too.
            let is_of_shell = [OF_SLURM, "PMI_RANK", "PMIX_RANK"].contains(&rank)
                && settings.job.directory.is_empty()
                && *IS_IN_SLURM_SHELL;
            (!is_of_shell && (rank != OF_SLURM || is_slurm_step() && size != 1))
                .then_some((number, size))
        });
        let named =
            Some(settings.job.rank_variable.trim()).filter(|it| !it.is_empty()).and_then(number_in);
        let (number, size) = (named.or(known.map(|it| it.0))?, known.map_or(0, |it| it.1));
        let is_of_slurm = known.is_some_and(|it| {
            Some(it) == number_in(OF_SLURM).zip(number_in("SLURM_STEP_NUM_TASKS"))
        }) && env::var_os(RANKS[0].0).is_none();
        Some(Self { number, size: if number < size { size } else { 0 }, is_of_slurm })
    }

    /// What the ranks of this job have in common, and those of another hardly.
    pub(crate) fn key(&self) -> Vec<String> {
        let step = || env::var("SLURM_STEP_ID").ok().filter(|_| self.is_of_slurm);
        let values = KEYS.iter().map(|name| env::var(name).unwrap_or_default());
        values.chain(HYDRA_ADDRESS.clone().or_else(step)).chain([self.size.to_string()]).collect()
    }

    /// For the recording of a job with this id.
    pub(crate) fn job(&self, id: &str) -> Job {
        let host = procfs::text("/proc/sys/kernel/random/boot_id").unwrap_or_else(|| {
            nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
        });
        Job {
            id: id.into(),
            size: self.size,
            clock: format!("{}{:+}", host.trim(), procfs::clock_offset_ns()),
        }
    }

    /// How many ranks its host has, or at most.
    pub(crate) fn neighbours(&self) -> usize {
        let count = |name| env::var(name).ok()?.split(['(', ',']).next()?.trim().parse().ok();
        RANKS_OF_HOST.iter().find_map(count).unwrap_or(self.size).max(1) as usize
    }

    /// The collector stays on the CPUs to which the launcher has bound its rank, since the others
    /// are other ranks'. Where ranks share theirs, it takes only its share of threads.
    pub fn share_cpus(&self) {
        let own = std::thread::available_parallelism().map_or(1, usize::from);
        crate::workers::limit(own.min(online_cpus().len().div_ceil(self.neighbours())));
    }
}
