//! A recording that the program begins and ends itself.

mod collector;

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rocsys_recorder::{FrontEnd, Recorder, Switch};

use crate::error::{self, Error};

/// Variables for the collector, where the environment lacks them. Its lock orders the starts.
static DEFAULTS: Mutex<Vec<(OsString, OsString)>> = Mutex::new(Vec::new());
/// The header's inline code skips the calls for regions while this is 0.
#[unsafe(export_name = "rocsys_may_record")]
static MAY_RECORD: AtomicI32 = AtomicI32::new(1);
/// Runs whenever a recording is found.
pub static ON_CONNECT: OnceLock<fn()> = OnceLock::new();
static OWNS_COLLECTOR: AtomicBool = AtomicBool::new(false);
static HAS_ENDED: AtomicBool = AtomicBool::new(false);
/// For a recording that has yet to begin.
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

fn defaults() -> MutexGuard<'static, Vec<(OsString, OsString)>> {
    DEFAULTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Opens the ways into the recording if there is one, and closes them otherwise.
pub fn connect() {
    let has_recorder = Recorder::find().is_some();
    MAY_RECORD.store(has_recorder.into(), SeqCst);
    if let Some(action) = ON_CONNECT.get().filter(|_| has_recorder) {
        action();
    }
}

pub fn set_default(name: OsString, value: OsString) {
    defaults().push((name, value));
}

pub fn switch_process(is_on: bool) {
    IS_STOPPED.store(!is_on, SeqCst);
    Recorder::find().inspect(|recorder| recorder.switch(Switch::Process, is_on));
}

pub fn begin() -> Result<(), Error> {
    let defaults = defaults();
    match Recorder::find() {
        None => {
            Recorder::start(&collector::command_path(), &defaults)?;
            OWNS_COLLECTOR.store(true, SeqCst);
            if IS_STOPPED.load(SeqCst) {
                switch_process(false);
            }
            connect();
        }
        Some(_) if !HAS_ENDED.load(SeqCst) => {}
        Some(_) if OWNS_COLLECTOR.load(SeqCst) => return Err(Error::RecordedAlready),
        Some(recorder) => {
            HAS_ENDED.store(false, SeqCst);
            recorder.switch(Switch::Process, true);
        }
    }
    Ok(())
}

pub fn end() {
    let Some(recorder) = Recorder::find() else { return };
    HAS_ENDED.store(true, SeqCst);
    if OWNS_COLLECTOR.load(SeqCst) {
        recorder.leave()
    } else {
        recorder.switch(Switch::Process, false)
    }
}

/// A recording that a runtime begins by loading this library, unless there is one already.
pub struct Hosted(AtomicBool);

impl Hosted {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// The recorder, if this has begun it.
    pub fn begin(&self) -> Option<Recorder> {
        Recorder::find().is_none().then_some(())?;
        error::guarded(|| {
            begin().inspect_err(|error| drop(writeln!(io::stderr(), "rocsys: {error}")))
        });
        Recorder::find().inspect(|_| self.0.store(true, SeqCst))
    }

    /// The recording that this session has begun, while it lasts.
    pub fn recorder(&self) -> Option<Recorder> {
        Recorder::find().filter(|_| self.0.load(SeqCst))
    }

    pub fn end(&self) {
        if self.0.swap(false, SeqCst) {
            end();
        }
    }
}
