//! The program finds its descriptors as they were, and rocsys holds none of them open behind it.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::fstat;

/// Rust's runtime opens `/dev/null` on a closed standard descriptor before `main`.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_CLOSED: extern "C" fn() = {
    extern "C" fn note() {
        for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
            was_closed.store(!is_inherited(descriptor), Relaxed);
        }
    }
    note
};

/// All that rocsys opens itself is closed by `exec`.
fn is_inherited(descriptor: RawFd) -> bool {
    // SAFETY: this only reads the flags.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) == 0 }
}

/// Has the next `exec` close the standard descriptors that were closed when rocsys started.
/// Safe to call after a fork.
pub fn restore_closed() {
    for (descriptor, _) in (0..).zip(&WAS_CLOSED).filter(|(_, closed)| closed.load(Relaxed)) {
        // SAFETY: the descriptor stays open in this program.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Lets go of the inherited pipes and sockets, so that the other end sees the program close them.
pub fn let_go_except(kept: &[RawFd]) {
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else { return };
    for entry in fs::read_dir("/proc/self/fd").into_iter().flatten().flatten() {
        let Ok(descriptor) = entry.file_name().to_string_lossy().parse() else { continue };
        let has_other_end = fs::metadata(entry.path())
            .is_ok_and(|file| file.file_type().is_fifo() || file.file_type().is_socket());
        if has_other_end && is_inherited(descriptor) && !kept.contains(&descriptor) {
            // SAFETY: nothing in this process owns the descriptor, and it stays open.
            unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
        }
    }
}

/// The limit on open files as it was when rocsys started.
#[derive(Clone, Copy)]
pub struct Limit(Option<(u64, u64)>);

impl Limit {
    /// Sampling holds some descriptors for every CPU, and one for every library.
    pub fn raise() -> Self {
        let limits = getrlimit(Resource::RLIMIT_NOFILE).ok();
        Self(limits.filter(|&(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok()))
    }

    /// Safe to call after a fork.
    pub fn restore(self) {
        self.0.map(|(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, soft, hard));
    }
}

/// What changes when the standard input, if that is a pipe, gets data or loses its writer.
pub fn state_of_piped_input() -> Option<impl PartialEq> {
    let input = std::io::stdin();
    let status = fstat(&input).ok().filter(|it| it.st_mode & libc::S_IFMT == libc::S_IFIFO)?;
    let mut polled = [PollFd::new(input.as_fd(), PollFlags::POLLIN)];
    poll(&mut polled, 0_u8).ok()?;
    Some((polled[0].revents(), status.st_mtime, status.st_mtime_nsec))
}

/// Whether the standard input is a pipe that has data now, or very soon.
pub fn has_piped_input() -> bool {
    const WAIT_MS: u8 = 50;
    let input = std::io::stdin();
    let mut polled = [PollFd::new(input.as_fd(), PollFlags::POLLIN)];
    poll(&mut polled, WAIT_MS).is_ok()
        && polled[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN))
        && fstat(&input).is_ok_and(|it| it.st_mode & libc::S_IFMT == libc::S_IFIFO)
}
