//! The flags that choose and list functions, for `rocsys instrument` and `rocsys attach`.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args, ValueEnum};
use regex::Regex;
use rocsys_config::{Settings, TABLE, Values};
use rocsys_patch::{Granularity, LabelParts, Linkage, Options, Selector, Visibility};
use rocsys_record::Choice;
use rocsys_record::listing::{Format, List, Style};
use rocsys_session::{Selection, Session};

use super::{dyninst, loaded};
use crate::{Error, terminal};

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
enum Mode {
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
    /// What to record [default: trace]
    #[arg(short = 'M', long, ignore_case = true)]
    mode: Option<Mode>,
    /// The function that stands for the whole program
    #[arg(short, long, default_value = "main", value_name = "NAME")]
    main_function: String,
    /// Stop if a selected function cannot be patched
    #[arg(short, long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    error: Option<bool>,
    /// Turn USE_MPIP and USE_PID on
    #[arg(long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    mpi: Option<bool>,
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
    /// Leave out the functions that have such an instruction
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    instruction_exclude: Vec<Regex>,
    /// Select the functions in these lists of an earlier run; leave out those in excluded.*
    #[arg(long, num_args = 0.., value_name = "FILE", help_heading = SELECTION)]
    load_instr: Vec<PathBuf>,
    /// Allow these source files, which upstream's commands leave out
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    internal_module_include: Vec<Regex>,
    /// Allow these thunks, transaction clones and start-up functions to be selected
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SELECTION)]
    internal_function_include: Vec<Regex>,
    /// Select only functions of at least this many instructions [default: DEFAULT_MIN_INSTRUCTIONS]
    #[arg(short = 'i', long, value_name = "N", help_heading = SELECTION)]
    min_instructions: Option<u32>,
    /// Select only functions of at least this many bytes
    #[arg(short = 'r', long, value_name = "N", help_heading = SELECTION)]
    min_address_range: Option<u32>,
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
    simulate: bool,
    /// Put each function's instructions in the JSON and XML lists
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, default_value = "off", default_missing_value = "on",
          value_parser = BoolishValueParser::new(), hide_possible_values = true, value_name = "ON|OFF", help_heading = LISTS)]
    print_instructions: bool,
    /// Accepted for upstream's sake: the lists are always written, also of what cannot be patched
    #[arg(long, alias = "dump-info", num_args = 0..=1, value_parser = BoolishValueParser::new(), hide = true)]
    all_functions: Option<Option<bool>>,
    /// Write the lists in instrumentation/, in these formats [default: txt json]
    #[arg(long, num_args = 1..=3, value_parser = one_of(FORMATS),
          value_name = "FORMAT", help_heading = LISTS)]
    print_format: Vec<Format>,
    /// Where instrumentation/ goes [default: with the other outputs]
    #[arg(long, value_name = "DIR", help_heading = LISTS)]
    print_dir: Option<PathBuf>,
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
    log_file: Option<PathBuf>,

    #[command(flatten)]
    sampling: crate::sampling::Arguments,
    #[command(flatten)]
    dyninst: dyninst::Arguments,
}

/// Those of a flag, and that of a setting.
fn patterns(given: &[Regex], name: &str, settings: &Settings) -> Result<Vec<Regex>, Error> {
    let text = TABLE
        .iter()
        .find(|it| it.name == name)
        .map(|it| it.value_in(settings))
        .filter(|it| !it.is_empty());
    let own = text
        .map(|it| Regex::new(&it))
        .transpose()
        .map_err(|error| Error::BadPattern(name.to_uppercase(), error))?;
    Ok(given.iter().cloned().chain(own).collect())
}

impl Arguments {
    pub fn implied_settings(&self) -> Values {
        let mode = self.mode.map(|mode| match mode {
            Mode::Trace => rocsys_config::Mode::Trace,
            Mode::Sampling => rocsys_config::Mode::Sampling,
            Mode::Coverage => rocsys_config::Mode::Coverage,
        });
        let coverage = self.coverage.map(|unit| ("use_code_coverage", unit.is_some()));
        let mpi =
            [("use_mpip", true), ("use_pid", true)].into_iter().filter(|_| self.mpi == Some(true));
        let switches = mode.iter().flat_map(|it| it.switches()).copied().chain(coverage).chain(mpi);
        let any_of = [
            ("regex_instruction_exclude", &self.instruction_exclude),
            ("regex_module_internal_include", &self.internal_module_include),
        ];
        let any_of = any_of.into_iter().filter(|it| !it.1.is_empty()).map(|(name, all)| {
            (name, Vec::from_iter(all.iter().map(|it| format!("(?:{it})"))).join("|"))
        });
        switches
            .map(|(name, is_on)| (name, is_on.to_string()))
            .chain(mode.map(|it| ("mode", it.to_string())))
            .chain(any_of)
            .chain(self.sampling.implied_settings())
            .collect()
    }

    fn choice(&self, settings: &Settings) -> Result<Choice, Error> {
        let coverage = settings
            .selection
            .coverage
            .then(|| self.coverage.flatten().unwrap_or(Granularity::Function));
        let is_untimed = settings.mode == rocsys_config::Mode::Coverage;
        let loops = self.instrument_loops && !is_untimed;
        if settings.selection.counts_work && (coverage.is_some() || loops) {
            return Err(Error::WorkAlone);
        }
        let options = Options { loops, coverage, ..Options::default() };
        let mut selector = Selector { options, ..self.selector(settings)? };
        self.load_instr.iter().try_for_each(|path| loaded::add(path, &mut selector))?;
        // The interpreter's functions would stand between the calls of Python, and cross them.
        if settings.python.enabled {
            selector
                .module_exclude
                .extend(Regex::new(r"(^|/)(lib)?python[0-9.]*(\.so[0-9.]*)?$|/lib-dynload/"));
        }
        let main = Regex::new(&format!("^{}$", regex::escape(&self.main_function))).ok();
        if settings.mode == rocsys_config::Mode::Sampling {
            selector.function_restrict = Vec::from_iter(main.clone());
        }
        // There the root stands for it, but has no loops.
        selector
            .function_exclude
            .extend(main.filter(|_| settings.defaults.are_upstreams() && !options.loops));
        Ok(Choice { selector, is_untimed })
    }

    fn selector(&self, settings: &Settings) -> Result<Selector, Error> {
        let (shows, is_upstreams) =
            (|part| self.label.contains(&part), settings.defaults.are_upstreams());
        let has_floor = self.min_instructions.or(self.min_address_range).is_some();
        let default_floor = if has_floor { 0 } else { settings.selection.min_instructions };
        let other_loop_floor = self
            .min_instructions_loop
            .or(self.min_address_range_loop)
            .filter(|_| is_upstreams)
            .map(|_| 0);
        // The functions that use these two report no fault in them.
        ["regex_instruction_exclude", "regex_module_internal_include"]
            .into_iter()
            .try_for_each(|name| patterns(&[], name, settings).map(drop))?;
        Ok(Selector {
            function_include: patterns(&self.function_include, "regex_include", settings)?,
            function_exclude: patterns(&self.function_exclude, "regex_exclude", settings)?,
            function_restrict: patterns(&self.function_restrict, "regex_restrict", settings)?,
            module_include: patterns(&self.module_include, "regex_module_include", settings)?,
            module_exclude: patterns(&self.module_exclude, "regex_module_exclude", settings)?,
            module_restrict: patterns(&self.module_restrict, "regex_module_restrict", settings)?,
            caller_include: patterns(&self.caller_include, "regex_caller_include", settings)?,
            dynamic_callsites: self.dynamic_callsites,
            internal_function_include: patterns(
                &self.internal_function_include,
                "regex_internal_include",
                settings,
            )?,
            linkage: match self.linkage.is_empty() && is_upstreams {
                true => vec![Linkage::Global, Linkage::Local, Linkage::Unique],
                false => self.linkage.clone(),
            },
            visibility: self.visibility.clone(),
            min_instructions: self.min_instructions.unwrap_or(default_floor),
            min_address_range: self.min_address_range.unwrap_or(default_floor.saturating_mul(4)),
            label: LabelParts {
                file: shows(LabelPart::File),
                line: shows(LabelPart::Line),
                return_type: shows(LabelPart::Return),
                parameters: shows(LabelPart::Args),
            },
            merges_namesakes: is_upstreams,
            min_instructions_loop: self.min_instructions_loop.or(other_loop_floor),
            min_address_range_loop: self.min_address_range_loop.or(other_loop_floor),
            options: Options::default(),
        })
    }

    pub fn selection(&self, session: &Session, settings: &Settings) -> Result<Selection, Error> {
        let ignored = self.dyninst.given().join(", ");
        if !ignored.is_empty()
            && settings.diagnostics.verbosity >= 0
            && rocsys_record::rank() == 0
            && !session.is_relaunched()
        {
            terminal::warn(format_args!(
                "ignoring {ignored}: they steer Dyninst, which rocsys does without"
            ));
        }
        let lists = [
            (List::Available, self.print_available),
            (List::Instrumented, self.print_instrumented),
            (List::Excluded, self.print_excluded),
            (List::Overlapping, self.print_overlapping),
            (List::Coverage, self.print_coverage),
        ];
        Ok(Selection {
            choice: self.choice(settings)?,
            main_function: self.main_function.clone(),
            needs_all: self.error == Some(true),
            simulate: self.simulate,
            printed_lists: lists
                .into_iter()
                .filter_map(|(list, style)| Some((list, style?)))
                .collect(),
            print_format: self.print_format.clone(),
            print_instructions: self.print_instructions,
            print_dir: self.print_dir.clone(),
            log_file: self.log_file.clone(),
        })
    }
}
