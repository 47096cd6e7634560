//! The board of the timer, with the library that posts on it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::resource::{Resource, getrlimit};
use rocsys_abi::timer::{BOARD_NAME, BOARD_PLACEHOLDER, BOARD_VARIABLE, Board, clock};

use super::timer_library::{ANONYMOUS_NAME, Library};
use crate::memory::anonymous_file;
use crate::preloads::path_to;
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
        let board = Self::create(period_ns, signal)?;
        Ok(Self { library: Some(Library::store(image)?), ..board })
    }

    /// For a timer that the user has not asked for. It leaves no trace in the environment, and
    /// withdraws from a program that it could harm.
    pub fn hidden(period_ns: u64, signal: i32) -> io::Result<Self> {
        let board = Self::create(period_ns, signal)?;
        board.may_withdraw.store(1, Relaxed);
        Ok(board)
    }

    fn create(period_ns: u64, signal: i32) -> io::Result<Self> {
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
    fn path(&self) -> io::Result<PathBuf> {
        path_to(self.file.as_raw_fd())
    }

    /// `None` if the board is hidden.
    pub fn preload(&self) -> io::Result<Option<Preload>> {
        let Some(library) = &self.library else { return Ok(None) };
        let name = BOARD_VARIABLE.to_string_lossy().into_owned();
        let variable = (name.into(), self.path()?.into());
        Ok(Some(Preload { library: library.path.clone(), variable }))
    }

    /// The library for the guest to take along, if the board is hidden. It holds the path of the
    /// board, so that nothing has to stay in the environment.
    pub fn hidden_library(&self) -> io::Result<Option<File>> {
        if self.library.is_some() {
            return Ok(None);
        }
        let (image, mut path) = (rocsys_guest::TIMER_IMAGE, [0; BOARD_PLACEHOLDER.len()]);
        (&mut path[1..]).write_all(self.path()?.as_os_str().as_bytes())?;
        path.rotate_left(1);
        let place = image.windows(path.len()).position(|bytes| bytes == BOARD_PLACEHOLDER);
        let (before, rest) = image.split_at(place.ok_or(io::ErrorKind::InvalidData)?);
        let mut file = anonymous_file(ANONYMOUS_NAME)?;
        file.write_all(&[before, &path, &rest[path.len()..]].concat())?;
        Ok(Some(file))
    }
}

impl Deref for SharedBoard {
    type Target = Board;

    fn deref(&self) -> &Board {
        &self.board
    }
}
