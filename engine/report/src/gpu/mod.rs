//! What the devices did: when they were busy, and for which calls of the host.

mod busy;
mod idle;
mod launches;

use std::collections::BTreeMap;

use rocsys_abi::fact::{Deed, work};
use rocsys_abi::gpu::Work;
use rustc_hash::FxHashMap;

pub use self::busy::Busy;
use self::busy::Gaps;
pub use self::idle::host_calls_while_idle;
use self::launches::Launches;
use crate::replay::{Profile, ThreadId};

pub fn occupies_device(work: &Work) -> bool {
    matches!(work.kind, work::KERNEL | work::COPY | work::FILL)
}

impl Profile {
    /// The PCI address of a device, as a program has numbered it. All number AMD's alike, and a forked
    /// child does not tell of them again.
    pub fn address_of(&self, program: u32, device: u32) -> Option<&str> {
        let keys = self.facts.kept(Deed::Device).filter(|key| key.peer == device as i32);
        let names = keys.filter_map(|key| {
            Some((key.thread.program == program, self.names.get(key.subject as usize)?))
        });
        let (_, name) = names
            .filter(|(is_own, name)| *is_own || name.category == "rocm_hip")
            .max_by_key(|it| it.0)?;
        Some(&name.text)
    }
}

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

#[derive(Default)]
pub struct Activity {
    /// Whether launches and busy times are worked out, which only the first reading of a recording needs.
    pub is_followed: bool,
    pub launches: Launches,
    /// By program and device.
    pub devices: BTreeMap<(u32, u32), Busy>,
    gaps: Gaps,
    /// By process: when the last slice of each row of a queue ends.
    rows: FxHashMap<(u32, Queue), Vec<u64>>,
    moved: FxHashMap<(ThreadId, bool), u64>,
}

impl Activity {
    pub fn add(&mut self, program: u32, work: &Work) {
        if work.kind != work::RANGE {
            self.launches.add_work(program, work);
        }
        if occupies_device(work) {
            self.devices.entry((program, work.device)).or_default().add(
                work.begin_ns,
                work.end_ns,
                &mut self.gaps,
            );
        }
    }

    /// Returns all that the thread's calls of RCCL have moved that way.
    pub fn add_moved(&mut self, thread: ThreadId, is_outgoing: bool, bytes: u64) -> u64 {
        let sum = self.moved.entry((thread, is_outgoing)).or_default();
        *sum = sum.saturating_add(bytes);
        *sum
    }

    /// Slices on one track must not overlap, but work may, and it may come in any order.
    pub fn row_for(&mut self, pid: u32, queue: Queue, work: &Work) -> u32 {
        let rows = self.rows.entry((pid, queue)).or_default();
        let row = rows.iter().position(|&end_ns| end_ns <= work.begin_ns).unwrap_or(rows.len());
        rows.resize(rows.len().max(row + 1), 0);
        rows[row] = work.end_ns;
        row as u32
    }

    pub fn finish(&mut self) {
        self.launches.give_up_on_orphans();
        self.devices.values_mut().for_each(|busy| busy.settle(0, &mut self.gaps));
    }
}
