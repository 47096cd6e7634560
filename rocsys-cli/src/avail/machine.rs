//! What this machine can do, and how to unlock the rest.

use std::fmt::Display;
use std::fs;

use rocsys_config::Settings;
use rocsys_core::component::{Sensor, Source};
use rocsys_hw::{Counters, amd, sensors};
use rocsys_text::printable;

/// Each with the lowest and the highest value that means it.
const PERF_LEVELS: [(&str, i32, i32, &str); 5] = [
    ("3, 4", 3, i32::MAX, "nothing; rocsys samples with timers, and has no counters"),
    ("2", 2, 2, "sampling and counters of your own programs, in user code"),
    ("1", 1, 1, "also in the kernel: context switches, migrations and time in system calls"),
    ("0", 0, 0, "also whole processors: energy and uncore counters"),
    ("-1", i32::MIN, -1, "also raw tracepoints, which rocsys does not use"),
];

fn kernel_setting(name: &str) -> Option<i32> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

fn verdict<T>(result: Result<T, impl Display>, yes: impl FnOnce(T) -> String) -> String {
    result.map_or_else(|reason| format!("no: {reason}"), |found| format!("yes{}", yes(found)))
}

fn counts(event: &str, settings: &Settings) -> String {
    let mut settings = settings.clone();
    settings.counters.events.0 = vec![event.into()];
    let lacking = Counters::available(&settings).map_err(|error| error.to_string()).and_then(
        |(_, lacking)| lacking.into_iter().next().map_or(Ok(()), |it| Err(it.1.to_string())),
    );
    verdict(lacking, |()| String::new())
}

fn attaching() -> String {
    match kernel_setting("yama/ptrace_scope").unwrap_or(0) {
        ..=0 => "yes, to your own processes".into(),
        3.. => "no: kernel.yama.ptrace_scope is 3 until the next boot".into(),
        scope => format!(
            "only as root: kernel.yama.ptrace_scope is {scope}; at 0 anyone can attach to their own processes"
        ),
    }
}

pub fn describe(settings: &Settings) -> String {
    let energy = super::tables::registry(settings)
        .iter()
        .find(|it| it.describe().source == Source::Polling(Sensor::Energy))
        .map(rocsys_record::availability);
    let (gpus, agents) = (sensors::gpus(), amd::agents());
    let has_gpus = gpus.is_ok() || agents.is_ok();
    let count = |count: usize| format!(", {count} found");
    let rows = [
        ("Tracing and causal profiling", Some("yes; they need no privileges".into())),
        (
            "Sampling",
            Some(rocsys_record::perf_availability().map_or_else(
                |reason| format!("with timers only: {reason}"),
                |()| "yes, with perf".into(),
            )),
        ),
        ("Hardware counters", Some(counts("perf::INSTRUCTIONS", settings))),
        ("Kernel events", Some(counts("perf::CONTEXT-SWITCHES", settings))),
        ("Energy of processors", energy.map(|it| verdict(it, |()| String::new()))),
        ("GPU sensors", Some(verdict(gpus, |gpus| count(gpus.len())))),
        ("AMD GPU counters", has_gpus.then(|| verdict(agents, |agents| count(agents.len())))),
        ("Attaching", Some(attaching())),
    ];
    let level = kernel_setting("perf_event_paranoid");
    let heading = format!(
        "\nkernel.perf_event_paranoid is {}. Root can change it, as with `sysctl kernel.perf_event_paranoid=1`, and has all in any case.\n",
        level.map_or("not shown".into(), |it| it.to_string())
    );
    let levels = PERF_LEVELS.iter().map(|&(name, low, high, allowed)| {
        let mark = if level.is_some_and(|it| (low..=high).contains(&it)) { '>' } else { ' ' };
        format!("{mark} {name:6}{allowed}\n")
    });
    let rows = rows
        .into_iter()
        .filter_map(|(name, verdict)| Some(format!("  {name:30}{}\n", printable(&verdict?))));
    ["This machine:\n".into()].into_iter().chain(rows).chain([heading]).chain(levels).collect()
}
