//! The flags that the table of settings gives each verb.

use std::ffi::{OsStr, OsString};

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use rocsys_config::{Setting, TABLE, Values};
use rocsys_session::RELAUNCHED;
use rocsys_sort::DynSort;
use rocsys_text::printable;

/// The words that no flag takes, which upstream ignores.
pub const SURPLUS: &str = "surplus";
/// Upstream's other names for the flags of settings. The letters mean this in `run`, `sample` and `stat`.
const OTHER_NAMES: [(&str, Option<char>, &[&str]); 23] = [
    ("trace", Some('T'), &[]),
    ("profile", Some('P'), &[]),
    ("flat_profile", Some('F'), &[]),
    ("papi_events", Some('C'), &["cpu-events"]),
    ("rocm_events", Some('G'), &["gpu-events"]),
    ("verbose", None, &["verbosity"]),
    ("perfetto_file", None, &["trace-file"]),
    ("perfetto_buffer_size_kb", None, &["trace-buffer-size"]),
    ("perfetto_fill_policy", None, &["trace-fill-policy"]),
    ("trace_delay", None, &["trace-wait"]),
    ("trace_periods", None, &["periods"]),
    ("trace_period_clock_id", None, &["trace-clock-id"]),
    ("sampling_freq", Some('f'), &["freq"]),
    ("sampling_tids", Some('t'), &["tids"]),
    ("sampling_include_inlines", Some('i'), &["inlines"]),
    ("sampling_delay", None, &["sampling-wait"]),
    ("process_sampling_freq", None, &["process-freq"]),
    ("process_sampling_delay", None, &["process-wait"]),
    ("process_sampling_duration", None, &["process-duration"]),
    ("sampling_cpus", None, &["cpus"]),
    ("use_rocm_smi", None, &["use-amd-smi"]),
    ("rocm_smi_metrics", None, &["amd-smi-metrics"]),
    ("sampling_gpus", None, &["gpus"]),
];

/// Upstream's topics of help, each with what the flags and categories call it.
const TOPICS: [(&str, &str); 8] = [
    ("tracing", "trace"),
    ("profiling", "profile"),
    ("counters", "events"),
    ("general", "core"),
    ("gpu", "rocm"),
    ("cpu", "process"),
    ("misc", "advanced"),
    ("all", ""),
];

/// The settings that `-h` shows for a verb. `--help` has all.
fn is_common(setting: &Setting, verb: &str) -> bool {
    let names: &[&str] = match verb {
        "sample" => &["sampling_freq", "papi_events", "metrics", "heap", "io"],
        "run" | "python" => &["timemory_components", "papi_events", "metrics", "heap", "io"],
        "instrument" => &[
            "output_path",
            "timemory_components",
            "papi_events",
            "metrics",
            "max_overhead",
            "count_work",
            "heap",
            "io",
        ],
        "stat" => &["papi_events", "metrics", "metric"],
        "roofline" => &["sampling_freq"],
        "report" => &["metric"],
        "avail" => &["cpu_model"],
        _ => &[],
    };
    setting.name == "verbose" && verb != "avail" || names.contains(&setting.name)
}

/// The verbs' own flags that only `--help` shows, since few need them.
const ADVANCED: &str = "
    all-functions caller-include command cputime dynamic-callsites env error explain export-config
    force fork hsa-interrupt instruction-exclude internal-function-include internal-module-include
    linkage load-instr log-file log-level main-function min-address-range min-address-range-loop
    min-instructions-loop mpi overflow print-coverage print-dir print-format print-instructions
    print-overlapping profile-diff realtime visibility";

fn flag(setting: &Setting, verb: &str) -> Arg {
    let default = if setting.default.is_empty() {
        String::new()
    } else {
        format!(" [default: {}]", setting.default)
    };
    let others = OTHER_NAMES.iter().find(|(name, ..)| *name == setting.name);
    let flag = Arg::new(setting.variable())
        .long(setting.flag())
        .short(
            others
                .and_then(|&(_, letter, _)| letter)
                .filter(|_| ["run", "sample", "stat", "roofline"].contains(&verb)),
        )
        .visible_aliases(others.map_or(&[][..], |(.., names)| names))
        .help(format!("{}{default}", setting.description.trim_end_matches('.')))
        .help_heading("Settings (or in the environment, as in ROCSYS_OUTPUT_PATH)")
        .hide(setting.why_ignored.is_some())
        .hide_short_help(!is_common(setting, verb))
        .value_name(if setting.is_switch { "ON|OFF" } else { "VALUE" });
    match setting.name {
        // The verb has upstream's shorter flags for these.
        name if verb == "python" && name.starts_with("python_") && name != "python_exe" => {
            flag.hide(true).num_args(0..=1).default_missing_value("on")
        }
        "verbose" => flag
            .short((verb != "avail").then_some('v'))
            .num_args(0..=1)
            .default_missing_value("1")
            .allow_negative_numbers(true),
        "metric" => flag.action(ArgAction::Append).value_name("NAME = EXPRESSION"),
        _ if setting.is_switch => flag.num_args(0..=1).default_missing_value("on"),
        "sampling_cpus" | "sampling_gpus" => flag
            .num_args(0..)
            .default_missing_value("all")
            .action(ArgAction::Append)
            .allow_negative_numbers(true),
        _ if setting.is_list => flag.num_args(1..).action(ArgAction::Append).value_name("ITEM"),
        _ => flag.allow_negative_numbers(true),
    }
}

/// A verb's own flag wins over that of a setting.
pub fn add(verb: Command) -> Command {
    let name = verb.get_name().to_owned();
    let own = Vec::from_iter(
        verb.get_arguments().filter_map(Arg::get_long).map(|it| it.replace('-', "_")),
    );
    let is_wanted = |setting: &&Setting| match name.as_str() {
        "install" => false,
        // It shows the settings as they are.
        "avail" => ["defaults", "verbose", "debug", "config_file", "cpu_model", "processor_dir"]
            .contains(&setting.name),
        _ => own.iter().all(|it| it != setting.name),
    };
    let is_advanced =
        |flag: &Arg| ADVANCED.split_whitespace().any(|it| flag.get_long() == Some(it));
    let verb = match name.as_str() {
        "install" | "avail" => verb,
        _ => verb
            .mut_args(|flag| if is_advanced(&flag) { flag.hide_short_help(true) } else { flag })
            .after_help("--help has all flags and settings, and --help=TOPIC those of one topic, such as sampling."),
    };
    verb.args(TABLE.iter().filter(is_wanted).map(|setting| flag(setting, &name)))
        .arg(Arg::new(RELAUNCHED).long(RELAUNCHED).action(ArgAction::SetTrue).hide(true))
}

/// That of a word such as `--help=sampling`.
pub fn topic(word: &OsStr) -> Option<String> {
    let topic = word.to_str()?.strip_prefix("--help=")?.to_lowercase();
    Some(TOPICS.iter().find(|it| it.0 == topic).map_or(topic, |it| it.1.into()))
}

fn is_about(flag: &Arg, topic: &str) -> bool {
    let setting = TABLE.iter().find(|it| *flag.get_id() == it.variable());
    let heading = flag.get_help_heading().filter(|_| setting.is_none());
    let mut texts = flag
        .get_long()
        .into_iter()
        .chain(heading)
        .chain(setting.into_iter().flat_map(|it| it.categories.iter().copied()));
    texts.any(|text| text.to_lowercase().contains(topic))
}

/// As [`add`], and as the command's name and a topic of help ask.
pub fn for_words(verb: Command, words: &[OsString]) -> Command {
    let mut verb = add(verb);
    let is_upstreams =
        |word: &str| word.strip_prefix("--defaults=").is_some_and(|it| it != "rocsys");
    let command = verb.get_positionals().find(|it| it.is_last_set()).map(|it| it.get_id().clone());
    if let Some(command) =
        command.filter(|_| words.get(2).and_then(|it| it.to_str()).is_some_and(is_upstreams))
    {
        let name = std::env::args_os().next().unwrap_or_default();
        let name = std::path::Path::new(&name).file_name().unwrap_or_default().display();
        verb = verb.override_usage(format!("{name} [OPTIONS] -- PROGRAM [ARGUMENTS]"));
        // clap wants the last one to be added last.
        verb = verb
            .arg(Arg::new(SURPLUS).index(1).action(ArgAction::Append).hide(true))
            .mut_arg(command, |it| it.index(2));
    }
    let topic = words.iter().take_while(|word| *word != "--").find_map(|word| topic(word));
    let Some(topic) = topic else { return verb };
    if !verb.get_arguments().any(|flag| is_about(flag, &topic)) {
        let topic = printable(&topic);
        let message = format!("no flag here is about '{topic}'; --help shows all of them");
        verb.error(ErrorKind::InvalidValue, message).exit();
    }
    verb.mut_args(|it| if it.is_positional() || is_about(&it, &topic) { it } else { it.hide(true) })
}

/// `matches` are those of the verb.
pub fn given(matches: &ArgMatches) -> Values {
    let given = |setting: &Setting| {
        let words = matches.try_get_many::<String>(&setting.variable()).ok()??;
        Some((
            setting.name,
            words.cloned().collect::<Vec<_>>().join(if setting.name == "metric" {
                "; "
            } else {
                " "
            }),
        ))
    };
    let mut values = Vec::from_iter(TABLE.iter().filter_map(given));
    // A switch amends these lists, so it must stand above them.
    values.dyn_sort_by_key(|it| !["output_format", "rocm_domains"].contains(&it.0));
    values
}
