//! What a session comes to.

use std::process::ExitStatus;

use rocsys_record::{ExitDisposition, Program};
use rocsys_report::Summary;

/// The result of recording.
#[derive(Default)]
#[must_use = "a program may be waiting for its ending"]
pub struct Outcome {
    /// The summary, if this process has recorded a whole run. That of a job goes to the front-end.
    pub summary: Option<Summary>,
    /// What a command does next.
    pub ending: Ending,
}

/// How a command should end, so that its caller sees what it would have seen without rocsys.
#[derive(Default)]
pub enum Ending {
    /// No program has run.
    #[default]
    Success,
    /// As the recorded program did.
    Recorded(ExitDisposition),
    /// As the launcher of a job did, or the last run of a series.
    Like(ExitStatus),
    /// By becoming this program, which this process is not to record.
    Exec(Box<Program>),
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        Self { summary: None, ending }
    }
}
