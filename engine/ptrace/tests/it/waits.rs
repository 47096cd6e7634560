//! Blocked system calls carry on.

use crate::program::{Program, call};

#[rustfmt::skip]
const WAITS: [&str; 15] = [
    "read", "timed-read", "accept", "timed-accept", "poll", "ppoll", "select", "epoll_wait",
    "epoll_pwait", "nanosleep", "sigwaitinfo", "sigsuspend", "wait4", "futex", "timed-futex",
];

#[test]
fn no_wait_notices_a_stop_or_a_call() {
    for wait in WAITS {
        println!("{wait}");
        let program = Program::start("waits", &[wait]);
        let target = program.target();
        for _ in 0..2 {
            program.await_state('S');
            assert_eq!(call(&target, c"clobber", &[]).unwrap(), 7);
            program.await_state('S');
            assert_eq!(target.stop().unwrap().threads(), [program.pid()]);
        }
        program.await_state('S');
        program.assert_unharmed();
    }
}

/// The kernel keeps the remaining time of only one wait for each thread.
#[test]
fn a_timed_wait_starts_anew_after_a_call_that_sleeps() {
    // After an earlier stop the number of a call is known only from the code before it, which
    // for `syscall(SYS_futex)` does not tell. That wait wakes early, as a futex's always may.
    for (wait, most_stops) in [("nanosleep", 1), ("poll", 1), ("timed-futex", 0)] {
        for stops in 0..=most_stops {
            println!("{wait} after {stops} stops");
            let program = Program::start("waits", &[wait]);
            let target = program.target();
            for _ in 0..stops {
                program.await_state('S');
                target.stop().unwrap();
            }
            program.await_state('S');
            assert_eq!(call(&target, c"nap", &[]).unwrap(), 0);
            program.await_state('S');
            program.assert_unharmed();
        }
    }
}

#[test]
fn a_sleep_goes_on_with_its_remaining_time() {
    let program = Program::start("waits", &["nanosleep"]);
    program.await_state('S');
    call(&program.target(), c"clobber", &[]).unwrap();
    program.await_state('S');
    let system_call = program.proc_file("syscall");
    assert!(system_call.starts_with(&format!("{} ", libc::SYS_restart_syscall)), "{system_call}");
    program.assert_unharmed();
}
