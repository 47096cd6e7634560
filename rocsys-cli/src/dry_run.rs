//! `--dry-run`

use std::ffi::OsString;

use rocsys_session::{Session, settings_for_command};
use rocsys_text::printable;

use crate::{Error, terminal};

/// Prints the command as it was understood, and the settings that flags, variables and files give.
pub fn show(session: &Session, words: &[OsString]) -> Result<(), Error> {
    let settings = session.peek_settings(&settings_for_command(&[]))?;
    let words = words.iter().map(|word| word.to_string_lossy().into_owned());
    let words = Vec::from_iter(words.filter(|word| word != "--dry-run"));
    let mut lines = vec![format!("Would run: {}", rocsys_record::masked_command(&words).join(" "))];
    let given = settings.given_settings();
    lines.extend(
        given.map(|it| format!("  {}={}", it.variable_in(&settings), it.value_in(&settings))),
    );
    let text = String::from_iter(lines.iter().map(|line| format!("{}\n", printable(line))));
    terminal::deliver(text.as_bytes(), None)
}
