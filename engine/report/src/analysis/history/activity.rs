//! What a thread does at one moment, as the names on its stack tell.

use serde::{Deserialize, Serialize};

use crate::names::{Role, starts_or_ends, waits_for_ranks};
use crate::sampled::is_libc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Activity {
    Compute,
    Allocator,
    /// With the system calls that map and unmap memory.
    PageFaults,
    Kernel,
    Io,
    /// In any runtime by which ranks communicate, but not known to wait for another rank.
    Mpi,
    /// Likewise, in the runtime of OpenMP.
    OpenMp,
    /// A device's kernel, or a call of its runtime.
    Gpu,
    GpuCopy,
    /// For another thread, process or rank.
    Waiting,
    Lock,
    /// A worker of OpenMP between parallel regions.
    Idle,
    /// Blocked on anything else.
    Sleep,
    /// Blocked too briefly for its stack to be read.
    BriefWait,
    NoCpu,
    /// Loading libraries, and starting or ending MPI.
    StartUp,
    Rocsys,
    Unsampled,
}

/// The groups of activities that the verdict and the page show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    Compute,
    Waiting,
    Mpi,
    Openmp,
    Io,
    Kernel,
    Gpu,
    NoCpu,
    StartUp,
    Other,
}

impl Group {
    pub const ALL: [Self; 10] = {
        use Group::*;
        [Compute, Waiting, Mpi, Openmp, Io, Kernel, Gpu, NoCpu, StartUp, Other]
    };

    pub fn title(self) -> &'static str {
        [
            "compute", "waiting", "MPI", "OpenMP", "I/O", "kernel", "GPU", "no CPU", "start-up",
            "other",
        ][self as usize]
    }
}

impl Activity {
    pub const ALL: [Self; 18] = {
        use Activity::*;
        [
            Compute, Allocator, PageFaults, Kernel, Io, Mpi, OpenMp, Gpu, GpuCopy, Waiting, Lock,
            Idle, Sleep, BriefWait, NoCpu, StartUp, Rocsys, Unsampled,
        ]
    };

    pub fn group(self) -> Group {
        match self {
            Self::Compute | Self::Allocator => Group::Compute,
            Self::PageFaults | Self::Kernel => Group::Kernel,
            Self::Io => Group::Io,
            Self::Mpi => Group::Mpi,
            Self::OpenMp => Group::Openmp,
            Self::Gpu | Self::GpuCopy => Group::Gpu,
            Self::Waiting | Self::Lock | Self::Idle | Self::Sleep | Self::BriefWait => {
                Group::Waiting
            }
            Self::NoCpu => Group::NoCpu,
            Self::StartUp => Group::StartUp,
            Self::Rocsys | Self::Unsampled => Group::Other,
        }
    }

    /// Whether it lasts as long as others make it.
    pub fn depends_on_others(self) -> bool {
        matches!(self, Self::Waiting | Self::Lock | Self::Idle | Self::Mpi | Self::OpenMp)
    }

    /// Whether it is the program's work, which other threads could share.
    pub fn is_work(self) -> bool {
        matches!(
            self,
            Self::Compute | Self::Allocator | Self::PageFaults | Self::Kernel | Self::Sleep
        )
    }
}

/// What a function is to the activity of its callers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Program,
    /// Of the C library or the runtime of a language, and none of the others.
    Library,
    /// It decides the activity, unless it calls the program back.
    Call(Activity),
    /// It decides the activity, whatever it calls.
    Runtime(Activity),
    /// Likewise, unless it leads to such a call. It is a binding of MPI, or was reached by a tail call.
    Inside(Activity),
}

const ALLOCATORS: &str = "malloc calloc realloc reallocarray free cfree memalign posix_memalign \
    aligned_alloc int_malloc int_free";
/// In the names of the functions that move a container to a larger block.
const GROWTH: &str = "::_M_realloc_ _back_slow_path ::raw_vec::";
const TEMPLATES: &str = "std:: __gnu_cxx:: alloc:: core::";
const MAPPINGS: &str = "mmap munmap mremap madvise brk sbrk";
const FILE_CALLS: &str = "read write pread pwrite readv writev preadv pwritev open openat creat close \
    lseek fsync fdatasync sync ftruncate fallocate stat fstat lstat fstatat statx access unlink rename \
    mkdir opendir readdir getdents sendfile copy_file_range msync fopen fclose fread fwrite fflush fseek \
    fputs puts fputc putc putchar fgets fgetc getc getline getdelim printf fprintf vfprintf fscanf scanf";
const WAITS: &str = "pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait pthread_join \
    pthread_clockjoin_ex pthread_barrier_wait sem_wait new_sem_wait_slow wait wait4 waitpid waitid \
    sigsuspend syscall poll ppoll select pselect epoll_wait epoll_pwait";
const LOCKS: &str = "pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_unlock lll_lock_wait \
    lll_lock_wake pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_spin_lock";
/// The libraries of the languages, of allocators and of GPUs, by how their names start.
const LIBRARIES: &str = "libm.so libmvec libstdc++ libc++ libgcc_s libgfortran libdl. ld-linux [vdso] \
    libjemalloc libtcmalloc libmimalloc";
const OF_MPI: &str = "libmpi.so libmpi_ libmpich libmpifort libmpicxx";
const OF_OPENMP: &str = "libgomp libomp. libomp- libiomp5";
const OF_GPUS: &str = "libcuda libamdhip64 libhsa-runtime";

fn starts_with_any(text: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| text.starts_with(start))
}

/// Whether it is of a standard library, though compiled into the program.
pub fn is_of_template(name: &str) -> bool {
    starts_with_any(name, TEMPLATES)
}

/// Whether it takes or releases a lock of the C library.
pub fn is_lock_call(symbol: &str) -> bool {
    Code::of_library(symbol) == Code::Call(Activity::Lock)
}

/// The name by which a program calls a function of the C library.
fn public_name(symbol: &str) -> &str {
    let starts = ["GI_", "libc_", "IO_", "new_f", "isoc99_", "isoc23_"];
    let name = starts.iter().fold(symbol, |name, start| {
        let name = name.trim_start_matches('_');
        name.strip_prefix(start)
            .map_or(name, |rest| if *start == "new_f" { &name[4..] } else { rest })
    });
    let ends = ["_chk", "_unlocked", "_nocancel", "64"];
    ends.iter().fold(name, |name, end| name.strip_suffix(end).unwrap_or(name))
}

impl Code {
    fn of_library(symbol: &str) -> Self {
        let name = public_name(symbol);
        let is_among = |names: &str| names.split(' ').any(|it| it == name);
        let is_of_stream = name.starts_with("std::") && name.contains("basic_file");
        Self::Call(match () {
            () if is_among(ALLOCATORS)
                || name.starts_with("operator new")
                || name.starts_with("operator delete") =>
            {
                Activity::Allocator
            }
            () if is_among(MAPPINGS) => Activity::PageFaults,
            () if is_among(FILE_CALLS)
                || is_of_stream
                || starts_with_any(name, "gfortran_st_ gfortran_transfer_") =>
            {
                Activity::Io
            }
            () if is_among(WAITS) => Activity::Waiting,
            () if is_among(LOCKS) => Activity::Lock,
            () if starts_with_any(name, "dl_ dlopen") => Activity::StartUp,
            () => return Self::Library,
        })
    }

    fn of_communication(category: &str, call: &str) -> Self {
        Self::Runtime(match () {
            () if starts_or_ends(category, call) => Activity::StartUp,
            () if call.starts_with("MPI_File_") => Activity::Io,
            () => Activity::Mpi,
        })
    }

    fn of_gpu(call: &str) -> Self {
        Self::Runtime(if call.contains("Memcpy") { Activity::GpuCopy } else { Activity::Gpu })
    }

    fn of_openmp(label: &str) -> Self {
        Self::Call(if Role::of("ompt", label) == Some(Role::Lock) {
            Activity::Lock
        } else {
            Activity::OpenMp
        })
    }

    /// For a frame of a sample. In a static program, only the name tells the C library's.
    pub fn of_frame(label: &str, module: Option<&str>, is_static: bool) -> Self {
        // It may have been lengthened with its file.
        let name = label.split_once(" [").map_or(label, |it| it.0);
        let is_call_of = |start| {
            name.strip_prefix(start).is_some_and(|it: &str| it.starts_with(char::is_uppercase))
        };
        match module {
            None if name.starts_with("ompt_") => Self::of_openmp(name),
            None if name.starts_with('[') => Self::Library,
            None => Self::Program,
            Some(_) if is_call_of("MPI_") || is_call_of("PMPI_") => {
                Self::of_communication("mpi", name.trim_start_matches('P'))
            }
            Some(module) if module.starts_with("liboshmem") => {
                Self::of_communication("shmem", name.trim_start_matches('p'))
            }
            Some(module) if starts_with_any(module, OF_MPI) => {
                let name = name.to_lowercase();
                Self::Inside(match () {
                    () if name.contains("mpi_init") || name.contains("mpi_finalize") => {
                        Activity::StartUp
                    }
                    () if name.contains("file_") => Activity::Io,
                    () => Activity::Mpi,
                })
            }
            Some(module) if starts_with_any(module, OF_GPUS) || is_call_of("cuda") => {
                Self::of_gpu(name)
            }
            Some(module) if starts_with_any(module, OF_OPENMP) => Self::of_openmp(name),
            Some(module) if is_libc(module) || starts_with_any(module, LIBRARIES) => {
                Self::of_library(name)
            }
            Some(_) if crate::sampled::is_start_up(name) => Self::Library,
            Some(_) if is_of_template(name) && GROWTH.split(' ').any(|it| name.contains(it)) => {
                Self::Call(Activity::Allocator)
            }
            Some(_) => match Self::of_library(name) {
                call @ Self::Call(activity) if is_static || activity == Activity::Allocator => call,
                _ => Self::Program,
            },
        }
    }

    /// For a traced function or a region.
    pub fn of_call(category: &str, label: &str) -> Self {
        match (category, Role::of(category, label)) {
            _ if waits_for_ranks(category) => Self::of_communication(category, label),
            ("cuda" | "rocm_hip" | "rocm_hsa" | "rccl", _) => Self::of_gpu(label),
            (_, Some(Role::Lock)) => Self::Call(Activity::Lock),
            ("ompt", Some(Role::Parallel | Role::Barrier | Role::TaskWait)) => {
                Self::Call(Activity::OpenMp)
            }
            ("pthread", Some(_)) => Self::Call(Activity::Waiting),
            ("pthread" | "numa", None) => Self::Call(Activity::Kernel),
            _ => Self::Program,
        }
    }
}

/// What a stack comes to.
pub struct Reading {
    /// The places of the program's frames, from the outermost.
    pub frames: Vec<usize>,
    /// That of the call of a library or a runtime that the last of them has made.
    pub call: Option<usize>,
    pub activity: Option<Activity>,
    /// Whether that is the call of a runtime, which tracing shows too.
    pub is_in_runtime: bool,
}

impl Reading {
    /// `codes` begin with the outermost.
    pub fn of(codes: impl Iterator<Item = Code>) -> Self {
        let mut reading =
            Self { frames: Vec::new(), call: None, activity: None, is_in_runtime: false };
        for (place, code) in codes.enumerate() {
            match code {
                Code::Program | Code::Call(_) | Code::Library | Code::Inside(_)
                    if reading.is_in_runtime => {}
                Code::Inside(activity) => {
                    (reading.call, reading.activity, reading.is_in_runtime) =
                        (Some(place), Some(activity), true);
                }
                Code::Program => {
                    reading.frames.push(place);
                    (reading.call, reading.activity) = (None, None);
                }
                Code::Runtime(activity) => {
                    return Self {
                        call: Some(place),
                        activity: Some(activity),
                        is_in_runtime: true,
                        ..reading
                    };
                }
                Code::Call(activity) if reading.activity.is_none() => {
                    (reading.call, reading.activity) = (Some(place), Some(activity));
                }
                Code::Call(Activity::PageFaults)
                    if reading.activity == Some(Activity::Allocator) =>
                {
                    reading.activity = Some(Activity::PageFaults);
                }
                Code::Call(_) | Code::Library => _ = reading.call.get_or_insert(place),
            }
        }
        reading
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn activity(frames: &[(&str, &str)]) -> Option<Activity> {
        Reading::of(frames.iter().map(|&(name, module)| Code::of_frame(name, Some(module), false)))
            .activity
    }

    #[test]
    fn the_outermost_call_below_the_program_tells_the_activity() {
        let (main, libc) = (("main", "app"), |name| (name, "libc.so.6"));
        assert_eq!(activity(&[main, libc("_IO_new_fclose"), libc("free")]), Some(Activity::Io));
        assert_eq!(activity(&[main, libc("__fprintf_chk")]), Some(Activity::Io));
        assert_eq!(activity(&[main, libc("cfree"), libc("__munmap")]), Some(Activity::PageFaults));
        assert_eq!(activity(&[main, libc("snprintf"), libc("__vfprintf_internal")]), None);
        assert_eq!(activity(&[libc("_dl_init"), ("write", "app")]), None);
        let send = [
            main,
            ("mpi_send_", "libmpi_mpifh.so"),
            ("PMPI_Send", "libmpi.so"),
            ("poll", "libucp.so"),
        ];
        assert_eq!(activity(&send), Some(Activity::Mpi));
        let end = [
            main,
            ("ompi_mpi_finalize", "libmpi.so.40"),
            ("PMIx_Finalize", "libpmix.so"),
            libc("poll"),
        ];
        assert_eq!(activity(&end), Some(Activity::StartUp));
    }
}
