//! Runs compilers and binutils in a directory of their own.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocsys_symbols::Image;
use tempfile::TempDir;

pub struct Workshop(TempDir);

pub fn open(path: &Path) -> Image {
    Image::open(File::open(path).unwrap(), path).unwrap()
}

impl Workshop {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn open(&self, name: &str) -> Image {
        open(&self.path(name))
    }

    /// The output of a shell command, in which `$SRC` is the directory of the test programs.
    pub fn bytes(&self, command: &str) -> Vec<u8> {
        let output = Command::new("sh")
            .args(["-ec", command])
            .env("SRC", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/programs"))
            .env_remove("LD_LIBRARY_PATH")
            .current_dir(&self.0)
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{command}: {}\n{errors}", output.status);
        output.stdout
    }

    pub fn run(&self, command: &str) -> String {
        String::from_utf8(self.bytes(command)).unwrap()
    }

    /// The addresses of a symbol, according to `nm`.
    pub fn extent(&self, file: &str, symbol: &str) -> std::ops::Range<u64> {
        let line = self.run(&format!("nm -S {file} | grep ' {symbol}$'"));
        let mut numbers = line.split(' ').map(|field| u64::from_str_radix(field, 16).unwrap());
        let start = numbers.next().unwrap();
        start..start + numbers.next().unwrap()
    }

    pub fn remove_section_headers(&self, file: &str) {
        let mut bytes = std::fs::read(self.path(file)).unwrap();
        // e_shoff, and then e_shnum and e_shstrndx.
        bytes[0x28..0x30].fill(0);
        bytes[0x3c..0x40].fill(0);
        std::fs::write(self.path(file), bytes).unwrap();
    }
}
