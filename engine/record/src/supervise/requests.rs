//! What the user asks of a running collector, by a signal or a key.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use rocsys_abi::ring::Control;
use rocsys_config::Settings;

use super::signals;
use crate::Retention;
use crate::sys::{self, Shared};

/// A signal that comes this long after the recording's end is meant to stop the writing of reports.
const AFTERMATH_NS: u64 = 1_000_000_000;

pub struct Requests {
    pub control: Arc<Shared<Control>>,
    flight_signal: Option<i32>,
    wants_stop: AtomicBool,
    wants_snapshot: AtomicBool,
    collected_ns: OnceLock<u64>,
    outlasts_signals: AtomicBool,
}

impl Requests {
    pub fn new(control: Arc<Shared<Control>>, settings: &Settings) -> Arc<Self> {
        let flight_signal =
            Retention::is_flight_in(settings).then_some(settings.recording.flight_signal.0);
        let (wants_stop, wants_snapshot, collected_ns, outlasts_signals) = Default::default();
        Arc::new(Self {
            control,
            flight_signal,
            wants_stop,
            wants_snapshot,
            collected_ns,
            outlasts_signals,
        })
    }

    /// False if the signal does not ask for a snapshot.
    pub fn take_flight_signal(&self, signal: i32) -> bool {
        let is_meant = self.flight_signal == Some(signal);
        self.wants_snapshot.fetch_or(is_meant, SeqCst);
        sys::ring_doorbell(&self.control);
        is_meant
    }

    /// Ends the recording. If that is over, the signal ends rocsys.
    pub fn stop_by(&self, signal: i32) {
        let is_over =
            self.collected_ns.get().is_some_and(|time| sys::monotonic_ns() > time + AFTERMATH_NS);
        if is_over && !self.outlasts_signals.load(SeqCst) {
            signals::exit_like(ExitStatus::from_raw(signal));
        }
        self.stop();
    }

    /// For a rank, which gets such signals whenever another has failed.
    pub fn outlast_signals(&self) {
        self.outlasts_signals.store(true, SeqCst);
    }

    pub fn stop(&self) {
        self.wants_stop.store(true, SeqCst);
        sys::ring_doorbell(&self.control);
    }

    pub fn wants_stop(&self) -> bool {
        self.wants_stop.load(SeqCst)
    }

    /// True once for each request.
    pub fn wants_snapshot(&self) -> bool {
        self.wants_snapshot.swap(false, SeqCst)
    }

    pub fn note_collected(&self) {
        self.collected_ns.get_or_init(sys::monotonic_ns);
    }
}
