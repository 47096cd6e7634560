//! Config files, with those that they include.

mod structured;
mod text;
pub mod write;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rocsys_text::shortened;

use self::text::{Line, Variables};
use super::{Defaults, Error, Launch, Settings, TABLE};
use crate::defaults::PREFIXES;

const MAX_BYTES: u64 = 1 << 20;
const MAX_FORMULAS_BYTES: usize = 64 << 10;
const MAX_FILES: usize = 64;
const MAX_UNKNOWN: usize = 1000;
const PATH_SETTINGS: [&str; 10] = [
    "config_file",
    "preset_dir",
    "processor_dir",
    "job_directory",
    "causal_file",
    "output_path",
    "perfetto_file",
    "input_path",
    "log_file",
    "tmpdir",
];

/// Names, each with its value.
type Pairs = Vec<(String, String)>;

/// A config file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The system refused.
    #[error("cannot read the config file '{0}': {1}; check its path")]
    Unreadable(PathBuf, #[source] io::Error),
    /// It is past the limit.
    #[error("the config file '{0}' is larger than 1 MiB; name a file of settings")]
    TooLarge(PathBuf),
    /// The line with this number, from 1, is wrong.
    #[error("{0}, line {1}: {2}")]
    Line(PathBuf, usize, String),
}

/// Takes in files one after another.
#[derive(Default)]
pub(crate) struct Reader {
    /// The program's name and the rank, for path keys.
    launch: (String, u32),
    /// What the flags or the environment say, which wins over the files.
    is_strict: Option<bool>,
    check: Option<fn(&Settings) -> Option<String>>,
    /// All that the files have said so far.
    settings: Settings,
    /// By name, with its place in the order. Later ones win.
    entries: BTreeMap<String, (usize, String)>,
    count: usize,
    exports: Pairs,
    unknown: Vec<(PathBuf, usize, String)>,
    /// The file that is being read, after those that include it.
    open: Vec<PathBuf>,
    files: usize,
}

fn is_setting(variable: &str) -> bool {
    let name = PREFIXES.iter().find_map(|prefix| variable.strip_prefix(prefix));
    name.is_some_and(|name| TABLE.iter().any(|it| it.name.eq_ignore_ascii_case(name)))
}

/// A shell would have replaced the `~` at the start of a path. Only `CONFIG_FILE` holds several.
fn with_home(value: &str, setting: &str) -> String {
    let expand = |path: &str| {
        let rest = path.trim_start().strip_prefix('~');
        let rest = rest.filter(|rest| rest.is_empty() || rest.starts_with('/'));
        rest.zip(std::env::home_dir())
            .map_or(path.into(), |(rest, home)| format!("{}{rest}", home.display()))
    };
    match setting {
        "config_file" => value.split_inclusive([':', ';']).map(expand).collect(),
        _ => expand(value),
    }
}

fn load(path: &Path) -> Result<String, ConfigError> {
    let (mut bytes, unreadable) = (Vec::new(), |error| ConfigError::Unreadable(path.into(), error));
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(ConfigError::TooLarge(path.into()));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

impl Reader {
    pub fn new(
        settings: Settings,
        launch: (String, u32),
        is_strict: Option<bool>,
        check: Option<fn(&Settings) -> Option<String>>,
    ) -> Self {
        Self { settings, launch, is_strict, check, ..Self::default() }
    }

    /// Those that the files ask for.
    pub fn defaults(&self) -> Defaults {
        self.settings.defaults
    }

    /// A relative path is looked for beside the including file first.
    fn include(&mut self, (from, line): (&Path, usize), names: &str) -> Result<(), ConfigError> {
        let (name, rank) = self.launch.clone();
        let launch = Launch { name: &name, pid: std::process::id(), rank, time: SystemTime::now() };
        for name in names.split([':', ';']).map(str::trim).filter(|it| !it.is_empty()) {
            let name = launch.expand(name, &self.settings);
            let path = from
                .parent()
                .map(|it| it.join(&name))
                .filter(|it| it.exists())
                .unwrap_or(name.into());
            let fault = match path.canonicalize() {
                Err(error) => {
                    format!("cannot include '{}': {error}; correct the path", path.display())
                }
                Ok(real) if self.open.contains(&real) => {
                    format!("'{}' includes itself through this line; remove it", path.display())
                }
                Ok(_) if self.files >= MAX_FILES => {
                    format!("that makes more than {MAX_FILES} files; include fewer")
                }
                Ok(_) => {
                    self.read(&path)?;
                    continue;
                }
            };
            return Err(ConfigError::Line(from.into(), line, fault));
        }
        Ok(())
    }

    fn add(
        &mut self,
        (path, line): (&Path, usize),
        name: &str,
        value: String,
    ) -> Result<(), ConfigError> {
        let (upper, fault) = (name.to_uppercase().replace('-', "_"), |cause| {
            ConfigError::Line(path.into(), line, cause)
        });
        if [name, &value].iter().any(|it| it.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(fault("this is not UTF-8; save the file so".into()));
        }
        let prefixed = PREFIXES.iter().find_map(|prefix| upper.strip_prefix(prefix));
        let bare = prefixed.unwrap_or(&upper).to_lowercase();
        let value = if PATH_SETTINGS.contains(&&*bare) { with_home(&value, &bare) } else { value };
        // Each line of this setting adds a formula.
        let value = match self.entries.get(&bare).filter(|_| bare == "metric" && !value.is_empty())
        {
            Some((_, earlier)) if earlier.len() > MAX_FORMULAS_BYTES => {
                return Err(fault("the formulas are longer than 64 KiB in all; give fewer".into()));
            }
            Some((_, earlier)) => format!("{earlier}; {value}"),
            None => value,
        };
        match self.settings.set(&bare, &value) {
            Err(Error::Unknown(_)) if self.unknown.len() >= MAX_UNKNOWN => {
                return Err(fault(
                    "these are far too many unknown names; name a file of settings".into(),
                ));
            }
            Err(Error::Unknown(_)) => {
                self.exports.extend(prefixed.map(|_| (upper.clone(), value)));
                self.unknown.push((path.into(), line, shortened(name, 80).into()));
            }
            _ if value.is_empty() => _ = self.entries.remove(&bare),
            _ if bare == "config_file" => self.include((path, line), &value)?,
            Err(error) => return Err(fault(error.to_string())),
            Ok(()) => {
                let cause = self
                    .check
                    .filter(|_| ["timemory_components", "metric"].contains(&&*bare))
                    .and_then(|check| check(&self.settings));
                cause.map_or(Ok(()), |cause| Err(fault(cause)))?;
                self.count += 1;
                self.entries.insert(bare, (self.count, value));
            }
        }
        Ok(())
    }

    fn read_text(&mut self, path: &Path, text: &str) -> Result<(), ConfigError> {
        let mut variables = Variables::default();
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            match variables
                .parse(line)
                .map_err(|cause| ConfigError::Line(path.into(), number, cause))?
            {
                Line::Blank => {}
                Line::Setting(name, value) => self.add((path, number), &name, value)?,
                Line::Export(name, value) => {
                    if is_setting(&name) {
                        self.add((path, number), &name, value.clone())?;
                    }
                    self.exports.push((name, value));
                }
            }
        }
        Ok(())
    }

    /// Its first character tells its format.
    pub fn read(&mut self, path: &Path) -> Result<(), ConfigError> {
        let text = load(path)?;
        let text = text.trim_start_matches('\u{feff}');
        self.open.push(path.canonicalize().unwrap_or_default());
        self.files += 1;
        match text.trim_start().chars().next() {
            Some(first @ ('{' | '[' | '<')) => {
                let entries = structured::entries(text, first == '<')
                    .map_err(|(line, cause)| ConfigError::Line(path.into(), line, cause))?;
                entries
                    .into_iter()
                    .try_for_each(|(line, name, value)| self.add((path, line), &name, value))?;
            }
            _ => self.read_text(path, text)?,
        }
        self.open.pop();
        Ok(())
    }

    /// The settings, the variables to export, and the unknown names with their places.
    pub fn finish(self) -> Result<(Pairs, Pairs, Vec<String>), ConfigError> {
        if let Some((path, line, name)) = self
            .unknown
            .first()
            .filter(|_| self.is_strict.unwrap_or(self.settings.config.is_strict))
        {
            return Err(ConfigError::Line(
                path.clone(),
                *line,
                Error::Unknown(name.clone()).to_string(),
            ));
        }
        // An old name comes first, so that the new one wins.
        let mut entries = Vec::from_iter(self.entries);
        entries.sort_by_key(|(name, (place, _))| (TABLE.iter().any(|it| it.name == name), *place));
        let unknown = self
            .unknown
            .iter()
            .map(|(path, line, name)| format!("{name} ({}, line {line})", path.display()));
        Ok((
            entries.into_iter().map(|(name, (_, value))| (name, value)).collect(),
            self.exports,
            unknown.collect(),
        ))
    }
}

/// The settings in a file, as the environment variables that would give them, and what it exports.
pub fn read_config(path: &Path) -> Result<Vec<(String, String)>, ConfigError> {
    let mut reader = Reader::default();
    reader.read(path)?;
    let (mut entries, exports, _) = reader.finish()?;
    // A generated file has these too, and nobody chose them.
    entries.retain(|(name, value)| {
        !TABLE.iter().any(|it| it.name == name && it.why_ignored.is_some() && it.default == value)
    });
    Ok(exports
        .into_iter()
        .chain(
            entries
                .into_iter()
                .map(|(name, value)| (format!("{}{}", PREFIXES[0], name.to_uppercase()), value)),
        )
        .collect())
}

/// The line of a config file that gives this variable this value.
pub fn config_line(variable: &str, value: &str) -> String {
    text::line(variable, value)
}
