//! What a share is a share of. Every output takes that from here.
//!
//! The whole is the time of the threads that the run depends on: their elapsed time for calls, and
//! their CPU time for samples. It leaves out the time in which a thread idles while others work, and
//! the cost of rocsys itself. What is left out keeps its rows and amounts, but has no share.

mod idle;
mod sampled;
mod traced;

use std::collections::BTreeMap;

use rocsys_sort::DynSort;
use rocsys_text::printable;
use serde::{Deserialize, Serialize};

pub use self::sampled::SampleShares;
pub use self::traced::CallShares;
use crate::units::{counted, grouped};

/// The programs whose idle threads are named.
const MAX_PROGRAMS: usize = 4;

pub fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}

/// The whole, and what is not in it. The amounts are nanoseconds, or sampled events.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Basis {
    #[serde(rename = "of")]
    pub whole: u64,
    /// Those that have a part in the whole.
    pub threads: u64,
    pub idle: u64,
    /// How many threads of each program that comes from.
    pub idle_threads: BTreeMap<String, u64>,
    /// The time of OpenMP's workers outside parallel regions.
    pub between_regions: u64,
    /// What rocsys itself took in the threads.
    pub overhead: u64,
}

impl Basis {
    pub fn add(&mut self, other: Self) {
        self.whole = self.whole.saturating_add(other.whole);
        self.threads = self.threads.saturating_add(other.threads);
        self.idle = self.idle.saturating_add(other.idle);
        self.between_regions = self.between_regions.saturating_add(other.between_regions);
        self.overhead = self.overhead.saturating_add(other.overhead);
        for (program, threads) in other.idle_threads {
            *self.idle_threads.entry(program).or_default() += threads;
        }
    }

    /// The definition that stands above a table. `measure` is what the amounts are.
    pub fn statement(&self, measure: &str, amount: impl Fn(u64) -> String) -> String {
        let together = if self.threads > 1 { " together" } else { "" };
        let threads = counted(self.threads, "thread", "threads");
        format!("Shares are of {}, the {measure} of {threads}{together}", amount(self.whole))
    }

    /// What is left out, if that is worth a line.
    pub fn left_out(&self, amount: impl Fn(u64) -> String) -> Option<String> {
        self.left_out_with((self.idle > 0).then(|| amount(self.idle)), amount)
    }

    /// Like [`Basis::left_out`], with other words for the amount of the idle threads.
    pub fn left_out_with(
        &self,
        idle: Option<String>,
        amount: impl Fn(u64) -> String,
    ) -> Option<String> {
        let mut programs = Vec::from_iter(&self.idle_threads);
        programs.dyn_sort_by_key(|(_, threads)| std::cmp::Reverse(**threads));
        let more = (programs.len() > MAX_PROGRAMS).then(|| "...".into());
        let named = programs
            .iter()
            .take(MAX_PROGRAMS)
            .map(|(program, threads)| format!("{} of {}", grouped(**threads), printable(program)));
        let named = Vec::from_iter(named.chain(more)).join(", ");
        let parts = [
            idle.map(|idle| format!("{idle} on threads that idled while others worked ({named})")),
            (self.between_regions > 0).then(|| {
                format!("{} on OpenMP's workers between regions", amount(self.between_regions))
            }),
            (self.overhead > self.whole / 100)
                .then(|| format!("{} in rocsys", amount(self.overhead))),
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

fn is_zero(amount: &u64) -> bool {
    *amount == 0
}

/// The shares of one row of the summary, and the parts of its amounts that have none.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Share {
    pub self_percent: f64,
    pub total_percent: f64,
    #[serde(skip_serializing_if = "is_zero")]
    pub left_out_self: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub left_out_total: u64,
}

impl Share {
    pub fn leave_out(&mut self, [own, total]: [u64; 2]) {
        self.left_out_self = self.left_out_self.saturating_add(own);
        self.left_out_total = self.left_out_total.saturating_add(total);
    }

    pub fn left_out(&self) -> [u64; 2] {
        [self.left_out_self, self.left_out_total]
    }

    /// The parts of the row's own and total amount that are in the whole.
    pub fn kept(&self, [own, total]: [u64; 2]) -> [u64; 2] {
        [own.saturating_sub(self.left_out_self), total.saturating_sub(self.left_out_total)]
    }

    /// Sets the percentages, once the row's amounts and the basis are complete.
    pub fn settle(&mut self, amounts: [u64; 2], basis: &Basis) {
        [self.self_percent, self.total_percent] =
            self.kept(amounts).map(|amount| percent(amount as f64, basis.whole as f64));
    }

    /// Whether a table needs a column that explains why this row's share is small for its amounts.
    pub fn needs_explaining(&self, total: u64) -> bool {
        self.left_out_total > total / 100
    }
}

/// The part of each row's total that has no share, if a table needs that column.
pub struct LeftOutColumn(pub bool);

impl LeftOutColumn {
    fn padded(&self, text: &str) -> String {
        if self.0 { format!(" {text:>10}") } else { String::new() }
    }

    pub fn heading(&self) -> String {
        self.padded("Left out")
    }

    pub fn cell(&self, share: &Share, amount: impl Fn(u64) -> String) -> String {
        self.padded(&if share.left_out_total > 0 {
            amount(share.left_out_total)
        } else {
            "-".into()
        })
    }
}
