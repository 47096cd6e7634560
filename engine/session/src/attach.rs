//! Records processes that are running already.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::thread;
use std::time::Duration;

use rocsys_config::{Mode, Settings};
use rocsys_record::{Attaching, Instrumentation, StoppedProcess};

use crate::error::Error;
use crate::outcome::Outcome;
use crate::record::{self, Destination};
use crate::selection::{self, Selection};
use crate::session::Session;

impl Session {
    /// Records until they end, the time has passed, a line comes on `input`, or SIGINT comes.
    pub fn attach(
        &self,
        pids: &[u32],
        duration: Option<Duration>,
        input: Option<File>,
        selection: Selection,
        settings: &Settings,
    ) -> Result<Outcome, Error> {
        settings.enabled.then_some(()).ok_or(Error::Disabled)?;
        let traces = settings.mode != Mode::Sampling;
        let (selection, ends_at_enter) = (&selection, input.is_some());
        let mut choice = selection.choice.clone();
        choice.selector.options.is_running = true;
        let choice = traces.then_some(choice);
        let mut stopped =
            StoppedProcess::attach(&Attaching { pids: pids.into(), duration, traces }, settings)?;
        let progress = self.frontend.progress(settings);
        let instrumentation =
            Instrumentation::plan(stopped.modules(), choice, settings, &*progress)?;
        self.show_selection(instrumentation, selection, settings);
        if pids.len() == 1 {
            self.require_functions(instrumentation, selection, settings, true)?;
        }
        if !selection.simulate {
            stopped.install(instrumentation, &*progress)?;
        }
        drop(progress);
        let names = record::output_names(stopped.name(), stopped.pid(), settings)?;
        let lists = traces
            .then(|| selection::create_lists(instrumentation, selection, &names, settings))
            .transpose()?
            .flatten();
        if selection.simulate {
            let finish = |lists| self.finish_lists(instrumentation, Some(lists), settings);
            return lists.map_or(Ok(()), finish).map(|()| Outcome::default());
        }

        // The end of the input is no request.
        if let Some(input) = input {
            let (mut lines, stop) = (BufReader::new(input).split(b'\n'), stopped.stopper());
            let _ = thread::Builder::new()
                .spawn(move || lines.next().and_then(Result::ok).map(|_| stop()));
        }
        let until = match duration {
            Some(time) => format!("detaching after {} s", time.as_secs_f64()),
            None if ends_at_enter => "press Enter or Ctrl-C to detach".into(),
            None => "press Ctrl-C to detach".into(),
        };
        let greeting = format!("attached to {} (pid {}); {until}", stopped.name(), stopped.pid());
        let greet = || _ = (settings.diagnostics.verbosity >= 0).then(|| self.warn(greeting));
        self.record_and_report(
            stopped,
            instrumentation,
            lists,
            &Destination::alone(names),
            settings,
            |_| greet(),
        )
    }
}
