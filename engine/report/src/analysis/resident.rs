//! The peak of the resident memory, and what held the memory of a run that has failed for lack of it.

use rocsys_hw::components::HeapUse;
use serde::{Deserialize, Serialize};

use super::heap::{Holding, holdings};
use crate::analysis::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::run::Run;
use crate::units::bytes;

/// So many holders are named, if each has a tenth of the heap.
const MAX_NAMED: usize = 2;

#[derive(Serialize, Deserialize)]
struct Killed {
    rank: Option<u32>,
    /// Whether the kernel has counted a kill for lack of memory.
    is_out_of_memory: bool,
    /// In nanoseconds since 1970.
    unix_ns: u64,
    limit_bytes: Option<u64>,
    /// What its heap held at that moment, if that was recorded.
    heap_bytes: Option<u64>,
    holders: Vec<Holding>,
}

#[derive(Serialize, Deserialize)]
struct Refused {
    rank: Option<u32>,
    #[serde(flatten)]
    block: Holding,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Resident {
    /// That of the largest process.
    peak_resident_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_resident_rank: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    killed: Option<Killed>,
    /// The last large block that a run was refused, if it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    refused: Option<Refused>,
}

impl Killed {
    fn line(&self) -> String {
        let who = self.rank.map_or(String::new(), |rank| format!("rank {rank}, "));
        let cause = match (self.is_out_of_memory, self.limit_bytes) {
            (true, Some(limit)) => format!("by the kernel at the memory limit of {}", bytes(limit)),
            (true, None) => "by the kernel for lack of memory".into(),
            (false, _) => "by SIGKILL, as at a batch system's limit on memory or time".into(),
        };
        let Some(all) = self.heap_bytes else {
            return format!("{who}{cause}; --heap tells what holds the memory");
        };
        let named = self
            .holders
            .iter()
            .take(MAX_NAMED)
            .enumerate()
            .filter(|(place, it)| *place == 0 || it.bytes >= all / 10);
        let named =
            String::from_iter(named.map(|(_, it)| format!(", {} in {}", bytes(it.bytes), it.site)));
        format!("{who}{cause}; its heap held {}{named}", bytes(all))
    }
}

impl Analysis for Resident {
    fn finish(&mut self, run @ Run { end, process, resources, .. }: &Run, _: &[Totals]) {
        let Some(end) = end else { return };
        let (rank, heap) = (
            process.job.as_ref().map(|_| process.rank),
            resources.by_peak(false, end.peak_resident_bytes).first().copied(),
        );
        self.peak_resident_bytes = Some(end.peak_resident_bytes).filter(|&it| it > 0);
        self.peak_resident_rank = rank.filter(|_| end.peak_resident_bytes > 0);
        let was_killed = end.out_of_memory.is_some()
            || heap.is_some() && end.signal.as_deref() == Some("SIGKILL");
        self.killed = was_killed.then(|| Killed {
            rank,
            is_out_of_memory: end.out_of_memory.is_some(),
            unix_ns: process
                .start_unix_ns
                .saturating_add(end.end_ns.saturating_sub(process.start_ns)),
            limit_bytes: end.out_of_memory.and_then(|it| it.limit_bytes),
            heap_bytes: heap.map(|it| it.bytes(HeapUse::Leaked)),
            holders: heap.map_or(Vec::new(), |it| holdings(run, it, HeapUse::Leaked)),
        });
        let refusal = resources.heaps.values().rev().find_map(|it| it.record.refusal);
        self.refused = refusal.filter(|_| end.exit_status != Some(0)).map(|it| Refused {
            rank,
            block: Holding {
                site: resources.site(it.call_path),
                bytes: it.bytes,
                blocks: 1,
                is_mapped: false,
            },
        });
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        if other.peak_resident_bytes > self.peak_resident_bytes {
            (self.peak_resident_bytes, self.peak_resident_rank) =
                (other.peak_resident_bytes, other.peak_resident_rank);
        }
        // A launcher then kills the other ranks, and they may share the control group.
        let killed = self.killed.take().into_iter().chain(other.killed);
        self.killed = killed.min_by_key(|it| (!it.is_out_of_memory, it.unix_ns));
        self.refused = self.refused.take().or(other.refused);
    }

    fn lines(&self, _: &Context) -> Vec<(&'static str, String)> {
        let in_rank =
            |rank: Option<u32>| rank.map_or(String::new(), |rank| format!(" in rank {rank}"));
        let refused = |it: &Refused| {
            format!(
                "a block of {}{}, at {}",
                bytes(it.block.bytes),
                in_rank(it.rank),
                it.block.site
            )
        };
        let lines = [
            ("Killed", self.killed.as_ref().map(Killed::line)),
            ("Refused", self.refused.as_ref().map(refused)),
            (
                "Peak RSS",
                self.peak_resident_bytes
                    .map(|it| format!("{}{}", bytes(it), in_rank(self.peak_resident_rank))),
            ),
        ];
        lines.into_iter().filter_map(|(heading, line)| Some((heading, line?))).collect()
    }
}
