//! Time in page faults and in the allocator, at the code that causes it.

use super::evidence::{Evidence, Spot};
use super::finding::Finding;
use crate::analysis::history::Activity;

/// Each has its kind, its activity, the words for that, and its advice.
const RULES: [(&str, Activity, &str, &str); 2] = [
    (
        "page-faults",
        Activity::PageFaults,
        "in page faults and in mapping memory",
        "Reuse this memory instead of freeing it and touching new, or use huge pages.",
    ),
    (
        "allocator",
        Activity::Allocator,
        "in the allocator",
        "Allocate outside the loop and reuse the blocks, or take them from a pool.",
    ),
];

pub fn find(evidence: &Evidence<'_>) -> Vec<Finding> {
    let of_rule = |(kind, activity, words, advice)| {
        let finding = move |spot: Spot<'_>| {
            evidence.finding(kind, &spot, evidence.on_path(&spot, words), advice)
        };
        evidence.spots_in(activity).into_iter().map(finding)
    };
    RULES.into_iter().flat_map(of_rule).collect()
}
