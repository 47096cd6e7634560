//! The board of the timer, with the library that posts on it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use rocsys_format::timer::{BOARD_NAME, BOARD_VARIABLE, Board};

use super::library::Library;
use crate::launch::{anonymous_file, path_to};
use crate::sys::Shared;

/// What the program and all its descendants must find in their environment.
pub struct Preload {
    pub library: PathBuf,
    pub variable: (OsString, OsString),
}

pub struct SharedBoard {
    board: Shared<Board>,
    file: File,
    library: Library,
}

impl SharedBoard {
    /// `image` is a build of the timer's library.
    pub fn new(image: &[u8], period_ns: u64, signal: i32) -> io::Result<Self> {
        let file = anonymous_file(BOARD_NAME)?;
        file.set_len(size_of::<Board>() as u64)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        let board = Shared::<Board>::map(&file, 0)?;
        board.period_ns.store(period_ns, Relaxed);
        board
            .pid_namespace
            .store(fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino()), Relaxed);
        board.signal.store(signal as u32, Relaxed);
        Ok(Self { board, file, library: Library::store(image)? })
    }

    pub fn preload(&self) -> io::Result<Preload> {
        let name = BOARD_VARIABLE.to_string_lossy().into_owned();
        let variable = (name.into(), path_to(self.file.as_raw_fd())?.into());
        Ok(Preload { library: self.library.path.clone(), variable })
    }
}

impl Deref for SharedBoard {
    type Target = Board;

    fn deref(&self) -> &Board {
        &self.board
    }
}
