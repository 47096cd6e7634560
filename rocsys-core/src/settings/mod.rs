//! Settings: one table, read from config files, the environment and flags.
//!
//! ```
//! let mut settings = rocsys_core::Settings::default();
//! settings.read_variables([("ROCSYS_TRACE", "off"), ("OMNITRACE_TRACE", "on")])?;
//! assert!(!settings.trace);
//! # Ok::<(), rocsys_core::settings::Error>(())
//! ```

mod causal;
mod config;
mod gpu_events;
mod implied;
mod keys;
mod layers;
mod paths;
mod sampling;
mod table;
mod units;
mod upstream;
mod value;
mod windows;
mod word_lists;

pub use causal::{CausalMode, Speedups};
pub use config::{ConfigError, config_line, read_config};
pub use gpu_events::{GpuEvent, GpuEvents};
pub use implied::Mode;
pub use keys::{ALL_KEYS, KEYS, Launch};
pub use layers::{Gathered, LayerError, Layers};
pub use paths::OutputNames;
pub use sampling::{Backend, Hertz, Ids, Own, TimerSignal};
pub use table::{Settings, TABLE};
pub use units::{MemoryUnit, ShownUnit, TimeUnit};
pub use upstream::Defaults;
pub use value::{Amount, Categories, Choice, Clock, List, TimeFormat};
pub use windows::{Periods, Seconds, WindowClock, Windows};
pub use word_lists::{Domains, Formats, GpuMetrics};

use self::upstream::Meaning;
use crate::recorder::Category;
use crate::text::{nearest, shortened};

/// The prefixes of a setting's environment variable. The first that is set wins.
pub const PREFIXES: [&str; 3] = ["ROCSYS_", "ROCPROFSYS_", "OMNITRACE_"];

/// A setting was given wrongly.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No setting has this name.
    #[error("there is no setting named {0}; the nearest is {nearest}", nearest = nearest_setting(.0))]
    Unknown(String),
    /// The value is not of the setting's type.
    #[error(
        "{name} is '{}', but it must be {expected}{}",
        shortened(value, 200),
        nearest_choice(value, expected)
    )]
    BadValue {
        /// The setting or variable.
        name: String,
        /// What it was set to.
        value: String,
        /// What it takes.
        expected: &'static str,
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

/// The choices are those that `expected` names.
fn nearest_choice(value: &str, expected: &str) -> String {
    let mut choices = Vec::from_iter(
        expected
            .trim_start_matches("a list of")
            .split([' ', ','])
            .filter(|it| !["", "or", "and"].contains(it)),
    );
    match expected {
        "on or off" | "on, off or auto" => choices.extend(["true", "false", "yes", "no"]),
        _ if expected.contains("categories") => {
            choices = Category::all().map(Category::name).collect()
        }
        _ if !expected.contains(" or ") && !expected.contains(" and ")
            || expected.contains(|it: char| it.is_ascii_digit()) =>
        {
            return String::new();
        }
        _ => {}
    }
    let wrong =
        value::items(value).find(|item| !choices.iter().any(|it| it.eq_ignore_ascii_case(item)));
    let is_near = |wrong: &str, choice: &str| {
        wrong.len() < 80
            && 2 * strsim::damerau_levenshtein(&wrong.to_lowercase(), &choice.to_lowercase())
                <= wrong.len().max(choice.len())
    };
    let choice =
        wrong.and_then(|wrong| nearest(wrong, &choices).into_iter().find(|it| is_near(wrong, it)));
    choice.map_or(String::new(), |choice| format!("; the nearest is {choice}"))
}

/// One row of [`TABLE`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The name without a prefix, in lower case.
    pub name: &'static str,
    /// What it does.
    pub description: &'static str,
    /// Its default, as a user would write it.
    pub default: &'static str,
    /// The values that it takes, in words.
    pub expected: &'static str,
    /// Whether it is on or off, so that its flag may stand alone.
    pub is_switch: bool,
    /// Whether it is a list, so that its flag may take several words.
    pub is_list: bool,
    /// Upstream's categories for it. One of them is `advanced` if few users need it.
    pub categories: &'static [&'static str],
    assign: fn(&mut Settings, &str) -> Option<()>,
    show: fn(&Settings) -> String,
}

impl Setting {
    /// Its value, as a user would write it.
    pub fn value_in(&self, settings: &Settings) -> String {
        (self.show)(settings)
    }

    /// The name of its environment variable, with the first prefix.
    pub fn variable(&self) -> String {
        format!("{}{}", PREFIXES[0], self.name.to_uppercase())
    }

    /// Why it has no effect, if it is accepted only for upstream's sake.
    pub fn why_ignored(&self) -> Option<&'static str> {
        self.description.strip_prefix("No effect: ").map(|reason| reason.trim_end_matches('.'))
    }

    /// The name of its flag, without the dashes in front.
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }
}

macro_rules! define {
    ($(#[doc = $description:literal] $name:ident: $type:ty = $default:literal $([$($category:ident)*])?,)*) => {
        use super::value::Value;

        /// The value of every setting.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Settings {
            $(#[doc = $description] pub $name: $type,)*
            pub(super) given: std::collections::BTreeMap<String, String>,
            /// The names that have no effect, by the reason.
            pub(super) notices: std::collections::BTreeMap<String, std::collections::BTreeSet<String>>,
            pub(super) former_names: std::collections::BTreeSet<String>,
            /// The words of the program.
            pub(super) command: Vec<String>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self {
                    $($name: Value::parse($default).expect("the default is valid"),)*
                    given: Default::default(),
                    notices: Default::default(),
                    former_names: Default::default(),
                    command: Vec::new(),
                }
            }
        }

        /// Every setting.
        pub static TABLE: &[super::Setting] = &[$(super::Setting {
            name: stringify!($name),
            description: $description.trim_ascii(),
            default: $default,
            expected: <$type>::EXPECTED,
            is_switch: <$type>::IS_SWITCH,
            is_list: <$type>::IS_LIST,
            categories: &[$($(stringify!($category),)*)?],
            assign: |settings, text| Value::parse(text).map(|value| settings.$name = value),
            show: |settings| settings.$name.to_string(),
        },)*];
    };
}
use define;

impl Settings {
    fn assign(&mut self, setting: &Setting, shown_name: &str, value: &str) -> Result<(), Error> {
        (setting.assign)(self, value).ok_or_else(|| Error::BadValue {
            name: shown_name.to_owned(),
            value: value.to_owned(),
            expected: setting.expected,
        })?;
        self.given.insert(setting.name.to_owned(), value.to_owned());
        Ok(())
    }

    /// `name` has no prefix, and is in lower case.
    fn set_as(&mut self, name: &str, shown_name: &str, value: &str) -> Result<(), Error> {
        let (find, value) = (
            |name: &str| TABLE.iter().find(|it| it.name == name),
            upstream::translate(name, value),
        );
        let reason = match (find(name), upstream::meaning(name)) {
            (Some(setting), _) => {
                self.assign(setting, shown_name, value).map(|()| setting.why_ignored())?
            }
            (None, Some(Meaning::Setting(own, is_former))) => {
                self.former_names.extend(is_former.then(|| {
                    format!("{} is now called {}", name.to_uppercase(), own.to_uppercase())
                }));
                return self.set_as(own, shown_name, value);
            }
            (None, Some(Meaning::Nothing(reason))) => reason,
            (None, None) => return Err(Error::Unknown(shown_name.into())),
        };
        reason.map(|reason| {
            self.notices.entry(reason.into()).or_default().insert(name.to_uppercase())
        });
        Ok(())
    }

    /// Sets the setting with this name, which has no prefix and may be in any letter case. Upstream's
    /// other names work too.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        self.set_as(&name.to_lowercase(), &name.to_uppercase(), value).map_err(|error| {
            if let Error::Unknown(_) = error { Error::Unknown(name.into()) } else { error }
        })
    }

    /// What the user should hear of the names that were given: those without effect, and old ones.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let ignored = self.notices.iter().map(|(reason, names)| {
            format!("ignoring {}: {reason}", Vec::from_iter(names.iter().cloned()).join(", "))
        });
        ignored.chain(self.former_names.iter().cloned())
    }

    /// The words of the program, as far as they have been given.
    pub fn command(&self) -> &[String] {
        &self.command
    }

    /// Gives the words of the program, which path keys may stand for.
    pub fn set_command(&mut self, words: &[String]) {
        self.command = words.into();
    }

    /// Takes the settings among these environment variables. An empty variable counts as unset.
    /// Returns the names that have a prefix of rocsys but are not settings.
    pub fn read_variables<'a>(
        &mut self,
        variables: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Vec<&'a str>, Error> {
        let mut found: Vec<_> = variables
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .filter_map(|(variable, value)| {
                let rank = PREFIXES.iter().position(|prefix| variable.starts_with(prefix))?;
                Some((&variable[PREFIXES[rank].len()..], rank, variable, value))
            })
            .collect();
        found.sort_unstable();
        found.dedup_by_key(|&mut (name, ..)| name);
        // An old name comes first, so that the new one wins.
        found.sort_by_key(|(name, ..)| TABLE.iter().any(|it| it.name.eq_ignore_ascii_case(name)));
        let mut unknown = Vec::new();
        for (name, _, variable, value) in found {
            match self.set_as(&name.to_lowercase(), variable, value) {
                Err(Error::Unknown(_)) => unknown.push(variable),
                result => result?,
            }
        }
        Ok(unknown)
    }

    /// These settings under those of this process's environment. Also returns the variables
    /// that have a prefix of rocsys but are not settings.
    pub fn with_environment(mut self) -> Result<(Self, Vec<String>), Error> {
        let variables: Vec<_> = std::env::vars_os().collect();
        let as_text =
            variables.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)));
        let unknown = self.read_variables(as_text)?.into_iter().map(str::to_owned).collect();
        Ok((self, unknown))
    }

    /// The settings that were given as text, by [`Setting::name`].
    pub fn given(&self) -> &std::collections::BTreeMap<String, String> {
        &self.given
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_prefix_wins_and_unknown_names_are_returned() {
        let mut settings = Settings::default();
        let unknown = settings.read_variables([
            ("OMNITRACE_MAX_DEPTH", "nonsense"),
            ("ROCPROFSYS_MAX_DEPTH", " 7\r"),
            ("ROCSYS_MAX_DEPTH", ""),
            ("OMNITRACE_USE_PID", "No"),
            ("ROCSYS_TRCAE", "on"),
            ("HOME", "/"),
        ]);
        assert_eq!(unknown, Ok(vec!["ROCSYS_TRCAE"]));
        assert_eq!((settings.max_depth, settings.use_pid, settings.trace), (7, false, true));
    }

    #[test]
    fn a_bad_value_names_the_variable_and_what_it_takes() {
        let error =
            Settings::default().read_variables([("ROCPROFSYS_TRACE", "maybe")]).unwrap_err();
        assert_eq!(error.to_string(), "ROCPROFSYS_TRACE is 'maybe', but it must be on or off");
        assert!(Settings::default().set("time_format", "%!").is_err());
    }

    #[test]
    fn the_reference_page_has_every_setting() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
        let row = |setting: &Setting| {
            let default = match setting.default {
                "" => String::new(),
                text => format!("`{text}`"),
            };
            let Setting { description, expected, .. } = setting;
            format!(
                "| `{}` | {default} | {expected} | {description} |\n",
                setting.name.to_uppercase()
            )
        };
        let rows: String = TABLE.iter().map(row).collect();
        let text = std::fs::read_to_string(page).unwrap();
        let (before, table) = text.split_once("|---|---|---|---|\n").unwrap();
        let (_, after) = table.split_once("\n\n").unwrap();
        let made = format!("{before}|---|---|---|---|\n{rows}\n{after}");
        match std::env::var_os("UPDATE_GENERATED") {
            Some(_) => std::fs::write(page, made).unwrap(),
            None => assert!(made == text, "run this test with UPDATE_GENERATED=1"),
        }
    }
}
