//! The file of the recording and the tally of losses, as all threads of the collector share them.

mod capped;
mod retention;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub use retention::Retention;
use rocsys_format::recording::{Calls, Concerned, FlightRecorder, Frozen, Process, Record, Writer};
use rocsys_text::shortened;

use self::capped::Capped;
use crate::{lock, sys};

/// The losses of one cause name at most so many functions, with so many characters each.
const MAX_CONCERNED: usize = 32;
const MAX_LABEL_WIDTH: usize = 200;

#[derive(Default)]
struct Losses(BTreeMap<String, u64>);

impl Losses {
    fn add(&mut self, cause: &str, count: u64) {
        if count > 0 {
            let sum = self.0.entry(cause.to_owned()).or_default();
            *sum = sum.saturating_add(count);
        }
    }
}

enum Store {
    Whole(Writer<File>),
    Capped(Capped),
    Flight(FlightRecorder),
    Closed,
}

struct State {
    store: Store,
    /// Once a write has failed, no other is tried: the recording must not have a gap.
    error: Option<io::Error>,
    losses: Losses,
    concerned: BTreeMap<String, Concerned>,
    /// What a sample costs, or 0 until that is measured.
    sample_ns: u64,
    counted_shares: Vec<f64>,
}

impl State {
    /// `calls` is how many calls the record has.
    fn write(&mut self, record: Record, calls: u64) -> bool {
        let result = match &mut self.store {
            _ if self.error.is_some() => return false,
            Store::Closed => return false,
            Store::Whole(writer) => writer.append(record),
            Store::Capped(capped) => capped.write(record, calls, &mut self.losses),
            Store::Flight(recorder) => recorder.add(record, sys::monotonic_ns()),
        };
        self.error = result.err();
        self.error.is_none()
    }
}

struct Shared {
    state: Mutex<State>,
    /// Locked while the file is replaced, so that an earlier snapshot cannot follow a later one.
    path: Mutex<PathBuf>,
}

/// A recording in the making. Its clones are handles of the same one.
#[derive(Clone)]
pub struct Output {
    shared: Arc<Shared>,
    /// Whether this handle is for the samples that only tell the time of counted calls.
    is_auxiliary: bool,
}

/// A reader finds either the earlier file or the whole new one.
fn replace(path: &Path, records: &[Frozen]) -> io::Result<()> {
    let mut temporary = path.as_os_str().to_owned();
    temporary.push(".partial");
    let write = || {
        let mut file = BufWriter::new(File::create(&temporary)?);
        let mut writer = Writer::new(&mut file)?;
        records.iter().try_for_each(|record| writer.append_frozen(record))?;
        file.flush()?;
        fs::rename(&temporary, path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&temporary))
}

impl Output {
    /// The file of a flight recorder says only what runs, until it is replaced.
    pub fn create(path: &Path, process: Process, retention: Retention) -> io::Result<Self> {
        let mut writer = Writer::new(File::create(path)?)?;
        let first = Frozen::new(Record::Process(Box::new(process.clone())))?;
        writer.append_frozen(&first)?;
        let store = match retention {
            Retention::All => Store::Whole(writer),
            Retention::Start(bytes) => {
                Store::Capped(Capped::new(writer, bytes.saturating_sub(first.bytes())))
            }
            Retention::End(limits, aggregator) => {
                Store::Flight(FlightRecorder::new(process, limits, aggregator)?)
            }
        };
        let (losses, concerned) = Default::default();
        let state = Mutex::new(State {
            store,
            error: None,
            losses,
            concerned,
            sample_ns: 0,
            counted_shares: Vec::new(),
        });
        let shared = Arc::new(Shared { state, path: Mutex::new(path.to_owned()) });
        Ok(Self { shared, is_auxiliary: false })
    }

    /// A handle whose samples become auxiliary ones. Estimates go by the samples that there are, so
    /// those that are missing are no loss.
    pub fn for_auxiliary_samples(&self) -> Self {
        Self { shared: self.shared.clone(), is_auxiliary: true }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.shared.state)
    }

    /// False if the writing has failed. What a limit on the size leaves out is counted here.
    pub fn write(&self, record: Record) -> bool {
        let record = match record {
            Record::Samples(samples) if self.is_auxiliary => Record::AuxiliarySamples(samples),
            other => other,
        };
        self.state().write(record, 0)
    }

    /// Writes steps among which `entered` calls begin, or else counts them as lost.
    pub fn write_calls(&self, calls: Calls, entered: u64) {
        let count = calls.counted.iter().map(|it| it.calls).fold(entered, u64::saturating_add);
        let mut state = self.state();
        if !state.write(Record::Calls(calls), count) {
            state.losses.add("calls-not-written", count);
        }
    }

    /// Ends the writing, unless an earlier error has.
    pub fn fail(&self, error: io::Error) {
        self.state().error.get_or_insert(error);
    }

    /// Counts something that the recording lacks.
    pub fn lose(&self, cause: &str, count: u64) {
        if count > 0 && !self.is_auxiliary {
            self.state().losses.add(cause, count);
        }
    }

    /// Counts something that the recording lacks of one function or region.
    pub fn lose_in(&self, cause: &str, label: Option<String>, count: u64) {
        let state = &mut *self.state();
        state.losses.add(cause, count);
        let Some(label) = label.map(|it| shortened(&it, MAX_LABEL_WIDTH).into_owned()) else {
            return;
        };
        let counts = &mut state.concerned.entry(cause.into()).or_default().counts;
        let sum = counts.entry(label).or_default();
        *sum = sum.saturating_add(count);
        if counts.len() > MAX_CONCERNED
            && let Some(rarest) = counts.iter().min_by_key(|it| it.1).map(|it| it.0.clone())
        {
            counts.remove(&rarest);
        }
    }

    /// The functions and regions that the losses so far concern, by cause.
    pub fn concerned(&self) -> BTreeMap<String, Concerned> {
        self.state().concerned.clone()
    }

    /// Notes what a sample costs the thread that it interrupts.
    pub fn set_sample_ns(&self, ns: u64) {
        self.state().sample_ns = ns;
    }

    /// What a sample costs, or 0 if that is not known.
    pub fn sample_ns(&self) -> u64 {
        self.state().sample_ns
    }

    /// Notes for how much of the time the event of each trigger of samples has had a counter.
    pub fn set_counted_shares(&self, shares: Vec<f64>) {
        self.state().counted_shares = shares;
    }

    /// The last such shares.
    pub fn counted_shares(&self) -> Vec<f64> {
        self.state().counted_shares.clone()
    }

    /// All that it lacks so far, by cause.
    pub fn losses(&self) -> BTreeMap<String, u64> {
        self.state().losses.0.clone()
    }

    /// Has a flight recorder write what it has. Any other recording is in its file already.
    /// After an error the earlier file stays, and the recording goes on.
    pub fn snapshot(&self) -> io::Result<()> {
        let path = lock(&self.shared.path);
        // Other threads go on recording while the file is written.
        let records = match &mut self.state().store {
            Store::Flight(recorder) => recorder.records(sys::monotonic_ns())?,
            _ => return Ok(()),
        };
        replace(&path, &records)
    }

    /// The error that stopped the writing, if one did.
    pub fn close(&self) -> Option<io::Error> {
        let written = self.snapshot();
        let mut state = self.state();
        state.store = Store::Closed;
        state.error.take().or(written.err())
    }
}

/// At most this much is missing from the recording if the collector is killed.
pub const FLUSH_NS: u64 = 200_000_000;
