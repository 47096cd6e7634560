//! The tables of the `perf` command, which alone has its names for the events of AMD and Arm.

use std::process::{Command, Stdio};

use crate::processor::Id;

/// The event in perf's raw syntax, if perf is installed and knows this name.
pub fn terms_of(name: &str, foreign: Option<&Id>) -> Option<String> {
    let is_name = |it: char| it.is_ascii_alphanumeric() || "_.".contains(it);
    name.chars().all(is_name).then_some(())?;
    let output = Command::new("perf")
        .args(["list", "--details", &name.to_ascii_lowercase()])
        .envs(foreign.map(|id| ("PERF_CPUID", id.for_perf())))
        .stdin(Stdio::null())
        .output()
        .ok()?;
    // It lists every event that has the name in its own.
    let text = String::from_utf8_lossy(&output.stdout);
    let mut words = text.lines().filter_map(|line| line.split_whitespace().next());
    words.find(|word| word.eq_ignore_ascii_case(name))?;
    let raw = words.find(|word| word.contains('=') && word.ends_with('/'))?;
    Some(raw.replace("default_core/", "cpu/"))
}
