//! Whose defaults and conventions hold: those of rocsys, or of one of upstream's two products.

use std::fmt::{self, Display, Formatter};

use crate::values::{Value, word};

/// The prefixes of a setting's environment variable. The first that is set wins.
pub const PREFIXES: [&str; 3] = ["ROCSYS_", "ROCPROFSYS_", "OMNITRACE_"];

/// Whose defaults and names hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Defaults {
    /// Those of rocsys.
    Rocsys,
    /// Those of ROCm Systems Profiler.
    Rocprofsys,
    /// Those of Omnitrace.
    Omnitrace,
}

impl Defaults {
    /// Whether they are those of either of upstream's products.
    pub fn are_upstreams(self) -> bool {
        self != Self::Rocsys
    }

    /// Whether functions of one name share a label.
    pub fn merges_namesakes(self) -> bool {
        self.are_upstreams()
    }

    /// Whether the workers of OpenMP lie below the call that opened their region.
    pub fn links_teams(self) -> bool {
        !self.are_upstreams()
    }

    /// Whether the functions of a library that only pass on calls of MPI are patched too.
    pub fn patches_interposers(self) -> bool {
        self.are_upstreams()
    }

    /// Whether a built-in list of functions and source files is left out of the selection.
    pub fn bans_by_name(self) -> bool {
        self.are_upstreams()
    }

    /// Whether the lines about coverage start with the rank.
    pub fn prefixes_rank(self) -> bool {
        self.are_upstreams()
    }

    /// The prefix of the environment variables.
    pub fn prefix(self) -> &'static str {
        PREFIXES[self as usize]
    }

    /// What the names of the commands start with.
    pub fn command(self) -> &'static str {
        ["rocsys", "rocprof-sys", "omnitrace"][self as usize]
    }

    /// The top key of lists of functions, coverage and causal results.
    pub fn key(self) -> &'static str {
        if self == Self::Omnitrace { "omnitrace" } else { "rocprofsys" }
    }

    /// The top key of metadata and config files.
    pub fn product(self) -> &'static str {
        if self == Self::Omnitrace { "omnitrace" } else { "rocprofiler-systems" }
    }

    /// What may lie in the home directory. The first that does is read.
    pub(crate) fn config_files(self) -> &'static [&'static str] {
        match self {
            Self::Rocsys => &[".rocsys.cfg"],
            Self::Rocprofsys => &[
                ".rocprofiler-systems.cfg",
                ".rocprofiler-systems.json",
                ".rocprof-sys.cfg",
                ".rocprof-sys.json",
                ".omnitrace.cfg",
                ".rocsys.cfg",
            ],
            Self::Omnitrace => &[
                ".omnitrace.cfg",
                ".omnitrace.json",
                ".rocprofiler-systems.cfg",
                ".rocprof-sys.cfg",
                ".rocsys.cfg",
            ],
        }
    }

    /// Those that differ from the table's.
    pub(crate) fn values(self) -> Vec<(&'static str, &'static str)> {
        let path = match self {
            Self::Rocsys => return Vec::new(),
            Self::Rocprofsys => "rocprofsys-%tag%-output",
            Self::Omnitrace => "omnitrace-%tag%-output",
        };
        let off = [
            "profile",
            "print_summary",
            "use_ompt",
            "use_kokkosp",
            "use_rcclp",
            "use_roctx",
            "kokkosp_deep_copy",
            "papi_multiplexing",
            "perfetto_combine_traces",
        ];
        let others = [
            ("output_path", path),
            ("sampling_delay", "0.5"),
            ("process_sampling_delay", "0"),
            ("max_overhead", "0"),
            ("max_paths", "0"),
            ("files_of_all_processes", "on"),
            ("function_lists", "on"),
            ("default_min_instructions", "1024"),
        ];
        off.map(|name| (name, "off")).into_iter().chain(others).collect()
    }
}

impl Display for Defaults {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Value for Defaults {
    const EXPECTED: &'static str = "rocsys, rocprofsys or omnitrace";

    fn parse(text: &str) -> Option<Self> {
        [Self::Rocsys, Self::Rocprofsys, Self::Omnitrace]
            .into_iter()
            .find(|it| it.to_string() == word(text))
    }

    fn choices() -> Vec<&'static str> {
        vec!["rocsys", "rocprofsys", "omnitrace"]
    }
}
