//! Options that follow from several settings, or from whether one was given.

use rocsys_abi::Category;

use crate::table::{CounterOptions, Setting, Settings, TABLE};
use crate::values::Hertz;

impl Settings {
    /// Whether `ENABLE_CATEGORIES` and `DISABLE_CATEGORIES` let this category be recorded.
    pub fn records(&self, category: Category) -> bool {
        let enabled = &self.tracing.enabled_categories.0;
        (enabled.is_empty() || enabled.contains(&category))
            && !self.tracing.disabled_categories.0.contains(&category)
    }

    /// Whether the category is recorded, and its runtime is not switched off.
    pub fn traces(&self, category: Category) -> bool {
        let switch = category.runtime().and_then(|it| it.switch).and_then(Setting::find);
        let is_on = switch.is_none_or(|switch| switch.value_in(self) == "true");
        is_on && self.records(category) && (category != Category::RCCL || self.gpu.rccl)
    }

    /// Whether a run ends with one screen, and not with all its tables and the name of each file.
    pub fn prints_only_verdict(&self) -> bool {
        let is_brief = !self.output.print_tables && self.diagnostics.verbosity <= 0;
        self.output.print_summary && is_brief && !self.defaults.are_upstreams()
    }

    /// Whether any event, group of metrics or formula is asked for.
    pub fn asks_for_counters(&self) -> bool {
        let lists = [&self.counters.events.0, &self.metrics.groups.0, &self.metrics.formulas.0];
        lists.iter().any(|list| !list.is_empty())
    }

    /// The rate of sampling, if the user has given one.
    pub fn given_sampling_frequency(&self) -> Option<Hertz> {
        self.given.contains_key("sampling_freq").then_some(self.sampling.frequency)
    }

    /// Turns sampling on, unless the user has decided.
    pub fn prefer_sampling(&mut self) {
        if !self.is_sampling_given() {
            self.sampling.enabled = true;
            self.given.insert("use_sampling".into(), "on".into());
        }
    }

    /// Whether the user has turned sampling on or off.
    pub fn is_sampling_given(&self) -> bool {
        self.given.contains_key("use_sampling")
    }

    /// Whether the probes for coverage that a rewritten file has are heeded.
    pub fn heeds_embedded_coverage(&self) -> bool {
        self.selection.coverage || !self.given.contains_key("use_code_coverage")
    }

    /// Whether each program and thread has a row and a slice of its own.
    pub fn has_root_rows(&self) -> bool {
        self.tables.root_rows.0.unwrap_or(!(self.python.enabled && self.defaults.are_upstreams()))
    }

    /// The settings that were given, in the order of the table.
    pub fn given_settings(&self) -> impl Iterator<Item = &'static Setting> {
        TABLE.iter().filter(|it| self.given.contains_key(it.name))
    }

    /// The settings that were given for a run, as its recording has them, except for some.
    pub fn of_run<'a>(
        given: impl IntoIterator<Item = (&'a String, &'a String)>,
        command: &[String],
        except: &[&str],
    ) -> Self {
        let mut settings = Self::default();
        for (name, value) in given.into_iter().filter(|it| !except.contains(&it.0.as_str())) {
            // A later release may have stored a setting that this one lacks.
            let _ = settings.set(name, value);
        }
        settings.apply_output_format();
        settings.set_command(command);
        settings
    }

    /// The settings of a run that hold for a later report too.
    pub fn inherited<'a>(
        given: impl IntoIterator<Item = (&'a String, &'a String)>,
        command: &[String],
    ) -> Self {
        // These say what to show of the run, and not how; someone who asks for a report wants it all.
        #[rustfmt::skip]
        const NOT_INHERITED: [&str; 14] = [
            "config_file", "print_summary", "mode", "debug", "log_file", "trace", "profile", "verbose",
            "cout_output", "output_format", "html_output", "diff_output", "function_lists",
            "files_of_all_processes",
        ];
        let mut settings = Self::of_run(given, command, &NOT_INHERITED);
        for (name, value) in
            [("function_lists", "off"), ("files_of_all_processes", "on"), ("print_tables", "on")]
        {
            settings.set(name, value).expect("these are settings");
        }
        settings
    }
}

impl CounterOptions {
    /// The value of `PAPI_LIBRARY` that keeps PAPI out.
    pub const NO_PAPI: &str = "none";
}
