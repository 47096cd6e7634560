//! Who held the heap at its peak and at its end, in the process whose peak was the highest.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use rocsys_hw::components::HeapUse;
use rocsys_profile::table::Table;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::analysis::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::resources::{self, CallSite, Resources, sum};
use crate::run::Run;
use crate::shares::percent;
use crate::units::{ROWS, bytes, counted, duration, grouped};

const MAX_HOLDINGS: usize = 100;
/// A table ends with the last row that has this percentage.
const MIN_PERCENT: f64 = 0.5;
/// A peak stands out if it is this much above another.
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

/// The largest first.
pub fn holdings(resources: &Resources, heap: &resources::Heap, component: HeapUse) -> Vec<Holding> {
    let mut sums = FxHashMap::<_, [u64; 2]>::default();
    for (call_path, blocks) in heap.blocks(component) {
        let [bytes, count] =
            sums.entry((resources.site(call_path), heap.is_mapped(call_path))).or_default();
        (*bytes, *count) = (bytes.saturating_add(blocks.bytes), count.saturating_add(blocks.count));
    }
    largest(sums.into_iter().map(|((site, is_mapped), [bytes, blocks])| Holding {
        site,
        bytes,
        blocks,
        is_mapped,
    }))
}

fn largest(all: impl Iterator<Item = Holding>) -> Vec<Holding> {
    let mut all = Vec::from_iter(all.filter(|it| it.bytes > 0));
    all.sort_by(|a, b| (Reverse(a.bytes), &a.site).cmp(&(Reverse(b.bytes), &b.site)));
    all.truncate(MAX_HOLDINGS);
    all
}

#[derive(Clone, Serialize, Deserialize)]
struct Process {
    rank: Option<u32>,
    pid: u32,
    is_exact: bool,
    peak_bytes: u64,
    /// After the start.
    peak_ns: u64,
    mapped_bytes: u64,
    leaked_bytes: u64,
    allocated_bytes: u64,
    allocations: u64,
}

#[derive(Serialize, Deserialize)]
struct Highest {
    #[serde(flatten)]
    process: Process,
    holders: Vec<Holding>,
    leaks: Vec<Holding>,
    /// Whether its run has other processes with a heap.
    #[serde(skip)]
    has_others: bool,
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
    if all.first().is_some_and(|it| share(it) >= MIN_PERCENT) {
        writeln!(output, "\n{:>6} {:>10} {:>10}  {title}", "%", "Bytes", "Blocks")?;
    }
    all.iter().take(ROWS).take_while(|it| share(it) >= MIN_PERCENT).try_for_each(|it| {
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
            None if self.has_others => format!(" in pid {}", self.process.pid),
            None => String::new(),
        }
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
    fn finish(&mut self, Run { resources, process: main, .. }: &Run, _: &[Totals]) {
        self.highest = resources.highest(IS_ON_DEVICE).map(|heap| {
            let record = &heap.record;
            let process = Process {
                rank: main.job.as_ref().map(|_| main.rank),
                pid: record.pid,
                is_exact: !record.is_sampled,
                peak_bytes: heap.bytes(HeapUse::Peak),
                peak_ns: record.peak_ns.saturating_sub(main.start_ns),
                mapped_bytes: record.mapped_bytes,
                leaked_bytes: heap.bytes(HeapUse::Leaked),
                allocated_bytes: heap.bytes(HeapUse::Allocated),
                allocations: sum(heap.blocks(HeapUse::Allocated).map(|it| it.1.count)),
            };
            let [holders, leaks] =
                [HeapUse::Peak, HeapUse::Leaked].map(|it| holdings(resources, heap, it));
            let has_others = resources.heaps.values().any(|it| it.record.pid != record.pid);
            Highest { process, holders, leaks, has_others, ranks: Vec::new(), excess: Vec::new() }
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
        let resident = run.end.as_ref().map_or(0, |end| end.peak_resident_bytes) as f64;
        let is_untouched = |it: &&Highest| {
            !IS_ON_DEVICE
                && resident > 0.0
                && it.process.peak_bytes as f64 > NOTABLE_RATIO * resident
        };
        let note = "the heap's peak is above the resident one, so some of its blocks were never touched and took no memory";
        Vec::from_iter(self.highest.iter().filter(is_untouched).map(|_| note.into()))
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
        [line].into_iter().chain(highest.comparison()).map(|it| (Self::NAME, it)).collect()
    }
}
