//! A rewritten file runs on its own as the original does, whatever made it and whatever follows.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};
use rocsys_patch::rewrite::Embedded;

use crate::files::{
    File, PAYLOAD, PROGRAM, all_ids, is_installed, link, plan, rewrite_whole, rewrite_with, succeed,
};

const OUTPUT: &str = "caught signal 11\n\
                      caught 42 after 3 destructors\n\
                      14 49 1048\n\
                      segments that hold a function: 1\n";

/// A program that gets the library through `LD_PRELOAD`.
static HOST: LazyLock<Vec<u8>> = LazyLock::new(|| link("main.o"));

/// How many instructions the program stepped through, and from how many it could not unwind.
struct Steps {
    taken: u32,
    lost: u32,
}

/// Another process writes the file, since a thread that forks would keep it open, and so busy.
fn install(bytes: &[u8], path: &Path) {
    let draft = path.with_extension("draft");
    fs::write(&draft, bytes).unwrap();
    succeed(Command::new("install").arg(draft).arg(path));
}

/// With the patches of a copy applied, as the guest does it, so that its stubs run.
fn patched(bytes: &[u8]) -> Vec<u8> {
    let (file, mut patched) = (File::parse(bytes).unwrap(), bytes.to_vec());
    let segments = file.elf_program_headers().iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
    for patch in Embedded::find(bytes).unwrap().into_iter().flat_map(|it| it.patches) {
        let (address, len) = (u64::from(patch.address), usize::from(patch.len));
        let segment = segments.clone().rfind(|it| it.p_vaddr(LE) <= address).unwrap();
        let offset = (address - segment.p_vaddr(LE) + segment.p_offset(LE)) as usize;
        patched[offset..][..len].copy_from_slice(&patch.after[..len]);
    }
    patched
}

/// Runs a program or library, and checks its output.
fn run(bytes: &[u8], case: &str) -> Steps {
    let bytes = &patched(bytes);
    let directory = tempfile::tempdir().unwrap();
    let (program, library) = (directory.path().join("program"), directory.path().join("library"));
    let mut command = Command::new(&program);
    if case.contains("-shared") {
        install(&HOST, &program);
        install(bytes, &library);
        command.env("LD_PRELOAD", library);
    } else {
        install(bytes, &program);
    }
    let output = command.output().unwrap();
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!((&*stdout, output.status.code()), (OUTPUT, Some(3)), "{case}: {stderr}");
    let (taken, lost) = stderr.split_once(' ').unwrap();
    Steps { taken: taken.parse().unwrap(), lost: lost.parse().unwrap() }
}

fn after(tool: &str, bytes: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let mut words = tool.split_whitespace();
    succeed(Command::new(words.next().unwrap()).args(words).arg(file.path()));
    fs::read(file).unwrap()
}

/// Before Linux 5.18, `AT_PHDR` is `e_phoff` plus the address at which the file would start.
fn assert_old_kernels_find_the_headers(bytes: &[u8], case: &str) {
    let file = File::parse(bytes).unwrap();
    let (offset, headers) = (file.elf_header().e_phoff(LE), file.elf_program_headers());
    let of_type = |kind| headers.iter().filter(move |header| header.p_type(LE) == kind);
    let first = of_type(elf::PT_LOAD).next().unwrap();
    let inside = offset - first.p_offset(LE);
    assert!(inside + size_of_val(headers) as u64 <= first.p_filesz(LE), "{case}");
    assert!(of_type(elf::PT_LOAD).is_sorted_by_key(|load| load.p_vaddr(LE)), "{case}");
    for table in of_type(elf::PT_PHDR) {
        assert_eq!(table.p_vaddr(LE), first.p_vaddr(LE) + inside, "{case}");
    }
}

fn check_layout(case: &str) {
    let original = link(case);
    let copy = rewrite_whole(&original);
    assert!(copy.len() < original.len() + (32 << 10), "{case}: .bss takes room in the file");
    let unpatched = run(&original, case).taken;
    let embedded = Embedded::find(&copy).unwrap().unwrap();
    let patchelf = "patchelf --set-rpath /a/directory/with/a/name/that/needs/more/room";
    let tools = ["true", "strip", "objcopy --strip-debug", patchelf];
    for tool in tools.into_iter().filter(|&tool| tool != patchelf || is_installed("patchelf")) {
        let (changed, case) = (after(tool, &copy), format!("{case}, then {tool}"));
        let steps = run(&changed, &case);
        assert!(steps.taken > unpatched && steps.lost == 0, "{case}: lost {}", steps.lost);
        let found = Embedded::find(&changed).unwrap().unwrap();
        assert_eq!((found.region, found.payload), (embedded.region, PAYLOAD), "{case}");
        if tool != patchelf {
            assert_old_kernels_find_the_headers(&changed, &case);
        }
    }
}

fn check_linker(linker: &str) {
    for kind in ["main.o -pie", "main.o -no-pie", "-shared", "-shared -Wl,--build-id=none"] {
        check_layout(&format!("library.o -fuse-ld={linker} {kind}"));
    }
}

#[test]
fn layouts_of_gnu_ld() {
    check_linker("bfd");
}

#[test]
fn layouts_of_gold() {
    check_linker("gold");
}

#[test]
fn layouts_of_lld() {
    check_linker("lld");
    check_layout("main.o library.o -fuse-ld=lld -Wl,--build-id=none");
}

#[test]
fn packed_relocations() {
    check_layout("main.o library.o -pie -Wl,-z,pack-relative-relocs");
}

#[test]
fn code_in_the_segment_of_the_headers() {
    check_layout("main.o library.o -no-pie -Wl,-z,noseparate-code");
}

#[test]
fn headers_that_cannot_grow_give_up_a_note() {
    let case = "main.o library.o -pie, with a section that cannot move";
    let mut original = PROGRAM.clone();
    let name = original.windows(8).rposition(|bytes| bytes == b".interp\0").unwrap();
    original[name + 1] = b'I';
    let copy = rewrite_whole(&original);
    let count = |bytes| File::parse(bytes).unwrap().elf_program_headers().len();
    assert_eq!(count(&copy), count(&original));
    assert_eq!(run(&copy, case).lost, 0);
}

#[test]
fn any_choice_of_functions() {
    let binary = plan(&PROGRAM).unwrap();
    let unpatched = run(&PROGRAM, "the original").taken;
    let all = all_ids(&binary);
    let none = rewrite_with(&binary, &vec![None; all.len()]);
    assert_eq!(run(&none, "no function").taken, unpatched);
    for parity in 0..2 {
        let ids: Vec<_> = all.iter().map(|id| id.filter(|id| id % 2 == parity)).collect();
        assert_eq!(run(&rewrite_with(&binary, &ids), "every other function").lost, 0);
    }
}

#[test]
fn what_was_appended_keeps_its_offset() {
    let original = [&PROGRAM[..], b"an archive"].concat();
    let copy = rewrite_whole(&original);
    assert_eq!(&copy[PROGRAM.len()..original.len()], b"an archive");
    assert_eq!(run(&copy, "an appendix").lost, 0);
}
