//! Gives settings their values, by name and from the environment.

use crate::defaults::PREFIXES;
use crate::error::{Error, nearest_choice};
use crate::table::{Setting, Settings, TABLE};
use crate::upstream::{self, Meaning};

impl Settings {
    fn assign(&mut self, setting: &Setting, shown_name: &str, value: &str) -> Result<(), Error> {
        (setting.assign)(self, setting.name, value).ok_or_else(|| Error::BadValue {
            name: shown_name.to_owned(),
            value: value.to_owned(),
            expected: setting.expected,
            nearest: nearest_choice(value, &(setting.choices)()),
        })?;
        self.given.insert(setting.name.to_owned(), value.to_owned());
        Ok(())
    }

    /// `name` has no prefix, and is in lower case.
    fn set_as(&mut self, name: &str, shown_name: &str, value: &str) -> Result<(), Error> {
        let value = upstream::translate(name, value);
        let reason = match (Setting::find(name), upstream::meaning(name)) {
            (Some(setting), _) => {
                self.assign(setting, shown_name, value).map(|()| setting.why_ignored)?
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

    /// The settings that were given as text, by their names without a prefix.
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
        assert_eq!(
            (settings.tables.max_depth, settings.output.has_pid, settings.trace),
            (7, false, true)
        );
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
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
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
