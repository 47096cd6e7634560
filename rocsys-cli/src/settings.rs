//! Gathers the settings of a command, and tells the user what became of them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use rocsys_core::Settings;
use rocsys_core::settings::{Gathered, Launch, Layers, nearest_setting};
use rocsys_record::Program;
use rocsys_record::job::Rank;

use crate::{Error, terminal};

/// The hidden flag of a rocsys that another has started, which has spoken of the settings already.
pub const RELAUNCHED: &str = "relaunched";

/// The names of some settings, with their values.
pub type Values = Vec<(&'static str, String)>;

/// The settings that were given as flags.
pub struct SettingFlags {
    values: Values,
    pub is_relaunched: bool,
    ignores_files: bool,
}

fn check_components(settings: &Settings) -> Option<String> {
    let registry = rocsys_hw::registry(&rocsys_hw::Counters::default(), settings);
    registry.select(&settings.timemory_components.0).err().map(|error| error.to_string())
}

fn texts(words: &[OsString]) -> Vec<String> {
    words.iter().map(|word| word.to_string_lossy().into()).collect()
}

/// What `-c` with these files says.
pub fn config_files(paths: &[PathBuf]) -> Option<(&'static str, String)> {
    let paths = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
    (!paths.is_empty()).then(|| ("config_file", paths.join(":")))
}

/// With the path keys of a command that is called `name` put in.
pub fn expanded(text: &str, name: &str, settings: &Settings) -> String {
    Launch { name, pid: std::process::id(), rank: rocsys_record::rank(), time: SystemTime::now() }
        .expand(text, settings)
}

impl SettingFlags {
    pub fn new(values: Values, is_relaunched: bool) -> Self {
        Self { values, is_relaunched, ignores_files: false }
    }

    /// The same flags, with no config file below them but one that they name.
    pub fn without_files(&self) -> Self {
        Self {
            values: self.values.clone(),
            ignores_files: self.names().all(|it| it != "config_file"),
            ..*self
        }
    }

    fn gather(&self, below: &Settings, embedded: &[(String, String)]) -> Result<Gathered, Error> {
        let lowest = Vec::from_iter(below.given().clone());
        Ok(Layers {
            lowest: &lowest,
            embedded,
            flags: &self.values,
            command: below.command(),
            rank: rocsys_record::rank(),
            ignores_files: self.ignores_files,
            check: Some(check_components),
        }
        .gather()?)
    }

    /// Whether this process is the one to speak of the settings.
    pub fn speaks(&self, settings: &Settings) -> bool {
        settings.verbose >= 0 && !self.is_relaunched && rocsys_record::rank() == 0
    }

    fn gather_aloud(
        &self,
        below: &Settings,
        embedded: &[(String, String)],
    ) -> Result<Gathered, Error> {
        let mut all = self.gather(below, embedded)?;
        let settings = &mut all.settings;
        rocsys_record::sample_if_named(settings)?;
        settings.clear_for_causal_run();
        if !settings.log_file.is_empty() {
            let name = settings
                .command()
                .first()
                .and_then(|word| word.rsplit('/').next())
                .unwrap_or("rocsys");
            terminal::log_to(expanded(&settings.log_file, name, settings).into())?;
        }
        if settings.verbose >= 0 && !self.is_relaunched {
            let unknown = all.unknown.iter().map(|name| {
                let nearest = nearest_setting(name.split(' ').next().unwrap_or(name));
                format!("ignoring {name}: there is no such setting; the nearest is {nearest}")
            });
            settings.notices().chain(unknown).for_each(terminal::hold_warning);
            if settings.use_causal || Rank::find(settings).is_none() {
                terminal::release_warnings();
            }
        }
        Ok(all)
    }

    /// Puts the config files over `settings`, then the environment, and then the flags.
    pub fn apply(&self, settings: Settings) -> Result<Settings, Error> {
        Ok(self.gather_aloud(&settings, &[])?.settings)
    }

    /// For when [`SettingFlags::apply`] warns, or has warned.
    pub fn apply_quietly_over(&self, settings: Settings) -> Result<Settings, Error> {
        Ok(self.gather(&settings, &[])?.settings)
    }

    /// As [`SettingFlags::apply`], with these environment variables below the real ones. Those that are
    /// no settings go to the program.
    pub fn apply_over(
        &self,
        embedded: &[(String, String)],
        program: Option<&mut Program>,
    ) -> Result<Settings, Error> {
        let below = for_command(program.as_ref().map_or(&[][..], |it| &it.command));
        let Gathered { settings, mut exports, .. } = self.gather_aloud(&below, embedded)?;
        program.into_iter().for_each(|program| program.variables.append(&mut exports));
        Ok(settings)
    }

    /// As [`SettingFlags::apply_over`], for a program that is not found yet. Also returns its variables.
    pub fn apply_with_exports(
        &self,
        command: &[OsString],
        embedded: &[(String, String)],
    ) -> Result<(Settings, Vec<(String, String)>), Error> {
        self.gather_aloud(&for_command(command), embedded).map(|all| (all.settings, all.exports))
    }

    /// The defaults with nothing but the flags over them.
    pub fn alone(&self) -> Result<Settings, Error> {
        let mut settings = Settings::default();
        self.values.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    /// The names of the settings, with their values.
    pub fn values(&self) -> &[(&'static str, String)] {
        &self.values
    }

    /// The names of the settings.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|&(name, _)| name)
    }

    /// Adds settings that other flags imply, under those that have flags of their own.
    pub fn over(self, implied: Values) -> Self {
        Self { values: [implied, self.values].concat(), ..self }
    }
}

/// The defaults, for this program and its arguments.
pub fn for_command(words: &[OsString]) -> Settings {
    let mut settings = Settings::default();
    settings.set_command(&texts(words));
    settings
}
