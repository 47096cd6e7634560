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
use nix::sys::resource::{Resource, getrlimit};
use rocsys_format::timer::{BOARD_NAME, BOARD_VARIABLE, Board, clock};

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
    /// The library that stays in the environment, unless the guest takes it along.
    library: Option<Library>,
}

impl SharedBoard {
    /// `image` is a build of the timer's library.
    pub fn new(image: &[u8], period_ns: u64, signal: i32) -> io::Result<Self> {
        let board = Self::without_library(period_ns, signal)?;
        Ok(Self { library: Some(Library::store(image)?), ..board })
    }

    pub fn without_library(period_ns: u64, signal: i32) -> io::Result<Self> {
        let (file, bytes) = (anonymous_file(BOARD_NAME)?, size_of::<Board>() as u64);
        if getrlimit(Resource::RLIMIT_FSIZE)?.0 < bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.set_len(bytes)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        let board = Shared::<Board>::map(&file, 0)?;
        board.period_ns.store(period_ns, Relaxed);
        board.clock.store(clock::EXACT, Relaxed);
        board
            .pid_namespace
            .store(fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino()), Relaxed);
        board.signal.store(signal as u32, Relaxed);
        Ok(Self { board, file, library: None })
    }

    /// Where other processes find it.
    pub fn path(&self) -> io::Result<PathBuf> {
        path_to(self.file.as_raw_fd())
    }

    pub fn preload(&self) -> io::Result<Preload> {
        let library = self.library.as_ref().ok_or(io::ErrorKind::NotFound)?.path.clone();
        let name = BOARD_VARIABLE.to_string_lossy().into_owned();
        Ok(Preload { library, variable: (name.into(), self.path()?.into()) })
    }
}

impl Deref for SharedBoard {
    type Target = Board;

    fn deref(&self) -> &Board {
        &self.board
    }
}
