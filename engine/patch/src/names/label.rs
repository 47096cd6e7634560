//! The parts of the name that a function is shown by.

use std::fmt;

/// What reports call a function.
#[derive(Clone, Debug, Default)]
pub struct Label {
    /// The demangled name, without parameters.
    pub name: String,
    /// Empty unless the function has overloads.
    pub(super) parameters: String,
    /// Where it is defined, if its parameters do not tell it from the others.
    pub(super) place: Option<String>,
    /// The other functions that have this very code, each after an "or".
    pub(super) folded: String,
}

impl From<String> for Label {
    fn from(name: String) -> Self {
        Self { name, ..Self::default() }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.parameters)?;
        if let Some(place) = &self.place {
            write!(f, " [{place}]")?;
        }
        f.write_str(&self.folded)
    }
}
