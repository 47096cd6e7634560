//! The names by which a measure can be asked for.

use rocsys_profile::description::{Column, Description};
use serde::{Deserialize, Serialize};

const OF_SAMPLES: &str = "sampling_";
const OF_A_DEVICE: &str = "rocprof-device-";

/// What a run calls one column of a component, in its settings, its tables and its files.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Identity {
    /// The one that is printed.
    pub name: String,
    /// Other columns of the component share some of these.
    aliases: Vec<String>,
}

impl Identity {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), aliases: Vec::new() }
    }

    pub fn of(description: &Description, column: &Column) -> Self {
        let mut aliases = Vec::from_iter(description.names().map(str::to_owned));
        aliases.push(description.stem.clone());
        // All the counters of GPUs are one component, and only their files tell them apart.
        let counter = description.stem.strip_prefix(OF_A_DEVICE).and_then(|it| it.split_once('-'));
        aliases.extend(counter.map(|(_, counter)| counter.to_owned()));
        let name = if counter.is_some() { &description.stem } else { &column.name };
        Self { name: name.clone(), aliases }
    }

    /// For the samples of an event. They keep its plain name unless the program's own calls have it too.
    pub fn of_sampled_event(mut self, is_in_calls: bool) -> Self {
        let prefixed = format!("{OF_SAMPLES}{}", self.name);
        let other =
            if is_in_calls { std::mem::replace(&mut self.name, prefixed) } else { prefixed };
        self.aliases.push(other);
        self
    }

    /// For a column whose name the samples of its event have taken.
    pub fn qualified(self, description: &Description) -> Self {
        Self { name: format!("{}/{}", description.name, self.name), ..self }
    }

    pub fn with_alias(mut self, alias: &str) -> Self {
        self.aliases.push(alias.into());
        self
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    pub fn has_alias(&self, name: &str) -> bool {
        self.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name))
    }
}
