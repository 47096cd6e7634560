//! Writes settings as config files.

use quick_xml::escape::escape;
use serde_json::{Map, Value, json};

use crate::{Setting, Settings, config_line};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// These say how the file itself is found.
const NEVER_WRITTEN: [&str; 2] = ["config_file", "defaults"];

/// Each with its variable and its value.
fn rows<'a>(
    chosen: impl Iterator<Item = &'a Setting>,
    settings: &Settings,
) -> impl Iterator<Item = (&'a Setting, String, String)> {
    chosen
        .filter(|it| !NEVER_WRITTEN.contains(&it.name))
        .map(|it| (it, it.variable_in(settings), it.value_in(settings)))
}

/// A file of lines, with each setting's description if `has_comments`.
pub fn text<'a>(
    chosen: impl Iterator<Item = &'a Setting>,
    settings: &Settings,
    has_comments: bool,
) -> String {
    let line = |(setting, variable, value): (&Setting, String, String)| {
        let comment =
            has_comments.then(|| format!("\n# {} ({})\n", setting.description, setting.expected));
        comment.unwrap_or_default() + &config_line(&variable, &value)
    };
    [format!("# Settings of rocsys {VERSION}\n")]
        .into_iter()
        .chain(rows(chosen, settings).map(line))
        .collect()
}

/// A file in upstream's layout for JSON.
pub fn json<'a>(chosen: impl Iterator<Item = &'a Setting>, settings: &Settings) -> String {
    let entry = |(setting, variable, text): (&Setting, String, String)| {
        let typed = text
            .parse()
            .ok()
            .filter(|it: &Value| (it.is_boolean() || it.is_number()) && text.eq(&it.to_string()));
        (
            variable,
            json!({"name": setting.name, "description": setting.description, "value": typed.unwrap_or(text.into())}),
        )
    };
    format!(
        "{:#}\n",
        json!({settings.defaults.product(): {"version": VERSION, "settings": Map::from_iter(rows(chosen, settings).map(entry))}})
    )
}

/// A file in upstream's layout for XML.
pub fn xml<'a>(chosen: impl Iterator<Item = &'a Setting>, settings: &Settings) -> String {
    let entry = |(setting, variable, value): (&Setting, String, String)| {
        format!(
            "    <{variable}><name>{}</name><value>{}</value></{variable}>\n",
            setting.name,
            escape(value)
        )
    };
    let (top, entries) =
        (settings.defaults.product(), String::from_iter(rows(chosen, settings).map(entry)));
    format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<{top}>\n  <version>{VERSION}</version>\n  <settings>\n{entries}  </settings>\n</{top}>\n"
    )
}
