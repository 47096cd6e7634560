//! The energy of the run, and of each region and traced function.
//!
//! A sensor measures a whole device. At each moment, its energy is shared equally among the threads
//! that are inside some region, and within a thread it nests as time does.

mod kernels;
mod shares;

use rocsys_config::Settings;
use rocsys_core::Component;
use rocsys_hw::components;
use rocsys_profile::Layout;
use rocsys_profile::description::{Column, Description, Quantity, Unit};
use rocsys_profile::table::{Cell, Row, Table};

pub use self::kernels::{OfKernel, of_kernels};
use self::shares::Shares;
use crate::components::{Components, Source};
use crate::polled::Polled;
use crate::replay::{Lineage, Profile, Replay};
use crate::timeline::Filter;
use crate::{Error, Recording};

/// With more calls than this, reading the recording twice more takes long enough to need asking.
const MAX_UNASKED_CALLS: u64 = 2_000_000;
pub const TOO_SHORT: &str = "too_short";
const TOO_SHORT_CAVEAT: &str = "where `too_short` is 1 or there is a ~, the time is shorter than the \
                                sensor and the polling resolve, so the energy is only a rough share";
pub const SHARING: &str = "energy is that of whole devices; threads that are in regions at the same time get equal shares";

pub struct Energy {
    /// The calls of each process, by its id. That of the first has a row for the whole run too.
    pub tables: Vec<(u32, Table)>,
    /// The calls of all.
    pub calls: Table,
    pub note: Option<&'static str>,
}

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

/// For each process, with its id.
fn rows_of_calls(
    recording: &Recording,
    polled: &Polled,
    end_ns: u64,
    settings: &Settings,
) -> Result<Vec<(u32, Vec<Row>)>, Error> {
    let (process, shares) =
        (recording.process(), Shares::of_threads(recording.reopen()?, polled, end_ns));
    let Some(layout) = Layout::new(vec![description(polled)]) else { return Ok(Vec::new()) };
    let components = Components { shown: Vec::new(), layout };
    let profile = Profile::new(components, settings.tables.row_per_call, process);
    let mut replay = Replay::new(profile, Filter::NONE, settings, 0);
    replay.supply_readings(recording.words(), move |time_ns, words| {
        shares.nanojoules(time_ns, words)
    });
    recording.reopen()?.for_each(|record| replay.add(record));
    replay.finish(end_ns);

    let counted = polled.meters().filter(|(_, totals, _)| !totals.series.overlaps);
    let resolution_ns = counted.map(|(_, totals, _)| totals.resolution_ns()).max().unwrap_or(0);
    let row = |(time, energy): (&Row, &Row)| {
        let is_short =
            f64::from(time.calls() > 0 && time.cells[0].inclusive.mean() < resolution_ns as f64);
        let cells = energy.cells.iter().copied().chain([once(is_short, is_short)]);
        Row::new(energy.thread, energy.depth, energy.label.clone(), &Vec::from_iter(cells))
            .with_counted(energy.counted)
    };
    let profile = &replay.outputs.profile;
    let of_process = |process: &Lineage| {
        let [times, energies] =
            [Source::Clock, Source::Readings(0)].map(|it| profile.calls_of(it, process));
        (process.pid, times.rows().iter().zip(energies.rows()).map(row).collect())
    };
    Ok(profile.programs.processes.iter().map(of_process).collect())
}

impl Energy {
    /// `None` if no sensor was read. `profile` is that of the whole recording.
    pub fn of(
        recording: &Recording,
        polled: &Polled,
        profile: &Profile,
        settings: &Settings,
    ) -> Result<Option<Self>, Error> {
        let Some((.., first)) = polled.meters().next() else { return Ok(None) };
        let is_asked =
            settings.components.names.0.iter().any(|name| name.eq_ignore_ascii_case("energy"));
        let (processes, note) = match profile.tallies.calls {
            0 => (Vec::new(), None),
            _ if profile.tail.is_some() => (
                Vec::new(),
                Some("a flight recording has the energy of the whole run, but not of each call"),
            ),
            MAX_UNASKED_CALLS.. if !is_asked => (
                Vec::new(),
                Some(
                    "for the energy of so many calls, run `rocsys report` with --timemory-components energy",
                ),
            ),
            _ => (rows_of_calls(recording, polled, profile.last_ns, settings)?, Some(SHARING)),
        };
        let mut description = description(polled);
        let mark =
            Column::new(TOO_SHORT, Unit::Count, Quantity::AtStop(0)).caveat(TOO_SHORT_CAVEAT);
        description.columns.push(mark);

        let rows = Vec::from_iter(processes.iter().flat_map(|(_, rows)| rows.clone()));
        let outermost = || rows.iter().filter(|row| row.depth == 0);
        let whole = totals(polled).into_iter().enumerate().map(|(column, joules)| {
            let in_calls: f64 = outermost().map(|row| row.cells[column].inclusive.sum()).sum();
            once(joules, (joules - in_calls).max(0.0))
        });
        let resolutions = polled.meters().map(|(_, totals, _)| totals.resolution_ns());
        let is_short =
            f64::from(resolutions.max() > Some(first.to_ns.saturating_sub(first.from_ns)));
        let cells = Vec::from_iter(whole.chain([once(is_short, is_short)]));
        let run = Row::new(0, 0, recording.process().name.as_str().into(), &cells);
        let mut processes = processes.into_iter();
        let mut own = processes.next().map_or(Vec::new(), |(_, rows)| rows);
        own.iter_mut().for_each(|row| row.depth += usize::from(row.thread == 0));
        own.insert(0, run);
        let tables = std::iter::once((recording.process().pid, own))
            .chain(processes.filter(|(_, rows)| !rows.is_empty()))
            .map(|(pid, rows)| (pid, Table::new(description.clone(), rows)))
            .collect();
        Ok(Some(Self { tables, calls: Table::new(description, rows), note }))
    }
}
