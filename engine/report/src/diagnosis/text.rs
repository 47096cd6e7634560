//! The diagnosis in words.

use std::fmt::{self, Display, Formatter};

use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};
use rustc_hash::FxHashMap;

use super::Diagnosis;
use super::findings::{Finding, Where};
use crate::analysis::history::Group;
use crate::shares::percent;
use crate::units::{NAME_WIDTH, ROWS, duration};

/// So many findings are shown, each with so many callers.
const MAX_FINDINGS: usize = 5;
const MAX_CALLERS: usize = 2;
const LINE_WIDTH: usize = 200;
const MIN_SAMPLES: u64 = 10;
const NOT_WHOLE: &str = "none were looked for, since a delay, a filter, a pause or a limit has left out a part of the run";

impl Display for Where {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let Some(function) = &self.function else {
            return output.write_str("outside the recorded calls; `rocsys sample` tells where");
        };
        let mut text = shortened(function, NAME_WIDTH).into_owned();
        if let Some((file, line)) = self.file.as_ref().zip(self.line) {
            text += &format!(" ({}:{line})", file.rsplit('/').next().unwrap_or_default());
        }
        for caller in self.callers.iter().take(MAX_CALLERS) {
            if text.chars().count() + caller.chars().count() > NAME_WIDTH {
                break;
            }
            text += &format!(" < {caller}");
        }
        let is_interpreted = |it: &String| it == "_PyEval_EvalFrameDefault";
        if is_interpreted(function) || self.callers.iter().any(is_interpreted) {
            text += "; `rocsys python -S` tells where in Python";
        }
        output.write_str(&printable(&text))
    }
}

impl Diagnosis {
    pub fn elapsed_ns(&self) -> u64 {
        self.activities.values().copied().fold(0, u64::saturating_add)
    }

    /// The percentage of each group that has one, the largest first. A few samples give none.
    pub fn shares(&self) -> Vec<(Group, f64)> {
        if self.elapsed_ns() / MIN_SAMPLES < self.costs.resolution_ns {
            return Vec::new();
        }
        let share =
            |(&group, &ns): (&Group, &u64)| (group, percent(ns as f64, self.elapsed_ns() as f64));
        let mut shares = Vec::from_iter(self.activities.iter().map(share).filter(|it| it.1 > 0.5));
        shares.dyn_sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }

    /// As in `0.4 s (33%)`.
    pub fn saving(&self, finding: &Finding) -> String {
        let ns = finding.seconds * 1e9;
        format!("{} ({:.0}%)", duration(ns as u64), percent(ns, self.elapsed_ns() as f64))
    }

    /// What stands in place of findings.
    pub fn without_findings(&self) -> &'static str {
        match self.critical_path {
            None => NOT_WHOLE,
            Some(_) if self.shares().is_empty() => "none: the run is too short to tell",
            Some(_) if self.costs.is_sampled => "none: no known cause costs a tenth of the run",
            Some(_) => "none among its calls; with -S, samples also find I/O, page faults and more",
        }
    }

    pub fn time_line(&self) -> Option<String> {
        let remark = if self.costs.is_sampled {
            ""
        } else {
            "; without samples, compute has the kernel, I/O and sleep too"
        };
        let parts = Vec::from_iter(
            self.shares().iter().map(|(group, share)| format!("{} {share:.0}%", group.title())),
        );
        (!parts.is_empty()).then(|| format!("Time      {}{remark}", parts.join(", ")))
    }

    pub fn finding_lines(&self) -> Vec<String> {
        let more = self
            .findings
            .len()
            .checked_sub(MAX_FINDINGS + 1)
            .map(|it| format!("; summary.json has {} more", it + 1));
        let heading = if self.findings.is_empty() {
            self.without_findings()
        } else {
            "by the elapsed time that removing each would save"
        };
        let mut lines = vec![format!("Findings  {heading}{}", more.unwrap_or_default())];
        for (place, finding) in (1..).zip(self.findings.iter().take(MAX_FINDINGS)) {
            lines.push(format!(
                "  {place}. {}  {}  {}",
                finding.kind,
                self.saving(finding),
                finding.place
            ));
            lines.extend(
                [&finding.evidence, finding.advice]
                    .map(|it| format!("     {}", shortened(&printable(it), LINE_WIDTH))),
            );
        }
        lines
    }

    /// The critical path beside the delay costs, unless no thread has waited for another.
    pub fn write_table(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let Some((path, delays)) =
            self.critical_path.as_ref().zip(self.delay_costs.as_ref().filter(|it| !it.is_empty()))
        else {
            return Ok(());
        };
        let delays = FxHashMap::from_iter(delays.iter().map(|it| (&it.name, it.ns)));
        writeln!(
            output,
            "\n{:>6} {:>10} {:>11}  Own time on the critical path, and the waiting that it caused",
            "%", "On path", "Delay cost"
        )?;
        for row in path.iter().take(ROWS) {
            let (share, name) =
                (percent(row.ns as f64, self.elapsed_ns() as f64), printable(&row.name));
            let delay = delays.get(&row.name).map_or("-".into(), |&ns| duration(ns));
            writeln!(
                output,
                "{share:6.1} {:>10} {delay:>11}  {}",
                duration(row.ns),
                shortened(&name, NAME_WIDTH)
            )?;
        }
        Ok(())
    }
}
