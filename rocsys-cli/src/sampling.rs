//! The flags for sampling and polling that stand for several settings.

use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use rocsys_config::Settings;

use crate::terminal;

const HEADING: &str = "Sampling";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Trigger {
    Cputime,
    Realtime,
}

#[derive(Args)]
#[group(id = "sampling")]
pub struct Arguments {
    /// Sample call stacks [default: of running and of waiting threads]
    #[arg(short = 'S', long, num_args = 0..=2, value_name = "TRIGGER", ignore_case = true, help_heading = HEADING)]
    sample: Option<Vec<Trigger>>,
    /// Sample threads while they run: [HZ [DELAY [THREAD...]]]
    #[arg(long, visible_alias = "sample-cputime", num_args = 0.., value_name = "VALUE",
          allow_negative_numbers = true, help_heading = HEADING)]
    cputime: Option<Vec<String>>,
    /// Sample threads whether they run or wait: [HZ [DELAY [THREAD...]]]
    #[arg(long, visible_alias = "sample-realtime", num_args = 0.., value_name = "VALUE",
          allow_negative_numbers = true, help_heading = HEADING)]
    realtime: Option<Vec<String>>,
    /// Sample a thread whenever it has caused so many events: [EVENT [COUNT [THREAD...]]]
    #[arg(long, visible_alias = "sample-overflow", num_args = 0.., value_name = "VALUE",
          allow_negative_numbers = true, help_heading = HEADING)]
    overflow: Option<Vec<String>>,
    /// Poll the process and the CPUs
    #[arg(short = 'H', long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF",
          value_parser = BoolishValueParser::new(), hide_possible_values = true, help_heading = HEADING)]
    host: Option<bool>,
    /// Poll the GPUs, and say so if there are none
    #[arg(short = 'D', long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF",
          value_parser = BoolishValueParser::new(), hide_possible_values = true, help_heading = HEADING)]
    device: Option<bool>,
}

impl Arguments {
    pub fn implied_settings(&self) -> Vec<(&'static str, String)> {
        let triggers = [
            (
                &self.cputime,
                [
                    "sampling_cputime",
                    "sampling_cputime_freq",
                    "sampling_cputime_delay",
                    "sampling_cputime_tids",
                ],
            ),
            (
                &self.realtime,
                [
                    "sampling_realtime",
                    "sampling_realtime_freq",
                    "sampling_realtime_delay",
                    "sampling_realtime_tids",
                ],
            ),
            (
                &self.overflow,
                [
                    "sampling_overflow",
                    "sampling_overflow_event",
                    "sampling_overflow_freq",
                    "sampling_overflow_tids",
                ],
            ),
        ];
        let (on, mut settings) = (|name| (name, true.to_string()), Vec::new());
        for (words, [switch, names @ .., tids]) in triggers {
            let Some(words) = words else { continue };
            settings.extend([on("use_sampling"), on(switch)]);
            settings.extend(names.into_iter().zip(words.iter().cloned()));
            settings.extend(
                (words.len() > names.len()).then(|| (tids, words[names.len()..].join(" "))),
            );
        }
        settings.extend(self.sample.iter().map(|_| on("use_sampling")));
        settings.extend(self.sample.iter().flatten().map(|trigger| match trigger {
            Trigger::Cputime => on("sampling_cputime"),
            Trigger::Realtime => on("sampling_realtime"),
        }));
        let polls = if self.device == Some(true) { self.device } else { self.host };
        settings.extend(polls.map(|is_on| ("use_process_sampling", is_on.to_string())));
        settings.extend(self.device.map(|is_on| ("use_rocm_smi", is_on.to_string())));
        settings.extend((self.host == Some(false)).then(|| ("sampling_cpus", "none".into())));
        settings
    }
}

/// As upstream's log does.
pub fn tell_of_timers(settings: &Settings) {
    let timers = [
        (
            "CPU time",
            settings.sampling.cpu_time,
            settings.sampling.cpu_time_frequency,
            settings.sampling.cpu_time_delay,
        ),
        (
            "real time",
            settings.sampling.real_time,
            settings.sampling.real_time_frequency,
            settings.sampling.real_time_delay,
        ),
    ];
    for (clock, _, rate, delay) in timers.into_iter().filter(|it| it.1 && settings.sampling.enabled)
    {
        let (rate, delay) = (
            rate.0.unwrap_or(settings.sampling.frequency),
            delay.0.unwrap_or(settings.sampling.delay),
        );
        let length = Some(settings.sampling.duration.to_string())
            .filter(|it| it != "0")
            .map(|it| format!(", for {it} s"));
        terminal::warn(format_args!(
            "sampling {clock} at {rate} Hz after {delay} s{}",
            length.unwrap_or_default()
        ));
    }
}
