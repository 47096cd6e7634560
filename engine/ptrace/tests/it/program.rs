//! Builds and runs the programs.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use object::{Object, ObjectSymbol};
use rocsys_ptrace::{Error, Target};

/// Only a hang takes this long.
const HANG: Duration = Duration::from_secs(60);

pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < HANG, "waited in vain until {what}");
        sleep(Duration::from_micros(200));
    }
}

/// Compiles a source of `tests/programs`, once in a run.
pub fn build(name: &str, flags: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeMap<PathBuf, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let output = directory.join(format!("ptrace-{name}{}", flags.concat()));
    let once = BUILT.lock().unwrap().entry(output.clone()).or_default().clone();
    once.get_or_init(|| {
        // Another run may be using the file.
        let fresh = tempfile::tempdir_in(directory).unwrap();
        let source = format!("{}/tests/programs/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-pthread", &source]).args(flags).arg("-o").arg(fresh.path().join(name));
        assert!(cc.status().unwrap().success(), "{cc:?}");
        fs::rename(fresh.path().join(name), &output).unwrap();
    });
    output
}

pub fn build_library(name: &str) -> PathBuf {
    build(name, &["-shared", "-fPIC", "-ldl"])
}

/// Calls a function of `library.c`.
pub fn call(target: &Target, function: &CStr, arguments: &[u64]) -> Result<u64, Error> {
    let mut all = [0; 4];
    all[..arguments.len()].copy_from_slice(arguments);
    target.load_and_call(&build_library("library"), function, all)
}

/// The address of a symbol of the executable.
pub fn address_of(target: &Target, symbol: &str) -> u64 {
    let bytes = fs::read(format!("/proc/{}/exe", target.pid())).unwrap();
    let address = object::File::parse(&*bytes).unwrap().symbol_by_name(symbol).unwrap().address();
    target.modules().unwrap()[0].bias + address
}

pub fn word_at(target: &Target, address: u64) -> u64 {
    let mut bytes = [0; 8];
    target.read(address, &mut bytes).unwrap();
    u64::from_le_bytes(bytes)
}

/// A running program. It is killed if a test fails.
pub struct Program {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Program {
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        Self::start_file(&build(name, &["-ldl"]), arguments).unwrap()
    }

    pub fn start_file(path: &Path, arguments: &[&str]) -> std::io::Result<Self> {
        let mut command = Command::new(path);
        let mut child =
            command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut this = Self { output: BufReader::new(child.stdout.take().unwrap()), child };
        assert_eq!(this.line(), "ready\n");
        Ok(this)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn target(&self) -> Target {
        Target::open(self.pid()).unwrap()
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    pub fn send_byte(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"x").unwrap();
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.pid())).unwrap()
    }

    pub fn threads(&self) -> Vec<u32> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        tasks.flatten().map(|task| task.file_name().to_str().unwrap().parse().unwrap()).collect()
    }

    /// Waits for a state of the main thread, by its letter.
    pub fn await_state(&self, state: char) {
        let line = format!("State:\t{state}");
        eventually(&line, || self.proc_file("status").contains(&line));
    }

    /// Ends its input and waits for it.
    pub fn status(&mut self) -> ExitStatus {
        drop(self.child.stdin.take());
        eventually("the program ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    /// Ends the program, and asserts that its own checks have passed.
    #[track_caller]
    pub fn assert_unharmed(mut self) {
        let status = self.status();
        assert!(status.success(), "{status}");
        assert_eq!(self.line(), "ok\n");
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
