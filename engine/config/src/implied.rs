//! The settings that stand for others.

use super::{Error, Settings, TABLE};
use crate::table::ComponentOptions;
use crate::values::Seconds;

/// Two lists, and the switches that each word of them stands for.
const LISTED: [(&str, [(&str, &str); 5]); 2] = [
    (
        "output_format",
        [
            ("trace", "proto"),
            ("profile", "json,text"),
            ("json_output", "json"),
            ("text_output", "text"),
            ("use_rocpd", "rocpd"),
        ],
    ),
    (
        "rocm_domains",
        [
            ("roctracer_hip_api", "hip_runtime_api"),
            ("roctracer_hsa_api", "hsa_api"),
            ("use_roctx", "marker_api"),
            ("use_rcclp", "rccl_api"),
            ("roctracer_hip_activity", "kernel_dispatch,memory_copy"),
        ],
    ),
];

impl Settings {
    /// Turns the outputs on and off as `OUTPUT_FORMAT` says, if it is given.
    pub fn apply_output_format(&mut self) {
        let formats = &self.output.formats;
        if !formats.is_empty() {
            [self.trace, self.output.json, self.output.text, self.output.rocpd] =
                ["proto", "json", "text", "rocpd"].map(|it| formats.has(it));
            self.profile = self.output.json || self.output.text;
        }
        // This name of the format is its extension too.
        let word =
            self.given.get("output_format").is_some_and(|it| it.to_lowercase().contains("pftrace"));
        if word && !self.given.contains_key("perfetto_file") {
            self.timeline.file = "perfetto-trace.pftrace".into();
            self.given.insert("perfetto_file".into(), self.timeline.file.clone());
        }
    }

    fn apply_domains(&mut self) {
        let domains = &self.gpu.domains;
        [self.gpu.hip_calls, self.gpu.hsa_calls, self.gpu.roctx, self.gpu.rccl] =
            ["hip_runtime_api", "hsa_api", "marker_api", "rccl_api"].map(|it| domains.has(it));
        self.gpu.hip_work = domains.has("kernel_dispatch") || domains.has("memory_copy");
        for name in ["scratch_memory", "hip_compiler_api", "memory_allocation", "page_migration"]
            .into_iter()
            .filter(|it| domains.has(it))
        {
            self.notices
                .entry("rocsys does not trace those parts of ROCm".into())
                .or_default()
                .insert(name.into());
        }
    }

    fn text_of(&self, name: &str) -> String {
        TABLE.iter().find(|it| it.name == name).map(|it| it.value_in(self)).unwrap_or_default()
    }

    /// A switch among the flags wins over a list that stands below it.
    fn amend_lists(&mut self, flags: &[(&str, String)]) -> Result<(), Error> {
        for (list, switches) in LISTED {
            let above = flags.rsplit(|it| it.0 == list).next().unwrap_or_default();
            for (name, own) in
                switches.into_iter().filter(|it| above.iter().any(|flag| flag.0 == it.0))
            {
                let (text, is_on) = (self.text_of(list), self.text_of(name) == "true");
                let (had, others): (Vec<_>, Vec<_>) =
                    text.split(',').partition(|word| own.split(',').any(|it| it == *word));
                if !text.is_empty() && is_on == had.is_empty() {
                    self.set(
                        list,
                        &[others.join(","), if is_on { own } else { "" }.into()].join(","),
                    )?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn apply_implications(&mut self, flags: &[(&str, String)]) -> Result<(), Error> {
        self.amend_lists(flags)?;
        self.apply_output_format();
        if !self.gpu.domains.is_empty() {
            self.apply_domains();
        }
        // Ranks get all that was given as flags, where an overruled value would win.
        for (name, _) in LISTED.into_iter().flat_map(|it| it.1) {
            let text = self.text_of(name);
            self.given.entry(name.into()).and_modify(|given| *given = text);
        }
        for name in ["vcn_activity", "jpeg_activity", "sdma_usage"]
            .into_iter()
            .filter(|it| self.polling.gpu_metrics.has(it))
        {
            self.notices
                .entry("rocsys does not poll those sensors".into())
                .or_default()
                .insert(name.into());
        }
        self.gpu.hip_work |= self.gpu.hsa_work;
        self.sampling.cpu_time |=
            self.defaults.are_upstreams() && !self.sampling.real_time && !self.sampling.overflow;
        if self.diagnostics.debug {
            self.diagnostics.verbosity = self.diagnostics.verbosity.max(2);
        }
        // Samples tell how much of the time is in code that cannot be counted.
        self.sampling.enabled |=
            self.selection.counts_work && !self.given.contains_key("use_sampling");
        let is_named = |start: &str| {
            self.components.names.0.iter().any(|it| it.to_lowercase().starts_with(start))
        };
        let (names_heap, names_files) = (is_named("heap_"), is_named("file_io"));
        self.resources.heap |= self.resources.whole_heap || names_heap;
        self.resources.files |= names_files;
        self.sampling.enabled &= !self.metrics.counts_whole_run;
        self.clear_for_causal_run();
        Ok(())
    }
}

impl Settings {
    /// In a causal run, turns off what would disturb the experiments or be of no use to them.
    pub fn clear_for_causal_run(&mut self) {
        if !self.causal.enabled {
            return;
        }
        let switches = [
            &mut self.trace,
            &mut self.profile,
            &mut self.sampling.enabled,
            &mut self.polling.enabled,
            &mut self.runtimes.mpi,
            &mut self.runtimes.thread_create,
            &mut self.runtimes.thread_join,
            &mut self.runtimes.barriers,
            &mut self.runtimes.mutexes,
            &mut self.runtimes.rw_locks,
            &mut self.runtimes.spin_locks,
        ];
        switches.into_iter().for_each(|switch| *switch = false);
        self.components.names = ComponentOptions::default().names;
        self.counters.events.0.clear();
        (self.metrics, self.resources) = Default::default();
        self.recording.flight_seconds = Seconds::default();
        self.recording.flight_mb.0 = 0.0;
        self.tracing.max_overhead.0 = 0.0;
    }
}
