//! Builds and rewrites the files that the tests work on.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};
use rocsys_patch::rewrite::rewrite;
use rocsys_patch::{Binary, Selector};

pub const PAYLOAD: &[u8] = b"what the collector needs";

pub type File<'a> = ElfFile64<'a, LittleEndian>;

static OBJECTS: LazyLock<[(&str, Vec<u8>); 2]> = LazyLock::new(|| {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/programs");
    let directory = tempfile::tempdir().unwrap();
    [("main.o", "main.c"), ("library.o", "library.cpp")].map(|(object, source)| {
        let flags = ["-c", "-O2", "-fPIC", "-fnon-call-exceptions", "-o", object];
        succeed(Command::new("gcc").args(flags).arg(sources.join(source)).current_dir(&directory));
        (object, fs::read(directory.path().join(object)).unwrap())
    })
});

pub static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| link("main.o library.o -pie"));

/// Runs a tool, which must not even warn.
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{command:?}: {complaints}");
}

pub fn is_installed(tool: &str) -> bool {
    Command::new(tool).arg("--version").output().is_ok()
}

/// What `g++` makes of `arguments`, which may name `main.o` and `library.o`.
pub fn link(arguments: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in &*OBJECTS {
        fs::write(directory.path().join(name), bytes).unwrap();
    }
    succeed(Command::new("g++").args(arguments.split_whitespace()).current_dir(&directory));
    fs::read(directory.path().join("a.out")).unwrap()
}

pub fn plan(bytes: &[u8]) -> Result<Binary, rocsys_patch::Error> {
    Binary::new("file".into(), Box::new(bytes.to_vec()), &())
}

/// Gives each function that can be patched its index as its id.
pub fn all_ids(binary: &Binary) -> Vec<Option<u32>> {
    let verdicts = Selector::default().judge(binary);
    (0..).zip(verdicts).map(|(id, verdict)| verdict.is_patched().then_some(id)).collect()
}

pub fn rewrite_with(binary: &Binary, ids: &[Option<u32>]) -> Vec<u8> {
    let mut copy = Vec::new();
    assert!(rewrite(binary, ids, PAYLOAD, &mut copy).unwrap().out_of_reach.is_empty());
    copy
}

pub fn rewrite_whole(bytes: &[u8]) -> Vec<u8> {
    let binary = plan(bytes).unwrap();
    rewrite_with(&binary, &all_ids(&binary))
}

/// Where a section lies in the file.
pub fn section(bytes: &[u8], name: &str) -> std::ops::Range<usize> {
    let file = File::parse(bytes).unwrap();
    let (offset, size) = file.section_by_name(name).unwrap().file_range().unwrap();
    offset as usize..(offset + size) as usize
}
