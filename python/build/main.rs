//! Has a second cargo compile this crate as the module that `IMAGE` holds.
//!
//! As an ordinary dependency, PyO3 would ask for a recent Python wherever rocsys is built, and would
//! conflict with another version of it in a user's crate.

mod packaged;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    if env::var_os("CARGO_FEATURE_EXTENSION").is_some() {
        return println!("cargo::rerun-if-changed=build");
    }
    let root = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    // Clippy runs nothing, and has a directory of its own, so it need not wait for the real one.
    let image = match env::var_os("CLIPPY_ARGS") {
        Some(_) => root.join("Cargo.toml"),
        None => compile(&root),
    };
    println!("cargo::rustc-env=IMAGE={}", image.display());
}

fn compile(root: &Path) -> PathBuf {
    let (own, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    // Above PROFILE/build/CRATE/out, so that all profiles and the wheel share the work.
    let shared = own.ancestors().nth(4).filter(|it| it.join("CACHEDIR.TAG").exists());
    let directory = shared.unwrap_or(&own).join("images");
    let mut command = Command::new(variable("CARGO"));
    command
        .args(["rustc", "--lib", "--crate-type=cdylib", "--profile=image", "--quiet"])
        .args(["--target", &target, "--features=extension"])
        .envs([("PYO3_NO_PYTHON", "1"), ("PYO3_BUILD_EXTENSION_MODULE", "1")])
        .envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, &directory)));
    command.arg("--manifest-path").arg(match packaged::is_package(root) {
        true => packaged::as_workspace(root, &own.join("workspace")).expect("OUT_DIR is writable"),
        false => root.join("Cargo.toml"),
    });
    // They would apply a wrapper, or flags that are meant for the command.
    for name in ["RUSTC_WORKSPACE_WRAPPER", "CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS"] {
        command.env_remove(name);
    }
    assert!(command.status().expect("cargo runs").success(), "{command:?} failed");
    let (built, copy) = (directory.join(target).join("image/lib_rocsys.so"), own.join("module.so"));
    fs::copy(&built, &copy).expect("cargo has made it");
    watch_sources(root, &built.with_extension("d"));
    copy
}

/// Has the build script run again when one of the sources in this file of cargo's changes.
fn watch_sources(root: &Path, dependency_file: &Path) {
    let rule = fs::read_to_string(dependency_file).expect("cargo has written it");
    let sources = rule.split_once(": ").map_or("", |it| it.1).trim().replace("\\ ", "\0");
    let sources = sources.split(' ').map(|path| PathBuf::from(path.replace('\0', " ")));
    let lock_file = root.ancestors().map(|it| it.join("Cargo.lock")).find(|it| it.exists());
    for path in sources.chain(lock_file) {
        println!("cargo::rerun-if-changed={}", path.display());
    }
}
