//! Takes the study of one recording from a pass over it.

use rocsys_core::Settings;
use rocsys_core::component::built_in::Sampled;
use rocsys_core::table::{COUNTED_NOTE, Table};
use rocsys_format::recording::{Metric, Process, Series};
use rustc_hash::FxHashMap;

use super::{Amount, Course, Latency, Study};
use crate::pass::Pass;
use crate::summary::{Who, by_cause};
use crate::trend::Trend;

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
        Metric::Joules => ("CPU power (W)", 1.0, series.name.clone()),
        Metric::CpuMegahertz => ("CPU frequency (MHz)", 1.0, format!("CPU {}", series.subject)),
        Metric::ResidentBytes => ("Resident memory (MB)", 1e6, process),
        Metric::UserSeconds => ("User time (s)", 1.0, process),
        Metric::KernelSeconds => ("Kernel time (s)", 1.0, process),
        Metric::PageFaults => ("Page faults", 1.0, process),
        Metric::ContextSwitches => ("Context switches", 1.0, process),
        Metric::Unknown | Metric::VirtualBytes | Metric::PeakResidentBytes => return None,
    })
}

impl Study {
    pub(crate) fn add_table(&mut self, table: &Table, is_sampled: bool) {
        let labels = Vec::from_iter(table.rows().iter().map(|row| self.labels.number(&row.label)));
        let columns = table.description().columns.iter().enumerate();
        for (place, column) in
            columns.filter(|(_, it)| it.is_additive() && it.caveat.is_none() && !labels.is_empty())
        {
            let rows = table.rows().iter().zip(&labels).map(|(row, &label)| {
                let cell = &row.cells[place];
                // The values of samples have been through a division.
                let exact = |value: f64| {
                    if !value.is_finite() {
                        0.0
                    } else if is_sampled {
                        value.round()
                    } else {
                        value
                    }
                };
                (
                    row.depth,
                    label,
                    Amount {
                        calls: row.calls(),
                        counted: row.counted,
                        own: exact(column.total(&cell.exclusive)),
                        total: exact(column.total(&cell.inclusive)),
                    },
                )
            });
            let name = if is_sampled && !column.name.starts_with("sampling_") {
                format!("sampling_{}", column.name)
            } else {
                column.name.clone()
            };
            self.measure_mut(&name, column.unit, is_sampled).add_rows(rows);
        }
    }

    fn add_samples(&mut self, Pass { sampled, recording, .. }: &Pass) {
        for (_, tallies) in sampled.by_process(recording.process.pid) {
            for component in Sampled::OF_STACKS.into_iter().filter(|&it| it != Sampled::Percent) {
                self.add_table(&sampled.table_of(component, &tallies, &Settings::default()), true);
            }
            for (key, tally) in
                tallies.into_iter().filter(|&(key, _)| sampled.tells_of_running(key))
            {
                let innermost = sampled
                    .locations_of(key.stack)
                    .next()
                    .and_then(|it| sampled.locations[it as usize].frames.last());
                if let Some((frame, file)) = innermost
                    .and_then(|frame| Some((frame, frame.file.filter(|_| frame.line > 0)?)))
                {
                    self.add_line(
                        (
                            sampled.text(file).to_string(),
                            frame.line,
                            sampled.text(frame.function).to_string(),
                        ),
                        tally.count,
                        tally.ns,
                    );
                }
            }
        }
        self.measures.sort_by_key(|it| it.name != "sampling_cpu_clock");
    }

    fn add_latencies_and_courses(&mut self, pass: &Pass) {
        let (profile, main) = (&pass.replay.outputs.profile, &pass.recording.process);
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
                    Who::thread(main, profile.programs[id.program].record.pid, id.number),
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
        let course = |title: &str, size: f64, owner: String, trend: &Trend| Course {
            title: title.into(),
            owner: format!("{rank}{owner}").trim().into(),
            points: trend
                .points()
                .map(|(time_ns, value)| (unix_ns(time_ns), value / size))
                .collect(),
        };
        self.courses.extend(profile.counters.iter().map(|(&name, trend)| {
            course(&profile.names[name as usize].text, 1.0, String::new(), trend)
        }));
        self.courses.extend(pass.polled.series.iter().filter_map(|it| {
            look(&it.series, main).map(|(title, size, owner)| course(title, size, owner, &it.trend))
        }));
    }

    /// The bytes and the work on GPUs are known only of a run that `is_whole`.
    pub(crate) fn of(pass: &Pass, is_whole: bool, settings: &Settings) -> Self {
        let profile = &pass.replay.outputs.profile;
        let mut study =
            Self { start_unix_ns: Some(pass.recording.process.start_unix_ns), ..Self::default() };
        study.add_samples(pass);
        let sampled = study.measures.len();
        profile
            .components
            .shown
            .iter()
            .for_each(|&source| study.add_table(&profile.calls_of_all(source), false));
        // A sampled run has the regions of its runtimes too, which are only a part of its time.
        if profile.tallies.calls > profile.tallies.regions {
            study.measures.rotate_left(sampled);
        }
        if is_whole {
            let others = profile.tables_of_launches().chain(profile.tables_of_facts());
            let is_wanted = |table: &Table| {
                table.description().name != "comm_data"
                    || settings.records(rocsys_core::recorder::Category::COMM_DATA)
            };
            others
                .filter(|it| is_wanted(&it.1))
                .for_each(|(_, table)| study.add_table(&table, false));
        }
        study.add_latencies_and_courses(pass);
        study
    }

    pub(super) fn note_gaps(&mut self, pass: &Pass, is_window: bool) {
        let (profile, losses) = (&pass.replay.outputs.profile, pass.losses());
        let notes = [
            (!losses.is_empty()).then(|| {
                format!(
                    "'{}' {}{}",
                    pass.recording.path.display(),
                    super::INCOMPLETE,
                    by_cause(&losses)
                )
            }),
            profile.tail.map(|_| {
                "percentiles and windows cover only the events that the flight recorder kept".into()
            }),
            (profile.tallies.counted > 0).then(|| {
                if is_window {
                    "calls that were only counted have no time, so the window lacks them"
                } else {
                    COUNTED_NOTE
                }
                .into()
            }),
        ];
        self.notes.extend(notes.into_iter().flatten());
    }
}
