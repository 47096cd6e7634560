//! A session, and how it comes by its settings.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use rocsys_config::{Gathered, Launch, Layers, Settings, Values, nearest_setting};
use rocsys_record::job::Rank;

use crate::error::Error;
use crate::frontend::Frontend;

/// What one command does: its front-end, and the settings that stand above all others.
#[derive(Clone)]
pub struct Session {
    pub(crate) frontend: Arc<dyn Frontend>,
    flags: Values,
    /// The verb and the flags with which a `rocsys` command does the same.
    pub(crate) own_words: Vec<OsString>,
    /// Whether another rocsys has started this one, and has warned of the settings already.
    pub(crate) is_relaunched: bool,
    ignores_files: bool,
    /// The warnings of a rank, until it can learn whether another rank has given them.
    deferred: Arc<Mutex<Vec<String>>>,
}

fn check_components(settings: &Settings) -> Option<String> {
    let registry = rocsys_hw::registry(&rocsys_hw::Counters::default(), settings);
    let of_components = registry.select(&settings.components.names.0).err().map(Into::into);
    let error = of_components.or_else(|| rocsys_hw::name_operands(&mut settings.clone()).err())?;
    Some(rocsys_record::Error::Measure(error).to_string())
}

/// The defaults, for this program and its arguments.
pub fn settings_for_command(words: &[OsString]) -> Settings {
    let mut settings = Settings::default();
    settings.set_command(&Vec::from_iter(words.iter().map(|it| it.to_string_lossy().into())));
    settings
}

/// Replaces the path keys in `text`, as for a program that is called `name`.
pub fn expand_keys(text: &str, name: &str, settings: &Settings) -> String {
    Launch { name, pid: std::process::id(), rank: rocsys_record::rank(), time: SystemTime::now() }
        .expand(text, settings)
}

impl Session {
    /// A session with the settings of the environment and the config files.
    pub fn new(frontend: impl Frontend + 'static) -> Self {
        Self {
            frontend: Arc::new(frontend),
            flags: Vec::new(),
            own_words: Vec::new(),
            is_relaunched: false,
            ignores_files: false,
            deferred: Arc::default(),
        }
    }

    /// Adds settings above the environment's, and below those that the session has already.
    pub fn with_settings(self, values: Values) -> Self {
        Self { flags: [values, self.flags].concat(), ..self }
    }

    /// For the `rocsys` command, which puts itself in front of each rank's program with this verb
    /// and these flags. Other callers cannot run a job's launcher.
    pub fn as_command(self, own_words: Vec<OsString>, is_relaunched: bool) -> Self {
        Self { own_words, is_relaunched, ..self }
    }

    /// A session that reads no config file but one that its own settings name.
    pub fn without_files(&self) -> Self {
        Self { ignores_files: !self.has_flag("config_file"), ..self.clone() }
    }

    /// A session that reads no config file at all.
    pub fn without_any_file(&self) -> Self {
        let flags = self.flags.iter().filter(|it| it.0 != "config_file").cloned().collect();
        Self { flags, ignores_files: true, ..self.clone() }
    }

    /// The session's own settings, of which later ones win.
    pub fn flags(&self) -> &[(&'static str, String)] {
        &self.flags
    }

    /// Whether one of those has this name.
    pub fn has_flag(&self, name: &str) -> bool {
        self.flags.iter().any(|it| it.0 == name)
    }

    /// Whether another rocsys has started this one.
    pub fn is_relaunched(&self) -> bool {
        self.is_relaunched
    }

    fn gather(&self, below: &Settings, embedded: &[(String, String)]) -> Result<Gathered, Error> {
        let layers = Layers {
            lowest: &Vec::from_iter(below.given().clone()),
            embedded,
            flags: &self.flags,
            command: below.command(),
            rank: rocsys_record::rank(),
            ignores_files: self.ignores_files,
            check: Some(check_components),
        };
        Ok(layers.gather()?)
    }

    /// Puts the config files over `below`, then the environment, and then the session's own. It
    /// warns of nothing.
    pub fn peek_settings(&self, below: &Settings) -> Result<Settings, Error> {
        Ok(self.gather(below, &[])?.settings)
    }

    /// Gives what [`Session::peek_settings`] does, and tells the front-end of it.
    pub fn settings(&self, below: &Settings) -> Result<Settings, Error> {
        Ok(self.settings_over(below, &[])?.settings)
    }

    /// Gives [`Session::settings`] with these variables below the real ones, and the variables
    /// that are meant for the program.
    pub fn settings_over(
        &self,
        below: &Settings,
        embedded: &[(String, String)],
    ) -> Result<Gathered, Error> {
        let mut all = self.gather(below, embedded)?;
        let settings = &mut all.settings;
        rocsys_hw::name_operands(settings).map_err(rocsys_record::Error::from)?;
        rocsys_record::sample_if_named(settings);
        settings.clear_for_causal_run();

        let name = settings.command().first().and_then(|word| word.rsplit('/').next());
        let log_file = Some(&settings.diagnostics.log_file).filter(|it| !it.is_empty());
        let log_file =
            log_file.map(|it| PathBuf::from(expand_keys(it, name.unwrap_or("rocsys"), settings)));
        let configured = self.frontend.configure(settings, log_file.as_deref());
        configured.map_err(|error| Error::Unwritable(log_file.unwrap_or_default(), error))?;
        rocsys_record::log_context(settings);

        if settings.diagnostics.verbosity >= 0 && !self.is_relaunched {
            let unknown = all.unknown.iter().map(|name| {
                let nearest = nearest_setting(name.split(' ').next().unwrap_or(name));
                format!("ignoring {name}: there is no such setting; the nearest is {nearest}")
            });
            let mut deferred = self.deferred.lock().unwrap_or_else(PoisonError::into_inner);
            deferred.extend(settings.notices().chain(unknown));
            drop(deferred);
            if settings.causal.enabled || Rank::find(settings).is_none() {
                self.flush_warnings();
            }
        }
        Ok(all)
    }

    pub(crate) fn take_deferred_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.deferred.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// For a process that will not meet the other ranks, so that the first warns for all.
    pub fn flush_warnings(&self) {
        let warnings = self.take_deferred_warnings();
        warnings.iter().filter(|_| rocsys_record::rank() == 0).for_each(|it| self.warn(it));
    }

    pub(crate) fn warn(&self, message: impl Display) {
        self.frontend.warn(&message.to_string());
    }

    pub(crate) fn print(&self, text: impl Display) {
        self.frontend.print(&text.to_string());
    }
}
