//! Tells whether perf is refused, without the 10 ms that the kernel takes to open a first event.

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

/// Asks for an event of a kind that does not exist. The kernel checks the permissions first.
fn gets_past_permissions() -> bool {
    const NO_SUCH_KIND: u64 = 0x7fff_0000;
    const EXCLUDE_KERNEL: u64 = 1 << 5;
    let mut attributes = [0_u64; 16];
    attributes[0] = NO_SUCH_KIND | (size_of_val(&attributes) as u64) << 32;
    attributes[5] = EXCLUDE_KERNEL;
    let (own_thread, any_cpu, no_group, flags) = (0_isize, -1_isize, -1_isize, 0_usize);
    // SAFETY: the array has the size that it states for `struct perf_event_attr`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            &mut attributes,
            own_thread,
            any_cpu,
            no_group,
            flags,
        )
    };
    matches!(Errno::result(result), Err(Errno::ENOENT | Errno::EINVAL))
}

/// A seccomp filter may kill whoever asks, so under any filter a child does.
pub fn is_perf_refused() -> bool {
    // SAFETY: this request takes no argument.
    if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } <= 0 {
        return !gets_past_permissions();
    }
    // SAFETY: the child makes only system calls.
    match unsafe { fork() } {
        Ok(ForkResult::Child) => {
            let _ = prctl::set_dumpable(false);
            // SAFETY: this ends the child without running anything of its parent's.
            unsafe { libc::_exit((!gets_past_permissions()).into()) }
        }
        Ok(ForkResult::Parent { child }) => {
            !matches!(waitpid(child, None), Ok(WaitStatus::Exited(_, 0)))
        }
        Err(_) => true,
    }
}
