//! Lets a held program run under causal experiments.

use std::path::Path;
use std::sync::mpsc;
use std::thread;

use rocsys_causal::{Results, Run};
use rocsys_format::recording::Record;

use super::StoppedProcess;
use crate::causal::{Ending, ExperimentRunner, Findings};
use crate::collect::Collected;
use crate::output::Retention;
use crate::subject::ExitDisposition;
use crate::{Error, Instrumentation, no_thread, sys};

impl StoppedProcess {
    /// Takes the place of [`StoppedProcess::start`] if the settings ask for causal profiling. `results` come
    /// with the earlier runs, and `announce` is called when the first experiment begins.
    pub fn experiment(
        mut self,
        functions: &'static Instrumentation,
        results: (Results, Vec<Run>),
        announce: impl FnOnce() + Send + 'static,
    ) -> Result<(Findings, ExitDisposition), Error> {
        let experiment_setup = self.resources.experiment_setup.take().ok_or(Error::NotLaunched)?;
        let run = Run { pid: self.pid(), command: self.process.command.clone(), ..Run::default() };
        let runner =
            ExperimentRunner::new(experiment_setup, results, run, self.name(), &self.settings);
        let (names, (sender, ending)) = (self.resources.memory.map_names(), mpsc::channel());
        let conduct = move || runner.conduct(names, functions, &ending, announce);
        let runner =
            thread::Builder::new().name("experiments".into()).spawn(conduct).map_err(no_thread)?;

        // The collector still follows the processes and patches them, but no event reaches it.
        let collector = self.start(Path::new("/dev/null"), Retention::All)?;
        let start_ns = sys::monotonic_ns();
        let Collected { disposition, last_records: [_, last], .. } = collector.run(drop);
        let end_ns = if let Record::End(end) = last { end.gone_ns } else { sys::monotonic_ns() };
        let _ = sender
            .send(Ending { time_ns: start_ns..end_ns, has_succeeded: disposition.has_succeeded() });
        match runner.join() {
            Ok(Some(findings)) => Ok((findings, disposition)),
            _ => disposition.exit(),
        }
    }
}
