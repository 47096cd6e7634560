//! The command line.

mod flags;
mod words;

use std::ffi::OsString;

use clap::{Command, CommandFactory, FromArgMatches, Parser, Subcommand};
use rocsys_config::Values;
use rocsys_session::RELAUNCHED;

use crate::{attach, avail, causal, diff, instrument, python, report, run, stat, terminal};

/// A profiler and tracer for HPC programs
#[derive(Parser)]
#[command(
    name = "rocsys",
    version,
    propagate_version = true,
    args_override_self = true,
    override_usage = "rocsys <COMMAND>\n       rocsys [FLAGS] -- PROGRAM [ARGUMENTS]   (as `rocsys sample`)",
    after_help = "`profile` is another name for `sample`, and `rewrite` for `instrument -o`."
)]
struct Arguments {
    #[command(subcommand)]
    verb: Verb,
    /// Show the command and its settings, and do nothing
    #[arg(long, global = true)]
    dry_run: bool,
}

#[derive(Subcommand)]
pub enum Verb {
    /// See where the time goes in any program, by sampling its call stacks
    Sample(Box<run::Arguments>),
    /// Record the regions that a program marks and the functions of rewritten files
    Run(Box<run::Arguments>),
    /// Trace every function of a program, without changing or rebuilding it
    Instrument(Box<instrument::Arguments>),
    /// Count the hardware metrics of a whole program, for each rank and in all
    Stat(stat::Arguments),
    /// See which loops are bound by memory or by compute, from two runs and without counters
    Roofline(crate::roofline::Arguments),
    /// Trace or sample a program that is running, and leave it as it was
    Attach(Box<attach::Arguments>),
    /// Predict what speeding up each function or line would gain
    Causal(Box<causal::Arguments>),
    /// Trace the calls of a Python script, without changing it
    Python(Box<python::Arguments>),
    /// Print the tables of a recording, or make its timeline, profile and page again
    Report(report::Arguments),
    /// Show the source and the assembly of a hot function, with their samples and counts
    Annotate(crate::annotate::Arguments),
    /// Show what has become slower or faster between runs
    Diff(diff::Arguments),
    /// Show how runs of several sizes scale, and which functions do not
    Scale(crate::scale::Arguments),
    /// Make one timeline and one summary of a job's ranks; under mpirun, the ranks share the work
    Merge(crate::merge::Arguments),
    /// List the components, hardware counters and settings, and which work on this machine
    Avail(Box<avail::Arguments>),
    /// Lay out the commands, libraries, headers and modulefiles, also under upstream's names
    Install(crate::install::Arguments),
    /// Record a process that has started this command through librocsys.so
    #[command(hide = true)]
    Collect { pid: u32 },
}

/// Every verb, with all its flags.
pub fn command() -> Command {
    Arguments::command().mut_subcommands(flags::add)
}

/// The command line, as it was understood.
pub struct Parsed {
    pub verb: Verb,
    /// The settings that flags give.
    pub flags: Values,
    pub is_relaunched: bool,
    pub is_dry_run: bool,
    /// All words, with upstream's spellings replaced.
    pub words: Vec<OsString>,
}

/// Exits if the words make no sense, or ask for help.
pub fn parse() -> Parsed {
    let words = words::words();
    // Making the flags of all verbs would slow every launch.
    let command =
        match words.get(1).and_then(|word| word.to_str()).filter(|it| Verb::has_subcommand(it)) {
            Some(verb) => {
                Arguments::command().mut_subcommand(verb, |verb| flags::for_words(verb, &words))
            }
            None => command(),
        };
    let for_clap = words.iter().cloned().scan(false, |is_past, word| {
        *is_past |= word == "--";
        Some(if !*is_past && flags::topic(&word).is_some() { "--help".into() } else { word })
    });
    let matches = command.get_matches_from(for_clap);
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let own = matches.subcommand().map_or(&matches, |it| it.1);
    let surplus = Vec::from_iter(
        own.try_get_many::<String>(flags::SURPLUS).ok().flatten().into_iter().flatten().cloned(),
    );
    let is_relaunched = matches!(own.try_get_one(RELAUNCHED), Ok(Some(&true)));
    if !surplus.is_empty() && !is_relaunched {
        terminal::warn(format_args!(
            "ignoring '{}': no flag takes that, and the program comes after --",
            surplus.join(" ")
        ));
    }
    Parsed {
        verb: arguments.verb,
        flags: flags::given(own),
        is_relaunched,
        is_dry_run: arguments.dry_run,
        words,
    }
}
