//! Starts the program with rocsys's libraries preloaded, and otherwise exactly as a shell would.

use std::ffi::{CString, OsString, c_char};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::{env, io, ptr};

use nix::unistd::{ForkResult, fork};
use rocsys_abi::handshake::{DESCRIPTORS_VARIABLE, PRELOAD_VARIABLE};

use crate::Program;
use crate::sample::Preload;
use crate::supervise::descriptors;
use crate::supervise::descriptors::Limit;
use crate::supervise::signals::Inherited;

/// A null-terminated array of C strings.
struct Strings {
    _owned: Vec<CString>,
    addresses: Vec<usize>,
}

impl Strings {
    fn new(strings: impl IntoIterator<Item = OsString>) -> io::Result<Self> {
        let owned = strings
            .into_iter()
            .map(|text| CString::new(text.into_vec()))
            .collect::<Result<Vec<_>, _>>()?;
        let pointers = owned.iter().map(|text| text.as_ptr()).chain([ptr::null()]);
        Ok(Self { addresses: pointers.map(|pointer| pointer as usize).collect(), _owned: owned })
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.addresses.as_ptr().cast()
    }
}

fn concat<const N: usize>(parts: [&[u8]; N]) -> OsString {
    OsString::from_vec(parts.concat())
}

/// The libraries that the guest consists of, and its socket and shared memory.
pub struct WithGuest<'a> {
    pub images: &'a [PathBuf],
    pub descriptors: [RawFd; 2],
}

/// Of several with one name, the loader heeds the last.
fn set(variables: &mut Vec<(OsString, OsString)>, name: &str, value: OsString) {
    match variables.iter_mut().rfind(|(own, _)| own == name) {
        Some((_, own)) => *own = value,
        None => variables.push((name.into(), value)),
    }
}

/// The environment in its own order. The timer's part stays in it. The guest's is two entries, the
/// size of one record of the auxiliary vector, which the guest takes out again.
fn environment(
    program: &Program,
    guest: Option<&WithGuest<'_>>,
    timer: Option<Preload>,
) -> Vec<OsString> {
    let is_ours = |name: &OsString| name == DESCRIPTORS_VARIABLE || name == PRELOAD_VARIABLE;
    let mut variables: Vec<_> = env::vars_os().filter(|(name, _)| !is_ours(name)).collect();
    let list = |libraries: Vec<&[u8]>| OsString::from_vec(libraries.join(&b':'));
    let lacking = program.variables.iter().filter(|(name, _)| env::var_os(name).is_none());
    for (name, value) in lacking.chain(&program.forced_variables) {
        set(&mut variables, name, value.into());
    }
    let mut lasting =
        variables.iter().rfind(|(name, _)| name == "LD_PRELOAD").map(|(_, value)| value.clone());
    if let Some(Preload { library, variable: (name, value) }) = timer {
        let users = lasting.iter().map(|users| users.as_bytes());
        let libraries = list(users.chain([library.as_os_str().as_bytes()]).collect());
        set(&mut variables, "LD_PRELOAD", lasting.insert(libraries).clone());
        set(&mut variables, &name.to_string_lossy(), value);
    }
    if let Some(WithGuest { images, descriptors: [socket, memory] }) = guest {
        let libraries =
            (program.must_come_first().into_iter().chain(&lasting).map(|name| name.as_bytes()))
                .chain(images.iter().map(|path| path.as_os_str().as_bytes()));
        set(&mut variables, "LD_PRELOAD", list(libraries.collect()));
        if let Some(lasting) = lasting {
            set(&mut variables, PRELOAD_VARIABLE, concat([b"LD_PRELOAD=", lasting.as_bytes()]));
        }
        set(&mut variables, DESCRIPTORS_VARIABLE, format!("{socket},{memory}").into());
    }
    variables
        .iter()
        .map(|(name, value)| concat([name.as_bytes(), b"=", value.as_bytes()]))
        .collect()
}

/// Holds a new process back from becoming the program. If this is dropped, it ends.
pub struct Gate(UnixStream);

impl Gate {
    /// Returns once the program has replaced the process, or has failed to.
    pub fn open(mut self) -> io::Result<()> {
        // If a signal has ended the process, its status tells of that.
        let (_, mut error) = (self.0.write_all(&[0]), [0; 4]);
        match self.0.read_exact(&mut error) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(error))),
            Err(_) => Ok(()),
        }
    }
}

/// Returns the id of the new process.
pub fn spawn(
    program: &Program,
    guest: Option<&WithGuest<'_>>,
    timer: Option<Preload>,
    (signals, limit): (Inherited, Limit),
) -> io::Result<(u32, Gate)> {
    let path = CString::new(program.path.as_os_str().as_bytes())?;
    let arguments = Strings::new(program.command.iter().cloned())?;
    let environment = Strings::new(environment(program, guest, timer))?;
    let (gate, mut own_end) = UnixStream::pair()?;
    // SAFETY: the child makes only system calls, with valid arrays, and never returns.
    unsafe {
        if let ForkResult::Parent { child } = fork()? {
            return Ok((child.as_raw() as u32, Gate(gate)));
        }
        libc::close(gate.as_raw_fd());
        for descriptor in guest.iter().flat_map(|guest| guest.descriptors) {
            libc::fcntl(descriptor, libc::F_SETFD, 0);
        }
        descriptors::restore_closed();
        limit.restore();
        signals.restore();
        if own_end.read_exact(&mut [0]).is_ok() {
            libc::execve(path.as_ptr(), arguments.as_ptr(), environment.as_ptr());
            let error = io::Error::last_os_error().raw_os_error().unwrap_or(0);
            let _ = own_end.write_all(&error.to_ne_bytes());
        }
        libc::_exit(127)
    }
}

/// Makes this process the program, without rocsys's libraries.
pub fn replace(program: &Program, signals: Inherited) -> io::Error {
    let run = || {
        let path = CString::new(program.path.as_os_str().as_bytes())?;
        let arguments = Strings::new(program.command.iter().cloned())?;
        let environment = Strings::new(environment(program, None, None))?;
        descriptors::restore_closed();
        signals.restore();
        // SAFETY: the arrays are valid.
        unsafe { libc::execve(path.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
        Ok(io::Error::last_os_error())
    };
    run().unwrap_or_else(|error| error)
}
