//! The ranking, for a terminal.

use std::fmt::{self, Display, Formatter};

use rocsys_text::{printable, shortened};

use crate::{Estimate, Goal, Ranked, Ranking};

const MAX_POINTS: usize = 3;
const MAX_ROWS: usize = 15;
const NAME_WIDTH: usize = 60;
/// Curves of more speedups than this are left to the picture.
const MAX_LISTED_SPEEDUPS: usize = 5;

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn prediction(estimate: Option<&Estimate>) -> String {
    match estimate {
        Some(&Estimate { gain, error: Some(error), .. }) => {
            format!("{gain:6.1}%  {:6.1} to {:5.1}", gain - error, gain + error)
        }
        _ => "not enough data".into(),
    }
}

impl Goal {
    /// What its gains are gains in.
    pub fn title(&self) -> String {
        let measure = if self.is_latency { "Latency" } else { "Time per visit" };
        format!("{measure} of '{}'", shortened(&printable(&self.name), NAME_WIDTH))
    }

    fn row(
        &self,
        formatter: &mut Formatter<'_>,
        rank: usize,
        ranked: &Ranked,
        lists_curves: bool,
    ) -> fmt::Result {
        let at = ranked.at(self.speedup);
        let rank = at.and_then(|it| it.error).map_or("-".into(), |_| rank.to_string());
        let (tries, name) = (at.map_or(0, |it| it.experiments), printable(&ranked.name));
        writeln!(
            formatter,
            "{rank:>6}  {:>24}  {tries:>5}  {:>6.1}%  {}",
            prediction(at),
            ranked.share,
            shortened(&name, NAME_WIDTH)
        )?;
        for other in ranked.curve.iter().filter(|it| lists_curves && it.speedup != self.speedup) {
            writeln!(
                formatter,
                "{:8}{:>24}  {:>5}{:13}if {}% faster",
                "",
                prediction(Some(other)),
                other.experiments,
                "",
                other.speedup
            )?;
        }
        Ok(())
    }
}

impl Display for Goal {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            formatter,
            "{}: the gain if the code were {}% faster",
            self.title(),
            self.speedup
        )?;
        writeln!(formatter, "  RANK     GAIN     95% INTERVAL  TRIES  SAMPLES  CODE")?;
        let mut speedups =
            Vec::from_iter(self.candidates.iter().flat_map(|it| &it.curve).map(|it| it.speedup));
        speedups.sort_unstable();
        speedups.dedup();
        let has_whole_curves = self
            .candidates
            .iter()
            .flat_map(|it| &it.curve)
            .any(|it| it.speedup != self.speedup && it.error.is_some());
        for (rank, ranked) in (1..=MAX_ROWS).zip(&self.candidates) {
            self.row(
                formatter,
                rank,
                ranked,
                has_whole_curves && speedups.len() <= MAX_LISTED_SPEEDUPS,
            )?;
        }
        if let more @ 1.. = self.candidates.len().saturating_sub(MAX_ROWS) {
            writeln!(formatter, "  and {more} more")?;
        }
        Ok(())
    }
}

impl Display for Ranking {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            formatter,
            "Causal profile: {} in {}",
            counted(self.experiments, "experiment"),
            counted(self.runs, "run")
        )?;
        self.points.iter().take(MAX_POINTS).try_for_each(|goal| write!(formatter, "\n{goal}"))?;
        if let more @ 1.. = self.points.len().saturating_sub(MAX_POINTS) {
            writeln!(formatter, "\nThe files have {}.", counted(more, "more progress point"))?;
        }
        let is_ranked = |goal: &Goal| {
            goal.candidates
                .iter()
                .any(|it| it.at(goal.speedup).is_some_and(|at| at.error.is_some()))
        };
        if self.lacks_baseline {
            writeln!(formatter, "No experiment has a baseline yet; add a run with --speedups 0.")?;
        } else if self.experiments > 0 && self.points.is_empty() {
            writeln!(formatter, "All experiments are baselines; add a run with speedups above 0.")?;
        } else if self.experiments > 0 && !self.points.iter().any(is_ranked) {
            writeln!(
                formatter,
                "There is not enough data for a rank; run it again, or more often with --iterations."
            )?;
        }
        if self.outdated_runs > 0 {
            writeln!(
                formatter,
                "Left out: {} of another command or build, which --reset removes.",
                counted(self.outdated_runs, "run")
            )?;
        }
        Ok(())
    }
}
