//! Runs a part of a test in a process of its own, which can be killed or confined.

use std::process::Command;
use std::{env, thread};

use crate::program::{Program, build_library};

const TARGET: &str = "TRACER_TARGET";

/// The program to trace, if this process was started by [`command`].
pub fn target_pid() -> Option<u32> {
    env::var(TARGET).ok()?.parse().ok()
}

/// Runs the current test again, with a library of `tests/programs` preloaded.
pub fn command(program: &Program, preload: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([
        "--exact",
        thread::current().name().unwrap(),
        "--include-ignored",
        "--nocapture",
    ]);
    command.env(TARGET, program.pid().to_string()).env("LD_PRELOAD", build_library(preload));
    command
}
