//! Records a program that is ready to run, and writes the outputs.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, SystemTime};

use rocsys_config::{Launch, OutputNames, Settings};
use rocsys_record::job::{Rank, RankHandle};
use rocsys_record::listing::Reports;
use rocsys_record::{Collected, Collector, Instrumentation, Module, Retention, StoppedProcess};
use rocsys_report::{Recording, Report};

use crate::error::Error;
use crate::outcome::{Ending, Outcome};
use crate::rank;
use crate::session::Session;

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
    rank_handle: Option<RankHandle>,
}

impl Destination {
    pub fn alone(names: OutputNames) -> Self {
        Self { names, rank_handle: None }
    }

    pub fn create(stopped: &mut StoppedProcess, settings: &Settings) -> Result<Self, Error> {
        let (name, pid) = (stopped.name().to_owned(), stopped.pid());
        let Some(rank) = Rank::find(settings) else {
            return output_names(&name, pid, settings).map(Self::alone);
        };
        let (names, rank_handle) =
            rank::join(stopped, &rank, &launch(&name, pid, settings), settings)?;
        Ok(Self { names, rank_handle: Some(rank_handle) })
    }

    /// Whether this process writes what would be the same for all ranks.
    pub fn is_first(&self) -> bool {
        self.rank_handle.as_ref().is_none_or(|rank_handle| rank_handle.is_first)
    }
}

impl Session {
    /// Lets the program run, records it to its end and writes the outputs. `started` is called once the
    /// recording has begun.
    pub(crate) fn record_and_report(
        &self,
        stopped: StoppedProcess,
        instrumentation: &Instrumentation,
        mut lists: Option<Reports>,
        Destination { names, rank_handle }: &Destination,
        settings: &Settings,
        started: impl FnOnce(&Collector),
    ) -> Result<Outcome, Error> {
        match rank_handle {
            Some(rank_handle) => self.warn_once(rank_handle, stopped.warnings(), settings),
            None => stopped.warnings().iter().for_each(|it| self.warn(it)),
        }
        let path = names.file("recording", "rocsys");
        let announced = rank_handle.iter().try_for_each(|rank_handle| rank_handle.announce(&path));
        announced.map_err(|source| rocsys_record::Error::Output { path: path.clone(), source })?;
        let retention = Retention::new(settings, rocsys_report::aggregator);
        let collector = stopped.start(&path, retention)?;
        log::info!("recording into {}", path.display());
        started(&collector);
        // The program runs from here on, so no error may end the collector.
        let begin = if rank_handle.is_some() { Report::of_rank } else { Report::new };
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
        let Collected { disposition, last_records, write_error } =
            self.collect_beside(collector, path.clone(), || {
                lists.as_mut().is_some_and(Reports::advance)
                    || remember_plan().is_some()
                    || report.iter_mut().flatten().any(Report::advance)
            });

        log::info!("the recording has ended; writing the reports");
        let progress = self.frontend.progress(settings);
        // A flight recording that lacks them lacks calls too, which they would hide.
        let last_records = if retention.is_flight() { &[][..] } else { &last_records };
        let (report, mut summary, mut has_mpi) = (report.unwrap_or_else(open), None, false);
        match (report, rank_handle) {
            (Ok(report), None) => summary = Some(report.finish(last_records, &*progress)),
            (Ok(report), Some(rank_handle)) => {
                has_mpi = self.report_rank(report, last_records, rank_handle)
            }
            (Err(error), _) => self.warn(error),
        }
        let lists = lists.map(|lists| lists.finish(&*progress));
        while remember_plan().is_some() {}
        drop(progress);

        if let Some(summary) = &summary {
            self.frontend.summary(summary, settings);
        }
        self.compare_with_baseline(&path, settings, names);
        let recording = match write_error {
            None => Ok(path),
            Some(source) => Err(rocsys_record::Error::Output { path, source }),
        };
        for output in [recording].into_iter().chain(lists) {
            match output {
                Ok(path)
                    if settings.prints_only_verdict() && path.starts_with(names.directory()) => {}
                Ok(path) if settings.diagnostics.verbosity >= 0 && rank_handle.is_none() => {
                    self.frontend.output(&path)
                }
                Ok(_) => {}
                Err(error) => self.warn(error),
            }
        }
        if let Some(rank_handle) = rank_handle {
            self.leave_job(rank_handle, has_mpi, settings);
        }
        if let Some(warning) = disposition.warning() {
            self.warn(warning);
        }
        if settings.diagnostics.is_strict
            && disposition.has_succeeded()
            && summary.as_ref().is_some_and(|it| !it.is_flawless())
        {
            return Err(Error::Flawed);
        }
        Ok(Outcome { summary, ending: Ending::Recorded(disposition) })
    }

    /// Collects, while idle CPUs do `background_work`, which returns false when it finds nothing to do.
    /// What it gets done by the program's end is time that the user does not wait for afterwards.
    fn collect_beside(
        &self,
        collector: Collector,
        path: PathBuf,
        mut background_work: impl FnMut() -> bool + Send,
    ) -> Collected {
        const PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(40)];
        let has_ended = AtomicBool::new(false);
        thread::scope(|scope| {
            let worker =
                thread::Builder::new().name("background".into()).spawn_scoped(scope, || {
                    rocsys_record::yield_to_all_other_threads();
                    let mut pause = PAUSES[0];
                    while rocsys_record::start_workers() && !has_ended.load(Relaxed) {
                        if background_work() {
                            pause = PAUSES[0];
                        } else {
                            thread::park_timeout(pause);
                            pause = (2 * pause).min(PAUSES[1]);
                        }
                    }
                });
            let session = self.clone();
            let outcome = collector.run(move |snapshot| match snapshot {
                Ok(()) => session.frontend.output(&path),
                Err(source) => {
                    session.warn(rocsys_record::Error::Output { path: path.clone(), source })
                }
            });
            has_ended.store(true, Relaxed);
            if let Ok(worker) = &worker {
                worker.thread().unpark();
            }
            outcome
        })
    }
}
