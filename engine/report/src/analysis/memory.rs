//! The memory that Kokkos had in each of its spaces.

use std::collections::BTreeMap;

use rocsys_abi::fact::FactKind;
use rocsys_profile::description::Unit;
use rocsys_text::printable;
use serde::{Deserialize, Serialize};

use crate::analysis::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::facts::IN_USE;
use crate::run::Run;
use crate::units::{amount, counted};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Space {
    allocations: u64,
    allocated_bytes: u64,
    freed_bytes: u64,
    /// The most that one process had at once.
    peak_bytes: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spaces(BTreeMap<String, Space>);

impl Spaces {
    fn add(&mut self, name: String, other: Space) {
        let space = self.0.entry(name).or_default();
        space.allocations = space.allocations.saturating_add(other.allocations);
        space.allocated_bytes = space.allocated_bytes.saturating_add(other.allocated_bytes);
        space.freed_bytes = space.freed_bytes.saturating_add(other.freed_bytes);
        space.peak_bytes = space.peak_bytes.max(other.peak_bytes);
    }
}

impl Analysis for Spaces {
    fn finish(&mut self, run: &Run, _: &[Totals]) {
        let profile = run.profile();
        for (key, bytes) in profile.facts.sums() {
            let (sum, none) = (bytes.sum() as u64, Space::default());
            let space = match key.kind {
                FactKind::Allocate if key.peer == IN_USE => {
                    Space { peak_bytes: bytes.max() as u64, ..none }
                }
                FactKind::Allocate => {
                    Space { allocations: bytes.count(), allocated_bytes: sum, ..none }
                }
                FactKind::Deallocate if key.peer != IN_USE => Space { freed_bytes: sum, ..none },
                _ => continue,
            };
            profile
                .names
                .get(key.tag as usize)
                .inspect(|name| self.add(name.text.to_string(), space));
        }
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        other.0.into_iter().for_each(|(name, space)| self.add(name, space));
    }

    fn lines(&self, _: &Context) -> Vec<(&'static str, String)> {
        self.0
            .iter()
            .map(|(name, space)| {
                let [peak, all] = [space.peak_bytes, space.allocated_bytes]
                    .map(|it| amount(it as f64, Unit::Bytes));
                let allocations = counted(space.allocations, "allocation", "allocations");
                (
                    "Memory",
                    format!(
                        "{}: at most {peak} at once, and {all} in {allocations}",
                        printable(name)
                    ),
                )
            })
            .collect()
    }
}
