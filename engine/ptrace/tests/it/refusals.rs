//! What cannot be attached to gets a message with the cause and the remedy.

use nix::sys::signal::Signal;
use rocsys_ptrace::{Error, Target};

use crate::program::{Program, build, call};
use crate::tracer;

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, parts: &[&str]) {
    let message = result.err().expect("it must fail").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn ids_that_are_not_those_of_a_program() {
    for id in [0, i32::MAX as u32, u32::MAX] {
        assert_says(Target::open(id), &["there is no process", "pgrep"]);
    }
    assert_says(Target::open(std::process::id()), &["rocsys itself"]);
    let program = Program::start("places", &["ticking"]);
    let pid = program.pid().to_string();
    assert_says(Target::open(program.threads()[1]), &["id of a thread", &pid]);
    program.assert_unharmed();
}

#[test]
fn a_zombie() {
    let program = Program::start("places", &["idle"]);
    let target = program.target();
    program.signal(Signal::SIGKILL);
    program.await_state('Z');
    assert_says(Target::open(program.pid()), &["zombie", "start the program again"]);
    assert_says(target.stop(), &["has ended"]);
    assert_says(call(&target, c"digits", &[]), &["has ended"]);
}

#[test]
fn a_suspended_program_stays_so() {
    let program = Program::start("places", &["idle"]);
    let target = program.target();
    program.signal(Signal::SIGSTOP);
    // Often, since each look wakes it for a moment that the answer must not depend on.
    for _ in 0..200 {
        program.await_state('T');
        assert_says(Target::open(program.pid()), &["is stopped", "kill -CONT"]);
    }
    // A detach must work all the same.
    assert_eq!(target.stop().unwrap().threads(), [program.pid()]);
    program.await_state('T');
    program.signal(Signal::SIGCONT);
    program.assert_unharmed();
}

#[test]
fn a_program_that_was_replaced() {
    let mut program = Program::start("places", &["exec"]);
    let target = program.target();
    program.send_byte();
    assert_eq!(program.line(), "ready\n");
    assert_says(target.stop(), &["exec", "attach to it again"]);
    assert_says(target.modules(), &["exec"]);
    program.assert_unharmed();
}

#[test]
fn a_static_program() {
    let file = build("bare", &["-static", "-nostdlib", "-fno-stack-protector"]);
    let program = Program::start_file(&file, &[]).unwrap();
    assert_says(program.target().modules(), &["linked statically", "link it dynamically"]);
    program.assert_unharmed();
}

#[test]
#[ignore = "needs 32-bit programs"]
fn a_32_bit_program() {
    let file = build("bare", &["-m32", "-static", "-nostdlib", "-fno-stack-protector"]);
    let program = Program::start_file(&file, &[]).unwrap();
    assert_says(Target::open(program.pid()), &["not an x86-64 program", "64 bits"]);
    program.assert_unharmed();
}

#[test]
fn a_program_that_is_traced_already() {
    let program = Program::start("places", &["idle"]);
    let stopped = program.target().stop().unwrap();
    let cause = format!("process {} traces it already", std::process::id());
    assert_says(Target::open(program.pid()), &[&cause, "detach"]);
    drop(stopped);
    program.assert_unharmed();
}

/// What a tracer with this library preloaded is told.
fn refusal(preload: &str) -> Option<String> {
    if let Some(pid) = tracer::target_pid() {
        eprintln!("{}", Target::open(pid).err().expect("it must fail"));
        return None;
    }
    let program = Program::start("places", &["idle"]);
    let output = tracer::command(&program, preload).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    program.assert_unharmed();
    Some(String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_seccomp_filter() {
    let Some(message) = refusal("confine") else { return };
    for part in ["ptrace(PTRACE_SEIZE) was refused", "seccomp filter", "--cap-add=SYS_PTRACE"] {
        assert!(message.contains(part), "{message}");
    }
    assert!(!message.contains("sudo"), "{message}");
}

#[test]
#[ignore = "needs root"]
fn another_users_program() {
    let Some(message) = refusal("unprivileged") else { return };
    assert!(message.contains("runs as user 0") && message.contains("sudo"), "{message}");
}
