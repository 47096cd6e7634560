//! How much of a run the recording keeps.

use rocsys_config::Settings;
use rocsys_format::recording::{Limits, NewAggregator};

/// How much of a run the recording keeps.
#[derive(Clone, Copy, Debug, Default)]
pub enum Retention {
    /// All of it.
    #[default]
    All,
    /// Its start, up to this many bytes.
    Start(u64),
    /// Its end, and the totals of the rest.
    End(Limits, NewAggregator),
}

impl Retention {
    /// As the settings ask. Beside a flight recorder, `RECORDING_MAX_MB` is a further limit of that.
    pub fn new(settings: &Settings, aggregator: NewAggregator) -> Self {
        let bytes = |megabytes: f64| (megabytes > 0.0).then_some((megabytes * 1e6) as u64);
        let (cap, tail) =
            (bytes(settings.recording.max_mb.0), bytes(settings.recording.flight_mb.0));
        let ns = Some(settings.recording.flight_seconds.nanoseconds()).filter(|&ns| ns > 0);
        if !Self::is_flight_in(settings) {
            return cap.map_or(Self::All, Self::Start);
        }
        let bytes = cap.into_iter().chain(tail).min().unwrap_or(u64::MAX);
        Self::End(Limits { bytes, ns: ns.unwrap_or(u64::MAX) }, aggregator)
    }

    pub(crate) fn is_flight_in(settings: &Settings) -> bool {
        settings.recording.flight_mb.0 > 0.0 || settings.recording.flight_seconds.nanoseconds() > 0
    }

    /// Whether this is a flight recorder, whose file is replaced and so cannot be followed.
    pub fn is_flight(&self) -> bool {
        matches!(self, Self::End(..))
    }
}
