//! The tracks that marks belong to.

use rocsys_abi::Category;
use rocsys_abi::fact::work;
use rocsys_abi::gpu::Work;

use super::Marks;
use crate::programs::ThreadId;

/// A track of the timeline, without its row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Queue {
    Hip {
        device: u32,
        queue: u32,
    },
    Cuda {
        device: u32,
        stream: u32,
    },
    /// All queues of an AMD GPU.
    Device(u32),
    Ranges,
}

impl Queue {
    /// `category` is that of the work's name.
    pub fn of(work: &Work, category: &str) -> Self {
        let Work { device, queue, .. } = *work;
        match category {
            _ if work.kind == work::RANGE => Self::Ranges,
            "device_cuda" => Self::Cuda { device, stream: queue },
            _ => Self::Hip { device, queue },
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Hip { device, queue: u32::MAX } => {
                format!("HIP Activity Device {device}, Copies")
            }
            Self::Hip { device, queue } => format!("HIP Activity Device {device}, Queue {queue}"),
            Self::Cuda { device, stream } => {
                format!("CUDA Activity Device {device}, Stream {stream}")
            }
            Self::Device(device) => format!("HIP Activity Device {device}"),
            Self::Ranges => "Ranges".into(),
        }
    }
}

/// What kind of marks a track gets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Those of functions, in the order of their times.
    Calls,
    /// Those of regions: with 0 among the functions, and otherwise on a track beside them.
    Regions(u32),
    Instants,
    /// The values of the counter with this name, which has one track for the whole process.
    Counter(u32),
    /// The bytes that a thread has moved through one runtime.
    Bytes {
        is_outgoing: bool,
        category: Category,
    },
    /// The work of a device, on one of the tracks of its queue.
    Work(Queue, u32),
    /// A counter of a device, for each kernel.
    DeviceCounter {
        device: u32,
        name: u32,
    },
    /// Sampled frames, on the track that was added with this number.
    Sampled(u32),
    /// Polled values, likewise.
    Polled(u32),
}

/// A thread, or one of its fibers. A fiber's slices last across the times when it is suspended,
/// so they do not nest with the thread's.
#[derive(Clone, Copy)]
pub struct Track {
    pub thread: ThreadId,
    pub tid: u32,
    /// 0 for the thread's own stack.
    pub fiber: u32,
    pub lane: Lane,
}

/// The next marks of one track.
pub struct Batch {
    pub track: Track,
    pub marks: Marks,
}

impl Batch {
    /// For a track that belongs to no traced thread.
    pub fn apart(lane: Lane, marks: Marks) -> Self {
        Self { track: Track { thread: ThreadId::default(), tid: 0, fiber: 0, lane }, marks }
    }
}
