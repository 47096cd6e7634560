//! Why a run took as long as it did.
//!
//! ```text
//! history ──▶ critical_path ──▶ assessment ──▶ costs ──▶ findings
//! ```
//!
//! In a job, each member's history is assessed apart, and only the search for the path is done by one process.

mod assessment;
pub mod chart;
mod costs;
pub mod critical_path;
mod findings;
mod moments;
mod place;
mod text;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;

use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;
use serde::Serialize;
use tempfile::SpooledTempFile;

pub use self::assessment::assess;
pub use self::costs::Costs;
use self::critical_path::Search;
use self::findings::Evidence;
pub use self::findings::Finding;
pub use self::place::Place;
use crate::analysis::Analyses;
use crate::analysis::history::waits::{self, WaitTable};
use crate::analysis::history::{Activity, Group, Observed};
use crate::analysis::totals::Totals;
use crate::external::{Table, TableWriter};

/// A table of up to so many bytes needs no file.
const MAX_SPOOLED_BYTES: usize = 1 << 20;

#[derive(Clone, Serialize)]
pub struct Charge {
    pub name: String,
    pub ns: u64,
}

/// The costs of a whole run or job.
pub struct Assessed {
    pub costs: Costs,
    pub times_ns: Range<u64>,
    pub members: usize,
    /// Whether nothing has left a part of the time out.
    pub is_whole: bool,
    /// The mean wait of ranks, as far as their times in MPI alone tell it.
    pub least_wait_ns: u64,
}

#[derive(Default, Serialize)]
pub struct Diagnosis {
    /// The elapsed time by what the working threads did in it.
    pub activities: BTreeMap<Group, u64>,
    pub findings: Vec<Finding>,
    /// These two are `None` unless the recording is whole. The largest come first.
    pub critical_path: Option<Vec<Charge>>,
    pub delay_costs: Option<Vec<Charge>>,
    #[serde(skip)]
    pub costs: Costs,
}

fn in_order(amounts: FxHashMap<&str, f64>) -> Vec<Charge> {
    let mut rows = Vec::from_iter(
        amounts.into_iter().map(|(name, ns)| Charge { name: name.into(), ns: ns as u64 }),
    );
    rows.retain(|it| it.ns > 0);
    rows.dyn_sort_by(|a, b| b.ns.cmp(&a.ns).then_with(|| a.name.cmp(&b.name)));
    rows
}

fn spooled(
    directory: &Path,
    fill: impl FnOnce(&mut TableWriter<SpooledTempFile>) -> io::Result<()>,
) -> io::Result<Table> {
    let mut table = TableWriter::new(tempfile::spooled_tempfile_in(MAX_SPOOLED_BYTES, directory));
    fill(&mut table)?;
    Table::of_spooled(table.finish()?)
}

impl Assessed {
    /// For a run that is no job.
    pub fn alone(
        Observed { history, waits, directory }: Observed,
        has_chart: bool,
    ) -> io::Result<Self> {
        let (waits, outline) =
            (spooled(&directory, |table| waits::write(waits?, table))?, history.outline.clone());
        let open = |_| Ok(WaitTable::new(waits.clone()));
        let search =
            Search { members: std::slice::from_ref(&outline), only_member: None, open: &open };
        let path = spooled(&directory, |table| search.write(directory.clone(), table))?;
        let place = Place { member: 0, ranks: &[], times_ns: outline.times_ns.clone(), has_chart };
        let costs = assess(history, &open(0)?, &path, &place)?;
        Ok(Self {
            costs,
            times_ns: outline.times_ns,
            members: 1,
            is_whole: outline.is_whole,
            least_wait_ns: 0,
        })
    }
}

impl Diagnosis {
    pub fn of(assessed: Assessed, functions: &[Totals], analyses: &Analyses) -> Self {
        let Assessed { mut costs, times_ns, members, is_whole, least_wait_ns } = assessed;
        let (elapsed_ns, members) =
            (times_ns.end.saturating_sub(times_ns.start) as f64, members as f64);
        costs.chart.thin(1);
        costs.track.retain(|_| is_whole);
        costs.track.sort_unstable();
        let scale =
            if is_whole { elapsed_ns / costs.elapsed.values().sum::<f64>() } else { 1.0 / members };
        let activities =
            costs.elapsed.iter().map(|(&group, ns)| (group, (ns * scale) as u64)).collect();
        if !is_whole {
            return Self { activities, costs, ..Self::default() };
        }
        let evidence = Evidence {
            costs: &costs,
            functions,
            code: &analyses.code,
            files: &analyses.files,
            elapsed_ns,
            members,
            least_wait_ns: least_wait_ns as f64,
        };
        let mut on_path = FxHashMap::<_, f64>::default();
        for row in &costs.rows {
            *on_path.entry(costs.sites.label(costs.sites[row.site].owner)).or_default() +=
                row.cost.path;
        }
        let (findings, delay_costs) =
            (findings::of(&evidence), in_order(findings::delay_costs(&evidence)));
        Self {
            activities,
            findings,
            critical_path: Some(in_order(on_path)),
            delay_costs: Some(delay_costs),
            costs,
        }
    }

    /// The part of the critical path in which its thread was blocked, and not known to wait for another.
    pub fn blocked_share(&self) -> f64 {
        let is_blocked = |it: Activity| it.group() == Group::Waiting;
        self.costs.sum(|it| if is_blocked(it.activity) { it.cost.path } else { 0.0 })
            / self.costs.sum(|it| it.cost.path)
    }

    /// The time that the critical path spends in MPI without waiting for another rank.
    pub fn transfer_ns(&self) -> Option<u64> {
        self.critical_path.as_ref()?;
        Some(self.costs.of(Activity::Mpi).path as u64)
    }
}
