//! The mailbox of the timer, with the library that posts on it.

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
use rocsys_abi::timer::{MAILBOX_NAME, MAILBOX_PLACEHOLDER, MAILBOX_VARIABLE, Mailbox, clock};

use super::timer_library::{ANONYMOUS_NAME, Library};
use crate::memory::anonymous_file;
use crate::preloads::path_to;
use crate::sys::Shared;

/// What the program and all its descendants must find in their environment.
pub struct Preload {
    pub library: PathBuf,
    pub variable: (OsString, OsString),
}

pub struct SharedMailbox {
    mailbox: Shared<Mailbox>,
    file: File,
    /// The library that stays in the environment, unless the guest takes it along.
    library: Option<Library>,
}

impl SharedMailbox {
    /// `image` is a build of the timer's library.
    pub fn new(image: &[u8], period_ns: u64, signal: i32) -> io::Result<Self> {
        let mailbox = Self::create(period_ns, signal)?;
        Ok(Self { library: Some(Library::store(image)?), ..mailbox })
    }

    /// For a timer that the user has not asked for. It leaves no trace in the environment, and
    /// withdraws from a program that it could harm.
    pub fn hidden(period_ns: u64, signal: i32) -> io::Result<Self> {
        let mailbox = Self::create(period_ns, signal)?;
        mailbox.may_withdraw.store(1, Relaxed);
        Ok(mailbox)
    }

    fn create(period_ns: u64, signal: i32) -> io::Result<Self> {
        let (file, bytes) = (anonymous_file(MAILBOX_NAME)?, size_of::<Mailbox>() as u64);
        if getrlimit(Resource::RLIMIT_FSIZE)?.0 < bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.set_len(bytes)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        let mailbox = Shared::<Mailbox>::map(&file, 0)?;
        mailbox.period_ns.store(period_ns, Relaxed);
        mailbox.clock.store(clock::EXACT, Relaxed);
        mailbox
            .pid_namespace
            .store(fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino()), Relaxed);
        mailbox.signal.store(signal as u32, Relaxed);
        Ok(Self { mailbox, file, library: None })
    }

    /// Where other processes find it.
    fn path(&self) -> io::Result<PathBuf> {
        path_to(self.file.as_raw_fd())
    }

    /// `None` if the mailbox is hidden.
    pub fn preload(&self) -> io::Result<Option<Preload>> {
        let Some(library) = &self.library else { return Ok(None) };
        let name = MAILBOX_VARIABLE.to_string_lossy().into_owned();
        let variable = (name.into(), self.path()?.into());
        Ok(Some(Preload { library: library.path.clone(), variable }))
    }

    /// The library for the guest to take along, if the mailbox is hidden. It holds the path of the
    /// mailbox, so that nothing has to stay in the environment.
    pub fn hidden_library(&self) -> io::Result<Option<File>> {
        if self.library.is_some() {
            return Ok(None);
        }
        let (image, mut path) = (rocsys_guest::TIMER_IMAGE, [0; MAILBOX_PLACEHOLDER.len()]);
        (&mut path[1..]).write_all(self.path()?.as_os_str().as_bytes())?;
        path.rotate_left(1);
        let place = image.windows(path.len()).position(|bytes| bytes == MAILBOX_PLACEHOLDER);
        let (before, rest) = image.split_at(place.ok_or(io::ErrorKind::InvalidData)?);
        let mut file = anonymous_file(ANONYMOUS_NAME)?;
        file.write_all(&[before, &path, &rest[path.len()..]].concat())?;
        Ok(Some(file))
    }
}

impl Deref for SharedMailbox {
    type Target = Mailbox;

    fn deref(&self) -> &Mailbox {
        &self.mailbox
    }
}
