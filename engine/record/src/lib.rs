//! The collector: launches a program, has the guest patch it, and writes the recording.
//!
//! 1. [`Program::find`] checks that the command can be traced.
//! 2. [`StoppedProcess::launch`] starts it and holds it before its first instruction. [`StoppedProcess::join`] is for
//!    a program that has started the collector itself, and [`StoppedProcess::attach`] for running ones.
//! 3. [`Instrumentation::plan`] reads its modules and selects functions; [`StoppedProcess::install`] patches
//!    them, or [`Rewriting::write`] makes a patched copy of one.
//! 4. [`StoppedProcess::start`] lets it run, and [`Collector::run`] records it and its children until they end.
//!
//! If the settings ask for it, the program is also sampled and polled from outside. The collectors of a
//! parallel job meet through [`job`].

mod affinity;
mod attach;
mod causal;
mod code;
mod collect;
mod context;
mod diagnostics;
mod instrument;
pub mod job;
mod launch;
pub mod listing;
mod loaded;
mod measures;
mod memory;
mod monitor;
mod openmp;
mod out_of_memory;
mod output;
mod preloads;
mod procfs;
mod program;
mod python;
mod resources;
mod rewrite;
mod runtimes;
mod sample;
mod secrets;
mod serve;
mod subject;
mod supervise;
mod sys;
mod thread_numbers;
mod totals;
mod wake;
mod workers;

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use attach::Attaching;
pub use causal::Findings;
pub use code::{machine, measure_roofs};
#[cfg(feature = "fuzzing")]
pub use collect::fuzzing::drain_as_ring;
pub use collect::{Collected, Collector};
pub use diagnostics::{host_name, log_context, masked_words};
pub use instrument::{Choice, Instrumentation, Module};
use launch::{LIMITS, system};
pub use launch::{Series, StoppedProcess};
pub use loaded::LoadedModule;
pub use measures::{availability, sample_if_named};
pub use output::{Output, Retention};
pub use program::{Kind, Program};
pub use rewrite::{Rewriting, find_input};
pub use sample::perf_availability;
pub use secrets::masked_command;
pub use subject::ExitDisposition;
pub use supervise::descriptors::{has_piped_input, state_of_piped_input};
pub use supervise::signals::exit_like;
pub use sys::yield_to_all_other_threads;
pub use workers::{on_all_cpus, start_workers};

/// This process's rank in a parallel job, as its launcher tells it, or 0.
pub fn rank() -> u32 {
    job::Rank::find(&rocsys_config::Settings::default()).map_or(0, |rank| rank.number)
}

/// Why a program cannot be traced.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no such program.
    #[error("cannot find the program '{0}'{hint}", hint = program::search_hint(.0))]
    NotFound(String),
    /// A script or a program names an interpreter that does not exist.
    #[error("'{program}' needs the interpreter '{interpreter}', which does not exist; {remedy}")]
    NoInterpreter {
        /// The script or program.
        program: PathBuf,
        /// What it names.
        interpreter: PathBuf,
        /// What to do.
        remedy: &'static str,
    },
    /// The file is there, but cannot be run with the guest.
    #[error("cannot trace '{path}': {cause}")]
    Untraceable {
        /// The program, or the interpreter of the script.
        path: PathBuf,
        /// Why, and what to do.
        cause: String,
    },
    /// The file cannot be rewritten.
    #[error("cannot rewrite '{path}': {cause}")]
    Unrewritable {
        /// The input.
        path: PathBuf,
        /// Why, and what to do.
        cause: String,
    },
    /// The rewritten file cannot be written.
    #[error("cannot write '{path}': {source}; {}", limit_remedy(source).unwrap_or("give -o another place"))]
    Copy {
        /// The output.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// A running process cannot be stopped or changed.
    #[error("cannot attach: {0}")]
    Attach(#[from] rocsys_ptrace::Error),
    /// It can, but rocsys found no foothold in it.
    #[error("cannot attach: process {pid} {cause}")]
    Unattachable {
        /// The process.
        pid: u32,
        /// Why, and what to do.
        cause: String,
    },
    /// The system refused to run the program.
    #[error("cannot run '{path}': {source}; {}", run_remedy(source))]
    CannotRun {
        /// The program.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// The program ended without the guest having taken hold.
    #[error("the program ended ({0}) before rocsys could patch it, so nothing was recorded")]
    EndedEarly(ExitStatus),
    /// A setting is wrong.
    #[error(transparent)]
    Setting(#[from] rocsys_config::Error),
    /// A component or an event does not exist.
    #[error("{0}{hint}", hint = listing_hint(.0))]
    Measure(#[from] rocsys_hw::Error),
    /// The scope of a causal run is wrong, or its earlier results are.
    #[error(transparent)]
    Causal(#[from] rocsys_causal::Error),
    /// Experiments were asked of a process that was running already.
    #[error(
        "this command runs no experiments; turn USE_CAUSAL off, or use `rocsys causal -- PROGRAM`"
    )]
    NotLaunched,
    /// An event was insisted on, which this machine does not count.
    #[error("PAPI_FAIL_ON_ERROR is on, and {name} cannot be counted: {reason}")]
    CannotCount {
        /// The event.
        name: String,
        /// Why, and what to do.
        reason: String,
    },
    /// The whole run of a process was to be counted, which had begun already.
    #[error(
        "only a program that rocsys starts can be counted whole; turn USE_STAT off, or use `rocsys stat -- PROGRAM`"
    )]
    NotCountedWhole,
    /// Work was to be counted in a program that rocsys does not patch at its start.
    #[error(
        "work is counted only by `rocsys instrument --count-work -- PROGRAM`, and not in a copy that its -o writes; --output-path names the directory"
    )]
    NoCounters,
    /// Sampling was asked for, and there is no way to do it.
    #[error("cannot sample: {0}")]
    CannotSample(String),
    /// A program that had started the collector did not take its part.
    #[error(
        "the program could not load rocsys, so nothing was recorded; start it with `rocsys run`"
    )]
    NotJoined,
    /// The system refused something that recording needs.
    #[error("cannot {action}: {source}; {}", limit_remedy(source).unwrap_or(remedy))]
    System {
        /// What was tried.
        action: &'static str,
        /// The system's answer.
        source: io::Error,
        /// What to do.
        remedy: &'static str,
    },
    /// An output cannot be written.
    #[error("cannot write '{path}': {source}; {}", output_remedy(source))]
    Output {
        /// The file or directory.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
}

/// A thread that panicked has left nothing half done that the others could not work with.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names the command that lists what a misspelt name may have meant.
pub fn listing_hint(error: &rocsys_hw::Error) -> &'static str {
    match error {
        rocsys_hw::Error::UnknownEvent { .. } => "; `rocsys avail -H` lists all",
        rocsys_hw::Error::UnknownGroup { .. } => "; `rocsys avail --metrics` lists all",
        rocsys_hw::Error::Component(rocsys_core::component::Error::Unknown { .. }) => {
            ", and `rocsys avail -C` lists all"
        }
        _ => "",
    }
}

/// What to do if the error comes from a limit on the process.
fn limit_remedy(error: &io::Error) -> Option<&'static str> {
    match error.raw_os_error()? {
        libc::EMFILE | libc::ENFILE => Some("raise the limit on open files (ulimit -n)"),
        libc::EFBIG => Some("raise the limit on file size (ulimit -f)"),
        libc::EAGAIN => Some("raise the limit on processes (ulimit -u)"),
        libc::ENOMEM => Some("free some memory, or raise the limit on it (ulimit -v)"),
        _ => None,
    }
}

fn run_remedy(error: &io::Error) -> &'static str {
    limit_remedy(error).unwrap_or("check that it runs without rocsys")
}

fn output_remedy(error: &io::Error) -> &'static str {
    limit_remedy(error).unwrap_or(match error.raw_os_error() {
        Some(libc::ENOSPC | libc::EDQUOT) => {
            "free some space, or choose another directory with --output-path"
        }
        _ => "choose another directory with --output-path",
    })
}

fn limited(action: &'static str) -> impl FnOnce(io::Error) -> Error {
    system(action, LIMITS)
}

fn no_thread(source: io::Error) -> Error {
    system("start a thread", "raise the limit on processes (ulimit -u)")(source)
}
