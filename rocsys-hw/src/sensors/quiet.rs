//! The one thread that calls the vendors' libraries.
//!
//! They print when they fail, ROCm SMI even for a single reading. Redirecting the output of the
//! process would silence its other threads too, and any program that they start meanwhile. So this
//! thread has a table of descriptors to itself, in which all output goes to `/dev/null`.

use std::ffi::c_uint;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError, mpsc};
use std::time::Duration;
use std::{process, ptr, thread};

use super::sysfs;

type Job = Box<dyn FnOnce() + Send>;

/// Runs a function on that thread and waits. There is no result if the thread cannot be started.
pub fn run<T: Send + 'static>(function: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    submit(function).recv().ok()
}

fn submit<T: Send + 'static>(function: impl FnOnce() -> T + Send + 'static) -> mpsc::Receiver<T> {
    static JOBS: OnceLock<(u32, mpsc::Sender<Job>)> = OnceLock::new();
    let (reply, result) = mpsc::sync_channel(1);
    let (owner, jobs) = JOBS.get_or_init(|| (process::id(), start()));
    // A forked child does not have the thread, and would wait for ever.
    if *owner == process::id() {
        let _ = jobs.send(Box::new(move || drop(reply.send(function()))));
    }
    result
}

/// Starts a library in silence, which may use `printf`. That text would wait in a buffer that
/// all threads share, and come out at exit.
pub fn run_and_flush<T: Send + 'static>(function: fn() -> T) -> Option<T> {
    flush_stdout();
    run(move || {
        let result = function();
        flush_stdout();
        result
    })
}

/// Has a started library shut down on that thread when the process exits. Its own exit handlers
/// would close its descriptors' numbers in the wrong table, and print that they could not.
pub fn at_exit(shut_down: impl FnOnce() + Send + 'static) {
    /// A library that hangs must not keep the process alive.
    const PATIENCE: Duration = Duration::from_secs(2);
    static LAST_JOBS: Mutex<Vec<(u32, Job)>> = Mutex::new(Vec::new());
    extern "C" fn run_latest() {
        let latest = LAST_JOBS.lock().unwrap_or_else(PoisonError::into_inner).pop();
        // A forked child does not have the thread.
        if let Some((_, job)) = latest.filter(|&(owner, _)| owner == process::id()) {
            let _ = submit(job).recv_timeout(PATIENCE);
        }
    }
    let job = (process::id(), Box::new(shut_down) as Job);
    LAST_JOBS.lock().unwrap_or_else(PoisonError::into_inner).push(job);
    // Handlers run in reverse order, so this one comes before the library's.
    // SAFETY: the handler has no conditions.
    unsafe { libc::atexit(run_latest) };
}

fn flush_stdout() {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: the C library keeps this stream valid, and locks it.
    unsafe { libc::fflush(stdout) };
}

fn start() -> mpsc::Sender<Job> {
    let (sender, jobs) = mpsc::channel::<Job>();
    // A failure drops the receiver, which `run` notices.
    let _ = thread::Builder::new().name("rocsys-gpu".into()).spawn(move || {
        block_signals();
        if leave_descriptors() || leave_descriptors_on_an_old_kernel() {
            open_null_streams();
        }
        jobs.into_iter().for_each(|job| job());
    });
    sender
}

/// A handler that ran here would not find its descriptors.
fn block_signals() {
    let mut all = MaybeUninit::uninit();
    // SAFETY: the first call fills in the set that the second reads.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), ptr::null_mut());
    }
}

/// Gives this thread an empty table: a copy of a pipe's end would keep the pipe open for ever.
fn leave_descriptors() -> bool {
    // SAFETY: it closes only this thread's copies, and nothing that owns one is used here.
    unsafe { libc::syscall(libc::SYS_close_range, 0, c_uint::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 }
}

/// For Linux before 5.9. It is the second choice because containers refuse `unshare`.
fn leave_descriptors_on_an_old_kernel() -> bool {
    let table = Path::new("/proc/thread-self/fd");
    // SAFETY: the thread keeps a copy of each descriptor.
    if !table.exists() || unsafe { libc::unshare(libc::CLONE_FILES) } != 0 {
        return false;
    }
    let copies = sysfs::entries(table, "");
    for descriptor in copies.iter().filter_map(|path| sysfs::name(path).parse().ok()) {
        // SAFETY: it is this thread's copy, and nothing that owns one is used here.
        unsafe { libc::close(descriptor) };
    }
    true
}

fn open_null_streams() {
    // In an empty table, they get the numbers of the standard streams.
    for _ in 0..3 {
        // SAFETY: the path is a C string.
        unsafe { libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) };
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::{self, Read, Write};

    use super::*;

    fn targets() -> Vec<String> {
        let links = sysfs::entries(Path::new("/proc/thread-self/fd"), "").into_iter();
        links.filter_map(|link| Some(fs::read_link(link).ok()?.display().to_string())).collect()
    }

    fn silences_one_thread_and_leaves_the_rest_their_descriptors(leave: fn() -> bool) {
        let (mut reader, mut writer) = io::pipe().unwrap();
        let silenced = thread::spawn(move || {
            assert!(leave());
            open_null_streams();
            targets()
        });
        assert_eq!(silenced.join().unwrap(), ["/dev/null"; 3]);
        writer.write_all(b"!").unwrap();
        reader.read_exact(&mut [0]).unwrap();
    }

    #[test]
    #[ignore = "needs close_range"]
    fn one_thread_is_silenced() {
        silences_one_thread_and_leaves_the_rest_their_descriptors(leave_descriptors);
    }

    #[test]
    #[ignore = "needs unshare"]
    fn one_thread_is_silenced_on_an_old_kernel() {
        silences_one_thread_and_leaves_the_rest_their_descriptors(
            leave_descriptors_on_an_old_kernel,
        );
    }
}
