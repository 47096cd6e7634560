//! What recording adds to a call of each category. The readings of components are timed one by one instead.

use std::sync::Mutex;

use rocsys_abi::Category;
use rocsys_format::recording::CallCost;

use crate::lock;

/// The cost of a call in percent of that of a function, whose two probes are measured. A region
/// takes calls into the guest, and a wrapper passes on arguments and records facts as well. The
/// ratios are those of `scripts/bench`.
fn relative_cost(category: Category) -> u64 {
    match category {
        Category::HOST | Category::PYTHON => 100,
        Category::USER => 150,
        _ => category.runtime().map_or(250, |runtime| runtime.relative_cost),
    }
}

pub struct Costs {
    pub probes_ps: u64,
    /// Those that a front-end has measured.
    revised: Mutex<Vec<CallCost>>,
}

impl Costs {
    pub fn new(probes_ps: u64) -> Self {
        Self { probes_ps, revised: Mutex::default() }
    }

    fn record(&self, category: &str, percent: u64) -> CallCost {
        let half_ps = self.probes_ps * percent / 100 / 2;
        let half_ps = u32::try_from(half_ps).unwrap_or(u32::MAX);
        CallCost { category: category.into(), inside_ps: half_ps, outside_ps: half_ps }
    }

    /// Those of functions, and of every category of regions.
    pub fn initial(&self) -> Vec<CallCost> {
        let regions = Category::all().map(|it| self.record(it.name(), relative_cost(it)));
        [self.record("", 100)].into_iter().chain(regions).collect()
    }

    /// For the whole cost that a front-end has measured, inside the call and around it. The second
    /// includes two readings, which took so long each.
    pub fn revise(&self, category: Category, [inside_ps, outside_ps]: [u32; 2], reading_ns: u64) {
        let outside_ps =
            u64::from(outside_ps).saturating_sub(reading_ns.saturating_mul(2000)) as u32;
        let mut revised = lock(&self.revised);
        revised.retain(|it| it.category != category.name());
        revised.push(CallCost { category: category.name().into(), inside_ps, outside_ps });
    }

    /// The costs that are no longer the initial ones.
    pub fn revised(&self) -> Vec<CallCost> {
        lock(&self.revised).clone()
    }
}
