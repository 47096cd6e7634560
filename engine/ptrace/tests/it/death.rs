//! The program lives, at whichever step its tracer is killed.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::{env, fs};

use rocsys_abi::patch::Patch;
use rocsys_ptrace::{Installed, Target};

use crate::program::{Program, address_of, build_library, eventually, word_at};
use crate::stubs::Stubs;
use crate::tracer;

/// Runs the test's tracer up to a step. Returns false if it has fewer.
fn kill_at(step: usize, program: &Program, file: &Path) -> bool {
    println!("step {step}");
    let mut command = tracer::command(program, "killer");
    let output = command.env("FATAL_STEP", step.to_string()).env("FILE", file).output().unwrap();
    assert!(output.status.success() || output.status.signal() == Some(libc::SIGKILL), "{output:?}");
    !output.status.success()
}

fn kill_throughout_a_call(name: &str, arguments: &[&str], is_blocked: bool) {
    if let Some(pid) = tracer::target_pid() {
        let library = env::var("FILE").unwrap();
        let result = Target::open(pid).unwrap().load_and_call(library.as_ref(), c"clobber", [0; 4]);
        return assert_eq!(result.unwrap(), 7);
    }
    let survives = |&step: &usize| {
        let program = Program::start(name, arguments);
        let settle = || is_blocked.then(|| program.await_state('S'));
        settle();
        let was_killed = kill_at(step, &program, &build_library("library"));
        settle();
        program.assert_unharmed();
        was_killed
    };
    let steps = (1..).take_while(survives).count();
    assert!(steps > 20, "{steps}");
}

#[test]
fn a_running_thread_finds_its_own_way_back() {
    kill_throughout_a_call("state", &[], false);
}

#[test]
fn a_blocked_thread_finds_its_own_way_back() {
    kill_throughout_a_call("waits", &["read"], true);
}

#[test]
fn half_patched_code_runs() {
    if let Some(pid) = tracer::target_pid() {
        let bytes = fs::read(env::var("FILE").unwrap()).unwrap();
        let [bias, region_address, size] = bytemuck::pod_read_unaligned::<[u64; 3]>(&bytes[..24]);
        let (region, patches) = bytes[24..].split_at(size as usize);
        let patches: &[Patch] = &bytemuck::pod_collect_to_vec(patches);
        let target = Target::open(pid).unwrap();
        let module = Installed { bias, region_address, region, patches };
        target.stop().unwrap().install(&[module]).remove(0).unwrap();
        return target.stop().unwrap().restore(&[(bias, patches)]).remove(0).unwrap();
    }
    let program = Program::start("busy", &[]);
    let target = program.target();
    let stubs = Stubs::of_executable(&target);
    let Installed { bias, region_address, region, patches } = stubs.installed();
    let numbers = [bias, region_address, region.len() as u64];
    let file = tempfile::NamedTempFile::new().unwrap();
    let parts = [bytemuck::cast_slice(&numbers), region, bytemuck::cast_slice(patches)];
    fs::write(&file, parts.concat()).unwrap();

    let (original, mut states) = (stubs.code(&target), HashSet::new());
    let rounds = address_of(&target, "rounds");
    for step in (1..).take_while(|&step| kill_at(step, &program, file.path())) {
        states.insert(stubs.code(&target));
        let before = word_at(&target, rounds);
        eventually("the code has run", || word_at(&target, rounds) > before + 4);
        stubs.restore(&target.stop().unwrap());
        assert!(stubs.code(&target) == original, "step {step}");
    }
    assert!(states.len() > 3, "too few kills fell between writes");
    program.assert_unharmed();
}
