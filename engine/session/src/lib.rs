//! Records a program or a job, writes its reports, and returns an [`Outcome`].
//!
//! A session prints nothing and never ends the process. It tells its [`Frontend`] what a user should
//! hear, and the outcome says how a command should end.
//!
//! ```no_run
//! use rocsys_session::{Session, Silent};
//!
//! let session = Session::new(Silent).with_settings(vec![("use_sampling", "on".into())]);
//! let outcome = session.record_command(vec!["./app".into()])?;
//! println!("{}", outcome.summary.expect("the program has run alone"));
//! # Ok::<(), rocsys_session::Error>(())
//! ```

mod attach;
mod causal;
mod differences;
mod error;
mod frontend;
mod instrument;
mod launcher;
mod merge;
mod outcome;
mod python;
mod rank;
mod record;
mod recordings;
mod relaunch;
mod report;
mod rewrite;
mod roofline;
mod run;
mod selection;
mod session;

pub use causal::CausalSeries;
pub use error::Error;
pub use frontend::{Frontend, Silent};
pub use outcome::{Ending, Outcome};
pub use relaunch::{HAS_SEQUEL, RELAUNCHED, find_program};
pub use selection::Selection;
pub use session::{Session, expand_keys, settings_for_command};
