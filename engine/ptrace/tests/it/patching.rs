//! Stopping threads and changing their code.

use std::fmt::Write;
use std::fs;
use std::process::Command;
use std::time::Instant;

use nix::sys::signal::Signal;
use rocsys_abi::ring::PAGE;
use rocsys_ptrace::{Error, Installed};

use crate::program::{Program, address_of, call, eventually, word_at};
use crate::stubs::Stubs;

#[test]
fn a_busy_program_survives_200_rounds() {
    let program = Program::start("busy", &[]);
    let target = program.target();
    // Threads are still in the stubs of one attach when the next comes.
    let attaches = [Stubs::of_executable(&target), Stubs::of_executable(&target)];
    let patches = &attaches[0].linked.patches;
    assert!(patches.iter().any(|patch| patch.len == 2), "no island is used");
    assert!(patches.iter().any(|patch| patch.address as usize % PAGE == PAGE - 2));
    let original = attaches[0].code(&target);
    for stubs in attaches.iter().cycle().take(200) {
        let stopped = target.stop().unwrap();
        let (mut held, mut all) = (stopped.threads(), program.threads());
        held.sort();
        all.sort();
        assert_eq!(held, all);
        stubs.install(&stopped);
        let count = stubs.count(&target);
        drop(stopped);
        eventually("probes run", || stubs.count(&target) > count + 10);
        stubs.restore(&target.stop().unwrap());
        assert!(stubs.code(&target) == original);
    }
    program.assert_unharmed();
}

#[test]
fn a_read_and_a_handler_return_into_patched_functions() {
    let program = Program::start("busy", &[]);
    let target = program.target();
    let stubs = Stubs::of_executable(&target);
    program.await_state('S');
    stubs.install(&target.stop().unwrap());
    for (function, jump) in [("read_by_window", 0xeb), ("fault_in_window", 0xe9)] {
        assert_eq!(word_at(&target, address_of(&target, function)) as u8, jump, "{function}");
    }
    program.assert_unharmed();
}

#[test]
fn the_c_library_can_be_patched_under_its_callers() {
    let program = Program::start("busy", &[]);
    let target = program.target();
    let modules = target.modules().unwrap();
    let libc = modules.iter().find(|module| module.name.ends_with("libc.so.6")).unwrap();
    let stubs = Stubs::map(&target, libc);
    for _ in 0..5 {
        stubs.install(&target.stop().unwrap());
        let count = stubs.count(&target);
        eventually("probes run", || stubs.count(&target) > count);
        stubs.restore(&target.stop().unwrap());
    }
    program.assert_unharmed();
}

#[test]
fn unexpected_code_or_stubs_are_left_alone() {
    let program = Program::start("places", &["idle"]);
    let target = program.target();
    let stubs = Stubs::of_executable(&target);
    let original = stubs.code(&target);
    let mut patches = stubs.linked.patches.clone();
    patches.last_mut().unwrap().before[0] ^= 1;
    let stopped = target.stop().unwrap();
    let results = stopped.install(&[
        Installed { patches: &patches, ..stubs.installed() },
        Installed { region: &[], ..stubs.installed() },
        Installed { region_address: 0, ..stubs.installed() },
    ]);
    use Error::{CodeDiffers, Read, StubsDiffer};
    let is_refused =
        matches!(results[..], [Err(CodeDiffers { .. }), Err(StubsDiffer { .. }), Err(Read { .. })]);
    assert!(is_refused, "{results:?}");
    stubs.restore(&stopped);
    drop(stopped);
    assert!(stubs.code(&target) == original);
    program.assert_unharmed();
}

#[test]
fn words_are_cleared_in_every_thread() {
    let program = Program::start("places", &["words"]);
    let target = program.target();
    let offset = word_at(&target, address_of(&target, "words_offset")) as i64;
    target.stop().unwrap().clear_thread_words(&[offset, offset + 16]).unwrap();
    program.assert_unharmed();
}

#[test]
fn a_zombie_main_thread_is_no_obstacle() {
    let program = Program::start("places", &["zombie"]);
    program.await_state('Z');
    let target = program.target();
    let other = program.threads()[1];
    assert_eq!(call(&target, c"thread_id", &[]).unwrap(), other.into());
    let stopped = target.stop().unwrap();
    assert_eq!(stopped.threads(), [other]);
    assert!(stopped.restore(&[(0, &[])])[0].is_ok());
    drop(stopped);
    program.assert_unharmed();
}

#[test]
fn no_signal_is_lost_in_a_stop() {
    const SIGNALS: usize = 300;
    let program = Program::start("state", &[&SIGNALS.to_string()]);
    let (target, pid) = (program.target(), program.pid() as i32);
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            for _ in 0..SIGNALS {
                // SAFETY: the call takes only numbers.
                assert_eq!(unsafe { libc::kill(pid, libc::SIGRTMIN()) }, 0);
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        while !sender.is_finished() {
            target.stop().unwrap();
        }
    });
    program.assert_unharmed();
}

#[test]
fn a_program_that_is_killed_while_stopped_is_reported_and_released() {
    let mut program = Program::start("busy", &[]);
    let target = program.target();
    let stubs = Stubs::of_executable(&target);
    let stopped = target.stop().unwrap();
    program.signal(Signal::SIGKILL);
    eventually("its memory is gone", || target.read(stubs.bias, &mut [0]).is_err());
    let results = stopped.install(&[stubs.installed()]);
    assert!(matches!(results[..], [Err(Error::Ended(_))]), "{results:?}");
    drop(stopped);
    assert!(!program.status().success());
}

#[test]
#[ignore = "a measurement: run it with --release and --nocapture"]
fn pause_for_10_000_functions() {
    let directory = tempfile::tempdir().unwrap();
    let (source, file) = (directory.path().join("many.s"), directory.path().join("many"));
    let mut text = String::from(".section .note.GNU-stack, \"\"\n.text\n");
    for n in 0..10_000 {
        let body = "add $1000, %rbx\n".repeat(20 + n % 20);
        let exit = "mov %rbx, %rax; pop %rbx; ret";
        writeln!(text, ".p2align 4; .type f{n}, @function; f{n}: push %rbx; mov %rdi, %rbx")
            .unwrap();
        writeln!(text, "{body} jz 1f; {exit}; 1: {body} {exit}; .size f{n}, . - f{n}").unwrap();
    }
    fs::write(&source, text).unwrap();
    let busy = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/busy.c");
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-pthread", busy]).arg(&source).arg("-o").arg(&file);
    assert!(cc.status().unwrap().success());

    let measure = |_| {
        let program = Program::start_file(&file, &[]).unwrap();
        let target = program.target();
        let stubs = Stubs::of_executable(&target);
        assert!(stubs.functions >= 10_000);
        let start = Instant::now();
        stubs.install(&target.stop().unwrap());
        let pause = start.elapsed();
        program.assert_unharmed();
        pause
    };
    let mut pauses: Vec<_> = (0..11).map(measure).collect();
    pauses.sort();
    println!("stop, install and resume: {pauses:.1?}");
}
