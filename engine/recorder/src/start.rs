//! Starts `rocsys collect` for this process, and loads the libraries that it offers.

use std::ffi::{CStr, CString, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, process};

/// A process cannot begin a recording of its own.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The command cannot be run.
    #[error("cannot run '{0}': {1}; put rocsys on PATH or beside librocsys.so")]
    NoCollector(PathBuf, io::Error),
    /// It has refused.
    #[error("the collector did not start; see its message on standard error")]
    CollectorFailed,
    /// Its libraries cannot be loaded.
    #[error("cannot load rocsys into this process: {0}; start the program with `rocsys run`")]
    NotLoaded(String),
}

fn spawn(path: &Path, defaults: &[(OsString, OsString)]) -> io::Result<UnixStream> {
    let (socket, collectors_socket) = UnixStream::pair()?;
    let mut child = Command::new(path)
        .args(["collect", &process::id().to_string()])
        .envs(defaults.iter().filter(|(name, _)| env::var_os(name).is_none()).cloned())
        .stdin(OwnedFd::from(collectors_socket))
        .spawn()?;
    // It leaves an orphan to do the work. The program may have reaped it already.
    let _ = child.wait();
    Ok(socket)
}

/// The library is never unloaded.
fn load(path: &str) -> Result<(), StartError> {
    let path = CString::new(path).map_err(|_| StartError::CollectorFailed)?;
    // SAFETY: these are rocsys's own libraries, whose constructors do nothing without a launcher. After
    // a failure there is a message.
    unsafe {
        match libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL).is_null() {
            true => {
                Err(StartError::NotLoaded(CStr::from_ptr(libc::dlerror()).to_string_lossy().into()))
            }
            false => Ok(()),
        }
    }
}

/// Returns the collector's socket and its shared memory.
pub fn collector(
    command: &Path,
    defaults: &[(OsString, OsString)],
) -> Result<(OwnedFd, OwnedFd), StartError> {
    let socket =
        spawn(command, defaults).map_err(|error| StartError::NoCollector(command.into(), error))?;
    // Nothing follows this line until the guest has spoken.
    let line = BufReader::new(&socket).lines().next().and_then(Result::ok).unwrap_or_default();
    let (memory, libraries) = line.split_once(' ').ok_or(StartError::CollectorFailed)?;
    let memory = File::options().read(true).write(true).open(memory);
    let memory = memory.map_err(|error| StartError::NotLoaded(error.to_string()))?;
    libraries.split(' ').try_for_each(load)?;
    Ok((socket.into(), memory.into()))
}
