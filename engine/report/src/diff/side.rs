//! The runs before, or those after.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::matching::{Names, Renames};
use crate::RunProfile;
use crate::run_profile::{Amount, Measure};
use crate::units::counted;

/// One component of one run.
pub struct Flat {
    pub functions: BTreeMap<Arc<str>, Amount>,
    /// If it has stacks: how many samples or blocks it has, and what each sample stands for.
    pub samples: Option<(u64, f64)>,
}

pub struct Run {
    pub elapsed_ns: u64,
    pub components: BTreeMap<String, Flat>,
    directory: PathBuf,
}

/// The runs that were given for one side, which come one by one. Those that were measured in
/// different ways are kept apart, with the latest kind last.
#[derive(Default)]
pub struct Runs(Vec<Side>);

/// Runs of one kind.
#[derive(Default)]
pub struct Side {
    /// All of them added up.
    pub(super) sum: RunProfile,
    pub(super) runs: Vec<Run>,
    pub(super) missing_ranks: BTreeSet<usize>,
    /// The labels that the other side has in another form.
    pub(super) renames: Renames,
    /// How many runs of other kinds were given too.
    unused: usize,
}

fn flat(run_profile: &RunProfile, measure: &Measure) -> Flat {
    let named = |(label, it): (u32, _)| (run_profile.labels.all()[label as usize].clone(), it);
    let samples = measure.has_stacks().then(|| {
        let outermost = measure.paths().filter(|path| path.1 == 0);
        let count: u64 = outermost.map(|path| measure.tree[path.0].all_calls()).sum();
        (count, if measure.is_sampled { measure.sum() / count.max(1) as f64 } else { 0.0 })
    });
    Flat { functions: measure.flat().into_iter().map(named).collect(), samples }
}

impl Runs {
    /// Adds a run.
    pub fn add(&mut self, run_profile: RunProfile) {
        let place = self.0.iter().position(|side| side.sum.mode == run_profile.mode);
        let mut side = place.map(|place| self.0.remove(place)).unwrap_or_default();
        side.add(run_profile);
        self.0.push(side);
    }

    /// Those of the latest kind that both sides have, or else each side's latest.
    pub(super) fn comparable(sides: [Self; 2]) -> [Side; 2] {
        let [before, after] = sides.each_ref().map(|runs| runs.0.iter().map(|side| side.sum.mode));
        let shared = after.rev().find(|&mode| before.clone().any(|it| it == mode));
        sides.map(|Self(mut kinds)| {
            let place = kinds.iter().position(|side| Some(side.sum.mode) == shared);
            let side = place.map(|place| kinds.remove(place)).or_else(|| kinds.pop());
            Side { unused: kinds.iter().map(|it| it.runs.len()).sum(), ..side.unwrap_or_default() }
        })
    }
}

impl Side {
    fn add(&mut self, run_profile: RunProfile) {
        let components =
            run_profile.measures.iter().map(|it| (it.name().into(), flat(&run_profile, it)));
        self.runs.push(Run {
            elapsed_ns: run_profile.elapsed_ns,
            components: components.collect(),
            directory: run_profile.directory.clone(),
        });
        self.missing_ranks.insert(run_profile.missing_ranks);
        self.sum.add(run_profile.into());
    }

    pub(super) fn labels(&self) -> Names {
        let flats = self.runs.iter().flat_map(|run| run.components.values());
        flats.flat_map(|flat| flat.functions.keys().cloned()).collect()
    }

    pub(super) fn rename(&mut self, renames: Renames) {
        for flat in self.runs.iter_mut().flat_map(|run| run.components.values_mut()) {
            for (label, amount) in std::mem::take(&mut flat.functions) {
                let label = renames.get(&label).cloned().unwrap_or(label);
                *flat.functions.entry(label).or_default() += amount;
            }
        }
        self.renames = renames;
    }

    /// The innermost directory that has all its runs.
    fn directory(&self) -> &Path {
        let first = self.runs.first().map_or(Path::new(""), |run| &run.directory);
        let has_all = |it: &&Path| self.runs.iter().all(|run| run.directory.starts_with(it));
        first.ancestors().find(has_all).filter(|it| *it != Path::new("")).unwrap_or(Path::new("."))
    }

    /// Which runs these are.
    pub(super) fn description(&self) -> String {
        let (runs, command) =
            (counted(self.runs.len() as u64, "run", "runs"), self.sum.command.join(" "));
        let command = rocsys_text::shortened(&command, 80);
        let unused = match self.unused {
            0 => String::new(),
            count => format!(", without {count} measured in another way"),
        };
        format!("{}: {runs} of `{command}`{unused}", self.directory().display())
    }

    pub(super) fn json(&self) -> Value {
        let directories = self.runs.iter().map(|run| run.directory.to_string_lossy());
        json!({"command": self.sum.command, "directories": Vec::from_iter(directories)})
    }
}
