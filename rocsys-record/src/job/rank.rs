//! What a launcher tells a process about its place in the job.

use std::env;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use rocsys_core::Settings;
use rocsys_format::recording::Job;

use crate::procfs::{self, Stat};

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
/// These have one value in all ranks of a job.
const KEYS: [&str; 6] = [
    "OMPI_MCA_orte_precondition_transports",
    "PMIX_NAMESPACE",
    "PALS_APID",
    "FLUX_JOB_ID",
    "SLURM_JOB_ID",
    "PBS_JOBID",
];
const RANKS_OF_HOST: [&str; 4] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PALS_LOCAL_SIZE",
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

/// MPICH's launcher puts nothing of the job in the environment, but its helper on each host is
/// told where the launcher listens.
fn hydra_address() -> Option<String> {
    let parent =
        |&pid: &u32| Some(Stat::read(format!("/proc/{pid}/stat"))?.parent).filter(|&it| it > 1);
    std::iter::successors(Some(std::process::id()), parent).skip(1).find_map(|pid| {
        let mut words = procfs::command(pid).into_iter();
        words.next().filter(|program| program.ends_with("_proxy"))?;
        let pairs = Vec::from_iter(words);
        let is_key = |pair: &&[String]| ["--control-port", "--pgid"].contains(&pair[0].as_str());
        Some(pairs.windows(2).filter(is_key).map(|pair| pair[1].as_str()).collect())
    })
}

impl Rank {
    /// `None` unless a launcher has started this process.
    pub fn find(settings: &Settings) -> Option<Self> {
        let known = RANKS.iter().find_map(|&(rank, sizes)| {
            let (number, size) =
                (number_in(rank)?, sizes.iter().find_map(|it| number_in(it)).unwrap_or(0));
            // Slurm sets its variables for batch scripts and for shells too.
            (rank != OF_SLURM || is_slurm_step() && size != 1).then_some((number, size))
        });
        let named =
            Some(settings.rank_filter_id.trim()).filter(|it| !it.is_empty()).and_then(number_in);
        let (number, size) = (named.or(known.map(|it| it.0))?, known.map_or(0, |it| it.1));
        let is_of_slurm = known.is_some_and(|it| {
            Some(it) == number_in(OF_SLURM).zip(number_in("SLURM_STEP_NUM_TASKS"))
        }) && env::var_os(RANKS[0].0).is_none();
        Some(Self { number, size: if number < size { size } else { 0 }, is_of_slurm })
    }

    /// What the ranks of this job have in common, and those of another hardly.
    pub(super) fn key(&self) -> Vec<String> {
        let step = || env::var("SLURM_STEP_ID").ok().filter(|_| self.is_of_slurm);
        let values = KEYS.iter().map(|name| env::var(name).unwrap_or_default());
        values.chain(hydra_address().or_else(step)).chain([self.size.to_string()]).collect()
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

    /// A launcher binds each rank to some processors. Its collector may use any that is idle, and
    /// takes only its share of threads. This must come after the program has inherited the binding.
    pub fn share_processors(&self) {
        let own = std::thread::available_parallelism().map_or(1, usize::from);
        let mut all = CpuSet::new();
        (0..CpuSet::count()).for_each(|cpu| _ = all.set(cpu));
        let _ = sched_setaffinity(Pid::from_raw(0), &all);
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let ranks = RANKS_OF_HOST.iter().find_map(|it| number_in(it)).unwrap_or(self.size).max(1);
        crate::workers::limit(if own < processors {
            own
        } else {
            processors.div_ceil(ranks as usize)
        });
    }
}
