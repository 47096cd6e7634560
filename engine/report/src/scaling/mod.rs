//! How runs of several sizes compare.

mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rocsys_profile::description::Unit;
use rocsys_sort::DynSort;
use serde_json::json;

use crate::analysis::efficiency::{Efficiency, Factors};
use crate::error::Error;
use crate::names::starts_or_ends;
use crate::run_profile::{Labels, Measure};
use crate::sheet::Cell;
use crate::units::counted;
use crate::{RunProfile, Sheet};

/// A function that loses less than this share of the largest run gets no row.
const MIN_LOSS: f64 = 0.005;

/// What is kept of one run.
struct Run {
    elapsed_ns: f64,
    efficiency: Option<Efficiency>,
    /// The own nanoseconds of each function, over all threads.
    functions: BTreeMap<Arc<str>, f64>,
}

/// Runs, by the number of their cores.
#[derive(Default)]
pub struct Scaling {
    sizes: BTreeMap<u64, Vec<Run>>,
    /// Whether the work grows with the cores.
    is_weak: bool,
    /// The components that the times of functions come from.
    components: BTreeSet<String>,
    notes: BTreeSet<String>,
}

/// `None` unless all runs have a value.
fn mean(runs: &[Run], value: impl Fn(&Run) -> Option<f64>) -> Option<f64> {
    Some(runs.iter().map(value).sum::<Option<f64>>()? / runs.len() as f64)
}

/// Samples of CPU time alone would leave out the waits that block.
fn time_of_functions(run_profile: &RunProfile) -> Option<&Measure> {
    let first = run_profile.measures.first().filter(|it| it.unit == Unit::Nanoseconds)?;
    let with_waits = run_profile.measures.iter().find(|it| it.name() == "sampling_wall_clock");
    with_waits.filter(|_| first.is_sampled).or(Some(first))
}

/// The own time of each function, outside the start and the end of MPI. A stand-in goes by its caller.
fn own_times(labels: &Labels, measure: &Measure) -> BTreeMap<Arc<str>, f64> {
    let (mut times, mut above) = (BTreeMap::new(), Vec::<(&str, bool)>::new());
    for (node, depth) in measure.paths() {
        above.truncate(depth);
        let (label, caller) = (labels.text(measure.tree.label(node)), above.last().copied());
        let is_left_out = caller.is_some_and(|it| it.1) || starts_or_ends("mpi", label);
        let name = match caller.filter(|_| label.starts_with('[')) {
            Some((caller, _)) => format!("{label} in {caller}").into(),
            None => label.into(),
        };
        above.push((label, is_left_out));
        if !is_left_out {
            *times.entry(name).or_default() += measure.tree[node].kept_own();
        }
    }
    times
}

impl Scaling {
    /// With `is_weak`, each core has the same work in all runs, and otherwise all cores together.
    pub fn new(is_weak: bool) -> Self {
        Self { is_weak, ..Self::default() }
    }

    /// Adds a run. Its cores are its ranks with their threads of OpenMP.
    pub fn add(&mut self, mut run_profile: RunProfile) -> Result<(), Error> {
        if run_profile.missing_ranks > 0 {
            return Err(Error::PartialRun(run_profile.directory));
        }
        self.notes.append(&mut run_profile.notes);
        let times = run_profile.times.filter(|it| it.ranks == run_profile.ranks);
        let measure = time_of_functions(&run_profile);
        self.components.extend(measure.map(|it| it.name().into()));
        let functions = measure.map(|it| own_times(&run_profile.labels, it)).unwrap_or_default();
        self.sizes.entry(times.map_or(run_profile.ranks, |it| it.threads)).or_default().push(Run {
            elapsed_ns: run_profile.elapsed_ns as f64,
            efficiency: times.map(Efficiency::of),
            functions,
        });
        Ok(())
    }

    /// What a reader must know.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        let mixed = (self.components.len() > 1).then_some(
            "some runs were sampled and others traced, so their functions are not compared",
        );
        self.notes.iter().map(String::as_str).chain(mixed)
    }

    /// Starting and ending MPI is left out only if that is known of all runs.
    fn leaves_out_start_and_end(&self) -> bool {
        self.sizes.values().flatten().all(|it| it.efficiency.is_some_and(|it| it.times.has_mpi))
    }

    fn elapsed_ns(&self, runs: &[Run]) -> f64 {
        let inner = mean(runs, |it| Some(it.efficiency?.times.elapsed_ns as f64));
        let whole = || mean(runs, |it| Some(it.elapsed_ns));
        inner.filter(|_| self.leaves_out_start_and_end()).or_else(whole).unwrap_or(0.0).max(1.0)
    }

    /// The smallest size and the largest.
    fn extremes(&self) -> Result<[(u64, &[Run]); 2], Error> {
        let mut sizes = self.sizes.iter().map(|(&cores, runs)| (cores, &runs[..]));
        let smallest = sizes.next().ok_or(Error::Empty)?;
        Ok([smallest, sizes.next_back().ok_or(Error::OneSize(smallest.0))?])
    }

    /// By how much a run on these cores has more work than one on those.
    fn growth(&self, cores: u64, reference: u64) -> f64 {
        if self.is_weak { cores as f64 / reference as f64 } else { 1.0 }
    }

    /// For each size, by how much it does its work faster than the smallest.
    fn speedups(&self) -> Result<Vec<(u64, f64)>, Error> {
        let [(least, reference), _] = self.extremes()?;
        let reference_ns = self.elapsed_ns(reference);
        let speedup = |(&cores, runs): (&u64, &Vec<Run>)| {
            (cores, self.growth(cores, least) * reference_ns / self.elapsed_ns(runs))
        };
        Ok(self.sizes.iter().map(speedup).collect())
    }

    /// A row for each size. In JSON it also has the rows of [`Scaling::losses`].
    pub fn sizes(&self) -> Result<Sheet, Error> {
        let [(least, reference), _] = self.extremes()?;
        let useful_ns = |runs| mean(runs, |it| Some(it.efficiency?.times.useful_ns.max(1) as f64));
        let row = |((cores, speedup), runs): ((u64, f64), _)| {
            let runs: &[Run] = runs;
            let factor = |of: fn(Factors) -> f64| mean(runs, |it| Some(of(it.efficiency?.factors)));
            let parallel = factor(|it| it.parallel);
            let computation = useful_ns(reference)
                .zip(useful_ns(runs))
                .map(|(before_ns, ns)| self.growth(cores, least) * before_ns / ns);
            let ratios = [
                Some(speedup),
                Some(speedup * least as f64 / cores as f64),
                parallel.zip(computation).map(|it| it.0 * it.1),
                parallel,
                factor(|it| it.load_balance),
                factor(|it| it.communication),
                computation,
            ];
            let first = [
                Cell::Count(cores),
                Cell::Count(runs.len() as u64),
                Cell::Amount(self.elapsed_ns(runs).round(), Unit::Nanoseconds),
            ];
            let ratios =
                ratios.map(|it| it.map_or(Cell::Blank, |it| Cell::Amount(it, Unit::Ratio)));
            first.into_iter().chain(ratios).collect()
        };
        let span = if self.leaves_out_start_and_end() {
            "from the end of MPI_Init to MPI_Finalize"
        } else {
            "those of the whole runs"
        };
        let kind = if self.is_weak { "Weak" } else { "Strong" };
        let losses = self.losses(usize::MAX)?;
        let functions = Vec::from_iter(losses.rows.iter().map(|row| losses.row_json(row)));
        Ok(Sheet {
            preface: vec![format!(
                "{kind} scaling from {}. Times are {span}",
                counted(least, "core", "cores")
            )],
            about: [("functions".into(), json!(functions))].into_iter().collect(),
            columns: vec![
                ("cores", "Cores"),
                ("runs", "Runs"),
                ("ns", "Time"),
                ("speedup", "Speedup"),
                ("of_ideal", "Of ideal"),
                ("global", "Global"),
                ("parallel", "Parallel"),
                ("load_balance", "Balance"),
                ("communication", "Communication"),
                ("computation_scaling", "Computation"),
            ],
            rows: self
                .speedups()?
                .into_iter()
                .zip(self.sizes.values().map(Vec::as_slice))
                .map(row)
                .collect(),
            ..Sheet::default()
        })
    }

    /// The functions whose time has grown most from the smallest size to the largest.
    pub fn losses(&self, limit: usize) -> Result<Sheet, Error> {
        let [(least, smallest), (most, largest)] = self.extremes()?;
        let own_ns = |runs, name: &str| {
            mean(runs, |it| it.functions.get(name).copied().or(Some(0.0))).unwrap_or(0.0)
        };
        let whole_ns = most as f64 * self.elapsed_ns(largest);
        let names = largest
            .iter()
            .flat_map(|it| it.functions.keys())
            .filter(|_| self.components.len() == 1);
        let mut losses = Vec::from_iter(BTreeSet::from_iter(names).into_iter().map(|name| {
            let [ideal_ns, ns] =
                [self.growth(most, least) * own_ns(smallest, name), own_ns(largest, name)];
            ((ns - ideal_ns) / whole_ns, [ideal_ns, ns], name)
        }));
        losses.retain(|it| it.0 >= MIN_LOSS);
        losses.dyn_sort_by(|a, b| b.0.total_cmp(&a.0));
        let row = |&(loss, times, name): &(f64, [f64; 2], &Arc<str>)| {
            let [ideal, own] = times.map(|ns| Cell::Amount(ns.round(), Unit::Nanoseconds));
            vec![
                Cell::Amount(100.0 * loss, Unit::Percent),
                ideal,
                own,
                Cell::Name(name.to_string(), 0, false),
            ]
        };
        Ok(Sheet {
            preface: vec![format!(
                "The functions that lose most on {most} cores, as shares of the time of all cores"
            )],
            remarks: Vec::from_iter(losses.is_empty().then(|| "  none".into())),
            columns: vec![
                ("loss_percent", "Loss"),
                ("ideal_ns", "Ideal"),
                ("ns", "Self"),
                ("name", "Name"),
            ],
            rows: losses.iter().take(limit).map(row).collect(),
            omitted: losses.len().saturating_sub(limit),
            ..Sheet::default()
        })
    }
}
