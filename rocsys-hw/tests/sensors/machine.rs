//! Runs the body of a test on a made-up machine, in a process of its own under `fake-amdgpu`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use tempfile::TempDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// Set in the inner process, to the label of the machine that it is.
const INSIDE: &str = "SENSORS_TEST_MACHINE";

/// What the process finds as ROCm SMI or NVML.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    /// The ROCm SMI of `librocm-smi-dev`.
    SystemSmi,
    CondaSmi,
    SmiThatFailsQueries,
    SmiThatFailsToStart,
    Nvml,
    OldNvml,
    /// The library that NVIDIA's toolkit has for linking.
    NvmlStub,
}

/// Where `scripts/test` installs conda-forge's packages.
fn conda(path: &str) -> PathBuf {
    Path::new(ROOT).join(".gpu").join(path)
}

impl Library {
    /// Makes it the one that `command` finds. `directory` is that command's `LD_LIBRARY_PATH`.
    fn provide(self, command: &mut Command, directory: &Path) {
        let build = |source: &str, name: &str, flag: &str| {
            let mut compiler = Command::new("cc");
            compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", flag, "-o"]);
            compiler.arg(directory.join(name)).arg(format!("{ROOT}/tests/programs/{source}"));
            compiler.arg("-I").arg(conda("targets/x86_64-linux/include"));
            assert!(compiler.status().unwrap().success(), "scripts/test installs the headers");
        };
        let smi = |flag| build("failing_rocm_smi.c", "librocm_smi64.so.7", flag);
        let nvml = |flag| build("mock_nvml.c", "libnvidia-ml.so.1", flag);
        match self {
            Self::SystemSmi => _ = command.env("ROCM_PATH", "/usr"),
            Self::CondaSmi => _ = command.env("ROCM_PATH", conda("")),
            Self::SmiThatFailsQueries => smi("-UFAILS_TO_START"),
            Self::SmiThatFailsToStart => smi("-DFAILS_TO_START"),
            Self::Nvml => nvml("-UOLD_DRIVER"),
            Self::OldNvml => nvml("-DOLD_DRIVER"),
            Self::NvmlStub => {
                let stub = conda("lib/stubs/libnvidia-ml.so");
                fs::copy(stub, directory.join("libnvidia-ml.so.1")).unwrap();
            }
        }
    }
}

/// `flags` are those of `fake-amdgpu`. The body runs in an empty directory, which is also
/// `$MOCK_NVML`, and nothing may print meanwhile. A test may use several machines.
pub fn on_machine(flags: &str, library: Library, body: impl FnOnce()) {
    let label = format!("{library:?} {flags}");
    if let Ok(machine) = env::var(INSIDE) {
        if machine == label {
            body();
            fs::write("finished", "").unwrap();
        }
        return;
    }
    let scratch = TempDir::new().unwrap();
    let mut command = Command::new(format!("{ROOT}/tests/tools/fake-amdgpu"));
    command.args(flags.split_whitespace()).arg("--").arg(env::current_exe().unwrap());
    command.args(["--ignored", "--exact", thread::current().name().unwrap(), "--quiet"]);
    command.current_dir(&scratch).env(INSIDE, &label).env_remove("ROCM_PATH");
    command.env("LD_LIBRARY_PATH", scratch.path()).env("MOCK_NVML", scratch.path());
    // The harness hides what Rust prints, so that what remains is the libraries'.
    command.env_remove("RUST_TEST_NOCAPTURE");
    library.provide(&mut command, scratch.path());

    let output = command.output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{label}: {}\n{out}{errors}", output.status);
    assert!(scratch.path().join("finished").exists(), "{label}: the body did not run");
    let is_the_harness = |line: &str| {
        ["", ".", "running 1 test"].contains(&line) || line.starts_with("test result: ok")
    };
    assert!(
        errors.is_empty() && out.lines().all(is_the_harness),
        "{label} printed:\n{out}{errors}"
    );
}

/// Rewrites a file in place, or makes it.
pub fn put(path: impl AsRef<Path>, value: impl ToString) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, value.to_string() + "\n").unwrap();
}

/// The files of the libraries with this name that the process has loaded.
pub fn loaded(name: &str) -> Vec<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let mut paths: Vec<_> = paths.filter(|path| path.contains(name)).map(PathBuf::from).collect();
    paths.dedup();
    paths
}
