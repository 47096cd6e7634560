//! What a session tells the program that runs it.

use std::io;
use std::path::Path;

use rocsys_config::Settings;
use rocsys_profile::Progress;
use rocsys_report::Summary;

/// Shows a user what a session does. By default, each method does nothing.
pub trait Frontend: Send + Sync {
    /// The settings are known. All that follows belongs in the log file too, if there is one.
    fn configure(&self, _settings: &Settings, _log_file: Option<&Path>) -> io::Result<()> {
        Ok(())
    }

    /// One line: a warning, or an error that the session has survived.
    fn warn(&self, _message: &str) {}

    /// Whole lines, such as a table.
    fn print(&self, _text: &str) {}

    /// A list of functions that the user has asked for, which is no message.
    fn deliver(&self, _text: &[u8]) {}

    /// An output has been written.
    fn output(&self, _path: &Path) {}

    /// The summary of a run or a job is ready, with its files and errors.
    fn summary(&self, _summary: &Summary, _settings: &Settings) {}

    /// Shows the progress of long work, until it is dropped.
    fn progress(&self, _settings: &Settings) -> Box<dyn Progress> {
        Box::new(())
    }
}

/// A front-end that shows nothing.
pub struct Silent;

impl Frontend for Silent {}
