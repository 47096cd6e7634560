//! Borrowing a thread.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::sys::memfd::{MFdFlags, memfd_create};
use rocsys_ptrace::Error;

use crate::program::{Program, address_of, build_library, call};

#[test]
fn a_function_gets_its_arguments_and_can_be_called_again() {
    let program = Program::start("places", &["idle"]);
    let target = program.target();
    let before = target.modules().unwrap();
    assert_eq!(before[0].name, Path::new(""));
    assert!(before.iter().any(|module| module.name.ends_with("libc.so.6")));

    assert_eq!(call(&target, c"digits", &[1, 2, 3, 4]).unwrap(), 1234);
    assert_eq!(target.modules().unwrap()[before.len()].name, build_library("library"));
    let maps = program.proc_file("maps");
    let digits = call(&target, c"address_of_digits", &[]).unwrap();
    assert_eq!(program.target().call(digits, [5, 6, 7, 8]).unwrap(), 5678);
    assert_eq!(program.proc_file("maps"), maps, "later calls map nothing");
    program.assert_unharmed();
}

#[test]
fn a_library_loads_from_a_file_without_a_name() {
    let program = Program::start("places", &["idle"]);
    let mut file = File::from(memfd_create("library", MFdFlags::MFD_CLOEXEC).unwrap());
    file.write_all(&fs::read(build_library("library")).unwrap()).unwrap();
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    let result = program.target().load_and_call(path.as_ref(), c"digits", [4, 3, 2, 1]);
    assert_eq!(result.unwrap(), 4321);
    program.assert_unharmed();
}

#[test]
fn a_missing_library_or_symbol_is_named() {
    let program = Program::start("places", &["idle"]);
    let target = program.target();
    let error = target.load_and_call("/absent.so".as_ref(), c"digits", [0; 4]).unwrap_err();
    assert!(error.to_string().contains("/absent.so"), "{error}");
    let error = call(&target, c"absent_symbol", &[]).unwrap_err();
    assert!(error.to_string().contains("absent_symbol"), "{error}");
    program.assert_unharmed();
}

#[test]
fn the_thread_keeps_its_state_and_its_signals() {
    let program = Program::start("state", &["30"]);
    let target = program.target();
    for _ in 0..3 {
        assert_eq!(call(&target, c"clobber", &[]).unwrap(), 7);
        assert_eq!(call(&target, c"queue_signals", &[10]).unwrap(), 10);
    }
    program.assert_unharmed();
}

#[test]
fn other_threads_run_during_a_call() {
    let program = Program::start("places", &["ticking"]);
    let target = program.target();
    program.await_state('S');
    assert_eq!(call(&target, c"await_change", &[address_of(&target, "ticks")]).unwrap(), 1);
    program.assert_unharmed();
}

#[test]
fn a_thread_in_a_signal_handler_is_passed_over() {
    let program = Program::start("places", &["handler"]);
    program.await_state('S');
    let borrowed = call(&program.target(), c"thread_id", &[]).unwrap();
    assert_eq!(borrowed, program.threads()[1].into());
    program.assert_unharmed();
}

#[test]
fn programs_that_live_in_the_c_library_do_not_deadlock() {
    for (place, rounds) in [("malloc", 10), ("loader", 30), ("copying", 3)] {
        let program = Program::start("places", &[place]);
        let target = program.target();
        for _ in 0..rounds {
            assert_eq!(call(&target, c"take_locks", &[]).unwrap(), 1, "{place}");
        }
        program.assert_unharmed();
    }
}

#[test]
fn no_thread_is_borrowed_while_another_keeps_the_loaders_lock() {
    let program = Program::start("places", &["callback"]);
    let error = call(&program.target(), c"digits", &[]).unwrap_err();
    assert!(matches!(error, Error::Starting(_)), "{error}");
    program.assert_unharmed();
}

#[test]
fn a_program_that_ends_during_a_call_keeps_its_status() {
    for place in ["idle", "handler"] {
        let mut program = Program::start("places", &[place]);
        let error = call(&program.target(), c"quit", &[]).unwrap_err();
        assert!(matches!(error, Error::Ended(_)), "{error}");
        assert_eq!(program.status().code(), Some(3));
    }
}
