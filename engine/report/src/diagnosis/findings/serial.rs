//! Code that runs while the workers of OpenMP idle.

use super::evidence::{Evidence, Spot, time};
use super::finding::Finding;
use crate::diagnosis::costs::Row;

const ADVICE: &str = "Run this code in a parallel region too, or take it out of the main loop.";

pub fn find(evidence: &Evidence<'_>) -> Vec<Finding> {
    let amount = |row: &Row| if row.activity.is_work() { row.cost.serial } else { 0.0 };
    let finding = |spot: &Spot<'_>| {
        let text = format!(
            "one thread ran it outside parallel regions, while the workers idled for {} together",
            time(spot.sum(|it| it.cost.idled))
        );
        evidence.finding("serial", spot, text, ADVICE)
    };
    evidence.share_out(evidence.costs.sum(amount), amount).iter().map(finding).collect()
}
