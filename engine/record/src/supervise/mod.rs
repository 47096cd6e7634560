//! Looks after a launched process: its signals, its descriptors and its end.

pub mod child;
pub mod descriptors;
pub mod pinning;
pub mod requests;
pub mod signal_probe;
pub mod signals;
pub mod stand_in;
