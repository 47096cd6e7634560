//! What one run has found, with upstream's keys. Times are in nanoseconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One run of the program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    /// When it began, since 1970.
    #[serde(default)]
    pub startup_time: u64,
    /// In their order.
    pub experiments: Vec<Experiment>,
    /// How long it took.
    #[serde(default)]
    pub runtime: u64,
    /// All that was sampled in scope.
    #[serde(default)]
    pub samples: Vec<Sampled>,
    /// Its process. Upstream lacks this and the following.
    #[serde(default)]
    pub pid: u32,
    /// The words of the command.
    #[serde(default)]
    pub command: Vec<String>,
    /// The build of each file in scope, by its path.
    #[serde(default)]
    pub builds: BTreeMap<String, String>,
}

/// A function or a line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Code {
    /// Where it is in its file.
    pub address: u64,
    /// The line, or that of the function's start, or 0.
    pub line: u32,
    /// The source file, if that is known.
    pub file: String,
    /// The function.
    pub func: String,
    /// The function again, which upstream demangles only here.
    pub dfunc: String,
    /// The path of the executable or library. Upstream lacks it.
    pub binary: String,
}

/// What an experiment speeds up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Where it is in its file.
    pub address: u64,
    /// The start of the function, or 0 for a line.
    pub symbol_address: u64,
    /// What it is.
    pub info: Code,
}

impl Selection {
    /// The function's name, or `file:line`.
    pub fn name(&self) -> String {
        let Code { file, line, dfunc, .. } = &self.info;
        if self.symbol_address == 0 { format!("{file}:{line}") } else { dfunc.clone() }
    }
}

/// How often a function or a line was sampled.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "StoredSampled", into = "StoredSampled")]
pub struct Sampled {
    /// In the whole run.
    pub count: u64,
    /// As [`Selection::name`].
    pub location: String,
    /// What it is.
    pub code: Code,
    /// During all experiments. Upstream lacks it.
    pub in_experiments: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredSampled {
    count: u64,
    location: String,
    info: Option<SampledCode>,
    in_experiments: u64,
    /// Files of the first release have the keys of `info` here.
    #[serde(flatten, skip_serializing)]
    flat: Code,
}

#[derive(Serialize, Deserialize)]
struct SampledCode {
    #[serde(flatten)]
    code: Code,
    /// Upstream's tools count the samples of a line from this.
    #[serde(default)]
    dwarf_info: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    file: String,
    line: u32,
}

impl From<StoredSampled> for Sampled {
    fn from(StoredSampled { count, location, info, in_experiments, flat }: StoredSampled) -> Self {
        Self { count, location, code: info.map_or(flat, |info| info.code), in_experiments }
    }
}

impl From<Sampled> for StoredSampled {
    fn from(Sampled { count, location, code, in_experiments }: Sampled) -> Self {
        let line =
            (location != code.dfunc).then(|| Line { file: code.file.clone(), line: code.line });
        let info = Some(SampledCode { code, dwarf_info: Vec::from_iter(line) });
        Self { count, location, info, in_experiments, flat: Code::default() }
    }
}

impl Sampled {
    /// Its code as something to speed up.
    pub fn selection(&self) -> Selection {
        let (address, is_function) = (self.code.address, self.location == self.code.dfunc);
        Selection {
            address,
            symbol_address: if is_function { address.max(1) } else { 0 },
            info: self.code.clone(),
        }
    }
}

/// One speedup of one function or line, for a while.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Experiment {
    /// From 1.
    pub index: u64,
    /// In percent. With 0, the experiment is a baseline.
    pub virtual_speedup: u8,
    /// The CPU time between two samples.
    pub sampling_period: u64,
    /// On the monotonic clock.
    pub start_time: u64,
    /// When it ended.
    pub end_time: u64,
    /// The time between those.
    pub experiment_time: u64,
    /// The time on the virtual clock that the visits of the first point took.
    pub duration: u64,
    /// The samples of the selected code.
    pub selected: u64,
    /// The delay for each of those.
    pub sample_delay: u64,
    /// The speedup as a fraction.
    pub delay_scaling: f64,
    /// The delays of this experiment.
    pub total_delay: u64,
    /// Those of the run so far.
    pub global_delay: u64,
    /// What was sped up.
    pub selection: Selection,
    /// The first is the one that the experiment waited for.
    pub progress_points: Vec<Progress>,
    /// The samples of all code in scope. Upstream lacks it.
    pub all_samples: u64,
}

/// The visits of one progress point during an experiment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Of its name.
    pub hash: u64,
    /// What the program calls it.
    pub name: String,
    /// The visits of a throughput point.
    pub delta: i64,
    /// The visits of a latency point that began.
    pub arrival: i64,
    /// Those that ended.
    pub departure: i64,
    /// The time on the virtual clock that its visits took, or for a latency point the sum of the
    /// times for which they were open. Upstream lacks it.
    pub time: Option<u64>,
}

impl Progress {
    /// Whether its visits have a length.
    pub fn is_latency(&self) -> bool {
        self.delta == 0 && self.departure > 0
    }

    /// The time from one visit to the next, or the length of a visit.
    pub(crate) fn cost(&self, experiment: &Experiment) -> Option<f64> {
        let (time, visits) = match self.is_latency() {
            true => (self.time?, self.departure),
            false => (self.time.unwrap_or(experiment.duration), self.delta),
        };
        (visits > 0).then(|| time as f64 / visits as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_of_the_first_release_is_read_and_written_as_upstream_does() {
        let flat = r#"{"count": 7, "location": "a.c:3", "file": "a.c", "line": 3, "dfunc": "f"}"#;
        let written = serde_json::to_value(serde_json::from_str::<Sampled>(flat).unwrap()).unwrap();
        assert_eq!(written["info"]["dwarf_info"], serde_json::json!([{"file": "a.c", "line": 3}]));
        let read: Sampled = serde_json::from_value(written).unwrap();
        assert_eq!((read.count, read.code.dfunc.as_str()), (7, "f"));
    }
}
