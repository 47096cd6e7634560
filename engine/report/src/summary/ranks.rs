//! The part of a summary that only a job has.

use std::collections::BTreeMap;

use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};
use serde::{Deserialize, Serialize};

use super::traffic::Traffic;
use crate::analysis::spread::Spread;
use crate::units::{NAME_WIDTH, counted, duration, grouped};

/// An excess over the mean below this share of a rank's time may be chance.
const NOTABLE_SHARE: f64 = 0.04;

#[derive(Serialize, Deserialize)]
pub struct Rank {
    pub rank: u32,
    pub host: Option<String>,
    pub duration_ns: u64,
    /// These three are of the thread that is in MPI most, and add up to its time. Without MPI, a
    /// rank is busy throughout.
    pub mpi_ns: Option<u64>,
    pub mpi_start_and_end_ns: Option<u64>,
    pub busy_ns: Option<u64>,
    /// What it brought to collective calls.
    pub collective_bytes: u64,
    pub exit_status: Option<u32>,
    pub signal: Option<String>,
    pub abort_code: Option<i32>,
    /// Whether its recording lacks the end.
    pub is_cut_short: bool,
    /// What the timeline adds to its times, at its start.
    pub clock_offset_ns: i64,
}

#[derive(Serialize)]
pub struct Imbalance {
    pub rank: u32,
    /// By how much it was busy for longer than the mean.
    pub percent: f64,
    pub busy_ns: Spread,
    /// Where it spent most beyond the mean.
    pub function: Option<String>,
}

/// What became of the messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Messages {
    /// Those of which both ends are known.
    pub matched: u64,
    /// Receives from recorded ranks whose send is not known.
    pub unmatched: u64,
    /// Those among the matched that seem to arrive before they were sent.
    pub backwards: u64,
}

#[derive(Default, Serialize)]
pub struct Job {
    pub size: u32,
    pub ranks: Vec<Rank>,
    /// The ranks that were to be recorded, and of which nothing is known.
    pub missing: Vec<u32>,
    pub imbalance: Option<Imbalance>,
    pub messages: Messages,
    pub bytes: Traffic,
    #[serde(skip)]
    pub processes: Vec<serde_json::Value>,
    #[serde(skip)]
    pub files: Vec<String>,
}

/// As in `ranks 0-2, 5`. They are in order.
pub fn listed(ranks: &[u32]) -> String {
    const MAX_RUNS: usize = 12;
    let runs = Vec::from_iter(ranks.chunk_by(|a, b| a + 1 == *b));
    let text = |run: &&[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let rest =
        (runs.len() > MAX_RUNS).then(|| format!("... ({} in all)", grouped(ranks.len() as u64)));
    let texts = Vec::from_iter(runs.iter().take(MAX_RUNS).map(text).chain(rest));
    format!("{} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, texts.join(", "))
}

impl Rank {
    fn failure(&self) -> Option<String> {
        match (self.abort_code, &self.signal, self.exit_status) {
            (Some(code), ..) => Some(format!("called MPI_Abort with code {code}")),
            _ if self.is_cut_short => Some("left a recording without its end".into()),
            (_, Some(signal), _) => Some(format!("ended by {}", printable(signal))),
            (.., Some(status @ 1..)) => Some(format!("ended with status {status}")),
            _ => None,
        }
    }
}

impl Job {
    /// As in `3 of 4 ranks`.
    pub fn extent(&self) -> String {
        let all = counted(self.size.into(), "rank", "ranks");
        if self.ranks.len() < self.size as usize {
            format!("{} of {all}", grouped(self.ranks.len() as u64))
        } else {
            all
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (failure, rank) in self.ranks.iter().filter_map(|it| Some((it.failure()?, it.rank))) {
            groups.entry(failure).or_default().push(rank);
        }
        let mut groups = Vec::from_iter(groups);
        // A launcher ends the others with these, once one has failed.
        groups.dyn_sort_by_key(|(failure, _)| {
            failure.ends_with("SIGTERM") || failure.ends_with("SIGKILL")
        });
        groups.into_iter().map(|(failure, ranks)| format!("{} {failure}", listed(&ranks)))
    }

    pub fn imbalance_line(&self) -> Option<String> {
        let Imbalance { rank, percent, busy_ns, function } =
            self.imbalance.as_ref().filter(|_| self.failures().next().is_none())?;
        let busy = if self.ranks.iter().any(|it| it.mpi_ns.is_some()) {
            "outside MPI"
        } else if self.ranks.iter().all(|it| it.busy_ns == Some(it.duration_ns)) {
            "running"
        } else {
            "at work"
        };
        let (excess_ns, longest_ns) =
            (busy_ns.max as f64 - busy_ns.mean, self.ranks.iter().map(|it| it.duration_ns).max()?);
        if excess_ns < NOTABLE_SHARE * longest_ns as f64 {
            return Some(format!(
                "little: no rank spent more than {} above the mean {busy}",
                duration(excess_ns as u64)
            ));
        }
        let function = function
            .as_ref()
            .map(|it| format!(", most of all in {}", shortened(&printable(it), NAME_WIDTH)));
        Some(format!(
            "rank {rank} spent {} {busy}, {percent:.0}% above the mean of {}{}",
            duration(busy_ns.max),
            duration(busy_ns.mean as u64),
            function.unwrap_or_default()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_listed_in_runs() {
        assert_eq!([&[3][..], &[0, 1, 2, 5, 7, 8]].map(listed), ["rank 3", "ranks 0-2, 5, 7-8"]);
        assert!(listed(&Vec::from_iter((0..100).step_by(2))).ends_with("22, ... (50 in all)"));
    }
}
