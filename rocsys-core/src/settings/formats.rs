//! The setting that chooses the outputs by their formats.

use std::fmt::{self, Display, Formatter};

use super::Settings;
use super::value::{Value, items, word};

/// Some formats of outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formats(Vec<&'static str>);

impl Formats {
    /// `name` is `proto`, `json`, `text`, `rocpd`, `folded` or `pprof`.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains(&name)
    }
}

impl Display for Formats {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0.join(","))
    }
}

impl Value for Formats {
    const EXPECTED: &'static str = "a list of proto, json, text, rocpd, folded and pprof";
    const IS_LIST: bool = true;

    fn parse(text: &str) -> Option<Self> {
        let format = |item| match word(item).as_str() {
            "pftrace" | "perfetto" => Some("proto"),
            "txt" => Some("text"),
            name => ["proto", "json", "text", "rocpd", "folded", "pprof"]
                .into_iter()
                .find(|it| *it == name),
        };
        items(text).map(format).collect::<Option<_>>().map(Self)
    }
}

impl Settings {
    /// Turns the outputs on and off as `OUTPUT_FORMAT` says, if it is given.
    pub fn apply_output_format(&mut self) {
        let formats = &self.output_format;
        if !formats.0.is_empty() {
            [self.trace, self.json_output, self.text_output, self.use_rocpd] =
                ["proto", "json", "text", "rocpd"].map(|it| formats.has(it));
            self.profile = self.json_output || self.text_output;
        }
    }
}
