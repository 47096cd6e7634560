//! Who held the heap at its peak and at its end, in the process whose peak was the highest.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use rocsys_hw::components::HeapUse;
use rocsys_profile::table::Table;
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::analysis::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::resources::{self, CallSite, sum};
use crate::run::Run;
use crate::shares::percent;
use crate::units::{ROWS, bytes, counted, duration, grouped};

const MAX_HOLDINGS: usize = 100;
const MAX_OTHERS: usize = 10;
/// A row of a table has at least this percentage.
const MIN_PERCENT: f64 = 0.5;
/// A finer sampling needs no mention.
const MIN_TOLD_RESOLUTION: u64 = 10_000;
/// A rank stands out if its peak is this much above the others' mean.
const NOTABLE_RATIO: f64 = 1.1;

/// The blocks that one place has allocated.
#[derive(Clone, Serialize, Deserialize)]
pub struct Holding {
    #[serde(flatten)]
    pub site: CallSite,
    pub bytes: u64,
    pub blocks: u64,
    /// Whether they are anonymous mappings.
    pub is_mapped: bool,
}

impl Holding {
    pub fn place(&self) -> String {
        format!("{}{}", self.site, if self.is_mapped { ", mapped" } else { "" })
    }
}

/// The largest first, but mappings last if they may never have been touched.
pub fn holdings(run: &Run, heap: &resources::Heap, component: HeapUse) -> Vec<Holding> {
    let resources = &run.resources;
    let mut sums = FxHashMap::<_, [u64; 2]>::default();
    for (call_path, blocks) in heap.blocks(component) {
        let [bytes, count] =
            sums.entry((resources.site(call_path), heap.is_mapped(call_path))).or_default();
        (*bytes, *count) = (bytes.saturating_add(blocks.bytes), count.saturating_add(blocks.count));
    }
    let mut all = largest(sums.into_iter().map(|((site, is_mapped), [bytes, blocks])| Holding {
        site,
        bytes,
        blocks,
        is_mapped,
    }));
    let has_doubts = heap.exceeds(run.peak_resident_bytes());
    all.dyn_sort_by_key(|it| has_doubts && it.is_mapped);
    all
}

fn largest(all: impl Iterator<Item = Holding>) -> Vec<Holding> {
    let mut all = Vec::from_iter(all.filter(|it| it.bytes > 0));
    all.dyn_sort_by(|a, b| (Reverse(a.bytes), &a.site).cmp(&(Reverse(b.bytes), &b.site)));
    all.truncate(MAX_HOLDINGS);
    all
}

#[derive(Clone, Serialize, Deserialize)]
struct Process {
    rank: Option<u32>,
    pid: u32,
    is_exact: bool,
    /// The most for which one sample stands.
    resolution_bytes: u64,
    peak_bytes: u64,
    /// After the start.
    peak_ns: u64,
    mapped_bytes: u64,
    leaked_bytes: u64,
    allocated_bytes: u64,
    allocations: u64,
}

impl Process {
    fn of(Run { process: main, .. }: &Run, heap: &resources::Heap) -> Self {
        let record = &heap.record;
        Self {
            rank: main.job.as_ref().map(|_| main.rank),
            pid: if record.pid == 0 { main.pid } else { record.pid },
            is_exact: record.resolution_bytes == 0,
            resolution_bytes: record.resolution_bytes.into(),
            peak_bytes: heap.bytes(HeapUse::Peak),
            peak_ns: record.peak_ns.saturating_sub(main.start_ns),
            mapped_bytes: record.mapped_bytes,
            leaked_bytes: heap.bytes(HeapUse::Leaked),
            allocated_bytes: heap.bytes(HeapUse::Allocated),
            allocations: sum(heap.blocks(HeapUse::Allocated).map(|it| it.1.count)),
        }
    }

    /// Where an amount is so small that the sampling blurs it.
    fn caveat(&self) -> String {
        let is_blurred = self.resolution_bytes
            >= MIN_TOLD_RESOLUTION.max(self.peak_bytes.min(self.leaked_bytes) / 20);
        let text = || {
            format!("; known to about {}, unless with --heap-exact", bytes(self.resolution_bytes))
        };
        is_blurred.then(text).unwrap_or_default()
    }
}

#[derive(Serialize, Deserialize)]
struct Other {
    #[serde(flatten)]
    process: Process,
    /// The first at its peak.
    holder: Option<Holding>,
}

#[derive(Serialize, Deserialize)]
struct Highest {
    #[serde(flatten)]
    process: Process,
    holders: Vec<Holding>,
    leaks: Vec<Holding>,
    /// Those of its run with the next highest peaks.
    other_processes: Vec<Other>,
    /// The highest process of each rank.
    ranks: Vec<Process>,
    /// What it held at its peak beyond the mean of the other ranks at theirs.
    excess: Vec<Holding>,
}

/// That of the host, or that of GPUs.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Heap<const IS_ON_DEVICE: bool> {
    highest: Option<Highest>,
    /// The bytes and the blocks of all ranks at their peaks.
    #[serde(skip)]
    sums: FxHashMap<CallSite, [u64; 2]>,
}

fn write_holdings(
    output: &mut Formatter<'_>,
    title: &str,
    all: &[Holding],
    whole: u64,
) -> fmt::Result {
    let share = |it: &Holding| percent(it.bytes as f64, whole as f64);
    let rows = Vec::from_iter(all.iter().filter(|it| share(it) >= MIN_PERCENT).take(ROWS));
    if !rows.is_empty() {
        writeln!(output, "\n{:>6} {:>10} {:>10}  {title}", "%", "Bytes", "Blocks")?;
    }
    rows.into_iter().try_for_each(|it| {
        writeln!(
            output,
            "{:6.1} {:>10} {:>10}  {}",
            share(it),
            bytes(it.bytes),
            grouped(it.blocks),
            it.place()
        )
    })
}

impl Highest {
    fn whose(&self) -> String {
        match self.process.rank {
            Some(rank) => format!(" in rank {rank}"),
            None if !self.other_processes.is_empty() => format!(" in pid {}", self.process.pid),
            None => String::new(),
        }
    }

    /// Those that have a tenth of its peak.
    fn next_peaks(&self) -> Option<String> {
        let notable = self
            .other_processes
            .iter()
            .filter(|it| it.process.peak_bytes > self.process.peak_bytes / 10);
        let describe = |it: &Other| {
            let holder = it.holder.as_ref().map_or(String::new(), |it| {
                format!(" ({} in {})", bytes(it.bytes), it.site.alone())
            });
            format!("{} in pid {}{holder}", bytes(it.process.peak_bytes), it.process.pid)
        };
        let all = Vec::from_iter(notable.take(2).map(describe)).join(", ");
        (!all.is_empty()).then(|| format!("other processes' peaks: {all}"))
    }

    fn comparison(&self) -> Option<String> {
        let (own, others) =
            (self.process.peak_bytes, self.ranks.len().checked_sub(1).filter(|&it| it > 0)?);
        let mean =
            sum(self.ranks.iter().map(|it| it.peak_bytes)).saturating_sub(own) / others as u64;
        let text = format!("the other ranks' peaks are {} on average", bytes(mean));
        Some(match self.excess.first().filter(|_| own as f64 > NOTABLE_RATIO * mean as f64) {
            Some(it) => format!(
                "{text}; rank {} held {} more in {}",
                self.process.rank?,
                bytes(it.bytes),
                it.site
            ),
            None => text,
        })
    }
}

impl<const IS_ON_DEVICE: bool> Heap<IS_ON_DEVICE> {
    const NAME: &str = if IS_ON_DEVICE { "GPU heap" } else { "Heap" };

    pub fn is_empty(&self) -> bool {
        self.highest.is_none()
    }

    pub fn write_peak(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let Some(highest @ Highest { process, holders, .. }) = &self.highest else { return Ok(()) };
        let (place, whose) =
            (if IS_ON_DEVICE { "on GPUs at their" } else { "at the heap's" }, highest.whose());
        let title =
            format!("Held {place} peak{whose}, {} after the start", duration(process.peak_ns));
        write_holdings(output, &title, holders, process.peak_bytes)
    }
}

impl<const IS_ON_DEVICE: bool> Analysis for Heap<IS_ON_DEVICE> {
    fn finish(&mut self, run: &Run, _: &[Totals]) {
        let heaps = run.resources.by_peak(IS_ON_DEVICE, run.peak_resident_bytes());
        let nothing = resources::Heap::default();
        let first = heaps
            .first()
            .copied()
            .or((run.resources.has_heaps && !IS_ON_DEVICE).then_some(&nothing));
        self.highest = first.map(|heap| {
            let [holders, leaks] =
                [HeapUse::Peak, HeapUse::Leaked].map(|it| holdings(run, heap, it));
            let others =
                heaps.iter().filter(|it| it.record.pid != heap.record.pid).take(MAX_OTHERS);
            let other = |it| Other {
                process: Process::of(run, it),
                holder: holdings(run, it, HeapUse::Peak).into_iter().next(),
            };
            let other_processes = others.copied().map(other).collect();
            Highest {
                process: Process::of(run, heap),
                holders,
                leaks,
                other_processes,
                ranks: Vec::new(),
                excess: Vec::new(),
            }
        });
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        let Some(mut other) = other.highest else { return };
        for it in &other.holders {
            let [bytes, blocks] = self.sums.entry(it.site.clone()).or_default();
            (*bytes, *blocks) = (bytes.saturating_add(it.bytes), blocks.saturating_add(it.blocks));
        }
        let mut ranks =
            self.highest.as_mut().map_or(Vec::new(), |it| std::mem::take(&mut it.ranks));
        ranks.push(other.process.clone());
        if let Some(own) =
            self.highest.take().filter(|it| it.process.peak_bytes >= other.process.peak_bytes)
        {
            other = own;
        }
        self.highest = Some(Highest { ranks, ..other });
    }

    fn finish_job(&mut self, _: &[u32]) {
        let Some(highest) = self.highest.as_mut().filter(|it| it.ranks.len() > 1) else { return };
        let others = highest.ranks.len() as u64 - 1;
        let beyond = |own: u64, all: u64| own.saturating_sub(all.saturating_sub(own) / others);
        highest.excess = largest(highest.holders.iter().map(|it| {
            let [bytes, blocks] = self.sums[&it.site];
            Holding {
                bytes: beyond(it.bytes, bytes),
                blocks: beyond(it.blocks, blocks),
                ..it.clone()
            }
        }));
    }

    fn profiles(&self, run: &Run) -> Vec<(u32, Table)> {
        let components =
            HeapUse::ALL.into_iter().filter(|&it| (it == HeapUse::GpuPeak) == IS_ON_DEVICE);
        components.flat_map(|it| run.resources.heap_tables(it)).collect()
    }

    fn notes(&self, run: &Run) -> Vec<String> {
        let heaps = run.resources.by_peak(IS_ON_DEVICE, run.peak_resident_bytes());
        let note = |heap: &&resources::Heap| {
            let which = if heap.record.mapped_bytes > 0 {
                "; mappings, which often are not, come last"
            } else {
                ""
            };
            format!(
                "the heap's peak is above the resident one, so not all of it was touched{which}"
            )
        };
        Vec::from_iter(heaps.first().filter(|it| it.exceeds(run.peak_resident_bytes())).map(note))
    }

    fn write_tables(&self, output: &mut Formatter<'_>, _: &Context) -> fmt::Result {
        let Some(highest) = &self.highest else { return Ok(()) };
        let (place, whose) = (if IS_ON_DEVICE { " on GPUs" } else { "" }, highest.whose());
        self.write_peak(output)?;
        let title = format!("Held{place}{whose} beyond the mean of the other ranks");
        write_holdings(output, &title, &highest.excess, highest.process.peak_bytes)?;
        let title = format!("Still held{place} at the end{whose}");
        write_holdings(output, &title, &highest.leaks, highest.process.leaked_bytes)
    }

    fn lines(&self, _: &Context) -> Vec<(&'static str, String)> {
        let Some(highest @ Highest { process, .. }) = &self.highest else { return Vec::new() };
        let mapped = match percent(process.mapped_bytes as f64, process.peak_bytes as f64) {
            ..MIN_PERCENT => String::new(),
            _ => format!(", {} of it mapped", bytes(process.mapped_bytes)),
        };
        let [peak, leaked, all] =
            [process.peak_bytes, process.leaked_bytes, process.allocated_bytes].map(bytes);
        let (whose, about) = (highest.whose(), if process.is_exact { "" } else { "about " });
        let blocks = counted(process.allocations, "block", "blocks");
        let line = format!(
            "peak of {peak}{whose}{mapped}; {leaked} at the end; {all} allocated in {about}{blocks}"
        );
        let others = highest.comparison().or(highest.next_peaks());
        [line + &process.caveat()].into_iter().chain(others).map(|it| (Self::NAME, it)).collect()
    }
}
