//! What can be wrong with a setting, and what may have been meant.

use rocsys_text::{nearest, shortened};

use crate::defaults::PREFIXES;
use crate::table::TABLE;
use crate::values::items;

/// A setting was given wrongly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No setting has this name.
    #[error("there is no setting named {0}; the nearest is {nearest}", nearest = nearest_setting(.0))]
    Unknown(String),
    /// The value is not of the setting's type.
    #[error(
        "{name} is '{}', but it must be {expected}{}",
        shortened(value, 200),
        nearest.as_ref().map_or(String::new(), |it| format!("; the nearest is {it}"))
    )]
    BadValue {
        /// The setting or variable.
        name: String,
        /// What it was set to.
        value: String,
        /// What it takes.
        expected: &'static str,
        /// The choice that may have been meant.
        nearest: Option<String>,
    },
}

/// The name of the setting that is most like this one, with the same prefix.
pub fn nearest_setting(name: &str) -> String {
    let name = name.to_uppercase();
    let prefix = PREFIXES.into_iter().find(|prefix| name.starts_with(prefix)).unwrap_or("");
    format!(
        "{prefix}{}",
        nearest(&name[prefix.len()..], TABLE.iter().map(|it| it.name.to_uppercase()))[0]
    )
}

/// The choice that is like the first wrong item of `value`.
pub(crate) fn nearest_choice(value: &str, choices: &[&str]) -> Option<String> {
    let is_valid = |item: &str| choices.iter().any(|it| it.eq_ignore_ascii_case(item));
    let wrong = items(value).find(|item| !is_valid(item)).filter(|it| it.len() < 80)?;
    let is_near = |choice: &String| {
        2 * strsim::damerau_levenshtein(&wrong.to_lowercase(), &choice.to_lowercase())
            <= wrong.len().max(choice.len())
    };
    nearest(wrong, choices).into_iter().find(is_near)
}
