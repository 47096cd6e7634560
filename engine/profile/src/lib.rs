//! The data of a profile, which a program's own results and the reports of a recording share.

mod call_tree;
mod declaration;
mod definition;
pub mod description;
mod evaluator;
pub mod formula;
mod progress;
mod readings;
mod statistics;
pub mod table;

pub use call_tree::{CallTree, NodeId};
pub use definition::Definition;
pub use evaluator::Evaluator;
pub use progress::Progress;
pub use readings::{Lap, Layout, Readings};
pub use statistics::{Statistics, student};
