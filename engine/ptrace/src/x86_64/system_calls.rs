//! How a system call carries on after a stop.

use libc::*;

use super::Registers;
use super::registers::NO_SYSTEM_CALL;
use crate::memory::Memory;

// The kernel's own error numbers, which it acts on before the thread runs again.
const ERESTARTSYS: i64 = 512;
const ERESTARTNOINTR: i64 = 513;
/// Starts the call again, unless a handler runs first: then it fails with `EINTR`.
const ERESTARTNOHAND: i64 = 514;
/// The call restarts with the time that was left, which the kernel keeps for one call per thread.
const ERESTART_RESTARTBLOCK: i64 = 516;

const SYS_IO_PGETEVENTS: i64 = 333;

/// Waits that any stop ends with `EINTR`, some only on a socket with a timeout. They have had no
/// effect then.
#[rustfmt::skip]
const FAILING_WAITS: &[i64] = &[
    SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,
    SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter, SYS_accept, SYS_accept4, SYS_connect,
    SYS_read, SYS_readv, SYS_preadv2, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_write,
    SYS_writev, SYS_pwritev2, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_sendfile, SYS_splice,
];

/// With those and `futex`, the waits that neither `malloc` nor the loader makes.
#[rustfmt::skip]
const RESTARTING_WAITS: &[i64] = &[
    SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_poll, SYS_ppoll, SYS_select,
    SYS_pselect6, SYS_pause, SYS_rt_sigsuspend, SYS_wait4, SYS_waitid, SYS_msgrcv, SYS_msgsnd,
    SYS_mq_timedreceive, SYS_mq_timedsend, SYS_flock, SYS_fcntl, SYS_ioctl, SYS_open, SYS_openat,
    SYS_futex_waitv, SYS_IO_PGETEVENTS,
];

#[rustfmt::skip]
const WRITES: &[i64] = &[
    SYS_write, SYS_writev, SYS_pwrite64, SYS_sendto, SYS_sendmsg, SYS_sendfile, SYS_splice,
    SYS_copy_file_range,
];

/// The calls that may end with `ERESTART_RESTARTBLOCK`.
const TIMED_WAITS: [i64; 4] = [SYS_nanosleep, SYS_clock_nanosleep, SYS_poll, SYS_futex];

fn number(registers: &Registers) -> i64 {
    registers.0.orig_rax as i64
}

/// The error of the call that the thread is in, if it is in one.
fn error(registers: &Registers) -> Option<i64> {
    (number(registers) >= 0).then(|| (registers.0.rax as i64).wrapping_neg())
}

/// The result of a call with this number, if the thread is leaving one.
pub(super) fn result(registers: &Registers, call: i64) -> Option<u64> {
    // This error stands in for the result while a call is entered.
    (number(registers) == call && error(registers) != Some(ENOSYS.into()))
        .then_some(registers.0.rax)
}

/// Whether the thread is blocked in a call that is not made under a lock that `dlopen` takes.
pub fn is_idle(registers: &Registers) -> bool {
    let user_regs_struct { rsi: operation, rdx: value, r10: timeout, .. } = registers.0;
    // This is how glibc waits for a lock, and the thread may hold another.
    let awaits_lock = operation as i32 & FUTEX_CMD_MASK == FUTEX_WAIT && value as u32 == 2;
    let call = number(registers);
    registers.will_restart()
        && (FAILING_WAITS.contains(&call)
            || RESTARTING_WAITS.contains(&call)
            || call == SYS_futex && !(awaits_lock && timeout == 0))
}

/// Whether the thread returns from a kind of output, which neither `malloc` nor the loader makes.
/// A program that only copies data is hardly ever anywhere else.
pub fn has_written(registers: &Registers) -> bool {
    WRITES.contains(&number(registers))
}

/// Whether this call, at its start or end, replaces the time that the kernel keeps for a restart.
pub fn forgets_remaining_time(registers: &Registers) -> bool {
    [SYS_nanosleep, SYS_clock_nanosleep, SYS_rt_sigreturn].contains(&number(registers))
        || error(registers) == Some(ERESTART_RESTARTBLOCK)
}

/// Makes a timed wait start anew, which the kernel would otherwise fail with `EINTR`.
pub fn do_without_remaining_time(registers: &mut Registers, memory: &Memory) {
    if error(registers) != Some(ERESTART_RESTARTBLOCK) {
        return;
    }
    if number(registers) != SYS_restart_syscall {
        registers.0.rax = -ERESTARTNOHAND as u64;
    } else if let Some(call) = number_in_code(registers, memory) {
        (registers.0.orig_rax, registers.0.rax) = (call as u64, -ERESTARTNOHAND as u64);
    } else {
        (registers.0.orig_rax, registers.0.rax) = (NO_SYSTEM_CALL, -i64::from(EINTR) as u64);
    }
}

/// The registers with which a thread makes its interrupted call again without the kernel's help.
pub fn started_again(registers: &Registers, memory: &Memory) -> Registers {
    let mut again = *registers;
    do_without_remaining_time(&mut again, memory);
    if again.will_restart() {
        (again.0.rip, again.0.rax) = (again.pc(), again.0.orig_rax);
    }
    again
}

/// A wait that was restarted once has lost its number, but a `mov eax` before it may tell.
fn number_in_code(registers: &Registers, memory: &Memory) -> Option<i64> {
    const MOV_EAX: u8 = 0xb8;
    let code: [u8; 32] = memory.value(registers.pc().wrapping_sub(32)).ok()?;
    code.windows(5).rev().find_map(|instruction| match *instruction {
        [MOV_EAX, call, 0, 0, 0] => Some(call.into()).filter(|call| TIMED_WAITS.contains(call)),
        _ => None,
    })
}

impl Registers {
    /// Whether the thread is in a system call that the kernel is going to step back to.
    pub fn will_restart(&self) -> bool {
        matches!(
            error(self),
            Some(ERESTARTSYS | ERESTARTNOINTR | ERESTARTNOHAND | ERESTART_RESTARTBLOCK)
        )
    }

    /// Turns an `EINTR` that our stop has caused into a restart. Returns whether there was one.
    pub fn resume_failed_wait(&mut self) -> bool {
        let has_failed = error(self) == Some(EINTR.into()) && FAILING_WAITS.contains(&number(self));
        if has_failed {
            self.0.rax = -ERESTARTNOHAND as u64;
        }
        has_failed
    }
}
