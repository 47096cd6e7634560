//! Lets a held program run under causal experiments.

use std::path::Path;
use std::sync::mpsc;
use std::thread;

use rocsys_causal::{Results, Run};
use rocsys_format::recording::Record;

use super::Held;
use crate::causal::{Conductor, Ending, Findings};
use crate::collect::Collected;
use crate::output::Retention;
use crate::subject::Farewell;
use crate::{Error, Instrumentation, no_thread, sys};

impl Held {
    /// Takes the place of [`Held::start`] if the settings ask for causal profiling. `results` come
    /// with the earlier runs, and `announce` is called when the first experiment begins.
    pub fn experiment(
        mut self,
        functions: &'static Instrumentation,
        results: (Results, Vec<Run>),
        announce: impl FnOnce() + Send + 'static,
    ) -> Result<(Findings, Farewell), Error> {
        let lab = self.equipment.lab.take().ok_or(Error::NotLaunched)?;
        let run = Run { pid: self.pid(), command: self.process.command.clone(), ..Run::default() };
        let conductor = Conductor::new(lab, results, run, self.name(), &self.settings);
        let (names, (sender, ending)) = (self.equipment.memory.map_names(), mpsc::channel());
        let conduct = move || conductor.conduct(names, functions, &ending, announce);
        let conductor =
            thread::Builder::new().name("experiments".into()).spawn(conduct).map_err(no_thread)?;

        // The collector still follows the processes and patches them, but no event reaches it.
        let collector = self.start(Path::new("/dev/null"), Retention::All)?;
        let start_ns = sys::monotonic_ns();
        let Collected { farewell, last_records: [_, last], .. } = collector.run(drop);
        let end_ns = if let Record::End(end) = last { end.gone_ns } else { sys::monotonic_ns() };
        let _ = sender
            .send(Ending { time_ns: start_ns..end_ns, has_succeeded: farewell.has_succeeded() });
        match conductor.join() {
            Ok(Some(findings)) => Ok((findings, farewell)),
            _ => farewell.exit(),
        }
    }
}
