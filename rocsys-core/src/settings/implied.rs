//! The settings that stand for others.

use std::fmt::{self, Display, Formatter};

use super::value::{Value, word};
use super::{Error, Settings, TABLE};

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

/// What kind of run it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The selected functions are timed.
    Trace,
    /// Call stacks are sampled.
    Sampling,
    /// Experiments are run.
    Causal,
    /// Visits are only counted.
    Coverage,
}

impl Mode {
    /// The settings that it turns on and off.
    pub fn switches(self) -> &'static [(&'static str, bool)] {
        match self {
            Self::Trace => &[],
            Self::Sampling => &[("use_sampling", true)],
            Self::Causal => &[("use_causal", true)],
            Self::Coverage => &[
                ("use_code_coverage", true),
                ("trace", false),
                ("profile", false),
                ("use_sampling", false),
                ("use_process_sampling", false),
            ],
        }
    }
}

impl Display for Mode {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Value for Mode {
    const EXPECTED: &'static str = "trace, sampling, causal or coverage";

    fn parse(text: &str) -> Option<Self> {
        [Self::Trace, Self::Sampling, Self::Causal, Self::Coverage]
            .into_iter()
            .find(|it| it.to_string() == word(text))
    }
}

impl Settings {
    /// Turns the outputs on and off as `OUTPUT_FORMAT` says, if it is given.
    pub fn apply_output_format(&mut self) {
        let formats = &self.output_format;
        if !formats.is_empty() {
            [self.trace, self.json_output, self.text_output, self.use_rocpd] =
                ["proto", "json", "text", "rocpd"].map(|it| formats.has(it));
            self.profile = self.json_output || self.text_output;
        }
        // This name of the format is its extension too.
        let word =
            self.given.get("output_format").is_some_and(|it| it.to_lowercase().contains("pftrace"));
        if word && !self.given.contains_key("perfetto_file") {
            self.perfetto_file = "perfetto-trace.pftrace".into();
            self.given.insert("perfetto_file".into(), self.perfetto_file.clone());
        }
    }

    fn apply_domains(&mut self) {
        let domains = &self.rocm_domains;
        [self.roctracer_hip_api, self.roctracer_hsa_api, self.use_roctx, self.use_rcclp] =
            ["hip_runtime_api", "hsa_api", "marker_api", "rccl_api"].map(|it| domains.has(it));
        self.roctracer_hip_activity = domains.has("kernel_dispatch") || domains.has("memory_copy");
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

    pub(super) fn apply_implications(&mut self, flags: &[(&str, String)]) -> Result<(), Error> {
        self.amend_lists(flags)?;
        self.apply_output_format();
        if !self.rocm_domains.is_empty() {
            self.apply_domains();
        }
        // Ranks get all that was given as flags, where an overruled value would win.
        for (name, _) in LISTED.into_iter().flat_map(|it| it.1) {
            let text = self.text_of(name);
            self.given.entry(name.into()).and_modify(|given| *given = text);
        }
        for name in ["vcn_activity", "jpeg_activity", "sdma_usage"]
            .into_iter()
            .filter(|it| self.rocm_smi_metrics.has(it))
        {
            self.notices
                .entry("rocsys does not poll those sensors".into())
                .or_default()
                .insert(name.into());
        }
        self.roctracer_hip_activity |= self.roctracer_hsa_activity;
        self.sampling_cputime |=
            self.defaults.are_upstreams() && !self.sampling_realtime && !self.sampling_overflow;
        if self.debug {
            self.verbose = self.verbose.max(2);
        }
        self.clear_for_causal_run();
        Ok(())
    }
}
