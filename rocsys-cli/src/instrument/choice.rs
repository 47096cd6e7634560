//! The flags that choose and list functions, for `rocsys instrument` and `rocsys attach`.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args, ValueEnum};
use regex::Regex;
use rocsys_core::Settings;
use rocsys_patch::{Granularity, LabelParts, Linkage, Options, Selector, Visibility};
use rocsys_record::Choice;
use rocsys_record::listing::{Format, List, Style};

const SELECTION: &str = "Selection (patterns are unanchored regular expressions)";
const LISTS: &str = "Lists of functions";

const FORMATS: [(&str, Format); 3] =
    [("txt", Format::Text), ("json", Format::Json), ("xml", Format::Xml)];
const GRANULARITIES: [(&str, Option<Granularity>); 3] = [
    ("none", None),
    ("function", Some(Granularity::Function)),
    ("basic_block", Some(Granularity::BasicBlock)),
];
const STYLES: [(&str, Style); 5] = [
    ("modules", Style::Modules),
    ("functions", Style::Functions { labels: false }),
    ("functions+", Style::Functions { labels: true }),
    ("pair", Style::Pairs { labels: false }),
    ("pair+", Style::Pairs { labels: true }),
];

/// Takes one of these words, and gives what it stands for.
fn one_of<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let (words, values): (Vec<_>, Vec<_>) = choices.into_iter().unzip();
    PossibleValuesParser::new(words.clone()).try_map(move |word| {
        words.iter().position(|known| *known == word).map(|index| values[index]).ok_or("unknown")
    })
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum LabelPart {
    File,
    Line,
    Return,
    Args,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// Time the selected functions
    Trace,
    /// Sample call stacks, and time only main
    Sampling,
    /// Only count visits
    Coverage,
}

#[derive(Args)]
#[group(id = "choice")]
pub struct Arguments {
    /// What to record
    #[arg(short = 'M', long, default_value = "trace", ignore_case = true)]
    pub mode: Mode,
    /// Time the outermost loops of the selected functions too
    #[arg(short = 'l', long, action = ArgAction::Set, num_args = 0..=1, default_value = "off", default_missing_value = "on",
          value_parser = BoolishValueParser::new(), hide_possible_values = true, value_name = "ON|OFF")]
    instrument_loops: bool,
    /// Count the visits of each selected function, or of each of its basic blocks
    #[arg(long, num_args = 0..=1, default_missing_value = "function", value_parser = one_of(GRANULARITIES), value_name = "UNIT")]
    coverage: Option<std::option::Option<Granularity>>,

    /// Select these functions whatever their size, linkage and visibility
    #[arg(short = 'I', long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    function_include: Vec<Regex>,
    /// Never select these functions
    #[arg(short = 'E', long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    function_exclude: Vec<Regex>,
    /// Select only these functions
    #[arg(short = 'R', long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    function_restrict: Vec<Regex>,
    /// [-MI] As -I, for the functions of these source files or binaries
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    module_include: Vec<Regex>,
    /// [-ME] As -E, for the functions of these source files or binaries
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    module_exclude: Vec<Regex>,
    /// [-MR] As -R, for the functions of these source files or binaries
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    module_restrict: Vec<Regex>,
    /// As -I, for the direct callers of these functions
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    caller_include: Vec<Regex>,
    /// As -I, for the functions that call through a pointer
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, default_value = "off", default_missing_value = "on",
          value_parser = BoolishValueParser::new(), hide_possible_values = true, value_name = "ON|OFF", help_heading = SELECTION)]
    dynamic_callsites: bool,
    /// Accepted for upstream's sake: rocsys never patches with traps, nor code that functions share
    #[arg(long, aliases = ["loop-traps", "allow-overlapping"], action = ArgAction::Append, num_args = 0..=1,
          default_missing_value = "on", value_parser = BoolishValueParser::new(), hide = true)]
    pub traps: Vec<bool>,
    /// Allow these thunks, transaction clones and start-up functions to be selected
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    internal_function_include: Vec<Regex>,
    /// Select only functions of at least this many instructions
    #[arg(short = 'i', long, default_value = "0", value_name = "N", help_heading = SELECTION)]
    min_instructions: u32,
    /// Select only functions of at least this many bytes
    #[arg(short = 'r', long, default_value = "0", value_name = "N", help_heading = SELECTION)]
    min_address_range: u32,
    /// As -i, for the functions that have a loop [default: as -i]
    #[arg(long, value_name = "N", help_heading = SELECTION)]
    min_instructions_loop: Option<u32>,
    /// As -r, for the functions that have a loop [default: as -r]
    #[arg(long, value_name = "N", help_heading = SELECTION)]
    min_address_range_loop: Option<u32>,
    /// Select only functions with this linkage [default: all]
    #[arg(long, num_args = 1.., help_heading = SELECTION,
          value_parser = one_of(Linkage::ALL.iter().map(|&linkage| (linkage.name(), linkage))))]
    linkage: Vec<Linkage>,
    /// Select only functions with this visibility [default: all]
    #[arg(long, num_args = 1.., help_heading = SELECTION,
          value_parser = one_of(Visibility::ALL.iter().map(|&visibility| (visibility.name(), visibility))))]
    visibility: Vec<Visibility>,

    /// What labels show beside a function's name
    #[arg(long, num_args = 0.., value_name = "PART")]
    label: Vec<LabelPart>,

    /// Write the lists and stop, without running the program
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, default_value = "off", default_missing_value = "on",
          value_parser = BoolishValueParser::new(), hide_possible_values = true, value_name = "ON|OFF", help_heading = LISTS)]
    pub simulate: bool,
    /// Put each function's instructions in the JSON and XML lists
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, default_value = "off", default_missing_value = "on",
          value_parser = BoolishValueParser::new(), hide_possible_values = true, value_name = "ON|OFF", help_heading = LISTS)]
    pub print_instructions: bool,
    /// Accepted for upstream's sake: the lists always have the functions that cannot be patched
    #[arg(long, num_args = 0..=1, value_parser = BoolishValueParser::new(), hide = true)]
    all_functions: Option<Option<bool>>,
    /// The formats of the lists in instrumentation/
    #[arg(long, num_args = 1..=3, default_values = ["txt", "json"], value_parser = one_of(FORMATS),
          value_name = "FORMAT", help_heading = LISTS)]
    pub print_format: Vec<Format>,
    /// Where instrumentation/ goes [default: with the other outputs]
    #[arg(long, value_name = "DIR", help_heading = LISTS)]
    pub print_dir: Option<PathBuf>,
    /// Print every function that was found
    #[arg(long, value_parser = one_of(STYLES), value_name = "STYLE", help_heading = LISTS)]
    print_available: Option<Style>,
    /// Print the functions that are traced
    #[arg(long, value_parser = one_of(STYLES), value_name = "STYLE", help_heading = LISTS)]
    print_instrumented: Option<Style>,
    /// Print the functions that are not, each with the reason
    #[arg(long, value_parser = one_of(STYLES), value_name = "STYLE", help_heading = LISTS)]
    print_excluded: Option<Style>,
    /// Print the functions that share code with another
    #[arg(long, value_parser = one_of(STYLES), value_name = "STYLE", help_heading = LISTS)]
    print_overlapping: Option<Style>,
    /// Print the functions whose visits are counted
    #[arg(long, value_parser = one_of(STYLES), value_name = "STYLE", help_heading = LISTS)]
    print_coverage: Option<Style>,
    /// Write what `-v 2` says of each function to this file in instrumentation/
    #[arg(long, value_name = "NAME", help_heading = LISTS)]
    pub log_file: Option<PathBuf>,

    #[command(flatten)]
    sampling: crate::sampling::Arguments,
}

impl Arguments {
    pub fn implied_settings(&self) -> Vec<(&'static str, String)> {
        let of_mode: &[_] = match self.mode {
            Mode::Trace => &[],
            Mode::Sampling => &[("use_sampling", true)],
            Mode::Coverage => &[
                ("use_code_coverage", true),
                ("trace", false),
                ("profile", false),
                ("use_process_sampling", false),
            ],
        };
        let coverage = self.coverage.map(|unit| ("use_code_coverage", unit.is_some()));
        let switches =
            of_mode.iter().copied().chain(coverage).map(|(name, is_on)| (name, is_on.to_string()));
        switches.chain(self.sampling.implied_settings()).collect()
    }

    pub fn choice(&self, settings: &Settings) -> Choice {
        let coverage = settings
            .use_code_coverage
            .then(|| self.coverage.flatten().unwrap_or(Granularity::Function));
        let is_only_coverage = self.mode == Mode::Coverage;
        let options = Options { loops: self.instrument_loops && !is_only_coverage, coverage };
        let mut selector = Selector { options, ..self.selector() };
        // The interpreter's functions would stand between the calls of Python, and cross them.
        if settings.use_python {
            selector
                .module_exclude
                .extend(Regex::new(r"(^|/)(lib)?python[0-9.]*(\.so[0-9.]*)?$|/lib-dynload/"));
        }
        if self.mode == Mode::Sampling {
            selector.function_restrict = Regex::new("^main$").into_iter().collect();
        }
        Choice { selector, is_only_coverage }
    }

    fn selector(&self) -> Selector {
        let shows = |part| self.label.contains(&part);
        Selector {
            function_include: self.function_include.clone(),
            function_exclude: self.function_exclude.clone(),
            function_restrict: self.function_restrict.clone(),
            module_include: self.module_include.clone(),
            module_exclude: self.module_exclude.clone(),
            module_restrict: self.module_restrict.clone(),
            caller_include: self.caller_include.clone(),
            dynamic_callsites: self.dynamic_callsites,
            internal_function_include: self.internal_function_include.clone(),
            linkage: self.linkage.clone(),
            visibility: self.visibility.clone(),
            min_instructions: self.min_instructions,
            min_address_range: self.min_address_range,
            label: LabelParts {
                file: shows(LabelPart::File),
                line: shows(LabelPart::Line),
                return_type: shows(LabelPart::Return),
                parameters: shows(LabelPart::Args),
            },
            min_instructions_loop: self.min_instructions_loop,
            min_address_range_loop: self.min_address_range_loop,
            options: Options::default(),
        }
    }

    /// The lists that are wanted on standard output.
    pub fn printed_lists(&self) -> impl Iterator<Item = (List, Style)> {
        let lists = [
            (List::Available, self.print_available),
            (List::Instrumented, self.print_instrumented),
            (List::Excluded, self.print_excluded),
            (List::Overlapping, self.print_overlapping),
            (List::Coverage, self.print_coverage),
        ];
        lists.into_iter().filter_map(|(list, style)| Some((list, style?)))
    }
}
