//! Writes a copy of a program or a library with the probes in it.

use std::ffi::OsStr;
use std::path::Path;

use rocsys_config::{Setting, Settings};
use rocsys_record::{Instrumentation, Kind, LoadedModule, Program, Rewriting, find_input};

use crate::error::Error;
use crate::record;
use crate::selection::{self, Selection};
use crate::session::Session;

/// These flags are about the rewriting itself. All others become defaults of the copy.
const OWN_SETTINGS: [&str; 9] = [
    "mode",
    "defaults",
    "debug",
    "output_path",
    "output_prefix",
    "time_output",
    "time_format",
    "plan_cache",
    "verbose",
];

impl Session {
    /// Writes the copy, with these variables embedded as defaults. Without `output`, it gets the
    /// input's name, or that with `.inst`.
    pub fn rewrite(
        &self,
        word: &OsStr,
        output: Option<&Path>,
        mut defaults: Vec<(String, String)>,
        selection: &Selection,
        mut settings: Settings,
    ) -> Result<(), Error> {
        let program =
            Program::find(vec![find_input(word).map_or_else(|| word.into(), Into::into)])?;
        let rewriting = Rewriting::new(&program, output)?;
        let (choice, progress) = (selection.choice.clone(), self.frontend.progress(&settings));
        let instrumentation = Instrumentation::plan(
            &[LoadedModule::unloaded(&program.path)],
            Some(choice),
            &settings,
            &*progress,
        )?;
        drop(progress);
        rewriting.check(instrumentation)?;
        self.show_selection(instrumentation, selection, &settings);
        self.require_functions(instrumentation, selection, &settings, false)?;
        for (name, value) in self.flags().iter().filter(|(name, _)| !OWN_SETTINGS.contains(name)) {
            defaults.extend(Setting::find(name).map(|it| (it.variable(), value.clone())));
        }
        if !selection.simulate {
            rewriting.write(instrumentation, &defaults)?;
        }

        // The embedded place of the outputs is for the runs.
        let own = self.peek_settings(&Settings::default())?;
        (settings.output.path, settings.output.prefix) = (own.output.path, own.output.prefix);
        let name = rewriting.output.file_name().unwrap_or_default().to_string_lossy();
        let create = || {
            let names = record::output_names(&name, std::process::id(), &settings)?;
            selection::create_lists(instrumentation, selection, &names, &settings)
        };
        let lists = if selection.wants_lists(&settings) { create()? } else { None };
        self.finish_lists(instrumentation, lists, &settings)?;
        if settings.diagnostics.verbosity >= 0 && !selection.simulate {
            self.frontend.output(&rewriting.output);
            self.warn(match program.kind {
            Kind::Library => "have a program load it, as through LD_LIBRARY_PATH, and start that with `rocsys run`".into(),
            _ => format!("record it with `rocsys run -- {}`", Path::new(".").join(&rewriting.output).components().as_path().display()),
        });
        }
        Ok(())
    }
}
