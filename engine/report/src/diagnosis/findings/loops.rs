//! Turns what a rule would save in each loop into one finding, at the loop that saves most.

use rocsys_sort::DynSort;

use super::evidence::{Evidence, Spot};
use super::finding::{Finding, Where};
use crate::analysis::history::Activity;
use crate::analysis::loops::roofline::MIN_SAMPLES;
use crate::analysis::loops::rows::{Body, Scope};
use crate::diagnosis::costs::Row;

/// The part of a loop's time that a rule would save, and the evidence for that.
pub type Saving = (f64, String);

/// The rule hears only of optimised loops with enough samples, whose times no counters have stretched.
pub fn find(
    evidence: &Evidence<'_>,
    (kind, advice): (&'static str, &'static str),
    rule: impl Fn(&Scope, &Body) -> Option<Saving>,
) -> Option<Finding> {
    let (sites, mut found) = (&evidence.costs.sites, Vec::new());
    let is_judged =
        |it: &(_, &Scope)| it.1.samples >= MIN_SAMPLES && !evidence.code.is_counted_run();
    for (function, scope) in
        evidence.code.scopes().filter(is_judged).filter(|it| !it.0.is_unoptimised)
    {
        let Some((part, text)) = scope.body.as_ref().and_then(|body| rule(scope, body)) else {
            continue;
        };
        let is_own = |row: &&Row| {
            let site = sites[row.site];
            row.activity == Activity::Compute && sites.label(site.path) == function.name
        };
        let mut rows = Vec::from_iter(evidence.costs.rows.iter().filter(is_own));
        rows.dyn_sort_by(|a, b| b.cost.path.total_cmp(&a.cost.path));
        let Some(path) = rows.first().map(|row| sites[row.site].path) else { continue };
        let mut spot = Spot { path, ns: 0.0, elsewhere_ns: 0.0, rows };
        let on_path = spot.sum(|it| it.cost.path) / spot.sum(|it| it.cost.all).max(1.0);
        spot.ns = part.max(0.0) * scope.ns as f64 * on_path.min(1.0);
        found.push((spot, scope, text));
    }
    let all_ns: f64 = found.iter().map(|it| it.0.ns).sum();
    let (spot, scope, text) = found.into_iter().max_by(|a, b| a.0.ns.total_cmp(&b.0.ns))?;
    let spot = Spot { ns: all_ns, elsewhere_ns: all_ns - spot.ns, ..spot };
    let finding = evidence.finding(kind, &spot, text, advice);
    Some(Finding {
        pattern: None,
        place: Where { file: scope.file.clone(), line: scope.line, ..finding.place },
        ..finding
    })
}
