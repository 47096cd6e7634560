//! Code that makes other ranks or threads wait.

use super::evidence::{Evidence, Spot, time};
use super::finding::Finding;
use super::waiting::Waiting;

/// Whoever runs the code for this part of its time on the path is the one that has too much of it.
const MIN_PART_OF_ONE: f64 = 0.7;

pub fn find(evidence: &Evidence<'_>, waiting: &Waiting) -> Vec<Finding> {
    let finding = |spot: &Spot<'_>| {
        let [path, mean] = [spot.sum(|it| it.cost.path), spot.sum(|it| it.cost.mean)].map(time);
        let (who, advice) = match spot.owners().first().filter(|it| it.1 >= MIN_PART_OF_ONE) {
            Some((who, _)) => (
                format!("{who} is late"),
                "Divide the work of this code evenly, by a better partition or a dynamic schedule.",
            ),
            None => (
                "who is late changes".into(),
                "Balance this code within each step, or let steps overlap, since the totals of ranks or threads hide it.",
            ),
        };
        evidence.finding(
            "imbalance",
            spot,
            format!("it takes {path} on the critical path and {mean} in the mean; {who}"),
            advice,
        )
    };
    waiting.imbalanced(evidence).iter().map(finding).collect()
}
