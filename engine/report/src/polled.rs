//! The values that were polled, added up by series.

use rocsys_core::Component;
use rocsys_format::recording::checkpoint::SeriesTotals;
use rocsys_format::recording::{Error, Metric, Metrics, Series};
use rocsys_hw::components::{GpuBusy, GpuMemory, GpuPower, GpuTemperature};
use rocsys_profile::Statistics;
use rocsys_profile::description::{Description, Quantity};
use rocsys_profile::table::{Cell, Row, Table};

use crate::stored;
use crate::trend::Trend;

/// Energy that was used between two readings.
#[derive(Clone, Copy)]
pub struct Use {
    pub from_ns: u64,
    pub to_ns: u64,
    pub joules: f64,
}

pub struct Reading {
    pub series: usize,
    pub time_ns: u64,
    pub value: f64,
    /// Since the reading before, if the series is of power or energy.
    pub used: Option<Use>,
}

pub struct Totals {
    pub series: Series,
    pub values: Statistics,
    /// From its first reading to its last.
    pub used: Option<Use>,
    /// Of energy, it is that of the power.
    pub trend: Trend,
    last: Option<(u64, f64)>,
}

impl Totals {
    /// What the device is called in tables.
    pub fn label(&self) -> String {
        match self.series.metric() {
            Metric::Joules => self.series.name.clone(),
            _ => format!("GPU {}", self.series.subject),
        }
    }

    /// That of the sensor, or the mean time between two polls if that is longer.
    pub fn resolution_ns(&self) -> u64 {
        let span_ns = self.used.map_or(0, |used| used.to_ns.saturating_sub(used.from_ns));
        self.series.resolution_ns.max(span_ns / self.values.count().saturating_sub(1).max(1))
    }

    fn add(&mut self, time_ns: u64, value: f64) -> Option<Use> {
        self.values.add(value);
        let watts = |(from_ns, before): (u64, f64)| {
            1e9 * (value - before) / time_ns.saturating_sub(from_ns) as f64
        };
        self.trend.add(
            time_ns,
            if self.series.metric() == Metric::Joules {
                self.last.map_or(f64::NAN, watts)
            } else {
                value
            },
        );
        let (from_ns, before) = self.last.replace((time_ns, value))?;
        let joules = match self.series.metric() {
            Metric::Joules => value - before,
            Metric::GpuWatts => (before + value) / 2.0 * time_ns.checked_sub(from_ns)? as f64 / 1e9,
            _ => return None,
        };
        let all = self.used.get_or_insert(Use { from_ns, to_ns: time_ns, joules: 0.0 });
        (all.to_ns, all.joules) = (all.to_ns.max(time_ns), all.joules + joules);
        Some(Use { from_ns, to_ns: time_ns, joules })
    }
}

#[derive(Default)]
pub struct Polled {
    pub series: Vec<Totals>,
}

impl Polled {
    /// Returns the new readings.
    pub fn add(&mut self, metrics: &Metrics) -> Result<Vec<Reading>, Error> {
        let fresh = |series: &Series| Totals {
            series: series.clone(),
            values: Statistics::default(),
            used: None,
            trend: Trend::default(),
            last: None,
        };
        self.series.extend(metrics.series.iter().map(fresh));
        let add = |(series, time_ns, value): (usize, _, f64)| {
            let totals = self.series.get_mut(series).filter(|_| value.is_finite());
            let used =
                totals.ok_or(Error::Damaged("its readings make no sense"))?.add(time_ns, value);
            Ok(Reading { series, time_ns, value, used })
        };
        metrics.readings().map(add).collect()
    }

    pub fn saved(&self) -> impl Iterator<Item = SeriesTotals> {
        (0..).zip(&self.series).filter_map(|(series, totals)| {
            let (last_ns, last_value) = totals.last?;
            let (from_ns, to_ns) = totals.used.map_or((0, 0), |used| (used.from_ns, used.to_ns));
            let (values, joules) =
                (totals.values.to_words().into(), totals.used.map(|used| used.joules));
            Some(SeriesTotals { series, values, last_ns, last_value, joules, from_ns, to_ns })
        })
    }

    /// `None` if they make no sense.
    pub fn restore(&mut self, saved: &SeriesTotals) -> Option<()> {
        let SeriesTotals { series, last_ns, last_value, joules, from_ns, to_ns, .. } = *saved;
        let totals = self.series.get_mut(series as usize)?;
        totals.last = Some((last_ns, last_value));
        totals.used = joules.map(|joules| Use { from_ns, to_ns, joules });
        stored::merge(&mut totals.values, &saved.values)
    }

    pub fn of(&self, metric: Metric) -> impl Iterator<Item = &Totals> {
        self.series.iter().filter(move |totals| totals.series.metric() == metric)
    }

    /// The devices whose energy is known, each with the number of its series.
    pub fn meters(&self) -> impl Iterator<Item = (usize, &Totals, Use)> {
        self.series
            .iter()
            .enumerate()
            .filter_map(|(number, totals)| Some((number, totals, totals.used?)))
    }

    /// One for each metric that some GPU has, with a row for each GPU.
    pub fn gpu_tables(&self) -> impl Iterator<Item = Table> {
        let components = [
            (GpuBusy::all().describe(), Metric::GpuBusyPercent),
            (GpuMemory::all().describe(), Metric::GpuBytes),
            (GpuPower::all().describe(), Metric::GpuWatts),
            (GpuTemperature::all().describe(), Metric::GpuCelsius),
        ];
        let row = |totals: &Totals| {
            let mut cell = Cell::default();
            (cell.inclusive, cell.exclusive) = (totals.values, totals.values);
            Row::new(0, 0, totals.label().into(), &[cell])
        };
        let table = move |(description, metric): (Description, _)| {
            // Each poll gives a level, where a `Meter` gives the mean over a region.
            Table::new(
                description.quantity(Quantity::AtStop(0)),
                self.of(metric).map(row).collect(),
            )
        };
        components.into_iter().map(table).filter(|table| !table.rows().is_empty())
    }
}
