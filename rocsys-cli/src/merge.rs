//! `rocsys merge`

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Arguments {
    /// A job's directory, or a directory above it (for its latest job)
    #[arg(value_name = "DIR")]
    pub path: PathBuf,
    /// Where to write [default: beside the recordings]
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
}
