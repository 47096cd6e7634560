//! What the rules have to go by, and how they find the code that holds a cost.

use std::collections::BTreeMap;

use itertools::Itertools;
use rocsys_sort::DynSort;
use rocsys_text::shortened;

use super::finding::{Finding, Where};
use crate::analysis::files::Files;
use crate::analysis::history::{Activity, Group, ROOT};
use crate::analysis::loops::Loops;
use crate::analysis::spread::RankOrThread;
use crate::analysis::totals::Totals;
use crate::diagnosis::costs::{Costs, Row, add_owner};
use crate::units::{NAME_WIDTH, duration};

/// A finding saves at least this part of the time after the start-up, and this much.
const MIN_SHARE: f64 = 0.1;
const MIN_NS: f64 = 50e6;
/// A call path is named if it has this part of its rule's cost.
pub const MIN_PART: f64 = 1.0 / 3.0;
/// An amount counts if it is so many standard errors of sampling.
const MIN_ERRORS: f64 = 2.0;

pub struct Evidence<'a> {
    pub costs: &'a Costs,
    pub functions: &'a [Totals],
    pub code: &'a Loops,
    pub files: &'a Files,
    pub elapsed_ns: f64,
    pub members: f64,
    /// The mean wait of ranks, as far as their times in MPI alone tell it.
    pub least_wait_ns: f64,
}

/// A call path with much of some cost, in itself and in those of its callees that are no such paths.
pub struct Spot<'a> {
    pub path: u32,
    pub ns: f64,
    /// The part of that which is the same cost in lesser call paths.
    pub elsewhere_ns: f64,
    /// Those that have a part in it, the one with the largest first.
    pub rows: Vec<&'a Row>,
}

/// Gives spots their parts of what removing a cost of `whole_ns` would save.
pub fn divide(saved_ns: f64, whole_ns: f64, spots: &mut [Spot<'_>]) {
    let named_ns: f64 = spots.iter().map(|it| it.ns).sum();
    for spot in spots {
        spot.ns *= saved_ns / named_ns;
        spot.elsewhere_ns = spot.ns * (1.0 - named_ns / whole_ns);
    }
}

pub fn time(ns: f64) -> String {
    duration(ns as u64)
}

impl Spot<'_> {
    pub fn sum(&self, amount: impl Fn(&Row) -> f64) -> f64 {
        self.rows.iter().map(|it| amount(it)).sum()
    }

    /// Who has run it on the critical path, each with the part that is its own.
    pub fn owners(&self) -> Vec<(RankOrThread, f64)> {
        let (mut owners, all_ns) = (Vec::new(), self.sum(|it| it.cost.path));
        self.rows
            .iter()
            .flat_map(|it| &it.owners)
            .for_each(|&(who, ns)| add_owner(&mut owners, who, ns / all_ns));
        owners
    }
}

impl<'a> Evidence<'a> {
    /// What a finding must save.
    pub fn least_ns(&self) -> f64 {
        let start_up_ns =
            self.costs.elapsed.get(&Group::StartUp).map_or(0.0, |ns| ns / self.members);
        (MIN_SHARE * (self.elapsed_ns - start_up_ns)).max(MIN_NS)
    }

    /// The most that the run can gain by losing an activity, since some thread needs the rest.
    pub fn most_gain_ns(&self, activity: Activity) -> f64 {
        (self.elapsed_ns - self.costs.floors_ns[activity as usize]).max(0.0)
    }

    /// The deepest call paths that hold at least `least_ns`, the largest first. `amount` gives a row's
    /// part, which may be negative, and its variance.
    pub fn spots(&self, least_ns: f64, amount: impl Fn(&Row) -> [f64; 2]) -> Vec<Spot<'a>> {
        let sites = &self.costs.sites;
        let (mut held, mut spots) =
            (vec![([0.0; 2], Vec::new()); sites.path_count()], Vec::<Spot<'_>>::new());
        for row in self.costs.rows.iter().filter(|it| amount(it)[0] != 0.0) {
            let (sums, rows) = &mut held[sites[row.site].code as usize];
            *sums = [0, 1].map(|it| sums[it] + amount(row)[it]);
            rows.push(row);
        }
        // Callees come after their callers.
        while let Some(([ns, variance], mut rows)) = held.pop() {
            let path = held.len() as u32;
            if ns > 0.0 && ns >= least_ns && ns > MIN_ERRORS * f64::sqrt(variance) {
                // A reader could not tell two findings in one function apart.
                match spots.iter_mut().find(|it| sites.label(it.path) == sites.label(path)) {
                    Some(namesake) => {
                        namesake.ns += ns;
                        namesake.rows.append(&mut rows);
                    }
                    None => spots.push(Spot { path, ns, elsewhere_ns: 0.0, rows }),
                }
            } else if path != ROOT {
                let (sums, above) = &mut held[sites.caller(path) as usize];
                *sums = [sums[0] + ns, sums[1] + variance];
                if above.len() < rows.len() {
                    std::mem::swap(above, &mut rows);
                }
                above.append(&mut rows);
            }
        }
        for spot in &mut spots {
            spot.rows.dyn_sort_by(|a, b| amount(b)[0].total_cmp(&amount(a)[0]));
        }
        spots.dyn_sort_by(|a, b| b.ns.total_cmp(&a.ns));
        spots
    }

    /// Divides `saved_ns` among the call paths that hold much of an amount.
    pub fn share_out(&self, saved_ns: f64, amount: impl Fn(&Row) -> f64) -> Vec<Spot<'a>> {
        let whole_ns = self.costs.sum(&amount);
        // A part too small for a finding of its own goes with the others.
        let least_ns = whole_ns * (self.least_ns() / saved_ns).clamp(MIN_PART, 0.6);
        let mut spots = if saved_ns >= self.least_ns() {
            self.spots(least_ns, |row| [amount(row), 0.0])
        } else {
            Vec::new()
        };
        divide(saved_ns, whole_ns, &mut spots);
        spots
    }

    /// For the time that the critical path spends in an activity.
    pub fn spots_in(&self, activity: Activity) -> Vec<Spot<'a>> {
        let amount = |row: &Row| if row.activity == activity { row.cost.path } else { 0.0 };
        self.share_out(self.costs.sum(amount).min(self.most_gain_ns(activity)), amount)
    }

    /// The library's function that a spot's largest row has called.
    pub fn call(&self, spot: &Spot<'_>) -> Option<&'a str> {
        let site = self.costs.sites[spot.rows.first()?.site];
        (site.path != site.code).then(|| self.costs.sites.label(site.path))
    }

    /// As in `1.2 s of the critical path is in the allocator: 0.7 s in malloc`.
    pub fn on_path(&self, spot: &Spot<'_>, what: &str) -> String {
        let (sites, all_ns) = (&self.costs.sites, spot.sum(|it| it.cost.path));
        let mut parts = BTreeMap::<_, f64>::new();
        for row in &spot.rows {
            // The spot's own function is named already, so what it has called says more.
            let site = sites[row.site];
            let path = if sites.label(site.code) == sites.label(spot.path) {
                site.path
            } else {
                site.code
            };
            if sites.label(path) != sites.label(spot.path) && !sites.label(path).starts_with('[') {
                *parts.entry(sites.label(path)).or_default() += row.cost.path;
            }
        }
        let largest = parts
            .into_iter()
            .filter(|it| it.1 >= all_ns / 10.0)
            .sorted_by(|a, b| b.1.total_cmp(&a.1));
        let largest = largest
            .take(2)
            .map(|(name, ns)| format!("{} in {}", time(ns), shortened(name, NAME_WIDTH / 2)))
            .join(", ");
        format!(
            "{} of the critical path is {what}{}{largest}",
            time(all_ns),
            if largest.is_empty() { "" } else { ": " }
        )
    }

    pub fn place(&self, spot: &Spot<'_>) -> Where {
        let sites = &self.costs.sites;
        let mut labels = sites.upwards(spot.path).map(|it| sites.label(it).to_owned());
        let own = spot.rows.iter().find(|it| sites[it.site].code == spot.path);
        let line = own.and_then(|it| sites.line(it.site));
        let threads = Vec::from_iter(
            spot.owners().into_iter().filter(|it| it.1 >= 0.1).map(|it| it.0).sorted(),
        );
        Where {
            function: labels.next(),
            file: line.map(|it| it.0.into()),
            line: line.map(|it| it.1),
            callers: labels.collect(),
            ranks: threads.iter().filter_map(|it| it.rank).dedup().collect(),
            threads,
        }
    }

    pub fn finding(
        &self,
        kind: &'static str,
        spot: &Spot<'_>,
        evidence: String,
        advice: &'static str,
    ) -> Finding {
        let evidence = match spot.elsewhere_ns > spot.ns / 20.0 {
            true => {
                format!("{evidence}; {} of the saving is in other code", time(spot.elsewhere_ns))
            }
            false => evidence,
        };
        Finding {
            kind,
            pattern: None,
            seconds: spot.ns / 1e9,
            place: self.place(spot),
            evidence,
            advice,
        }
    }
}
