//! Config files: one `NAME = value` on each line, and comments after `#`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{PREFIXES, Settings, TABLE};

const MAX_BYTES: u64 = 1 << 20;

/// A config file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The system refused, or it is not text.
    #[error("cannot read the config file '{0}': {1}; name a text file in UTF-8")]
    Unreadable(PathBuf, #[source] io::Error),
    /// It is past the limit.
    #[error("the config file '{0}' is larger than 1 MiB; name a file of settings")]
    TooLarge(PathBuf),
    /// The line with this number, from 1, is wrong.
    #[error("{0}, line {1}: {2}")]
    Line(PathBuf, usize, String),
}

/// The settings in a file, as the environment variables that would give them.
pub fn read_config(path: &Path) -> Result<Vec<(String, String)>, ConfigError> {
    let (mut text, unreadable) =
        (String::new(), |error| ConfigError::Unreadable(path.into(), error));
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
        .map_err(unreadable)?;
    if text.len() as u64 > MAX_BYTES {
        return Err(ConfigError::TooLarge(path.into()));
    }
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let parse = |(number, line)| {
        parse_line(line).map_err(|cause| ConfigError::Line(path.into(), number, cause)).transpose()
    };
    (1..).zip(lines).filter_map(parse).collect()
}

/// A config file with the settings that were given.
pub fn write_config(settings: &Settings) -> String {
    let line = |(name, value): (&String, &String)| {
        format!("{}{} = {value}\n", PREFIXES[0], name.to_uppercase())
    };
    settings.given().iter().map(line).collect()
}

fn parse_line(line: &str) -> Result<Option<(String, String)>, String> {
    let is_comment = |&(at, _): &(usize, _)| at == 0 || line[..at].ends_with(char::is_whitespace);
    let line =
        line[..line.match_indices('#').find(is_comment).map_or(line.len(), |(at, _)| at)].trim();
    if line.is_empty() {
        return Ok(None);
    }
    if line.starts_with(['{', '<'])
        || line
            .split('$')
            .skip(1)
            .any(|rest| rest.starts_with(|it: char| it.is_alphabetic() || "{_".contains(it)))
    {
        return Err(
            "JSON, XML and variables are not read; write plain lines of NAME = value".into()
        );
    }
    let (name, value) =
        line.split_at(line.find(|it: char| it == '=' || it.is_whitespace()).unwrap_or(line.len()));
    let value = value.trim_start().strip_prefix('=').unwrap_or(value).trim();
    let value = ['"', '\'']
        .iter()
        .find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(value);
    let upper = name.to_uppercase();
    let bare = PREFIXES.iter().find_map(|prefix| upper.strip_prefix(prefix)).unwrap_or(&upper);
    let setting = TABLE.iter().find(|setting| setting.name.eq_ignore_ascii_case(bare));
    let setting = setting.ok_or_else(|| {
        format!("there is no setting named {name}; `rocsys avail --advanced` lists them")
    })?;
    if !value.is_empty() {
        Settings::default().set(setting.name, value).map_err(|error| error.to_string())?;
    }
    Ok(Some((setting.variable(), value.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_may_be_typed_in_several_ways() {
        let lines = [
            "ROCSYS_MAX_DEPTH = 7",
            "max_depth=7",
            "\tOmnitrace_Max_Depth\t7 # deep",
            "ROCPROFSYS_MAX_DEPTH = \"7\"",
        ];
        for line in lines {
            assert_eq!(
                parse_line(line),
                Ok(Some(("ROCSYS_MAX_DEPTH".into(), "7".into()))),
                "{line}"
            );
        }
        assert_eq!(
            parse_line("output_path = a#b"),
            Ok(Some(("ROCSYS_OUTPUT_PATH".into(), "a#b".into())))
        );
        assert_eq!(parse_line("  # trace = off"), Ok(None));
        assert!(parse_line("trace = maybe").unwrap_err().contains("on or off"));
        assert!(parse_line("trcae = on").unwrap_err().contains("no setting named trcae"));
    }
}
