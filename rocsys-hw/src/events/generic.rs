//! The events that perf has on every processor, by the names of libpfm and of the perf tool.

use crate::perf::{CACHE, HARDWARE, PerfEvent, RAW, SOFTWARE};

/// An event, with the names that may follow `perf::`.
pub struct Generic {
    pub names: Vec<String>,
    pub summary: String,
    pub event: PerfEvent,
}

/// In the order of their numbers: the end of the kernel's name, other names, and what it counts.
type Row = (&'static str, &'static [&'static str], &'static str);

const HARDWARE_EVENTS: [Row; 10] = [
    ("CPU_CYCLES", &["CYCLES"], "Processor cycles"),
    ("INSTRUCTIONS", &[], "Instructions that completed"),
    ("CACHE_REFERENCES", &[], "Accesses of the last-level cache, or of level 2 on AMD"),
    ("CACHE_MISSES", &[], "Misses among those accesses"),
    ("BRANCH_INSTRUCTIONS", &["BRANCHES"], "Branches that completed"),
    ("BRANCH_MISSES", &[], "Branches that were mispredicted"),
    ("BUS_CYCLES", &[], "Cycles of the bus"),
    ("STALLED_CYCLES_FRONTEND", &["IDLE-CYCLES-FRONTEND"], "Cycles in which nothing was issued"),
    ("STALLED_CYCLES_BACKEND", &["IDLE-CYCLES-BACKEND"], "Cycles in which nothing completed"),
    ("REF_CPU_CYCLES", &["REF-CYCLES"], "Cycles at the processor's nominal rate"),
];
const SOFTWARE_EVENTS: [Row; 7] = [
    ("CPU_CLOCK", &[], "Nanoseconds of the thread, by the processor's timer"),
    ("TASK_CLOCK", &[], "Nanoseconds for which the thread ran"),
    ("PAGE_FAULTS", &["FAULTS"], "Page faults in user mode"),
    ("CONTEXT_SWITCHES", &["CS"], "Context switches"),
    ("CPU_MIGRATIONS", &["MIGRATIONS"], "Moves to another processor"),
    ("PAGE_FAULTS_MIN", &["MINOR-FAULTS"], "Page faults in user mode that needed no I/O"),
    ("PAGE_FAULTS_MAJ", &["MAJOR-FAULTS"], "Page faults in user mode that needed I/O"),
];
/// The kernel's name, the perf tool's, and words.
const CACHES: [[&str; 3]; 7] = [
    ["L1D", "L1-DCACHE", "level 1 data cache"],
    ["L1I", "L1-ICACHE", "level 1 instruction cache"],
    ["LL", "LLC", "last-level cache"],
    ["DTLB", "DTLB", "data TLB"],
    ["ITLB", "ITLB", "instruction TLB"],
    ["BPU", "BRANCH", "branch predictor"],
    ["NODE", "NODE", "local memory"],
];
const OPERATIONS: [[&str; 3]; 3] = [
    ["READ", "LOAD", "LOADS"],
    ["WRITE", "STORE", "STORES"],
    ["PREFETCH", "PREFETCH", "PREFETCHES"],
];

fn listed(kind: u32, prefix: &'static str, rows: &'static [Row]) -> impl Iterator<Item = Generic> {
    (0..).zip(rows).map(move |(config, (name, others, summary))| {
        let own = [name.replace('_', "-"), format!("{prefix}{name}")];
        let names = own.into_iter().chain(others.iter().map(|&other| other.into())).collect();
        Generic { names, summary: (*summary).into(), event: PerfEvent::new(kind, config) }
    })
}

fn of_caches() -> impl Iterator<Item = Generic> {
    (0..).zip(CACHES).flat_map(|(cache, [kernels, tools, words])| {
        (0..).zip(OPERATIONS).flat_map(move |(operation, [access, one, many])| {
            let results = [
                ("ACCESS", many.to_owned(), "of"),
                ("MISS", format!("{one}-MISSES"), "that missed"),
            ];
            (0..).zip(results).map(move |(result, (outcome, ending, link))| Generic {
                names: vec![
                    format!("{tools}-{ending}"),
                    format!("PERF_COUNT_HW_CACHE_{kernels}:{access}:{outcome}"),
                ],
                summary: format!("{}{} {link} the {words}", &many[..1], many[1..].to_lowercase()),
                event: PerfEvent::new(CACHE, cache | operation << 8 | result << 16),
            })
        })
    })
}

pub fn all() -> impl Iterator<Item = Generic> {
    listed(SOFTWARE, "PERF_COUNT_SW_", &SOFTWARE_EVENTS)
        .chain(listed(HARDWARE, "PERF_COUNT_HW_", &HARDWARE_EVENTS))
        .chain(of_caches())
}

/// `perf::` may be left out, and neither the letter case nor dashes for underscores matter.
/// `r` and a hexadecimal number is the processor's own code for an event.
pub fn find(name: &str) -> Option<Generic> {
    let plain = |name: &str| name.to_ascii_uppercase().replace('_', "-");
    let wanted = plain(name);
    let wanted = wanted.strip_prefix("PERF::").unwrap_or(&wanted);
    all().find(|generic| generic.names.iter().any(|name| plain(name) == wanted)).or_else(|| {
        let digits = wanted
            .strip_prefix('R')
            .filter(|digits| digits.contains(|digit: char| digit.is_ascii_digit()))?;
        let event = PerfEvent::new(RAW, u64::from_str_radix(digits, 16).ok()?);
        Some(Generic { names: vec![wanted.into()], summary: String::new(), event })
    })
}
