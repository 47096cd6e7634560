//! What the instructions of functions and loops do: their mix, their work, and their roofline.

mod gather;
mod profiles;
pub mod roofline;
pub mod rows;
mod text;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::{self, Formatter};

use rocsys_config::Ids;
use rocsys_format::recording::Peaks;
use rocsys_profile::table::Table;
use rocsys_sort::DynSort;
use serde::{Deserialize, Serialize};

use self::roofline::{FIRST_LEVEL, Point};
use self::rows::{Amounts, Function, Scope, Uncounted, add};
pub use self::text::width_name;
use crate::analysis::rows::Rows;
use crate::analysis::{Analysis, Context};
use crate::event::Event;
use crate::run::Run;
use crate::shares::SampleShares;

/// A loop that is so far above a roof that it cannot avoid has not done the work that was counted.
const MAX_EXCESS: f64 = 1.3;

/// What some cores of one host can do together in a second.
#[derive(Clone, Serialize, Deserialize)]
pub struct Roofs {
    pub cores: u32,
    /// In double precision: scalar, and then in vectors of 128 bits and on.
    pub flops_per_second: Vec<f64>,
    /// In each cache, and then in memory.
    pub bytes_per_second: Vec<f64>,
}

/// The functions of all ranks by their names and modules: those with code, and those without counts.
type Merged = (Rows<(String, String), Option<Function>>, Rows<(String, Option<String>), Uncounted>);

#[derive(Default, Serialize, Deserialize)]
pub struct Loops {
    /// The CPU time that shares are of.
    pub whole_ns: u64,
    /// The narrowest among the hosts.
    pub vector_bits: u32,
    pub hosts: BTreeSet<String>,
    /// Those of the first host: of one core, and then of the cores in use if they are more.
    pub roofs: Vec<Roofs>,
    /// Of all code that was counted, if any was to be.
    pub work: Option<Amounts>,
    /// By their time, and then by their instructions.
    pub functions: Vec<Function>,
    pub uncounted: Vec<Uncounted>,
    /// That of each procedure of the recording.
    #[serde(skip)]
    labels: Vec<String>,
    #[serde(skip)]
    merged: Merged,
}

/// The profiles of the work that some threads have done.
pub fn work_of_threads(run: &Run, threads: &Ids) -> Vec<(u32, Table)> {
    let shares = SampleShares::of(&run.sampled, run.process.pid);
    let hits = run.code.hits(&run.sampled, |key| shares.leaves_out(key));
    profiles::tables(&run.code.procedures, &run.code.labels(&run.sampled, &hits), threads)
}

impl Loops {
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty() && self.work.is_none()
    }

    /// Whether the run itself had counters, which have slowed it.
    pub fn is_counted_run(&self) -> bool {
        self.work.is_some() && self.roofs.is_empty()
    }

    /// Each with its function.
    pub fn scopes(&self) -> impl Iterator<Item = (&Function, &Scope)> {
        self.functions.iter().flat_map(|function| function.scopes().map(move |it| (function, it)))
    }

    /// Those that have a hundredth of the time or more, the hottest first.
    pub fn points(&self) -> Vec<(&Scope, &Point)> {
        let hot = self.scopes().map(|it| it.1).filter(|it| it.ns >= self.whole_ns / 100);
        let mut points = Vec::from_iter(hot.filter_map(|it| Some((it, it.roofline.as_ref()?))));
        // Code that neither computes nor waits for data has no roof that says anything.
        points.retain(|(_, it)| it.flops_per_second > 0.0 || it.roof != FIRST_LEVEL);
        points.dyn_sort_by_key(|it| Reverse(it.0.ns));
        points
    }

    fn add(&mut self, functions: Vec<Function>, uncounted: Vec<Uncounted>) {
        for function in functions {
            match self.merged.0.row((function.name.clone(), function.module.clone()), || None) {
                Some(known) => known.add(function),
                none => *none = Some(function),
            }
        }
        for it in uncounted {
            let sum = self
                .merged
                .1
                .row((it.name.clone(), it.module.clone()), || Uncounted { ns: 0, ..it });
            add(&mut sum.ns, it.ns);
        }
    }

    fn settle(&mut self) {
        let (functions, uncounted) = std::mem::take(&mut self.merged);
        (self.functions, self.uncounted) =
            (functions.rows.into_iter().flatten().collect(), uncounted.rows);
        self.functions.dyn_sort_by_key(|it| Reverse((it.ns, it.work.map(|it| it.instructions))));
        self.uncounted.dyn_sort_by_key(|it| Reverse(it.ns));
        for Function { outside_loops, loops, .. } in &mut self.functions {
            loops.iter_mut().chain([outside_loops]).for_each(|it| it.roofline = it.point());
        }
    }
}

impl Analysis for Loops {
    fn observe(&mut self, event: &Event, run: &Run) {
        let (Run { code, sampled, process, .. }, Event::End) = (run, event) else { return };
        let Some(machine) = &code.machine else { return };
        let shares = SampleShares::of(sampled, process.pid);
        let hits = code.hits(sampled, |key| shares.leaves_out(key));
        hits.iter()
            .filter(|it| gather::is_time(run, it))
            .for_each(|it| add(&mut self.whole_ns, it.tally.ns));
        self.vector_bits = machine.vector_bits;
        self.hosts.extend(process.info.get("HOSTNAME").cloned());
        let roofs = |it: &Peaks| Roofs {
            cores: it.cores,
            flops_per_second: it.flops.clone(),
            bytes_per_second: it.bandwidths.clone(),
        };
        self.roofs = code.roofs.iter().flat_map(|it| &it.peaks).map(roofs).collect();
        self.labels = code.labels(sampled, &hits);
        let functions = gather::functions(run, &hits, &self.labels);
        if code.has_work {
            let sum = self.work.insert(Amounts::default());
            functions.iter().filter_map(|it| it.work).for_each(|it| sum.add(it));
        }
        self.add(functions, if code.has_work { gather::uncounted(run, &hits) } else { Vec::new() });
        self.settle();
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        add(&mut self.whole_ns, other.whole_ns);
        let widths = [self.vector_bits, other.vector_bits].into_iter().filter(|&bits| bits > 0);
        self.vector_bits = widths.min().unwrap_or(0);
        self.hosts.extend(other.hosts);
        if self.roofs.is_empty() {
            self.roofs = other.roofs;
        }
        other.work.into_iter().for_each(|work| self.work.get_or_insert_default().add(work));
        self.add(other.functions, other.uncounted);
    }

    fn finish_job(&mut self, _: &[u32]) {
        self.settle();
    }

    fn profiles(&self, run: &Run) -> Vec<(u32, Table)> {
        profiles::tables(&run.code.procedures, &self.labels, &Ids::All)
    }

    fn notes(&self, _: &Run) -> Vec<String> {
        let is_impossible = |scope: &Scope| {
            let least_ns = scope
                .limits
                .iter()
                .flat_map(|it| it.levels_ns.first().into_iter().chain([&it.compute_ns]));
            least_ns.copied().any(|ns| ns > MAX_EXCESS * scope.ns as f64)
        };
        let slowed = self.is_counted_run().then(|| {
            "counting slows the program, so its times are too long; `rocsys roofline` times a run of its own".into()
        });
        let differs = self.points().into_iter().find(|it| is_impossible(it.0)).map(|(scope, _)| {
            format!("{} is far above the roofs: the two runs did different work, or the roofs were measured on a busy host", scope.name)
        });
        let beats_a_level = |it: &(&Scope, _)| {
            it.0.limits.as_ref().is_some_and(|limits| limits.are_beaten(it.0.ns as f64))
        };
        let reuses = self.points().into_iter().find(beats_a_level).map(|(scope, _)| {
            format!("{} is faster than the size of its arrays allows, so it is taken to reuse them in a nearer cache; or the roofs were measured on a busy host", scope.name)
        });
        slowed.into_iter().chain(differs.or(reuses)).collect()
    }

    fn write_tables(&self, output: &mut Formatter<'_>, _: &Context) -> fmt::Result {
        self.write_roofline(output)?;
        self.write_work(output)?;
        self.write_mix(output)
    }

    fn lines(&self, _: &Context) -> Vec<(&'static str, String)> {
        [
            ("Work", self.work_line()),
            ("Uncounted", self.uncounted_line()),
            ("Roofs", self.roofs_line()),
        ]
        .into_iter()
        .filter_map(|(heading, line)| Some((heading, line?)))
        .collect()
    }
}
