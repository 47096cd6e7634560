//! `--dry-run`

use rocsys_core::text::printable;

use crate::settings::{self, SettingFlags};
use crate::{Error, arguments, config_file, terminal};

/// Prints the command as it was understood, and the settings that flags, variables and files give.
pub fn show(flags: &SettingFlags) -> Result<(), Error> {
    let settings = flags.apply_quietly_over(settings::for_command(&[]))?;
    let words = arguments::words();
    let words = words.iter().map(|word| word.to_string_lossy().into_owned());
    let words = Vec::from_iter(words.filter(|word| word != "--dry-run"));
    let mut lines = vec![format!("Would run: {}", rocsys_record::masked_command(&words).join(" "))];
    let given =
        rocsys_core::settings::TABLE.iter().filter(|it| settings.given().contains_key(it.name));
    lines.extend(given.map(|it| {
        format!("  {}={}", config_file::variable(it, &settings), it.value_in(&settings))
    }));
    let text = String::from_iter(lines.iter().map(|line| format!("{}\n", printable(line))));
    terminal::deliver(text.as_bytes(), None)
}
