//! Upstream's flags for Dyninst, which are accepted with a notice.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, Error, FromArgMatches};

const FLAGS: [(&str, Option<char>); 15] = [
    ("traps", None),
    ("loop-traps", None),
    ("allow-overlapping", None),
    ("parse-all-modules", None),
    ("internal-library-deps", None),
    ("exclude-internal-lib-paths", None),
    ("prefer", None),
    ("library", Some('L')),
    ("load", None),
    ("init-functions", None),
    ("fini-functions", None),
    ("batch-size", Some('b')),
    ("dyninst-rt", None),
    ("dyninst-options", None),
    ("log", None),
];

/// Those that were given.
pub struct Arguments(Vec<String>);

impl Arguments {
    pub fn given(&self) -> &[String] {
        &self.0
    }
}

impl FromArgMatches for Arguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        Ok(Self(
            FLAGS
                .iter()
                .filter(|it| matches.contains_id(it.0))
                .map(|it| format!("--{}", it.0))
                .collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl Args for Arguments {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.map(|(name, letter)| {
            Arg::new(name)
                .long(name)
                .short(letter)
                .num_args(0..)
                .action(ArgAction::Append)
                .hide(true)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
