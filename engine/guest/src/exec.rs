//! Takes the guest along into the programs that a process runs.
//!
//! `system`, `posix_spawn` and the `exec` family all end in the C library's `execve`, without
//! passing any wrapper. So that function is made to jump here. This may run in a signal handler, or
//! on the memory of a parent and a small stack.

use core::ffi::{CStr, c_char};
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::handshake::{DESCRIPTORS_VARIABLE, Message, socket_name};
use rocsys_abi::runtimes::trouble;

use crate::environment::Environment;
use crate::process::{self, Process};
use crate::sys::{self, Descriptor, Errno, Text};
use crate::{code, handshake_client, linker, thread, tracing, x86_64};

type Strings = *const *const c_char;

x86_64::hooks::define_execve_entry!(execve);

/// Returns what [`code::hook`] does.
pub fn watch() -> Option<[u64; 2]> {
    // SAFETY: it is only taken as an address, which is that of the function.
    unsafe {
        let function = linker::libc_function::<usize>(c"execve", x86_64::FIRST_GLIBC)?;
        code::hook(function, x86_64::divert_execve(function, execve_entry)?)
    }
}

/// In place of the system call, and with its result.
///
/// # Safety
/// The arguments must be those of `execve`.
pub unsafe extern "C" fn execve(
    path: *const c_char,
    arguments: Strings,
    variables: Strings,
) -> isize {
    // SAFETY: passed on to the caller.
    unsafe { with_guest(path, arguments, variables, &|it| sys::execve(path, arguments, it)) }
}

/// `real` is the C library's `fexecve`, which makes a system call of its own.
///
/// # Safety
/// As for that function.
pub unsafe fn fexecve(
    real: &dyn Fn(Strings) -> isize,
    descriptor: i32,
    arguments: Strings,
    variables: Strings,
) -> isize {
    let mut bytes = [0; 32];
    let mut text = Text::new(&mut bytes);
    match write!(text, "/proc/self/fd/{descriptor}").and_then(|()| text.end()) {
        // SAFETY: passed on to the caller.
        Ok(path) => unsafe { with_guest(path, arguments, variables, real) },
        Err(_) => real(variables),
    }
}

/// `run` returns only if it fails.
unsafe fn with_guest(
    path: *const c_char,
    arguments: Strings,
    variables: Strings,
    run: &dyn Fn(Strings) -> isize,
) -> isize {
    // A search of `PATH` tries many files that do not exist. The kernel checks the pointer, too.
    let is_wanted =
        |it: &&Process| it.follows_children && sys::is_executable(path) && !it.collector_is_gone();
    let Some(process) = tracing::traced().filter(is_wanted) else { return run(variables) };
    // SAFETY: the caller passes an environment, and the path has proved to be a C string.
    let (path, environment) = unsafe { (CStr::from_ptr(path), Environment::new(variables)) };
    // Another rocsys is launching it, or the loader would only list the libraries.
    let is_taken = [DESCRIPTORS_VARIABLE, "LD_TRACE_LOADED_OBJECTS"]
        .iter()
        .any(|it| environment.find(it).is_some());
    let socket =
        (!is_taken && sys::parent_id() != 0).then(|| announce(process, path.to_bytes()).ok());
    let Some(socket) = socket.flatten() else {
        process.control.untraced_children.fetch_add(1, Relaxed);
        return run(variables);
    };
    let result = handshake_client::receive(&socket).and_then(|order| match order {
        // SAFETY: the caller passes the arguments of `execve`.
        Message::Delegate { len } => unsafe {
            delegate(&socket, len as usize, path, arguments, variables)
        },
        _ => run_preloaded(process, &socket, order, environment, run),
    });
    let result = result.unwrap_or_else(|error| {
        if error == sys::ETIMEDOUT {
            process::report_abandoned(process.control, trouble::COLLECTOR_STOPPED);
        }
        let _ = socket.send(&Message::Reply(-error.0).encode());
        socket.set_inherited(false);
        run(variables)
    });
    let _ = socket.send(&Message::ExecFailed.encode());
    result
}

fn announce(process: &Process, path: &[u8]) -> Result<Descriptor, Errno> {
    let socket = Descriptor::connect(&socket_name(process.socket_number), process.collector_pid)?;
    let is_spawned = sys::process_id() != process.identity.pid;
    let parent = if is_spawned { process.identity.pid.into() } else { 0 };
    socket.send(
        &Message::Exec { token: process.token, parent, path_len: path.len() as u64 }.encode(),
    )?;
    socket.send(path).map(|()| socket)
}

/// Has another rocsys run the command, whose own words are `len` bytes of the socket. It returns
/// only if that fails.
unsafe fn delegate(
    socket: &Descriptor,
    len: usize,
    path: &CStr,
    arguments: Strings,
    variables: Strings,
) -> Result<isize, Errno> {
    // SAFETY: the arguments have the form of an environment, and only a signal handler that calls
    // `exec` could use the room meanwhile.
    unsafe {
        let (&name, arguments) =
            Environment::new(arguments).entries().split_first().ok_or(sys::EPIPE)?;
        let room = thread::current().exec_room.get(2 * len + arguments.len() + 2)?;
        let (bytes, pointers) = room.split_at_mut(len);
        let bytes = &mut bytes.align_to_mut::<u8>().1[..len];
        socket.receive(bytes)?;
        // A launcher behaves differently when it is called by its path.
        let is_searched = path.to_bytes().rsplit(|&byte| byte == b'/').next()
            == Some(CStr::from_ptr(name).to_bytes());
        let program =
            if is_searched && path.to_bytes().starts_with(b"/") { name } else { path.as_ptr() };
        let own = bytes.split_inclusive(|&byte| byte == 0).map(|word| word.as_ptr().cast());
        let words =
            own.chain([program]).chain(arguments.iter().copied()).chain([core::ptr::null()]);
        pointers.iter_mut().zip(words).for_each(|(place, word)| *place = word as usize);
        Err(Errno(-sys::execve(bytes.as_ptr().cast(), pointers.as_ptr().cast(), variables) as i64))
    }
}

fn run_preloaded(
    process: &Process,
    socket: &Descriptor,
    order: Message,
    environment: Environment<'_>,
    run: &dyn Fn(Strings) -> isize,
) -> Result<isize, Errno> {
    let Message::Preload { memory, guest, meter, timer, first_len } = order else {
        return Err(sys::EPIPE);
    };
    let mut first_library = [0; 128];
    let first_library = first_library.get_mut(..first_len as usize).ok_or(sys::ENOMEM)?;
    socket.receive(first_library)?;
    // The loader would complain of a path that went away with the collector.
    let open = |number, access| Descriptor::open_others(process.holder_pid, number, access);
    let (memory, guest) = (open(memory, sys::READ_WRITE)?, open(guest, sys::READ_ONLY)?);
    let optional = |it: u32| (it != 0).then(|| open(it.into(), sys::READ_ONLY)).transpose();
    let (meter, timer) = (optional(meter)?, optional(timer)?);
    let descriptors = [socket, &memory, &guest].into_iter().chain(&meter).chain(&timer);

    // SAFETY: only a signal handler that calls `exec` could use it meanwhile.
    let room =
        unsafe { thread::current().exec_room.get(environment.room_to_extend(first_library)) }?;
    let variables = environment.extended(room, first_library, descriptors.clone().map(|it| it.0));
    let variables = variables.map_err(|_| sys::ENOMEM)?;
    descriptors.for_each(|descriptor| descriptor.set_inherited(true));
    match run(variables) {
        // It may fit without the additions.
        result if result == -sys::E2BIG.0 as isize => Err(sys::E2BIG),
        result => Ok(result),
    }
}
