//! `rocsys attach` and `rocsys instrument -p`

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use clap::Args;
use rocsys_core::Settings;
use rocsys_core::settings::Mode;
use rocsys_record::{Attaching, Held, Instrumentation};

use crate::Error;
use crate::instrument::{choice, selection};
use crate::record::{self, Destination};
use crate::settings::SettingFlags;
use crate::terminal::{self, Progress};

#[derive(Args)]
pub struct Arguments {
    /// The processes
    #[arg(short, long, required = true, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Detach after this time [default: at Enter or Ctrl-C]
    #[arg(short, long, visible_alias = "duration", value_name = "SECONDS", value_parser = seconds)]
    detach_after: Option<Duration>,
    /// The directory for the outputs, and the start of their names
    #[arg(short, long, num_args = 1..=2, value_names = ["DIR", "PREFIX"])]
    output: Vec<String>,
    /// As --output-format
    #[arg(short = 'F', long, num_args = 1.., value_name = "FORMAT")]
    format: Vec<String>,

    #[command(flatten)]
    choice: choice::Arguments,
}

pub fn seconds(word: &str) -> Result<Duration, &'static str> {
    let time =
        word.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("give a number of seconds, such as 2.5")
}

/// Ends this process, unless it fails before the recording.
pub fn run(arguments: Arguments, flags: SettingFlags) -> Result<(), Error> {
    let paths = ["output_path", "output_prefix"].into_iter().zip(arguments.output);
    let paths = paths.chain(
        (!arguments.format.is_empty()).then(|| ("output_format", arguments.format.join(","))),
    );
    let settings = flags
        .over(paths.chain(arguments.choice.implied_settings()).collect())
        .apply(Settings::default())?;
    record(
        &arguments.pid,
        arguments.detach_after,
        arguments.detach_after.is_none(),
        &arguments.choice,
        &settings,
    )
}

pub fn record(
    pids: &[u32],
    duration: Option<Duration>,
    ends_at_enter: bool,
    arguments: &choice::Arguments,
    settings: &Settings,
) -> Result<(), Error> {
    settings.enabled.then_some(()).ok_or(Error::Disabled)?;
    let traces = settings.mode != Mode::Sampling;
    let mut choice = traces.then(|| arguments.choice(settings)).transpose()?;
    choice.iter_mut().for_each(|it| it.selector.options.is_running = true);
    let mut held = Held::attach(&Attaching { pids: pids.into(), duration, traces }, settings)?;
    let progress = Progress::new(settings);
    let instrumentation = Instrumentation::plan(held.modules(), choice, settings, &progress)?;
    selection::show(instrumentation, arguments, settings);
    if pids.len() == 1 {
        selection::require_some(instrumentation, arguments, settings, true)?;
    }
    if !arguments.simulate {
        held.install(instrumentation, &progress)?;
    }
    drop(progress);
    let names = record::output_names(held.name(), held.pid(), settings)?;
    let lists = traces
        .then(|| selection::create_lists(instrumentation, arguments, &names, settings))
        .transpose()?
        .flatten();
    if arguments.simulate {
        let finish = |lists| selection::finish_lists(instrumentation, Some(lists), settings);
        return lists.map_or(Ok(()), finish);
    }

    // A copy, since the collector lets go of pipes. The end of the input is no request.
    if let Some(input) = io::stdin().as_fd().try_clone_to_owned().ok().filter(|_| ends_at_enter) {
        let (mut lines, stop) = (BufReader::new(File::from(input)).split(b'\n'), held.stopper());
        let _ =
            thread::Builder::new().spawn(move || lines.next().and_then(Result::ok).map(|_| stop()));
    }
    let until = match duration {
        Some(time) => format!("detaching after {} s", time.as_secs_f64()),
        None if ends_at_enter => "press Enter or Ctrl-C to detach".into(),
        None => "press Ctrl-C to detach".into(),
    };
    let greeting = format!("attached to {} (pid {}); {until}", held.name(), held.pid());
    let greet = || _ = (settings.verbose >= 0).then(|| terminal::warn(greeting));
    record::to_the_end(held, instrumentation, lists, &Destination::alone(names), settings, greet)
}
