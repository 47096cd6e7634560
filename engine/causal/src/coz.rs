//! The lines of the file that Coz's viewer reads.

use std::fmt::Write;

use rocsys_text::printable;

use crate::{Experiment, Progress, Run};

fn experiment(text: &mut String, experiment: &Experiment) {
    let Experiment { virtual_speedup, duration, selected, .. } = experiment;
    let (name, speedup) = (experiment.selection.name(), f64::from(*virtual_speedup) / 100.0);
    let _ = writeln!(
        text,
        "experiment\tselected={}\tspeedup={speedup:.2}\tduration={duration}\tselected-samples={selected}",
        printable(&name)
    );
    for point @ Progress { delta, arrival, departure, time, .. } in &experiment.progress_points {
        let name = printable(&point.name);
        let _ = if point.is_latency() {
            // By Little's law, the mean number of open visits gives their length.
            let open = time.unwrap_or(0) as f64 / (*duration).max(1) as f64;
            writeln!(
                text,
                "latency-point\tname={name}\tarrivals={arrival}\tdepartures={departure}\tdifference={open:.4}"
            )
        } else {
            writeln!(text, "throughput-point\tname={name}\tdelta={delta}")
        };
    }
}

/// What the file lacks if it has `written` of the run's experiments, or with `None` not even its start.
pub fn lines(run: &Run, written: Option<usize>, is_over: bool) -> String {
    let mut text =
        written.map_or(format!("startup\ttime={}\n", run.startup_time), |_| String::new());
    run.experiments.iter().skip(written.unwrap_or(0)).for_each(|it| experiment(&mut text, it));
    if is_over {
        let _ = writeln!(text, "runtime\ttime={}", run.runtime);
        for sampled in &run.samples {
            let _ = writeln!(
                text,
                "samples\tlocation={}\tcount={}",
                printable(&sampled.location),
                sampled.count
            );
        }
    }
    text
}
