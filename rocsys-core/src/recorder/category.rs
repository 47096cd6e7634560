//! The categories of regions, with upstream's numbers and names.

#[rustfmt::skip]
const NAMES: [&str; 47] = [
    "rocprofsys", "python", "user", "host", "device_hip", "device_hsa", "rocm_hip", "rocm_hsa",
    "rocm_roctx", "rocm_smi", "device_busy", "device_temp", "device_power", "device_memory_usage",
    "rccl", "roctracer", "rocprofiler", "sampling", "pthread", "kokkos", "mpi", "ompt",
    "process_sampling", "comm_data", "causal", "cpu_frequency", "process_page_fault",
    "process_virtual_memory", "process_memory_hwm", "process_context_switch", "process_page_fault",
    "process_user_cpu_time", "process_kernel_cpu_time", "thread_wall_time", "thread_cpu_time",
    "thread_page_fault", "thread_peak_memory", "thread_context_switch", "thread_hardware_counter",
    "kernel_hardware_counter", "numa", "timer_sampling", "overflow_sampling",
    // Upstream's list ends with this number.
    "",
    "cuda", "device_cuda", "nvtx",
];

/// Where a region comes from. Settings can leave categories out of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Category(u32);

impl Category {
    /// The regions that a program marks.
    pub const USER: Self = Self(2);
    /// The calls of Python.
    pub const PYTHON: Self = Self(1);
    /// Traced functions.
    pub const HOST: Self = Self(3);
    /// The kernels and copies of AMD's GPUs.
    pub const DEVICE_HIP: Self = Self(4);
    /// Calls of HIP.
    pub const HIP: Self = Self(6);
    /// Calls of HSA.
    pub const HSA: Self = Self(7);
    /// The ranges of ROCTx.
    pub const ROCTX: Self = Self(8);
    /// Calls of RCCL and NCCL.
    pub const RCCL: Self = Self(14);
    /// Calls of CUDA's runtime and driver.
    pub const CUDA: Self = Self(44);
    /// The kernels and copies of NVIDIA's GPUs.
    pub const DEVICE_CUDA: Self = Self(45);
    /// The ranges of NVTX.
    pub const NVTX: Self = Self(46);
    /// Calls of pthreads.
    pub const PTHREAD: Self = Self(18);
    /// The events of OpenMP.
    pub const OMPT: Self = Self(21);
    /// The events of Kokkos.
    pub const KOKKOS: Self = Self(19);
    /// Calls of MPI.
    pub const MPI: Self = Self(20);
    /// The bytes that MPI has sent and received.
    pub const COMM_DATA: Self = Self(23);
    /// Calls of libnuma.
    pub const NUMA: Self = Self(40);
    /// Points of progress.
    pub const CAUSAL: Self = Self(24);

    /// Samples of CPU time and of real time.
    pub const TIMER_SAMPLING: Self = Self(41);
    /// Samples of a counter's overflow.
    pub const OVERFLOW_SAMPLING: Self = Self(42);

    /// Every category.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..NAMES.len() as u32).filter_map(Self::from_number)
    }

    /// The one with this value of upstream's `rocprofsys_category_t`.
    pub fn from_number(number: u32) -> Option<Self> {
        NAMES.get(number as usize).filter(|name| !name.is_empty()).map(|_| Self(number))
    }

    /// That value.
    pub const fn number(self) -> u32 {
        self.0
    }

    /// Its name in settings and on the timeline.
    pub fn name(self) -> &'static str {
        NAMES[self.0 as usize]
    }
}
