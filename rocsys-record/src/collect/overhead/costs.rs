//! What recording adds to a call of each category.

use std::sync::Mutex;

use rocsys_core::recorder::Category;
use rocsys_format::recording::CallCost;

use crate::lock;

/// The cost of a call in percent of that of a function, whose two probes are measured. A region
/// takes calls into the guest, and a wrapper passes on arguments and records facts as well.
fn relative_cost(category: Category) -> u64 {
    match category {
        Category::HOST | Category::PYTHON => 100,
        Category::USER | Category::KOKKOS | Category::ROCTX | Category::NVTX => 130,
        _ => 200,
    }
}

pub struct Costs {
    probes_ps: u64,
    /// What the readings of the components add.
    readings_ps: u64,
    /// Those to which a front-end has added a cost of its own.
    revised: Mutex<Vec<CallCost>>,
}

impl Costs {
    pub fn new(probes_ps: u64, readings_ps: u64) -> Self {
        Self { probes_ps, readings_ps, revised: Mutex::default() }
    }

    /// The cost of a timed call of a function.
    pub fn call_ps(&self) -> u64 {
        self.probes_ps + self.readings_ps
    }

    /// `added` are a front-end's parts, inside the call and around it.
    fn record(&self, category: &str, percent: u64, added: [u32; 2]) -> CallCost {
        let half_ps = (self.probes_ps * percent / 100 + self.readings_ps) / 2;
        let [inside_ps, outside_ps] =
            added.map(|ps| u32::try_from(half_ps + u64::from(ps)).unwrap_or(u32::MAX));
        CallCost { category: category.into(), inside_ps, outside_ps }
    }

    /// Those of functions, and of every category of regions.
    pub fn initial(&self) -> Vec<CallCost> {
        let regions = Category::all().map(|it| self.record(it.name(), relative_cost(it), [0; 2]));
        [self.record("", 100, [0; 2])].into_iter().chain(regions).collect()
    }

    /// `added` are a front-end's parts, inside the call and around it.
    pub fn revise(&self, category: Category, added: [u32; 2]) {
        let mut revised = lock(&self.revised);
        revised.retain(|it| it.category != category.name());
        revised.push(self.record(category.name(), relative_cost(category), added));
    }

    /// The costs that are no longer the initial ones.
    pub fn revised(&self) -> Vec<CallCost> {
        lock(&self.revised).clone()
    }
}
