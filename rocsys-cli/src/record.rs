//! Records a program that is ready to run, and writes the outputs.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, SystemTime};

use rocsys_core::Settings;
use rocsys_core::settings::{Launch, OutputNames};
use rocsys_record::job::{Rank, Seat};
use rocsys_record::listing::Reports;
use rocsys_record::{Collector, Held, Instrumentation, Module, Outcome, Retention};
use rocsys_report::{Recording, Report};

use crate::terminal::{self, Progress};
use crate::{Error, exports, job};

fn launch<'a>(name: &'a str, pid: u32, settings: &Settings) -> Launch<'a> {
    Launch {
        name,
        pid,
        rank: Rank::find(settings).map_or(0, |rank| rank.number),
        time: SystemTime::now(),
    }
}

/// Creates the directory of the outputs.
pub fn output_names(name: &str, pid: u32, settings: &Settings) -> Result<OutputNames, Error> {
    let launch = launch(name, pid, settings);
    let path = || OutputNames::base_directory(settings, &launch);
    Ok(OutputNames::create(settings, &launch)
        .map_err(|source| rocsys_record::Error::Output { path: path(), source })?)
}

/// Where the outputs go, and for a rank where it meets the others.
pub struct Destination {
    pub names: OutputNames,
    seat: Option<Seat>,
}

impl Destination {
    pub fn alone(names: OutputNames) -> Self {
        Self { names, seat: None }
    }

    pub fn create(held: &mut Held, settings: &Settings) -> Result<Self, Error> {
        let (name, pid) = (held.name().to_owned(), held.pid());
        let Some(rank) = Rank::find(settings) else {
            return output_names(&name, pid, settings).map(Self::alone);
        };
        let (names, seat) = job::rank::join(held, &rank, &launch(&name, pid, settings), settings)?;
        Ok(Self { names, seat: Some(seat) })
    }

    /// Whether this process writes what would be the same for all ranks.
    pub fn is_first(&self) -> bool {
        self.seat.as_ref().is_none_or(|seat| seat.is_first)
    }
}

/// Ends this process as the program ended, or fails before the program runs. `started` is called
/// once the recording has begun.
pub fn to_the_end(
    held: Held,
    instrumentation: &Instrumentation,
    mut lists: Option<Reports>,
    Destination { names, seat }: &Destination,
    settings: &Settings,
    started: impl FnOnce(),
) -> Result<(), Error> {
    match seat {
        Some(seat) => job::rank::warn(seat, held.warnings(), settings),
        None => held.warnings().iter().for_each(terminal::warn),
    }
    let path = names.file("recording", "rocsys");
    let announced = seat.iter().try_for_each(|seat| seat.announce(&path));
    announced.map_err(|source| rocsys_record::Error::Output { path: path.clone(), source })?;
    let retention = Retention::new(settings, rocsys_report::folder);
    let collector = held.start(&path, retention)?;
    started();
    // The program runs from here on, so no error may end the collector.
    let begin = if seat.is_some() { Report::of_rank } else { Report::new };
    let open = || Recording::open(&path).map(|recording| begin(recording, settings, names));
    let mut report = (!retention.is_flight()).then(open);
    let mut remembered = 0;
    let mut remember_plan = || {
        instrumentation
            .analysed()
            .nth(remembered)
            .inspect(|_| remembered += 1)
            .map(Module::remember_plan)
    };
    let Outcome { farewell, last_records, write_error } =
        collect_beside(collector, path.clone(), || {
            lists.as_mut().is_some_and(Reports::advance)
                || remember_plan().is_some()
                || report.iter_mut().flatten().any(Report::advance)
        });

    let progress = Progress::new(settings);
    // A flight recording that lacks them lacks calls too, which they would hide.
    let last_records = if retention.is_flight() { &[][..] } else { &last_records };
    let (report, mut summary, mut has_mpi) = (report.unwrap_or_else(open), None, false);
    match (report, seat) {
        (Ok(report), None) => summary = Some(report.finish(last_records, &progress)),
        (Ok(report), Some(seat)) => has_mpi = job::rank::report(report, last_records, seat),
        (Err(error), _) => terminal::warn(error),
    }
    let lists = lists.map(|lists| lists.finish(&progress));
    while remember_plan().is_some() {}
    drop(progress);

    summary.iter().for_each(|summary| terminal::show_summary(summary, settings));
    exports::write(&path, settings, names);
    let recording = match write_error {
        None => Ok(path),
        Some(source) => Err(rocsys_record::Error::Output { path, source }),
    };
    for output in [recording].into_iter().chain(lists) {
        match output {
            Ok(path) if settings.verbose >= 0 && seat.is_none() => terminal::announce(&path),
            Ok(_) => {}
            Err(error) => terminal::warn(error),
        }
    }
    seat.iter().for_each(|seat| job::rank::leave(seat, has_mpi, settings));
    farewell.warning().inspect(|it| terminal::warn(it));
    if settings.ci && farewell.has_succeeded() && summary.is_some_and(|it| !it.is_flawless()) {
        return Err(Error::Flawed);
    }
    farewell.exit()
}

/// Collects, while idle processors do `chores`, which return false when they find nothing to do.
/// What they get done by the program's end is time that the user does not wait for afterwards.
fn collect_beside(
    collector: Collector,
    path: PathBuf,
    mut chores: impl FnMut() -> bool + Send,
) -> Outcome {
    const PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(40)];
    let has_ended = AtomicBool::new(false);
    thread::scope(|scope| {
        let worker = thread::Builder::new().name("chores".into()).spawn_scoped(scope, || {
            rocsys_record::yield_to_all_other_threads();
            let mut pause = PAUSES[0];
            while rocsys_record::start_workers() && !has_ended.load(Relaxed) {
                if chores() {
                    pause = PAUSES[0];
                } else {
                    thread::park_timeout(pause);
                    pause = (2 * pause).min(PAUSES[1]);
                }
            }
        });
        let outcome = collector.run(move |snapshot| match snapshot {
            Ok(()) => terminal::announce(&path),
            Err(source) => {
                terminal::warn(rocsys_record::Error::Output { path: path.clone(), source })
            }
        });
        has_ended.store(true, Relaxed);
        worker.iter().for_each(|worker| worker.thread().unpark());
        outcome
    })
}
