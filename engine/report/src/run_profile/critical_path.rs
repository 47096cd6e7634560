//! The critical path as a component.

use rocsys_profile::description::Unit;

use super::{Amount, Identity, Measure, RunProfile};
use crate::analysis::history::Sites;
use crate::diagnosis::Diagnosis;
use crate::error::Error;

pub const CRITICAL_PATH: &str = "critical_path";

impl RunProfile {
    pub(crate) fn of_critical_path(diagnosis: &Diagnosis) -> Result<Self, Error> {
        diagnosis.critical_path.as_ref().ok_or(Error::NoCriticalPath)?;
        let (mut run_profile, costs) = (Self::default(), &diagnosis.costs);
        let mut measure = Measure::new(Identity::named(CRITICAL_PATH), Unit::Nanoseconds, true);
        for row in costs.rows.iter().filter(|it| it.cost.path >= 1.0) {
            run_profile.add_path(
                &mut measure,
                &costs.sites,
                costs.sites[row.site].owner,
                row.cost.path.round(),
            );
        }
        run_profile.measures.push(measure);
        Ok(run_profile)
    }

    /// Adds own time to a call path of a diagnosis.
    pub(crate) fn add_path(&mut self, measure: &mut Measure, sites: &Sites, path: u32, ns: f64) {
        let mut paths = Vec::from_iter(sites.upwards(path));
        paths.extend(paths.is_empty().then_some(path));
        let mut node = measure.tree.root();
        for &path in paths.iter().rev() {
            node = measure.tree.child(node, self.labels.number(&sites.label(path).into()));
            measure.tree[node] += Amount { total: ns, ..Amount::default() };
        }
        measure.tree[node].own += ns;
    }
}
