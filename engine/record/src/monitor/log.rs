//! The readings on their way into the recording.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocsys_format::recording::{Metric, Metrics, Record, Series};
use rustc_hash::FxHashMap;

use crate::output::{FLUSH_NS, Output};

#[derive(Default)]
struct Pending {
    metrics: Metrics,
    last_ns: u64,
    numbers: FxHashMap<(Metric, u32), u32>,
    /// For each sensor: how often it was asked, and how often it had no answer.
    failures: BTreeMap<String, (u64, u64)>,
    written_ns: u64,
    is_closed: bool,
}

pub struct Log {
    pub output: Output,
    pending: Mutex<Pending>,
}

impl Log {
    pub fn new(output: Output) -> Self {
        Self { output, pending: Mutex::default() }
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `describe` gives the rest of the series, should it be new.
    pub fn add(
        &self,
        key: (Metric, u32),
        time_ns: u64,
        value: f64,
        describe: impl FnOnce() -> Series,
    ) {
        let Pending { metrics, last_ns, numbers, .. } = &mut *self.pending();
        let fresh = numbers.len() as u32;
        metrics.numbers.push(*numbers.entry(key).or_insert_with(|| {
            metrics.series.push(Series { metric: key.0.into(), subject: key.1, ..describe() });
            fresh
        }));
        metrics.delays_ns.push(time_ns.wrapping_sub(std::mem::replace(last_ns, time_ns)) as i64);
        metrics.values.push(value);
    }

    /// Counts a reading of a sensor, and passes it on.
    pub fn count(&self, sensor: String, reading: Option<f64>) -> Option<f64> {
        let mut pending = self.pending();
        let (asked, failed) = pending.failures.entry(sensor).or_default();
        *asked += 1;
        *failed += u64::from(reading.is_none());
        reading
    }

    /// Tells of the sensors that failed so often that their tracks would mislead.
    pub fn note(&self) -> Option<String> {
        let pending = self.pending();
        let failing = pending.failures.iter().filter(|(_, (asked, failed))| 10 * failed > *asked);
        let names = Vec::from_iter(failing.map(|(sensor, _)| sensor.as_str())).join(", ");
        (!names.is_empty()).then(|| format!("over a tenth of the readings failed for {names}"))
    }

    fn write(&self, pending: &mut Pending) {
        let metrics = std::mem::take(&mut pending.metrics);
        pending.last_ns = 0;
        if !metrics.values.is_empty() && !pending.is_closed {
            self.output.write(Record::Metrics(metrics));
        }
    }

    pub fn write_if_due(&self, now_ns: u64) {
        let mut pending = self.pending();
        if now_ns >= pending.written_ns + FLUSH_NS {
            pending.written_ns = now_ns;
            self.write(&mut pending);
        }
    }

    pub fn write_now(&self) {
        self.write(&mut self.pending());
    }

    /// Writes the rest. What a probe that hung adds later is not written.
    pub fn close(&self) {
        let mut pending = self.pending();
        self.write(&mut pending);
        pending.is_closed = true;
    }
}
