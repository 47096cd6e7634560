//! The energy of the run, and of each region and traced function.
//!
//! A sensor measures a whole device. At each moment, its energy is shared equally among the threads
//! that are inside some region, and within a thread it nests as time does.

mod kernels;
mod shares;

use std::collections::BTreeMap;

use rocsys_core::Component;
use rocsys_hw::components;
use rocsys_profile::description::{Column, Description, Quantity, Unit};
use rocsys_profile::table::{Cell, Row, Table};
use rustc_hash::FxHashMap;

pub use self::kernels::{Kernels, OfKernel};
use self::shares::{Level, Shares};
use crate::analysis::Analysis;
use crate::components::Source;
use crate::event::Event;
use crate::polled;
use crate::polled::Polled;
use crate::programs::ProcessPrograms;
use crate::replay::{Clock, Profile};
use crate::run::Run;

/// With more calls than this, a second pass takes long enough to need asking.
const MAX_UNASKED_CALLS: u64 = 2_000_000;
pub const TOO_SHORT: &str = "too_short";
const TOO_SHORT_CAVEAT: &str = "where `too_short` is 1 or there is a ~, the time is shorter than the \
                                sensor and the polling resolve, so the energy is only a rough share";
const SHARING: &str = "energy is that of whole devices; threads that are in regions at the same time get equal shares";

/// The first column is the sum, and then comes one for each device.
fn description(polled: &Polled) -> Description {
    let names = std::iter::once("energy".into())
        .chain(polled.meters().map(|(_, totals, _)| totals.label()));
    let column =
        |(place, name): (_, String)| Column::new(name, Unit::Joules, Quantity::Change(place));
    components::Energy.describe().columns(names.enumerate().map(column))
}

/// The joules of the whole run, for each column.
fn totals(polled: &Polled) -> Vec<f64> {
    let counted = polled.meters().filter(|(_, totals, _)| !totals.series.overlaps);
    let sum = counted.map(|(.., used)| used.joules).sum();
    std::iter::once(sum).chain(polled.meters().map(|(.., used)| used.joules)).collect()
}

fn once(inclusive: f64, exclusive: f64) -> Cell {
    let mut cell = Cell::default();
    cell.inclusive.add(inclusive);
    cell.exclusive.add(exclusive);
    cell
}

#[derive(Default)]
pub struct Energy {
    /// By the numbers of their series.
    watts: FxHashMap<usize, Level>,
    /// How many threads are inside calls.
    threads: Level,
    /// How much work each program has on each of its devices.
    devices: BTreeMap<(u32, u32), Level>,
    /// The calls of each process with its id, once a second pass has given them their energy.
    calls: Vec<(u32, Vec<Row>)>,
}

impl Analysis for Energy {
    #[inline]
    fn observe(&mut self, event: &Event, _: &Run) {
        match event {
            Event::InCalls { from_ns, to_ns } => self.threads.add(*from_ns, *to_ns, 1.0),
            Event::Work { program, work } if work.occupies_device() => {
                self.devices.entry((*program, work.device)).or_default().add(
                    work.begin_ns,
                    work.end_ns,
                    1.0,
                );
            }
            Event::Polls(readings) => {
                for reading in readings {
                    let Some(used) = reading.used.filter(|it| it.to_ns > it.from_ns) else {
                        continue;
                    };
                    let watts = used.joules * 1e9 / (used.to_ns - used.from_ns) as f64;
                    self.watts.entry(reading.series).or_default().add(
                        used.from_ns,
                        used.to_ns,
                        watts,
                    );
                }
            }
            _ => {}
        }
    }

    fn notes(&self, run: &Run) -> Vec<String> {
        let (tables, has_calls) = (self.tables(run), run.profile().tallies.calls > 0);
        let note = obstacle(run).or((!self.calls.is_empty()).then_some(SHARING));
        let caveat = tables.iter().flat_map(|(_, table)| table.caveats()).next();
        note.filter(|_| has_calls && !tables.is_empty())
            .into_iter()
            .chain(caveat)
            .map(str::to_owned)
            .collect()
    }
}

/// Why the calls get no energy.
fn obstacle(run: &Run) -> Option<&'static str> {
    if run.profile().tail.is_some() {
        return Some("a flight recording has the energy of the whole run, but not of each call");
    }
    let is_long = run.profile().tallies.calls >= MAX_UNASKED_CALLS && !run.asks_for_energy();
    is_long.then_some(
        "for the energy of so many calls, run `rocsys report` with --timemory-components energy",
    )
}

fn table(polled: &Polled, rows: Vec<Row>) -> Table {
    let mut description = description(polled);
    description
        .columns
        .push(Column::new(TOO_SHORT, Unit::Count, Quantity::AtStop(0)).caveat(TOO_SHORT_CAVEAT));
    Table::new(description, rows)
}

impl Energy {
    fn shares(&self, series: usize, users: &[&Level], run: &Run) -> Shares {
        let watts = self.watts.get(&series);
        Shares::new(
            watts.unwrap_or(&Level::default()),
            users,
            run.process.start_ns..run.profile().last_ns,
        )
    }

    /// The energy of a thread that is in a call throughout, if calls are to get theirs.
    pub fn clock(&self, run: &Run) -> Option<Clock> {
        let of_meter = |(series, totals, _): (_, &polled::Totals, _)| {
            (!totals.series.overlaps, self.shares(series, &[&self.threads], run))
        };
        (run.profile().tallies.calls > 0 && obstacle(run).is_none()).then_some(())?;
        let meters =
            Some(Vec::from_iter(run.polled.meters().map(of_meter))).filter(|it| !it.is_empty())?;
        let read = move |time_ns, words: &mut Vec<u64>| {
            let sum = words.len();
            words.push(0);
            for (adds_up, shares) in &meters {
                let nanojoules = (shares.joules(time_ns) * 1e9) as u64;
                words[sum] = words[sum].wrapping_add(nanojoules * u64::from(*adds_up));
                words.push(nanojoules);
            }
        };
        Some(Clock { description: description(&run.polled), read: Box::new(read) })
    }

    /// Takes what a second pass has made of [`Energy::clock`].
    pub fn add_calls(&mut self, profile: &Profile, source: Source, run: &Run) {
        let counted = run.polled.meters().filter(|(_, totals, _)| !totals.series.overlaps);
        let resolution_ns = counted.map(|(_, totals, _)| totals.resolution_ns()).max().unwrap_or(0);
        let row = |(time, energy): (&Row, &Row)| {
            let is_short = f64::from(
                time.calls() > 0 && time.cells[0].inclusive.mean() < resolution_ns as f64,
            );
            let cells =
                Vec::from_iter(energy.cells.iter().copied().chain([once(is_short, is_short)]));
            Row::new(energy.thread, energy.depth, energy.label.clone(), &cells)
                .with_counted(energy.counted)
        };
        let of_process = |process: &ProcessPrograms| {
            let [times, energies] = [Source::Clock, source].map(|it| profile.calls_of(it, process));
            let times = times.rows().iter().filter(|row| !row.is_overhead());
            (process.pid, times.zip(energies.rows()).map(row).collect())
        };
        self.calls = profile.programs.processes.iter().map(of_process).collect();
    }

    /// The calls of all processes, if any have energy.
    pub fn of_calls(&self, run: &Run) -> Option<Table> {
        let rows = Vec::from_iter(self.calls.iter().flat_map(|(_, rows)| rows.clone()));
        (!rows.is_empty()).then(|| table(&run.polled, rows))
    }

    /// The calls of each process, with its id. That of the first has a row for the whole run too.
    pub fn tables(&self, run: &Run) -> Vec<(u32, Table)> {
        let polled = &run.polled;
        let Some((.., first)) = polled.meters().next() else { return Vec::new() };
        let outermost =
            || self.calls.iter().flat_map(|(_, rows)| rows).filter(|row| row.depth == 0);
        let whole = totals(polled).into_iter().enumerate().map(|(column, joules)| {
            let in_calls: f64 = outermost().map(|row| row.cells[column].inclusive.sum()).sum();
            once(joules, (joules - in_calls).max(0.0))
        });
        let resolutions = polled.meters().map(|(_, totals, _)| totals.resolution_ns());
        let is_short =
            f64::from(resolutions.max() > Some(first.to_ns.saturating_sub(first.from_ns)));
        let cells = Vec::from_iter(whole.chain([once(is_short, is_short)]));
        let mut processes = self.calls.iter().cloned();
        let mut own = processes.next().map_or(Vec::new(), |(_, rows)| rows);
        own.iter_mut().for_each(|row| row.depth += usize::from(row.thread == 0));
        own.insert(0, Row::new(0, 0, run.process.name.as_str().into(), &cells));
        let all =
            std::iter::once((run.process.pid, own)).chain(processes.filter(|it| !it.1.is_empty()));
        all.map(|(pid, rows)| (pid, table(polled, rows))).collect()
    }
}
