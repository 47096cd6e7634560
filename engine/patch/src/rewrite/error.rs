//! Why a file cannot be rewritten, or read back.

use std::io;

/// Why a file cannot be rewritten, or why what was put in it cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It has stubs already.
    #[error("it is instrumented already; instrument the original file instead")]
    AlreadyRewritten,
    /// It was written in another layout.
    #[error(
        "it was instrumented by another version of rocsys (layout {found}, not {expected}); \
         instrument the original file again"
    )]
    UnknownLayout {
        /// The layout of the file.
        found: u32,
        /// The one that this version reads.
        expected: u32,
    },
    /// What was put in it has been changed.
    #[error("its instrumentation is damaged ({0}); instrument the original file again")]
    Damaged(&'static str),
    /// The original is corrupt.
    #[error("it is not a valid ELF file ({0}); rebuild or reinstall it")]
    Malformed(&'static str),
    /// It is valid, but of a kind that cannot be rewritten.
    #[error(
        "it cannot be rewritten, because {0}; `rocsys instrument` without -o patches it in memory"
    )]
    Unsupported(&'static str),
    /// The output failed.
    #[error("its copy cannot be written: {0}; free some space, or choose another place for it")]
    Write(#[from] io::Error),
}

impl Error {
    pub(super) const TOO_LARGE: Self =
        Self::Unsupported("stubs above its code and static data would be over 2 GiB away");
}
