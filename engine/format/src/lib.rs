//! The files that rocsys stores.
//!
//! The [`recording`] and the [`manifest`] of a rewritten file outlive a release, so they are
//! versioned. The ranks of a job signal one another through [`shared_files`].

pub mod manifest;
pub mod recording;
pub mod shared_files;
