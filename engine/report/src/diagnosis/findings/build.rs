//! Hot code that was compiled without optimisation.

use super::evidence::{Evidence, time};
use super::finding::Finding;
use crate::diagnosis::costs::Row;

const ADVICE: &str = "Compile with -O2 or -O3, or with CMAKE_BUILD_TYPE=Release; -g can stay.";
/// Nothing in a run tells the gain, so optimised code is taken to be three times as fast.
const GAIN: f64 = 2.0 / 3.0;

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let amount =
        |row: &Row| if evidence.costs.sites[row.site].is_unoptimised { row.cost.path } else { 0.0 };
    let ns = evidence.costs.sum(amount);
    let text = format!(
        "{} of the critical path is in code without optimisation, which would take about a third with it",
        time(ns)
    );
    // One flag mends them all.
    let hottest = evidence.share_out(GAIN * ns, amount).into_iter().next()?;
    Some(Finding { seconds: GAIN * ns / 1e9, ..evidence.finding("build", &hottest, text, ADVICE) })
}
