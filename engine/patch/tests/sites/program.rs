//! Builds a program, and runs it with `recorder.c`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocsys_abi::event::{Kind, Tag};
use rocsys_patch::{Binary, Linker, Options};
use tempfile::TempDir;

/// Past the heap, and within reach of the code.
const REGION: u64 = 0x7000_0000;
const LOG_BYTES: u64 = 1 << 28;

/// What a probe saw. The index is that of a function or of a site, by the kind.
#[derive(Clone, Copy)]
pub struct Event {
    pub kind: Kind,
    pub index: usize,
    pub stack: u64,
}

pub struct Program {
    pub directory: TempDir,
    pub path: PathBuf,
    pub arguments: Vec<String>,
}

/// `command` is a compiler with its options.
pub fn compile(command: &str, source: &str, output: &Path) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sites").join(source);
    let mut words = command.split(' ');
    let mut compiler = Command::new(words.next().unwrap());
    let status = compiler.args(words).arg(source).arg("-o").arg(output).status();
    assert!(status.is_ok_and(|status| status.success()), "`{command}` failed");
}

impl Program {
    pub fn build(command: &str, source: &str) -> Self {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = directory.path().join("program");
        compile(command, source, &path);
        compile("cc -shared -fPIC", "recorder.c", &directory.path().join("recorder.so"));
        Self { directory, path, arguments: Vec::new() }
    }

    pub fn plan(&self, options: Options) -> Binary {
        let bytes = Box::new(fs::read(&self.path).unwrap());
        Binary::with_options(self.path.display().to_string(), bytes, &(), options).unwrap()
    }

    /// The output of the unchanged program, and the address of each instruction that it ran.
    pub fn step(&self) -> (String, Vec<u32>) {
        let (output, log) = self.run(&[]);
        (output, log.iter().map(|pair| pair[0] as u32).collect())
    }

    /// The output and the events, with the probes of all sites and perhaps of all functions.
    pub fn run_patched(&self, binary: &Binary, has_calls: bool) -> (String, Vec<Event>) {
        let plan = binary.plan();
        let functions = (0..plan.functions().len() as u32).map(|id| has_calls.then_some(id));
        let ids: Vec<_> = functions.chain((0..plan.sites().len() as u32).map(Some)).collect();
        let linked = Linker::new(plan, &ids).link(REGION, 0);
        assert!(linked.out_of_reach.is_empty() && linked.sites_out_of_reach.is_empty());
        for pair in linked.patches.windows(2) {
            assert!(pair[0].address + u32::from(pair[0].len) <= pair[1].address, "{pair:x?}");
        }
        let header = [REGION, linked.region.len() as u64, linked.patches.len() as u64];
        let patches = bytemuck::cast_slice(&linked.patches);
        let (output, log) =
            self.run(&[bytemuck::bytes_of(&header), patches, &linked.region].concat());
        let event = |&[tag, stack]: &[u64; 2]| {
            let tag = Tag(tag as u32);
            Event { kind: tag.kind().unwrap(), index: tag.payload() as usize, stack }
        };
        (output, log.iter().map(event).collect())
    }

    fn run(&self, link: &[u8]) -> (String, Vec<[u64; 2]>) {
        let file = |name| self.directory.path().join(name);
        fs::write(file("link"), link).unwrap();
        File::create(file("log")).unwrap().set_len(LOG_BYTES).unwrap();
        let output = Command::new(&self.path)
            .args(&self.arguments)
            .envs(
                [("LD_PRELOAD", "recorder.so"), ("SITES_LINK", "link"), ("SITES_LOG", "log")]
                    .map(|(name, it)| (name, file(it))),
            )
            .env("LD_BIND_NOW", "1")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let (log, mut bytes) = (File::open(file("log")).unwrap(), [0; 8]);
        log.read_exact_at(&mut bytes, 0).unwrap();
        let mut pairs = vec![[0; 2]; usize::from_le_bytes(bytes) / 16];
        log.read_exact_at(bytemuck::cast_slice_mut(&mut pairs), 16).unwrap();
        (String::from_utf8(output.stdout).unwrap(), pairs)
    }
}
