//! The diagnostic log of `-v`. Each line says when and where it was written, since the ranks of a
//! job share one stream.

use std::sync::OnceLock;
use std::time::Instant;

use log::{LevelFilter, Log, Metadata, Record};
use rocsys_config::Settings;
use rocsys_record::job::Rank;
use rocsys_text::printable;

struct Logger {
    start: Instant,
    /// The host, the process and the rank.
    origin: String,
    write: fn(&str),
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("rocsys_")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let (seconds, message) =
                (self.start.elapsed().as_secs_f64(), record.args().to_string());
            (self.write)(&format!(
                "rocsys: [{} {seconds:.3}s] {}\n",
                self.origin,
                printable(&message)
            ));
        }
    }

    fn flush(&self) {}
}

/// Does nothing unless the settings ask for a log of this rank.
pub fn start(settings: &Settings, write: fn(&str)) {
    static LOGGER: OnceLock<Logger> = OnceLock::new();
    let level = match settings.diagnostics.verbosity {
        ..=0 => return,
        1 => LevelFilter::Info,
        2.. => LevelFilter::Debug,
    };
    let rank = Rank::find(settings).map(|it| it.number);
    if rank.is_some_and(|rank| !settings.job.logging_ranks.contains(rank)) {
        return;
    }
    let rank = rank.map_or(String::new(), |rank| format!(" rank {rank}"));
    let origin = format!("{}:{}{rank}", printable(&rocsys_record::host_name()), std::process::id());
    if log::set_logger(LOGGER.get_or_init(|| Logger { start: Instant::now(), origin, write }))
        .is_ok()
    {
        log::set_max_level(level);
    }
}
