//! Launches a program with its functions patched.

use rocsys_config::Settings;
use rocsys_record::{Instrumentation, Kind, LoadedModule, Module, Program, StoppedProcess};

use crate::error::Error;
use crate::outcome::Outcome;
use crate::rank::silence_rank;
use crate::record::{self, Destination};
use crate::selection::{self, Selection};
use crate::session::Session;

impl Session {
    /// Traces the selected functions of a program, or of each rank if it is a launcher.
    pub fn instrument(
        &self,
        mut program: Program,
        selection: &Selection,
        mut settings: Settings,
    ) -> Result<Outcome, Error> {
        if let Some(ending) = self.delegate(&mut program, &settings)? {
            return Ok(ending.into());
        }
        silence_rank(&mut settings);
        self.patch_and_record(&program, selection, &settings)
    }

    pub(crate) fn patch_and_record(
        &self,
        program: &Program,
        selection: &Selection,
        settings: &Settings,
    ) -> Result<Outcome, Error> {
        if settings.causal.enabled {
            return Err(rocsys_record::Error::NotLaunched.into());
        }
        let choice = selection.choice.clone().for_launch(settings);
        let simulates = selection.simulate || program.kind == Kind::Library;
        match &program.kind {
            _ if settings.diagnostics.verbosity < 0 || settings.python.enabled => {}
            Kind::Library if !selection.simulate => {
                self.warn("this is a library, so switching to simulation")
            }
            Kind::Script(interpreter) => {
                self.warn(format_args!(
                    "this is a script, so its interpreter '{}' is traced",
                    interpreter.display()
                ));
            }
            _ => {}
        }

        // Only the loader knows which libraries a program gets, so even a simulation starts it.
        let is_alone = simulates && matches!(program.kind, Kind::Library | Kind::Static);
        let launch = || {
            program
                .check_preloadable()
                .and_then(|()| StoppedProcess::launch_to_patch(program, settings, &choice))
        };
        let mut stopped = (!is_alone).then(launch).transpose()?;
        let alone = [LoadedModule::unloaded(&program.path)];
        let progress = self.frontend.progress(settings);
        let modules = stopped.as_ref().map_or(&alone[..], StoppedProcess::modules);
        let instrumentation = Instrumentation::plan(modules, Some(choice), settings, &*progress)?;
        let pid = stopped.as_ref().map_or_else(std::process::id, StoppedProcess::pid);
        stopped.take_if(|_| simulates);
        if let Some(stopped) = &mut stopped {
            stopped.install(instrumentation, &*progress)?;
        }
        drop(progress);

        self.show_selection(instrumentation, selection, settings);
        // An interpreter has nothing to patch until it imports an extension.
        if !simulates && !settings.python.enabled {
            self.require_functions(instrumentation, selection, settings, true)?;
        }
        let Some(mut stopped) = stopped else {
            let names = record::output_names(&program.name(), pid, settings)?;
            // The lists are all that a run without a program gives.
            let mut settings = settings.clone();
            settings.output.function_lists = true;
            let lists = selection::create_lists(instrumentation, selection, &names, &settings)?;
            instrumentation.analysed().for_each(Module::remember_plan);
            return self
                .finish_lists(instrumentation, lists, &settings)
                .map(|()| Outcome::default());
        };
        let destination = Destination::create(&mut stopped, settings)?;
        let lists = destination.is_first().then(|| {
            selection::create_lists(instrumentation, selection, &destination.names, settings)
        });
        self.record_and_report(
            stopped,
            instrumentation,
            lists.transpose()?.flatten(),
            &destination,
            settings,
            |_| {},
        )
    }
}
