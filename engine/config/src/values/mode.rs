//! The kinds of run.

use std::fmt::{self, Display, Formatter};

use super::{Value, word};

/// What kind of run it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The selected functions are timed.
    Trace,
    /// Call stacks are sampled.
    Sampling,
    /// Experiments are run.
    Causal,
    /// Visits are only counted.
    Coverage,
}

impl Mode {
    /// The settings that it turns on and off.
    pub fn switches(self) -> &'static [(&'static str, bool)] {
        match self {
            Self::Trace => &[],
            Self::Sampling => &[("use_sampling", true)],
            Self::Causal => &[("use_causal", true)],
            Self::Coverage => &[
                ("use_code_coverage", true),
                ("trace", false),
                ("profile", false),
                ("use_sampling", false),
                ("use_process_sampling", false),
            ],
        }
    }
}

impl Display for Mode {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Value for Mode {
    const EXPECTED: &'static str = "trace, sampling, causal or coverage";

    fn parse(text: &str) -> Option<Self> {
        [Self::Trace, Self::Sampling, Self::Causal, Self::Coverage]
            .into_iter()
            .find(|it| it.to_string() == word(text))
    }

    fn choices() -> Vec<&'static str> {
        vec!["trace", "sampling", "causal", "coverage"]
    }
}
