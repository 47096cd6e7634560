//! Stacks, against the calls that were seen while a program ran one instruction at a time.

use std::collections::BTreeSet;

use rocsys_symbols::{Cache, Generated, Registers, Step};

use crate::stepping::{Snapshot, snapshots};
use crate::tools::Workshop;

/// Checks that every stack is whole and right, and returns the labels of the innermost frames.
fn check(what: &str, all: &[Snapshot], start: fn(&Snapshot) -> Registers) -> BTreeSet<String> {
    let mut cache = Cache::default();
    let mut failures = BTreeSet::new();
    for snapshot in all {
        let (callers, end) = snapshot.walk(start(snapshot), &mut cache);
        if (&callers, end) != (&snapshot.callers, Step::Root) {
            let (found, truth) =
                (snapshot.describe(&callers), snapshot.describe(&snapshot.callers));
            failures.insert(format!("found {found}: {end:?}\n true {truth}\n"));
        }
    }
    let shown: String = failures.iter().take(10).cloned().collect();
    assert!(failures.is_empty(), "{what}: {} of {} differ:\n{shown}", failures.len(), all.len());
    let ips: BTreeSet<_> = all.iter().map(|it| it.all_registers().ip).collect();
    ips.into_iter().map(|ip| all.last().unwrap().label(ip)).collect()
}

fn check_every_instruction(build: &str) -> BTreeSet<String> {
    let workshop = Workshop::new();
    workshop.run(build);
    let all = snapshots(&workshop, 1, "./a.out");
    check(build, &all, Snapshot::all_registers)
}

fn assert_has(labels: &BTreeSet<String>, wanted: &[&str]) {
    for label in wanted {
        assert!(labels.contains(*label), "no {label} in {labels:?}");
    }
}

#[test]
fn a_dynamic_program_unwinds_from_the_loaders_first_instruction_to_its_exit() {
    let labels = check_every_instruction("gcc -O2 -Wl,-z,lazy $SRC/frames.c");
    assert_has(&labels, &["_init", "frame_dummy", "getppid@plt", "realigned", "handler", "qsort"]);
}

#[test]
fn static_programs_unwind_without_an_index_or_symbols() {
    let labels =
        check_every_instruction("clang -O2 -static -Wl,--no-eh-frame-hdr -s $SRC/frames.c");
    assert!(labels.iter().any(|label| label.starts_with("a.out+0x")));
}

#[test]
fn debug_frame_stands_in_for_eh_frame() {
    let build = "gcc -O2 -g -static -fno-asynchronous-unwind-tables $SRC/frames.c
        objcopy --only-keep-debug --compress-debug-sections a.out a.debug
        objcopy --strip-all --add-gnu-debuglink=a.debug a.out";
    assert_has(&check_every_instruction(build), &["realigned", "dynamic"]);
}

#[test]
fn code_without_tables_is_followed_to_its_return() {
    let labels = check_every_instruction("gcc -nostdlib -static $SRC/bare.S");
    assert_has(&labels, &["_start", "outer", "kernel", "leaf", "handled", "restorer"]);
}

#[test]
fn blocked_threads_unwind_without_a_known_frame_pointer() {
    let workshop = Workshop::new();
    for (build, arguments) in [
        ("gcc -O0", ""),
        ("gcc -O2 -fno-omit-frame-pointer -fstack-clash-protection", "thread"),
        ("clang -O0", "thread"),
        ("clang -O2 -fno-omit-frame-pointer", ""),
    ] {
        workshop.run(&format!("{build} -static -pthread $SRC/frames.c"));
        let all = snapshots(&workshop, 0, &format!("./a.out {arguments}"));
        assert_eq!(all.len(), 10);
        check(build, &all, Snapshot::all_registers);
        check(build, &all, Snapshot::blocked_registers);
    }
}

#[test]
fn a_thread_unwinds_from_its_first_instruction() {
    let workshop = Workshop::new();
    workshop.run("gcc -O2 -static -pthread $SRC/frames.c");
    let all = snapshots(&workshop, 1, "./a.out thread");
    assert_has(&check("thread", &all, Snapshot::all_registers), &["start_thread", "work"]);
}

#[test]
fn the_stack_of_a_fiber_has_a_root() {
    let workshop = Workshop::new();
    workshop.run("gcc -O2 -static $SRC/frames.c");
    let snapshot = snapshots(&workshop, 0, "./a.out fiber").remove(0);
    let (callers, end) = snapshot.walk(snapshot.all_registers(), &mut Cache::default());
    let labels: Vec<_> = callers.iter().map(|ip| snapshot.label(ip - 1)).collect();
    assert_eq!(
        (&labels[..2], labels.len(), end),
        (&["block".into(), "fiber".into()][..], 3, Step::Root)
    );
    // A sample can come as the fiber ends, in the code to which its function has returned.
    let mut ending = snapshot.all_registers();
    ending.ip = callers[2];
    assert_eq!(snapshot.walk(ending, &mut Cache::default()), (Vec::new(), Step::Root));
}

#[test]
fn a_file_from_lld_unwinds_without_section_headers() {
    let workshop = Workshop::new();
    workshop.run("clang -O1 -fuse-ld=lld -rdynamic $SRC/frames.c");
    workshop.remove_section_headers("a.out");
    let all = snapshots(&workshop, 0, "./a.out");
    check("lld", &all, Snapshot::blocked_registers);
    let labels: Vec<_> = all[0].callers.iter().map(|ip| all[0].label(ip - 1)).collect();
    assert_eq!(labels[..3], ["fixed", "work", "main"]);
}

#[test]
fn a_short_copy_of_the_stack_gives_a_cut_stack_and_never_a_wrong_one() {
    let workshop = Workshop::new();
    workshop.run("gcc -O0 -static $SRC/frames.c");
    let mut cache = Cache::default();
    for mut snapshot in snapshots(&workshop, 0, "./a.out") {
        for len in (0..snapshot.stack.len() - 64).rev().step_by(40) {
            snapshot.stack.truncate(len);
            for registers in [snapshot.all_registers(), snapshot.blocked_registers()] {
                let (callers, end) = snapshot.walk(registers, &mut cache);
                assert!(snapshot.callers.starts_with(&callers), "{}", snapshot.describe(&callers));
                assert_eq!(end, Step::NeedsStack);
            }
        }
    }
}

/// The code lies at 0x50_0000.
fn step_generated(
    code: &[u8],
    registers: &mut Registers,
    read: &mut dyn FnMut(u64) -> Option<u64>,
) -> Step {
    let code = &|address: u64, size: u64| {
        let rest = code.get(address.wrapping_sub(0x50_0000) as usize..).unwrap_or_default();
        rest.iter().copied().take(size as usize).collect()
    };
    Cache::default().step_generated(&Generated { process: 1, code }, registers, read, &|_| None)
}

#[test]
fn generated_code_is_followed_to_its_return_before_the_frame_pointer_is() {
    // call rax; nop; add rsp, 16; ret
    let code = [0xff, 0xd0, 0x90, 0x48, 0x83, 0xc4, 0x10, 0xc3];
    // Only the first return address follows a call.
    for (return_address, caller) in [(0x50_0002, 0x50_0002), (0x50_0003, 0x40_1000)] {
        let mut read = |address| match address {
            0x7010 => Some(return_address),
            0x7040 => Some(0),
            0x7048 => Some(0x40_1000),
            _ => None,
        };
        let mut registers = Registers::new(0x50_0003, 0x7000, Some(0x7040));
        assert_eq!(step_generated(&code, &mut registers, &mut read), Step::Caller);
        assert_eq!(registers.ip, caller);
    }
}

#[test]
fn the_frame_pointer_is_followed_only_upwards_and_never_to_a_root() {
    let mut read = |address| match address {
        0x7010 => Some(0),
        0x7018 => Some(0x40_1000),
        _ => None,
    };
    let mut registers = Registers::new(0x50_0000, 0x7000, Some(0x7010));
    assert_eq!(step_generated(&[], &mut registers, &mut read), Step::Caller);
    let Registers { ip, sp, bp, interrupted, .. } = registers;
    assert_eq!((ip, sp, bp, interrupted), (0x40_1000, 0x7020, Some(0), false));
    for (bp, step) in [
        (Some(0), Step::Unknown),
        (None, Step::Unknown),
        (Some(0x7010), Step::Unknown),
        (Some(0x7040), Step::NeedsStack),
    ] {
        registers.bp = bp;
        assert_eq!(step_generated(&[], &mut registers, &mut read), step);
    }
}
