//! Turns the counters of threads into the work of each function and loop.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rocsys_config::Settings;
use rocsys_format::recording::{Code, Procedure, Record, Stretch, ThreadWork, Work};
use rocsys_patch::{Listed, Listing, Plan};
use rocsys_sort::DynSort;
use rocsys_symbols::Image;

use super::describe::{Describer, MAX_LISTED, MIN_LISTED_SHARE};
use super::machine::machine;
use crate::instrument::Library;
use crate::output::Output;

/// Keeps a record well within the size of a chunk.
const ROWS_PER_RECORD: usize = 100_000;

/// The counts of a function's sites.
#[derive(Default)]
struct Counts {
    first_site: usize,
    /// By the id of a process and the number of its thread.
    threads: BTreeMap<(u32, u32), Vec<u64>>,
}

/// By the number of a library, and then by the index of a function.
#[derive(Default)]
pub struct WorkTally(BTreeMap<u32, (&'static Library, BTreeMap<usize, Counts>)>);

impl Counts {
    fn add_to(&self, procedure: &mut Procedure, listing: &Listing, plan: &Plan) {
        let (holders, mut sums) = (listing.holders(), BTreeMap::<_, (Work, u64)>::new());
        let site_count = self.threads.values().next().map_or(0, Vec::len);
        for (place, site) in (self.first_site..).take(site_count).enumerate() {
            let counts =
                || self.threads.iter().map(|(&who, it)| (who, it[place])).filter(|it| it.1 > 0);
            let is_block = !plan.counts_elements(site);
            let work_of = if is_block { Listed::fixed_work } else { Listed::element_work };
            for extent in plan.site_extents(site).filter(|_| counts().next().is_some()) {
                let indices = listing.within(extent.clone());
                let Some(&scope) = holders.get(indices.start) else { continue };
                let has_start = is_block && indices.contains(&listing.scopes[scope].start);
                let work: Work = listing.instructions[indices].iter().map(work_of).sum();
                for (who, count) in counts() {
                    let (sum, passes) = sums.entry((scope, who)).or_default();
                    *sum += work * count;
                    *passes += if has_start { count } else { 0 };
                }
                procedure.blocks.extend(is_block.then(|| Stretch {
                    start: extent.start.into(),
                    bytes: extent.len() as u32,
                    executions: counts().map(|it| it.1).fold(0, u64::saturating_add),
                }));
            }
        }
        for ((scope, (pid, thread)), (work, passes)) in sums {
            let work = work.to_words();
            procedure.scopes[scope].threads.push(ThreadWork { pid, thread, work, passes });
        }
    }

    /// About how much of the run it is, without decoding it.
    fn executed_bytes(&self, plan: &Plan) -> f64 {
        let bytes = |site| plan.site_extents(site).map(|it| it.len() as f64).sum::<f64>();
        let sites = self.threads.values().flat_map(|counts| (self.first_site..).zip(counts));
        let blocks = sites.filter(|&(site, &count)| count > 0 && !plan.counts_elements(site));
        blocks.map(|(site, &count)| count as f64 * bytes(site)).sum()
    }
}

impl WorkTally {
    /// `counters` are all of one thread for this library, by the indices of their sites.
    pub fn add(
        &mut self,
        library: &'static Library,
        thread: (u32, u32),
        counters: &[(usize, u64)],
    ) {
        let Some(module) = library.module() else { return };
        let all = module.binary.plan().executions(counters);
        // A function that is not wanted may share its stub with one that is.
        for executions in all.into_iter().filter(|it| module.verdicts()[it.function].is_patched()) {
            let (_, functions) = self.0.entry(library.number).or_insert((library, BTreeMap::new()));
            let counts = functions.entry(executions.function).or_default();
            counts.first_site = executions.first_site;
            let sums = counts.threads.entry(thread).or_default();
            sums.resize(executions.counts.len(), 0);
            sums.iter_mut()
                .zip(executions.counts)
                .for_each(|(sum, more)| *sum = sum.saturating_add(more));
        }
    }

    /// What a function must have run to keep its instructions.
    fn least_listed_bytes(&self) -> f64 {
        let mut all = Vec::new();
        for (module, functions) in self.0.values().filter_map(|it| Some((it.0.module()?, &it.1))) {
            all.extend(functions.values().map(|it| it.executed_bytes(module.binary.plan())));
        }
        all.dyn_sort_by(|a, b| b.total_cmp(a));
        let last = all.get(MAX_LISTED - 1).copied().unwrap_or(0.0);
        last.max(MIN_LISTED_SHARE * all.iter().sum::<f64>())
    }

    pub fn write(self, output: &Output, settings: &Settings) {
        let (least_bytes, mut procedures) = (self.least_listed_bytes(), Vec::new());
        for (library, functions) in self.0.values() {
            let Some(module) = library.module() else { continue };
            let (binary, list) = (&module.binary, module.binary.lister());
            let image = Image::with_contents(binary.shared_bytes(), &library.path).ok();
            let describer =
                Describer::new(&library.path, image.as_ref(), settings.sampling.keeps_code);
            let describe = |(&index, counts): (&usize, &Counts)| {
                let function = &binary.plan().functions()[index];
                let (listing, label) = (list(function)?, module.selector.label(binary, index));
                let is_hot = counts.executed_bytes(binary.plan()) >= least_bytes;
                let mut procedure =
                    describer.procedure(&listing, function.address.into(), label, is_hot);
                counts.add_to(&mut procedure, &listing, binary.plan());
                Some(procedure)
            };
            procedures.par_extend(functions.par_iter().filter_map(describe));
        }
        let blank = Code { is_counted: true, ..Code::default() };
        let (mut code, mut rows) = (blank.clone(), 0);
        for procedure in procedures {
            let of_scopes = procedure.scopes.iter().map(|it| 1 + it.threads.len());
            rows +=
                procedure.instructions.len() + procedure.blocks.len() + of_scopes.sum::<usize>();
            code.procedures.push(procedure);
            if rows >= ROWS_PER_RECORD {
                output.write(Record::Code(std::mem::replace(&mut code, blank.clone())));
                rows = 0;
            }
        }
        if settings.selection.counts_work {
            output.write(Record::Code(Code { machine: Some(machine()), ..code }));
        }
    }
}
