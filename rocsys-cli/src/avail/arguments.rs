//! The flags of `rocsys avail`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use regex::{Regex, RegexBuilder};

const TABLES: &str = "Tables [default: what this machine can do, and the settings]";
const ROWS: &str =
    "Rows (patterns are unanchored regular expressions; a leading ~ negates a pattern)";
const COLUMNS: &str = "Columns";
const FORMAT: &str = "Format";
const CONFIGS: &str = "Config files (of the settings that the table would show)";

/// In the order in which they are written.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ConfigFormat {
    Json,
    Xml,
    #[value(alias = "cfg", alias = "text")]
    Txt,
}

#[derive(Clone)]
pub struct Pattern {
    exact: Regex,
    folded: Regex,
    pub is_negated: bool,
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, regex::Error> {
        let pattern = text.strip_prefix('~').unwrap_or(text);
        let folded = RegexBuilder::new(pattern).case_insensitive(true).build()?;
        Ok(Self { exact: Regex::new(pattern)?, folded, is_negated: text.starts_with('~') })
    }

    pub fn regex(&self, ignores_case: bool) -> &Regex {
        if ignores_case { &self.folded } else { &self.exact }
    }
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("it must be one ASCII character, such as ;"),
    }
}

#[derive(Args)]
#[command(mut_args = with_optional_value)]
pub struct Arguments {
    /// List the components
    #[arg(short = 'C', long, visible_alias = "print-components", help_heading = TABLES)]
    pub components: bool,
    /// List the settings
    #[arg(short = 'S', long, visible_alias = "print-settings", help_heading = TABLES)]
    pub settings: bool,
    /// List the hardware counters
    #[arg(short = 'H', long, visible_alias = "print-hw-counters", help_heading = TABLES)]
    pub hw_counters: bool,
    /// List the groups of metrics, with their formulas and events
    #[arg(long, help_heading = TABLES)]
    pub metrics: bool,
    /// Print the type and the config by which the kernel knows these events
    #[arg(long, num_args = 1.., value_name = "EVENT", help_heading = TABLES)]
    pub encode: Vec<String>,
    /// Run work of a known amount, and say which metrics are right on this machine
    #[arg(long, help_heading = TABLES)]
    pub verify: bool,
    /// List the GPUs, and nothing else
    #[arg(long, help_heading = TABLES)]
    pub devices: bool,
    /// Every table, row and column
    #[arg(short, long, help_heading = TABLES)]
    pub all: bool,
    /// List the categories
    #[arg(long, help_heading = TABLES)]
    pub list_categories: bool,
    /// List the keys that paths may hold
    #[arg(long, help_heading = TABLES)]
    pub list_keys: bool,
    /// List what ROCM_DOMAINS takes
    #[arg(long, help_heading = TABLES)]
    pub list_domains: bool,
    /// List the calls that are traced in one of those
    #[arg(long, value_name = "DOMAIN", help_heading = TABLES)]
    pub list_operations: Option<String>,
    /// Only say what this machine can do, and how to unlock the rest
    #[arg(long, help_heading = TABLES)]
    pub machine: bool,

    /// Only what has this in its name or in a category
    #[arg(value_name = "REGEX", value_parser = Pattern::parse, help_heading = ROWS)]
    pub pattern: Option<Pattern>,
    /// Only what has one of these in a name or in the description shown
    #[arg(short = 'r', long, num_args = 1.., value_name = "REGEX", value_parser = Pattern::parse, help_heading = ROWS)]
    pub filter: Vec<Pattern>,
    /// Only what has one of these in a category
    #[arg(short = 'R', long, num_args = 1.., value_name = "REGEX", value_parser = Pattern::parse, help_heading = ROWS)]
    pub category_filter: Vec<Pattern>,
    /// Show the categories, and only what is in one of these
    #[arg(short, long, num_args = 0.., value_name = "CATEGORY", help_heading = ROWS)]
    pub categories: Option<Vec<String>>,
    /// Only what works on this machine
    #[arg(short = 'A', long, help_heading = ROWS)]
    pub available: bool,
    /// Also the settings that few need
    #[arg(long, help_heading = ROWS)]
    pub advanced: bool,
    /// Match in any letter case
    #[arg(short, long, help_heading = ROWS)]
    pub ignore_case: bool,
    /// Sort by name
    #[arg(long, help_heading = ROWS)]
    pub alphabetical: bool,

    /// Leave out the value or the availability
    #[arg(short, long, help_heading = COLUMNS)]
    pub brief: bool,
    /// Add the description
    #[arg(short, long, help_heading = COLUMNS)]
    pub description: bool,
    /// Add the other names
    #[arg(short, long, help_heading = COLUMNS)]
    pub string: bool,
    /// Add the type of the value
    #[arg(short, long, help_heading = COLUMNS)]
    pub value: bool,
    /// Add the stem of the output files
    #[arg(short, long, help_heading = COLUMNS)]
    pub filename: bool,
    /// Show what the keys in paths stand for
    #[arg(long, help_heading = COLUMNS)]
    pub expand_keys: bool,
    /// What %tag% stands for then
    #[arg(short, long, default_value = "rocsys-avail", help_heading = COLUMNS)]
    pub tag: String,

    /// Write Markdown
    #[arg(short = 'M', long, conflicts_with = "csv", help_heading = FORMAT)]
    pub markdown: bool,
    /// Write CSV
    #[arg(long, help_heading = FORMAT)]
    pub csv: bool,
    /// What separates the fields of CSV
    #[arg(long, num_args = 0..=1, default_value = ",", default_missing_value = ",", value_parser = separator,
          value_name = "CHARACTER", help_heading = FORMAT)]
    pub csv_separator: u8,
    /// The widest column. 0 is no limit
    #[arg(short = 'w', long, default_value = "0", value_name = "N", help_heading = FORMAT)]
    pub column_width: usize,
    /// The widest table. 0 is no limit [default: the terminal's width]
    #[arg(short = 'W', long, value_name = "N", help_heading = FORMAT)]
    pub max_total_width: Option<usize>,
    /// Colour what the patterns match
    #[arg(short = 'p', long, visible_alias = "hl", help_heading = FORMAT)]
    pub highlight: bool,
    /// Use no colour
    #[arg(long, help_heading = FORMAT)]
    pub monochrome: bool,
    /// Write to this file
    #[arg(short = 'O', long, value_name = "FILE", help_heading = FORMAT)]
    pub output: Option<PathBuf>,

    /// Write a config file; its name may hold path keys [default: rocsys-config]
    #[arg(short = 'G', long, num_args = 0..=1, value_name = "FILE", help_heading = CONFIGS)]
    pub generate_config: Option<Option<String>>,
    /// Its formats [default: that of its extension, or txt]
    #[arg(short = 'F', long, num_args = 1..=3, ignore_case = true, value_name = "FORMAT", help_heading = CONFIGS)]
    pub config_format: Vec<ConfigFormat>,
    /// Replace a file that exists
    #[arg(long, help_heading = CONFIGS)]
    pub force: bool,
}

/// Whether a word is a flag that is on or off.
pub fn is_switch(word: &std::ffi::OsStr) -> bool {
    let is_named = |flag: &clap::Arg| {
        flag.get_short().is_some_and(|letter| *word == *format!("-{letter}"))
            || flag.get_long().is_some_and(|name| *word == *format!("--{name}"))
    };
    let command = Arguments::augment_args(clap::Command::new("avail"));
    command.get_arguments().any(|flag| flag.is_require_equals_set() && is_named(flag))
}

/// Upstream's switches may be given a value, as in `--brief=false`.
fn with_optional_value(flag: clap::Arg) -> clap::Arg {
    if !matches!(flag.get_action(), clap::ArgAction::SetTrue) {
        return flag;
    }
    let values = clap::builder::BoolishValueParser::new();
    flag.num_args(0..=1)
        .require_equals(true)
        .value_parser(values)
        .value_name("ON|OFF")
        .hide_possible_values(true)
}
