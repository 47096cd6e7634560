//! The environment variables whose values are recorded. No list of secrets could be complete, so
//! this is a list of those that bear on performance.

use super::{MASK, is_secret, masked_text};

/// A `*` at the end stands for any rest.
#[rustfmt::skip]
const KNOWN: &[&str] = &[
    // Which code is loaded, and how it runs.
    "PATH", "LD_*", "GLIBC_TUNABLES", "MALLOC_*", "TCMALLOC_*", "HUGETLB_*", "LOADEDMODULES", "LANG", "LC_*",
    "TMPDIR", "GFORTRAN_*", "FORT_*", "PYTHONPATH", "PYTHONMALLOC", "PYTHONOPTIMIZE", "PYTHONHASHSEED",
    "PYTHON_GIL", "PYTHON_JIT", "VIRTUAL_ENV", "CONDA_PREFIX",
    // Threads and numerical libraries.
    "OMP_*", "GOMP_*", "KMP_*", "LIBOMP*", "ACC_*", "KOKKOS_*", "MKL_*", "OPENBLAS_*", "GOTO_*", "BLIS_*",
    "NUMBA_*", "NUMEXPR_*", "TBB_*", "RAYON_*", "JULIA_NUM_THREADS", "GOMAXPROCS", "HWLOC_*",
    // MPI and networks.
    "OMPI_MCA_*", "OMPI_COMM_WORLD_*", "MPICH_*", "MPIR_CVAR_*", "MV2_*", "I_MPI_*", "UCX_*", "UCC_*", "FI_*",
    "PSM2_*", "PSM3_*", "PMI_RANK", "PMI_SIZE", "PMIX_RANK", "NCCL_*", "RCCL_*",
    // Where a job runs.
    "SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_JOB_NUM_NODES", "SLURM_JOB_PARTITION", "SLURM_NTASKS*",
    "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_CPU*", "SLURM_GPUS*", "SLURM_MEM_*",
    "SLURM_DISTRIBUTION", "SLURM_HINT", "SLURM_STEP_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID",
    // GPUs.
    "HIP_*", "HSA_*", "ROCR_*", "ROCM_PATH", "AMD_SERIALIZE_*", "GPU_*", "CUDA_*", "PYTORCH_*",
    // rocsys itself.
    "ROCSYS_*", "ROCPROFSYS_*", "OMNITRACE_*",
];
/// Open MPI passes the key of a job's network, and addresses with it, among its parameters.
const EXCEPTIONS: &[&str] = &["OMPI_MCA_orte_*", "OMPI_MCA_mca_base_env_list"];

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

/// What the recording has for a variable. `further` are the user's patterns. One that is the whole
/// name gets the value as it is.
pub fn recorded_value(name: &str, value: &str, further: &[String]) -> String {
    let is_among = |patterns: &[&str]| patterns.iter().any(|it| matches(it, name));
    let is_wanted =
        is_among(KNOWN) && !is_among(EXCEPTIONS) || further.iter().any(|it| matches(it, name));
    match () {
        _ if further.iter().any(|it| it == name) => value.into(),
        _ if is_wanted && !is_secret(name, value) => masked_text(value),
        _ => MASK.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_and_wanted_variables_keep_their_values() {
        let further = ["MY_*", "THE_KEY"].map(String::from);
        for (name, value, recorded) in [
            ("OMP_NUM_THREADS", "4", "4"),
            ("JAVA_TOOL_OPTIONS", "-Xmx1g", MASK),
            ("CUDA_API_KEY", "abc", MASK),
            ("OMPI_MCA_orte_precondition_transports", "abc", MASK),
            ("UCX_OPTIONS", "a=1 password=x", "a=1 password=***"),
            ("MY_SIZE", "7", "7"),
            ("MY_TOKEN", "abc", MASK),
            ("THE_KEY", "abc", "abc"),
        ] {
            assert_eq!(recorded_value(name, value, &further), recorded, "{name}");
        }
    }
}
