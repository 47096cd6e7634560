//! The categories of regions, and the table of the runtimes whose calls are traced.

/// Where a region comes from. Settings can leave categories out of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Category(u32);

/// What the collector and the reports need to know of a runtime.
#[derive(Clone, Copy, Debug)]
pub struct Runtime {
    /// Its name in sentences and on the timeline.
    pub title: &'static str,
    /// The cost of recording a call, in percent of that of a function, as `scripts/bench` finds it.
    pub relative_cost: u64,
    /// Whether its regions are named after its functions, so that sampled stacks show them too.
    pub labels_are_symbols: bool,
    /// Whether its calls serve the program's work and are none of it, so they are no hot spots.
    pub is_support: bool,
    /// Whether programs that are not parallel call it too, so that a few calls say nothing of a run.
    pub is_incidental: bool,
    /// Whether the bytes that its calls move count in `comm_data`.
    pub communicates: bool,
    /// The calls that start and end it, whose time is no waiting for other ranks.
    pub start_and_end: &'static str,
    /// The setting that turns it off, unless the table of settings has its own for that.
    pub switch: Option<&'static str>,
}

const LIBRARY: Runtime = Runtime {
    title: "",
    relative_cost: 250,
    labels_are_symbols: true,
    is_support: false,
    is_incidental: false,
    communicates: false,
    start_and_end: "",
    switch: None,
};
const SYSTEM: Runtime =
    Runtime { relative_cost: 200, is_support: true, is_incidental: true, ..LIBRARY };
const COMMUNICATION: Runtime = Runtime { relative_cost: 350, communicates: true, ..LIBRARY };
const CALLBACKS: Runtime = Runtime { labels_are_symbols: false, ..LIBRARY };

macro_rules! categories {
    ($($(#[$doc:meta])* $constant:ident = $number:literal $name:literal $(=> $runtime:expr)?;)*) => {
        impl Category {
            $($(#[$doc])* pub const $constant: Self = Self($number);)*

            /// Its name in settings, in recordings and on the timeline.
            pub fn name(self) -> &'static str {
                match self.0 {
                    $($number => $name,)*
                    number => OTHERS.iter().find(|it| it.0 == number).map_or("", |it| it.1),
                }
            }

            /// The runtime whose calls its regions are, if there is one.
            #[doc(hidden)]
            pub fn runtime(self) -> Option<Runtime> {
                match self.0 {
                    $($($number => Some($runtime),)?)*
                    _ => None,
                }
            }
        }
    };
}

// Up to 42, the numbers and the names are those of upstream's `rocprofsys_category_t`.
categories! {
    /// The calls of Python.
    PYTHON = 1 "python";
    /// The regions that a program marks.
    USER = 2 "user";
    /// Traced functions.
    HOST = 3 "host";
    /// The kernels and copies of AMD's GPUs.
    DEVICE_HIP = 4 "device_hip";
    /// Calls of HIP.
    HIP = 6 "rocm_hip" => Runtime { title: "HIP", ..LIBRARY };
    /// Calls of HSA.
    HSA = 7 "rocm_hsa" => Runtime { title: "HSA", ..LIBRARY };
    /// The ranges of ROCTx.
    ROCTX = 8 "rocm_roctx";
    /// Calls of RCCL and NCCL.
    RCCL = 14 "rccl" => Runtime { title: "RCCL", ..COMMUNICATION };
    /// Calls of pthreads.
    PTHREAD = 18 "pthread" => Runtime { title: "pthreads", ..SYSTEM };
    /// The events of Kokkos.
    KOKKOS = 19 "kokkos" => Runtime { title: "Kokkos", ..CALLBACKS };
    /// Calls of MPI.
    MPI = 20 "mpi" => Runtime {
        title: "MPI",
        is_support: true,
        start_and_end: "MPI_Init MPI_Init_thread MPI_Finalize MPI_Session_init MPI_Session_finalize",
        ..COMMUNICATION
    };
    /// The events of OpenMP.
    OMPT = 21 "ompt" => Runtime { title: "OpenMP", relative_cost: 200, ..CALLBACKS };
    /// The bytes that runtimes have sent and received.
    COMM_DATA = 23 "comm_data";
    /// Points of progress.
    CAUSAL = 24 "causal";
    /// Calls of libnuma.
    NUMA = 40 "numa" => Runtime { title: "libnuma", ..SYSTEM };
    /// Samples of CPU time and of real time.
    TIMER_SAMPLING = 41 "timer_sampling";
    /// Samples of a counter's overflow.
    OVERFLOW_SAMPLING = 42 "overflow_sampling";
    /// Calls of CUDA's runtime and driver.
    CUDA = 44 "cuda" => Runtime { title: "CUDA", ..LIBRARY };
    /// The kernels and copies of NVIDIA's GPUs.
    DEVICE_CUDA = 45 "device_cuda";
    /// The ranges of NVTX.
    NVTX = 46 "nvtx";
    /// Calls of OpenSHMEM.
    SHMEM = 47 "shmem" => Runtime {
        title: "OpenSHMEM",
        is_support: true,
        start_and_end: "shmem_init shmem_init_thread shmem_finalize",
        switch: Some("use_shmem"),
        ..COMMUNICATION
    };
}

/// Upstream's further categories, which programs and settings may name. Its list ends with 43.
#[rustfmt::skip]
const OTHERS: [(u32, &str); 26] = [
    (0, "rocprofsys"), (5, "device_hsa"), (9, "rocm_smi"), (10, "device_busy"), (11, "device_temp"),
    (12, "device_power"), (13, "device_memory_usage"), (15, "roctracer"), (16, "rocprofiler"),
    (17, "sampling"), (22, "process_sampling"), (25, "cpu_frequency"), (26, "process_page_fault"),
    (27, "process_virtual_memory"), (28, "process_memory_hwm"), (29, "process_context_switch"),
    (30, "process_page_fault"), (31, "process_user_cpu_time"), (32, "process_kernel_cpu_time"),
    (33, "thread_wall_time"), (34, "thread_cpu_time"), (35, "thread_page_fault"),
    (36, "thread_peak_memory"), (37, "thread_context_switch"), (38, "thread_hardware_counter"),
    (39, "kernel_hardware_counter"),
];

impl Category {
    /// Every category.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..u64::BITS).filter_map(Self::from_number)
    }

    /// The category with this number.
    pub fn from_number(number: u32) -> Option<Self> {
        Some(Self(number)).filter(|it| !it.name().is_empty())
    }

    /// The category with this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|it| it.name() == name)
    }

    /// Its number, as upstream's C interface takes it.
    pub const fn number(self) -> u32 {
        self.0
    }

    /// Its bit in a set of categories.
    pub const fn bit(self) -> u64 {
        1 << self.0
    }
}
