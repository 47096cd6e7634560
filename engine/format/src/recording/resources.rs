//! What processes hold on their heaps, and what they do with files. The field numbers are part of the
//! stored format.
//!
//! Call paths and files are each numbered from 0, in the order in which the recording defines them.
//! All amounts count from the start, and each row replaces any earlier one with its numbers.

use prost::Message;

use super::Samples;

/// The smallest size in each bin of requests after the first.
pub const REQUEST_BINS: [u64; 7] =
    [100, 1 << 10, 10 << 10, 100 << 10, 1 << 20, 10 << 20, 100 << 20];

/// What has changed since the last such record.
#[derive(Clone, PartialEq, Message)]
pub struct Resources {
    /// New stacks, without samples. Their numbers are apart from those of sampled ones.
    #[prost(message, optional, tag = "1")]
    pub stacks: Option<Samples>,
    /// The stack of each new call path.
    #[prost(uint32, repeated, tag = "2")]
    pub call_paths: Vec<u32>,
    /// The paths of new files. One that ends with `/` stands for files in and below that directory.
    #[prost(string, repeated, tag = "3")]
    pub files: Vec<String>,
    /// The heaps that have changed.
    #[prost(message, repeated, tag = "4")]
    pub heaps: Vec<Heap>,
    /// The uses of files that have changed.
    #[prost(message, repeated, tag = "5")]
    pub uses: Vec<FileUse>,
    /// The most time that the main thread of a process has spent on files, as far as they are [storage](is_storage).
    #[prost(uint64, tag = "6")]
    pub main_thread_ns: u64,
    /// About what recording all this has cost the threads.
    #[prost(uint64, tag = "7")]
    pub overhead_ns: u64,
    /// Whether the run records heaps, and whether files.
    #[prost(bool, tag = "8")]
    pub has_heaps: bool,
    #[prost(bool, tag = "9")]
    #[allow(missing_docs)]
    pub has_files: bool,
}

/// The memory of one program, from a `fork` or an `exec` on, either on the host or on all GPUs.
#[derive(Clone, PartialEq, Message)]
pub struct Heap {
    /// It tells the heap from all others of the recording.
    #[prost(uint32, tag = "1")]
    pub number: u32,
    /// The id of its process.
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    /// Whether it is the one on GPUs.
    #[prost(bool, tag = "3")]
    pub is_on_device: bool,
    /// The most bytes for which one of its samples stands, or 0 if it has none.
    #[prost(uint32, tag = "4")]
    pub resolution_bytes: u32,
    /// When it held most.
    #[prost(uint64, tag = "5")]
    pub peak_ns: u64,
    /// How much of that was anonymous mappings.
    #[prost(uint64, tag = "6")]
    pub mapped_bytes: u64,
    /// The call paths that have changed.
    #[prost(message, repeated, tag = "7")]
    pub holders: Vec<Holder>,
    /// The last large block that it was refused.
    #[prost(message, optional, tag = "8")]
    pub refusal: Option<Refusal>,
}

/// Some blocks of a heap.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Blocks {
    /// Their sizes together.
    #[prost(uint64, tag = "1")]
    pub bytes: u64,
    /// How many they are.
    #[prost(uint64, tag = "2")]
    pub count: u64,
}

/// The blocks that one call path has allocated.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Holder {
    /// The number of the call path.
    #[prost(uint32, tag = "1")]
    pub call_path: u32,
    /// Those that were live at the heap's peak.
    #[prost(message, required, tag = "2")]
    pub at_peak: Blocks,
    /// Those that are live now.
    #[prost(message, required, tag = "3")]
    pub live: Blocks,
    /// All of them.
    #[prost(message, required, tag = "4")]
    pub allocated: Blocks,
    /// Whether they are anonymous mappings.
    #[prost(bool, tag = "5")]
    pub is_mapped: bool,
}

/// An allocation that has failed.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Refusal {
    /// The number of its call path.
    #[prost(uint32, tag = "1")]
    pub call_path: u32,
    /// What it has asked for.
    #[prost(uint64, tag = "2")]
    pub bytes: u64,
}

/// The reads or the writes of a [`FileUse`].
#[derive(Clone, PartialEq, Message)]
pub struct Transfers {
    /// How many there are in each bin of [`REQUEST_BINS`]. Empty bins at the end are left out.
    #[prost(uint64, repeated, tag = "1")]
    pub sizes: Vec<u64>,
    /// What they have moved.
    #[prost(uint64, tag = "2")]
    pub bytes: u64,
    /// Their time.
    #[prost(uint64, tag = "3")]
    pub ns: u64,
    /// The part of that in requests under 1 MiB.
    #[prost(uint64, tag = "4")]
    pub small_ns: u64,
    /// Those that do not start where the request before them has ended.
    #[prost(uint64, tag = "5")]
    pub random: u64,
}

/// What one call path has done with one file, in all threads and processes.
#[derive(Clone, PartialEq, Message)]
#[allow(missing_docs)]
pub struct FileUse {
    #[prost(uint32, tag = "1")]
    pub file: u32,
    #[prost(uint32, tag = "2")]
    pub call_path: u32,
    #[prost(message, required, tag = "3")]
    pub reads: Transfers,
    #[prost(message, required, tag = "4")]
    pub writes: Transfers,
    #[prost(uint64, tag = "5")]
    pub opens: u64,
    #[prost(uint64, tag = "6")]
    pub closes: u64,
    #[prost(uint64, tag = "7")]
    pub seeks: u64,
    #[prost(uint64, tag = "8")]
    pub syncs: u64,
    #[prost(uint64, tag = "9")]
    pub stats: u64,
    /// The calls that have made, renamed, truncated or removed it.
    #[prost(uint64, tag = "10")]
    pub alterations: u64,
    /// For a directory, the names in it that were not found or were refused.
    #[prost(uint64, tag = "11")]
    pub misses: u64,
    #[prost(uint64, tag = "12")]
    pub mapped_bytes: u64,
    /// The time of opens, closes, stats, alterations, misses and locks.
    #[prost(uint64, tag = "13")]
    pub metadata_ns: u64,
    #[prost(uint64, tag = "14")]
    pub sync_ns: u64,
    /// The time of seeks and of mapping.
    #[prost(uint64, tag = "15")]
    pub other_ns: u64,
    #[prost(uint64, tag = "16")]
    pub locks: u64,
}

/// The kernel has ended processes of the run for lack of memory.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct OutOfMemory {
    /// The limit of their control group, if that has one.
    #[prost(uint64, optional, tag = "1")]
    pub limit_bytes: Option<u64>,
}

/// Whether the time of a file is that of I/O, and not of a terminal or of the kernel's own files.
pub fn is_storage(path: &str) -> bool {
    path.starts_with("/dev/shm/")
        || !["/dev/", "/proc/", "/sys/"].iter().any(|it| path.starts_with(it))
}

/// The most files that a recording, and a job, tells apart. As many directories stand for the rest.
pub const MAX_FILES: usize = 10_000;

/// What a file goes by among `count` files and directories.
pub fn folded_path(path: &str, count: usize, is_known: impl Fn(&str) -> bool) -> &str {
    let directory = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
    let choices = [(path, MAX_FILES), (directory, 2 * MAX_FILES)];
    choices.into_iter().find(|&(it, most)| count < most || is_known(it)).map_or("/", |it| it.0)
}
