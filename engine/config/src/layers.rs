//! Puts the sources of settings over one another.

use std::env;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Error, Launch, Settings, TABLE};
use crate::defaults::PREFIXES;
use crate::files::{ConfigError, Reader};

/// The settings of a command cannot be made out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LayerError {
    /// A variable or a flag is wrong.
    #[error(transparent)]
    Setting(#[from] Error),
    /// A file is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// No preset has the first name, and the second is the nearest.
    #[error("there is no preset '{0}'; the nearest is {1}, and --list-presets lists them")]
    UnknownPreset(String, String),
}

/// What a command adds to the config files and the environment.
#[derive(Clone, Copy, Default)]
pub struct Layers<'a> {
    /// The names and values that stand above the defaults, and below all else.
    pub lowest: &'a [(String, String)],
    /// Environment variables that stand above the config files, and below the real ones.
    pub embedded: &'a [(String, String)],
    /// The names and values that stand above all.
    pub flags: &'a [(&'a str, String)],
    /// The words of the program, for path keys.
    pub command: &'a [String],
    /// The process's rank, for those too.
    pub rank: u32,
    /// Whether no config file is read.
    pub ignores_files: bool,
    /// Says what is wrong with a value from a file, where its type cannot tell.
    pub check: Option<fn(&Settings) -> Option<String>>,
}

/// What all sources come to.
#[non_exhaustive]
pub struct Gathered {
    /// With all that they imply.
    pub settings: Settings,
    /// The variables for the program, unless it has them.
    pub exports: Vec<(String, String)>,
    /// The variables with a prefix of rocsys that are no settings.
    pub unknown: Vec<String>,
}

impl Layers<'_> {
    /// The layers above the files.
    fn put_over(&self, mut settings: Settings, reads_environment: bool) -> Result<Gathered, Error> {
        let (mut exports, mut unknown) = (Vec::new(), Vec::new());
        for (name, value) in self.embedded {
            unknown.extend(
                settings
                    .read_variables([(name.as_str(), value.as_str())])?
                    .into_iter()
                    .map(str::to_owned),
            );
            exports.extend(
                (!PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
                    .then(|| (name.clone(), value.clone())),
            );
        }
        if reads_environment {
            let (read, names) = settings.with_environment()?;
            settings = read;
            unknown.extend(names);
        }
        self.flags.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(Gathered { settings, exports, unknown })
    }

    /// The program's base name.
    fn name(&self) -> &str {
        self.command
            .first()
            .and_then(|word| Path::new(word).file_name()?.to_str())
            .unwrap_or_default()
    }

    fn files(&self, upper: &Settings) -> Vec<PathBuf> {
        let launch = Launch {
            name: self.name(),
            pid: std::process::id(),
            rank: self.rank,
            time: SystemTime::now(),
        };
        let is_one = Path::new(&upper.config.files).is_file();
        let named = upper
            .config
            .files
            .split(|it| !is_one && [':', ';'].contains(&it))
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let in_home = env::home_dir().filter(|_| upper.config.files.is_empty()).and_then(|home| {
            upper.defaults.config_files().iter().map(|it| home.join(it)).find(|it| it.is_file())
        });
        named
            .map(|it| launch.expand(it, upper).into())
            .chain(in_home)
            .filter(|_| !upper.config.skips_files && !self.ignores_files)
            .collect()
    }

    /// The defaults, with the config files over them. `upper` is what the other layers say.
    fn lower(&self, upper: &Settings) -> Result<Gathered, LayerError> {
        let mut settings = Settings { command: self.command.into(), ..Settings::default() };
        let is_strict = upper.given.contains_key("strict_config").then_some(upper.config.is_strict);
        let mut reader =
            Reader::new(settings.clone(), (self.name().into(), self.rank), is_strict, self.check);
        self.files(upper).iter().try_for_each(|path| reader.read(path))?;
        let defaults =
            if upper.given.contains_key("defaults") { upper.defaults } else { reader.defaults() };
        let (entries, exports, unknown) = reader.finish()?;

        defaults.values().into_iter().try_for_each(|(name, value)| settings.set(name, value))?;
        // Upstream's two outputs stand in for each other, but only outside files.
        if defaults.are_upstreams()
            && (!upper.trace || upper.given.contains_key("profile") && upper.profile)
        {
            [("trace", "off"), ("profile", "on")]
                .into_iter()
                .try_for_each(|(name, value)| settings.set(name, value))?;
        }
        self.lowest.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        for (name, value) in entries {
            // A generated file has every setting, and those that it leaves alone were not chosen.
            let mut changed = settings.clone();
            changed.set(&name, &value)?;
            // Those of a kind of value win over the general one by being given.
            if name.ends_with("_precision")
                || TABLE
                    .iter()
                    .find(|it| it.name == name)
                    .is_none_or(|it| it.value_in(&changed) != it.value_in(&settings))
            {
                settings = changed;
            }
        }
        Ok(Gathered { settings, exports, unknown })
    }

    /// Reads the environment and the config files.
    pub fn gather(&self) -> Result<Gathered, LayerError> {
        let is_suppressed = |prefix| {
            env::var(format!("{prefix}SUPPRESS_PARSING"))
                .is_ok_and(|it| crate::values::Value::parse(&it) == Some(true))
        };
        let reads_environment = !PREFIXES.into_iter().any(is_suppressed)
            && !self.put_over(Settings::default(), false)?.settings.config.skips_environment;
        let upper = self
            .put_over(
                Settings { command: self.command.into(), ..Settings::default() },
                reads_environment,
            )?
            .settings;
        let Gathered { settings, exports, unknown } = self.lower(&upper)?;
        let reads_environment = reads_environment && !settings.config.skips_environment;
        let mut all = self.put_over(settings, reads_environment)?;
        all.exports.splice(..0, exports);
        all.unknown.extend(unknown);
        // A rank or a child that gets these settings may be in another directory.
        let files = Vec::from_iter(
            self.files(&upper)
                .iter()
                .flat_map(std::path::absolute)
                .map(|it| it.display().to_string()),
        );
        if !files.is_empty() {
            all.settings.set("config_file", &files.join(":"))?;
        }
        for &(name, is_on) in all
            .settings
            .mode
            .switches()
            .iter()
            .filter(|it| self.flags.iter().all(|flag| flag.0 != it.0))
        {
            all.settings.set(name, &is_on.to_string())?;
        }
        all.settings.apply_implications(self.flags)?;
        Ok(all)
    }
}
