//! Takes the run profile of one recording from a pass over it.

use rocsys_config::Settings;
use rocsys_core::Component;
use rocsys_format::recording::{Metric, Process, Series};
use rocsys_hw::components::Sampled;
use rocsys_profile::description::Column;
use rocsys_profile::table::Table;
use rocsys_sort::DynSort;
use rustc_hash::{FxHashMap, FxHashSet};

use super::listings::Listings;
use super::{Amount, Identity, Latency, Lines, Measure, Mode, RunProfile, TimeSeries};
use crate::analysis::Analyses;
use crate::analysis::amounts::repeated_bytes;
use crate::analysis::efficiency::Times;
use crate::analysis::files::Files;
use crate::analysis::spread::RankOrThread;
use crate::names::runtime_of;
use crate::run::Run;
use crate::sampled::Tally;
use crate::shares::{CallShares, SampleShares};
use crate::trend::Trend;
use crate::units::by_cause;

/// The title of its plot, the size of the unit in that, and what it is of.
fn look(series: &Series, main: &Process) -> Option<(&'static str, f64, String)> {
    let (gpu, process) = (
        format!("GPU {}", series.subject),
        if series.subject == main.pid { String::new() } else { format!("pid {}", series.subject) },
    );
    Some(match series.metric() {
        Metric::GpuBusyPercent => ("GPU busy (%)", 1.0, gpu),
        Metric::GpuWatts => ("GPU power (W)", 1.0, gpu),
        Metric::GpuBytes => ("GPU memory (MB)", 1e6, gpu),
        Metric::GpuCelsius => ("GPU temperature (C)", 1.0, gpu),
        Metric::GpuHertz => ("GPU clock (MHz)", 1e6, gpu),
        Metric::GpuMemoryHertz => ("GPU memory clock (MHz)", 1e6, gpu),
        Metric::GpuPcieBytesPerSecond => ("PCIe traffic (MB/s)", 1e6, gpu),
        Metric::GpuXgmiReadBytesPerSecond => ("XGMI reads (MB/s)", 1e6, gpu),
        Metric::GpuXgmiWrittenBytesPerSecond => ("XGMI writes (MB/s)", 1e6, gpu),
        Metric::Joules => ("CPU power (W)", 1.0, series.name.clone()),
        Metric::CpuMegahertz => ("CPU frequency (MHz)", 1.0, format!("CPU {}", series.subject)),
        Metric::ResidentBytes => ("Resident memory (MB)", 1e6, process),
        Metric::HeapBytes => ("Heap (MB)", 1e6, process),
        Metric::GpuHeapBytes => ("Heap on GPUs (MB)", 1e6, process),
        Metric::UserSeconds => ("User time (s)", 1.0, process),
        Metric::KernelSeconds => ("Kernel time (s)", 1.0, process),
        Metric::PageFaults => ("Page faults", 1.0, process),
        Metric::ContextSwitches => ("Context switches", 1.0, process),
        Metric::Unknown | Metric::VirtualBytes | Metric::PeakResidentBytes => return None,
    })
}

/// Each with its place. A table without rows has none.
fn additive_columns(table: &Table) -> impl Iterator<Item = (usize, &Column)> {
    let columns = table.description().columns.iter().enumerate();
    columns.filter(|(_, it)| {
        it.is_additive() && it.caveat.is_none() && !it.is_operand && !table.rows().is_empty()
    })
}

/// Whether the program has functions or regions in the recording, beside the calls of its runtimes.
fn has_own_calls(run: &Run) -> bool {
    let profile = run.profile();
    let mut called = profile.tree.walk(profile.tree.root()).filter(|&(_, depth)| depth > 1);
    let of_runtimes = profile.known.iter().zip(&profile.names);
    let of_runtimes = of_runtimes.filter(|(_, name)| runtime_of(&name.category).is_some());
    let of_runtimes = FxHashSet::from_iter(of_runtimes.map(|(known, _)| known.label));
    called.any(|(node, _)| !of_runtimes.contains(&profile.tree.label(node)))
}

/// Whether a table has amounts, or the parts of an earlier table's amounts that have no share.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Amounts,
    LeftOut,
}

impl RunProfile {
    fn add_column(&mut self, table: &Table, place: usize, content: Content, blank: Measure) {
        let labels = Vec::from_iter(table.rows().iter().map(|row| self.labels.number(&row.label)));
        let (column, is_sampled) = (&table.description().columns[place], blank.is_sampled);
        // The values of samples have been through a division.
        let exact = |value: f64| match value.is_finite() {
            true if is_sampled => value.round(),
            true => value,
            false => 0.0,
        };
        let rows = table.rows().iter().zip(labels).map(|(row, label)| {
            let cell = &row.cells[place];
            let [own, total] = [&cell.exclusive, &cell.inclusive].map(|it| exact(column.total(it)));
            let (calls, counted, is_estimate) = (row.calls(), row.counted, row.is_estimate);
            let amount = match content {
                Content::Amounts => {
                    Amount { calls, counted, own, total, left_out: [0.0; 2], is_estimate }
                }
                Content::LeftOut => Amount { left_out: [own, total], ..Amount::default() },
            };
            (row.depth, label, amount)
        });
        self.measure_mut(blank.identity, blank.unit, is_sampled).add_rows(rows);
    }

    fn add_calls(&mut self, table: &Table, content: Content) {
        let description = table.description();
        for (place, column) in additive_columns(table) {
            let mut identity = Identity::of(description, column);
            if self.measures.iter().any(|it| it.is_sampled && it.name() == identity.name) {
                identity = identity.qualified(description);
            }
            self.add_column(table, place, content, Measure::new(identity, column.unit, false));
        }
    }

    pub(super) fn add_table(&mut self, table: &Table) {
        self.add_calls(table, Content::Amounts);
    }

    fn add_sampled_table(&mut self, table: &Table, content: Content, run: &Run) {
        let (description, sampling) = (table.description(), &run.sampled.sampling);
        let of_shares = if sampling.is_real_time { Sampled::WallClock } else { Sampled::CpuClock };
        for (place, column) in additive_columns(table) {
            let identity = match (
                Identity::of(description, column),
                Sampled::ALL.into_iter().find(|it| it.describe().name == description.name),
            ) {
                (identity, Some(Sampled::Counters)) => {
                    let mut of_calls = run.profile().components.layout.columns();
                    let is_in_calls = of_calls.any(|it| it.name == column.name);
                    identity.of_sampled_event(is_in_calls && has_own_calls(run))
                }
                (identity, component) if component == Some(of_shares) => {
                    identity.with_alias(&Sampled::Percent.describe().name)
                }
                (identity, _) => identity,
            };
            self.add_column(table, place, content, Measure::new(identity, column.unit, true));
        }
    }

    fn add_samples(&mut self, run: &Run) {
        let (sampled, pid) = (&run.sampled, run.process.pid);
        let shares = SampleShares::of(sampled, pid);
        for (_, tallies) in
            sampled.by_process(pid).into_iter().filter(|_| !sampled.sampling.is_for_lines)
        {
            let left_out =
                Vec::from_iter(tallies.iter().copied().filter(|it| shares.leaves_out(it.0)));
            for component in Sampled::ALL.into_iter().filter(|&it| it != Sampled::Percent) {
                for (tallies, content) in
                    [(&tallies, Content::Amounts), (&left_out, Content::LeftOut)]
                {
                    let table = sampled.table_of(component, tallies, &Settings::default());
                    self.add_sampled_table(&table, content, run);
                }
            }
        }
        for component in [Sampled::CpuClock, Sampled::WallClock] {
            let name = component.describe().name;
            if let Some(measure) = self.measures.iter_mut().find(|it| it.name() == name) {
                let time =
                    |key, tally: Tally| sampled.is_time_of(component, key).then_some(tally.ns);
                measure.basis = Some(shares.basis(time));
            }
        }
        self.measures.dyn_sort_by_key(|it| it.name() != "sampling_cpu_clock");
        let amounts = sampled.lines(|key| shares.leaves_out(key)).into_iter().collect();
        self.lines = Lines { event: sampled.event(), basis: shares.of_running(), amounts };
    }

    fn add_shares_of_calls(&mut self, run: &Run) {
        let Some(place) = self.measures.iter().position(|it| it.name() == "wall_clock") else {
            return;
        };
        let shares = CallShares::of(run);
        shares.left_out.values().for_each(|table| self.add_calls(table, Content::LeftOut));
        self.measures[place].basis = Some(shares.basis);
    }

    fn add_latencies_and_all_series(&mut self, run: &Run) {
        let (profile, main) = (run.profile(), &run.process);
        let unix_ns =
            |time_ns: u64| main.start_unix_ns.wrapping_add(time_ns.wrapping_sub(main.start_ns));
        let threads =
            FxHashMap::from_iter(profile.threads.iter().map(|(id, root)| (root.node, id)));
        for (text, latency) in profile.labels.iter().zip(&profile.latencies.by_label) {
            if let Some((begin_ns, id)) =
                latency.slowest.and_then(|(begin_ns, root)| Some((begin_ns, threads.get(&root)?)))
            {
                let slowest = (
                    unix_ns(begin_ns),
                    RankOrThread::thread(main, profile.programs[id.program].record.pid, id.number),
                );
                self.latencies.insert(
                    self.labels.number(text),
                    Latency {
                        histogram: latency.histogram.clone(),
                        max_ns: latency.max_ns,
                        slowest,
                    },
                );
            }
        }
        let rank = main.job.as_ref().map_or(String::new(), |_| format!("rank {} ", main.rank));
        let time_series = |title: &str, size: f64, owner: String, trend: &Trend| TimeSeries {
            title: title.into(),
            owner: format!("{rank}{owner}").trim().into(),
            points: trend
                .points()
                .map(|(time_ns, value)| (unix_ns(time_ns), value / size))
                .collect(),
        };
        self.all_series.extend(profile.counters.iter().map(|(&name, trend)| {
            time_series(&profile.names[name as usize].text, 1.0, String::new(), trend)
        }));
        self.all_series.extend(run.polled.series.iter().filter_map(|it| {
            look(&it.series, main)
                .map(|(title, size, owner)| time_series(title, size, owner, &it.trend))
        }));
    }

    /// Only a whole run has `analyses`, which add the bytes, the energy and the work on GPUs.
    pub(crate) fn of(run: &Run, analyses: Option<&Analyses>) -> Self {
        let profile = run.profile();
        let process = &run.process;
        let mut run_profile = Self {
            start_unix_ns: Some(process.start_unix_ns),
            elapsed_ns: run.elapsed_ns(),
            command: process.command.clone(),
            ranks: 1,
            listings: Listings::of(run),
            times: analyses.and_then(|_| Times::of(run)),
            mode: Mode {
                is_sampled: process.sampling.as_ref().is_some_and(|it| !it.is_for_lines),
                is_traced: profile.tallies.calls > profile.tallies.regions
                    || profile.names.iter().any(|name| name.category == "python"),
                is_stat: run.is_stat(),
            },
            ..Self::default()
        };
        run_profile.add_samples(run);
        let sampled = run_profile.measures.len();
        profile
            .components
            .shown
            .iter()
            .for_each(|&source| run_profile.add_table(&profile.calls_of_all(source)));
        run_profile.add_shares_of_calls(run);
        // A sampled run has the regions of its runtimes too, which are only a part of its time.
        if profile.tallies.calls > profile.tallies.regions {
            run_profile.measures.rotate_left(sampled);
        }
        if let Some(analyses) = analyses {
            analyses.profiles(run).for_each(|(_, table)| run_profile.add_table(&table));
            run_profile.files = Files::of(run);
            let lines = run.resources.lines().into_iter();
            run_profile.other_lines =
                lines.map(|(name, it)| (name, it.into_iter().collect())).collect();
            repeated_bytes(run)
                .iter()
                .for_each(|(_, table)| run_profile.add_calls(table, Content::LeftOut));
            if let Some(table) = analyses.energy.of_calls(run) {
                run_profile.add_table(&table);
            }
        }
        run_profile.add_modules(run);
        run_profile.add_latencies_and_all_series(run);
        run_profile
    }

    pub(super) fn note_gaps(&mut self, run: &Run, is_window: bool) {
        let (profile, losses) = (run.profile(), run.losses());
        let notes = [
            (!losses.is_empty()).then(|| {
                format!("'{}' {}{}", run.path.display(), super::INCOMPLETE, by_cause(&losses))
            }),
            profile.tail.map(|_| {
                "percentiles and windows cover only the events that the flight recorder kept".into()
            }),
            (profile.tallies.counted > 0 && is_window)
                .then(|| "a window lacks the number of the calls that were only counted".into()),
        ];
        self.notes.extend(notes.into_iter().flatten().chain(profile.counting_notes()));
        self.notes.extend(run.sampled.multiplexing_notes());
    }
}
