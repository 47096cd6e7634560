//! How the guest and the collector speak of the parallel runtimes that a program uses.

/// The bits that say what to record.
#[allow(missing_docs)]
pub mod wanted {
    /// Set whenever the program may have wrappers at all.
    pub const ANY: u32 = 1;
    pub const THREAD_CREATE: u32 = 1 << 1;
    pub const THREAD_JOIN: u32 = 1 << 2;
    pub const BARRIERS: u32 = 1 << 3;
    pub const MUTEXES: u32 = 1 << 4;
    pub const RW_LOCKS: u32 = 1 << 5;
    pub const SPIN_LOCKS: u32 = 1 << 6;
    pub const FILES: u32 = 1 << 7;
    pub const OPENMP: u32 = 1 << 8;
    pub const MPI: u32 = 1 << 9;
    pub const KOKKOS: u32 = 1 << 10;
    pub const KOKKOS_COPIES: u32 = 1 << 11;
    pub const KOKKOS_LOG: u32 = 1 << 12;
    pub const HIP_CALLS: u32 = 1 << 13;
    pub const HIP_WORK: u32 = 1 << 14;
    pub const HSA_CALLS: u32 = 1 << 15;
    pub const ROCTX: u32 = 1 << 16;
    pub const CUDA: u32 = 1 << 18;
    pub const NVTX: u32 = 1 << 19;
    pub const GPU_COUNTERS: u32 = 1 << 20;
    pub const PYTHON: u32 = 1 << 21;
    /// Events are only counted, as progress points.
    pub const CAUSAL: u32 = 1 << 22;
    pub const HIP_CALLERS: u32 = 1 << 23;
    pub const HEAP: u32 = 1 << 24;
    /// No block of the heap is left to chance.
    pub const WHOLE_HEAP: u32 = 1 << 25;
    /// What needs the call path of each event.
    pub const CALL_PATHS: u32 = HEAP | FILES;
    /// What rocprofiler-sdk gives.
    pub const ROCM: u32 = HIP_CALLS | HIP_WORK | HSA_CALLS | GPU_COUNTERS;
}

/// The bits that say what could not be recorded.
pub mod trouble {
    /// An MPI library has none of the known ABIs.
    pub const UNKNOWN_MPI: u32 = 1;
    /// The program has an OMPT tool of its own.
    pub const OTHER_OMPT_TOOL: u32 = 1 << 1;
    /// Some functions got no wrapper, or a wrapper no memory.
    pub const NOT_WRAPPED: u32 = 1 << 2;
    /// The program has spawned ranks without rocsys.
    pub const MPI_SPAWN_UNSEEN: u32 = 1 << 3;
    /// It has spawned some with rocsys.
    pub const MPI_SPAWN: u32 = 1 << 4;
    /// CUDA has started, and there is no CUPTI.
    pub const NO_CUPTI: u32 = 1 << 5;
    /// ROCm has started, and there is no rocprofiler-sdk.
    pub const NO_ROCPROFILER: u32 = 1 << 6;
    /// The layouts of that library's records are not known.
    pub const UNKNOWN_GPU_VERSION: u32 = 1 << 7;
    /// Another profiler has the GPU runtime.
    pub const OTHER_GPU_TOOL: u32 = 1 << 8;
    /// The library refuses for another reason.
    pub const GPU_REFUSED: u32 = 1 << 9;
    /// It refuses the counters, and traces all the same.
    pub const GPU_COUNTERS_REFUSED: u32 = 1 << 10;
    /// Not a trouble: the hook of HIP stands in for rocprofiler-sdk, or has said why it cannot.
    pub const HAS_FALLEN_BACK: u32 = 1 << 11;
    /// Not a trouble: rocprofiler-sdk has the counters.
    pub const HAS_GPU_COUNTERS: u32 = 1 << 12;
    /// A process has set up a seccomp filter that forbids the guest's system calls.
    pub const SECCOMP: u32 = 1 << 13;
    /// A process has turned off the TSC.
    pub const NO_TSC: u32 = 1 << 14;
    /// A process had to wait for a collector that was stopped.
    pub const COLLECTOR_STOPPED: u32 = 1 << 15;
    /// Every CUPTI that was found is newer than the driver.
    pub const CUPTI_TOO_NEW: u32 = 1 << 17;
    /// CUPTI has ended itself after a fatal error.
    pub const CUPTI_GAVE_UP: u32 = 1 << 18;
    /// A GPU runtime has started, and the program cannot load rocsys's tool for it.
    pub const GPU_TOOL_NOT_LOADED: u32 = 1 << 19;
    /// An executable defines `malloc` itself.
    pub const OWN_ALLOCATOR: u32 = 1 << 20;
    /// Files are recorded, and an executable is written in Go.
    pub const OWN_SYSTEM_CALLS: u32 = 1 << 21;
}

/// A name that the collector puts together. It is interned like a text, with this [`CATEGORY`].
///
/// [`CATEGORY`]: Derived::CATEGORY
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Derived {
    /// The id of the text with which it starts, and whose category it has.
    pub stem: u32,
    /// A pop of this id ends its region.
    pub closer: u32,
    /// The image in which the address lies.
    pub image: u32,
    /// The number of threads that a parallel region asked for, or 0.
    pub parallelism: u32,
    /// The code whose place in the source the name tells, or 0.
    pub address: u64,
}

impl Derived {
    /// No text has this one.
    pub const CATEGORY: u32 = u32::MAX;

    /// What is interned.
    #[inline]
    pub fn to_bytes(self) -> [[u8; 8]; 3] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        [pair(self.stem, self.closer), pair(self.image, self.parallelism), self.address]
            .map(u64::to_le_bytes)
    }

    /// `None` if there are too few or too many.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[names, place, address], []) = bytes.as_chunks() else { return None };
        let pair =
            |bytes| (u64::from_le_bytes(bytes) as u32, (u64::from_le_bytes(bytes) >> 32) as u32);
        let ((stem, closer), (image, parallelism)) = (pair(names), pair(place));
        Some(Self { stem, closer, image, parallelism, address: u64::from_le_bytes(address) })
    }
}

/// Ties the workers of a parallel region to the thread that opened it. It is the address in the
/// events that begin the region and a worker's implicit task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TeamLink {
    /// Tells the region from the process's other recent ones.
    pub key: u32,
    /// Whether the event is that of the region itself.
    pub opens: bool,
    /// If so, the sampler's id for the call path that opens it, or 0.
    pub call_path: u32,
}

impl TeamLink {
    const KEY_MASK: u64 = (1 << 24) - 1;
    const PATH_MASK: u64 = (1 << 22) - 1;
    const OPENS: u64 = 1 << 46;
    const MARK: u64 = 1 << 47;

    /// The key is shortened, and an id that is too large becomes 0.
    #[inline]
    pub fn to_address(self) -> u64 {
        let call_path = Some(u64::from(self.call_path)).filter(|&it| it <= Self::PATH_MASK);
        let fields = (call_path.unwrap_or(0) << 24) | (u64::from(self.key) & Self::KEY_MASK);
        Self::MARK | if self.opens { Self::OPENS } else { 0 } | fields
    }

    /// `None` for the address of any other event.
    #[inline]
    pub fn from_address(address: u64) -> Option<Self> {
        (address & Self::MARK != 0).then_some(Self {
            key: (address & Self::KEY_MASK) as u32,
            opens: address & Self::OPENS != 0,
            call_path: ((address >> 24) & Self::PATH_MASK) as u32,
        })
    }
}

/// The guest's routine through which every wrapper calls the real function.
pub const FORWARD_SYMBOL: &str = "rocsys_forward";
/// Its size.
pub const FORWARD_BYTES: usize = 352;

/// The guest's table of KokkosP functions. `librocsys.so` carries its order, so that never changes.
pub const KOKKOS_SYMBOL: &core::ffi::CStr = c"rocsys_guest_kokkos_1";

/// Exports the KokkosP functions, except for the first and the last that Kokkos calls. Each jumps to
/// its entry of the table whose address `$table` holds, or does nothing while that is 0.
#[macro_export]
macro_rules! export_kokkos_functions {
    ($table:ident) => {
        $crate::export_kokkos_functions! { $table:
            0 kokkosp_begin_parallel_for 1 kokkosp_begin_parallel_reduce 2 kokkosp_begin_parallel_scan
            3 kokkosp_begin_fence 4 kokkosp_end_parallel_for 4 kokkosp_end_parallel_reduce
            4 kokkosp_end_parallel_scan 4 kokkosp_end_fence 5 kokkosp_push_profile_region
            6 kokkosp_pop_profile_region 7 kokkosp_create_profile_section 8 kokkosp_start_profile_section
            9 kokkosp_stop_profile_section 10 kokkosp_destroy_profile_section 11 kokkosp_allocate_data
            12 kokkosp_deallocate_data 13 kokkosp_begin_deep_copy 14 kokkosp_end_deep_copy
            15 kokkosp_profile_event 16 kokkosp_dual_view_sync 17 kokkosp_dual_view_modify
            18 kokkosp_declare_metadata 19 kokkosp_request_tool_settings 20 kokkosp_print_help
            21 kokkosp_parse_args
        }
    };
    ($table:ident: $($index:literal $name:ident)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                "adrp x16, {table}",
                "ldr x16, [x16, :lo12:{table}]",
                "cbz x16, 2f",
                "ldr x16, [x16, 8 * {index}]",
                "br x16",
                "2: ret",
                table = sym $table,
                index = const $index,
            );
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                ".cfi_startproc",
                "endbr64",
                "mov rax, [rip + {table}]",
                "test rax, rax",
                "jz 2f",
                "jmp [rax + 8 * {index}]",
                "2: ret",
                ".cfi_endproc",
                table = sym $table,
                index = const $index,
            );
        }
    )*};
}
