//! `rocsys install`. All comes out of this executable, and no file names the prefix, so the tree can
//! be moved.

mod commands;
mod libraries;
mod lookup;
mod tree;

use std::path::PathBuf;

use tree::Tree;

use crate::{Error, terminal};

/// The names that one of upstream's products has.
struct Product {
    /// Of its CMake package, its modulefile and its directories.
    package: &'static str,
    /// Of its commands and libraries.
    stem: &'static str,
    /// The endings that its releases have given to sonames.
    soversions: &'static [&'static str],
}

const UPSTREAM: [Product; 2] = [
    Product {
        package: "rocprofiler-systems",
        stem: "rocprof-sys",
        soversions: &["0", "0.1", "1", "1.0"],
    },
    Product {
        package: "omnitrace",
        stem: "omnitrace",
        soversions: &[
            "1", "1.0", "1.1", "1.2", "1.3", "1.4", "1.5", "1.6", "1.7", "1.8", "1.9", "1.10",
            "1.11", "1.12",
        ],
    },
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The directory that gets bin, include, lib and share. It can be moved afterwards
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
}

/// `command` gives the man pages and the completions.
pub fn run(arguments: &Arguments, command: clap::Command) -> Result<(), Error> {
    let mut tree = Tree::default();
    commands::add(&mut tree, command)?;
    libraries::add(&mut tree);
    lookup::add(&mut tree);
    tree.write(&arguments.prefix)?;
    let script = arguments.prefix.join("share/rocsys/setup-env.sh");
    terminal::warn(format_args!("installed; to use it, source '{}'", script.display()));
    Ok(())
}
