//! Stable cargo cannot depend on a `cdylib`, so a crate that holds its own as bytes has its build
//! script run a second cargo.

mod packaged;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

/// Builds the calling crate as `libNAME.so`, and puts the path of that into the variable `IMAGE` for
/// its ordinary build.
pub fn build(name: &str, flags: &[&str], variables: &[(&str, &str)]) {
    build_at(Path::new(&variable("CARGO_MANIFEST_DIR")), name, flags, variables);
}

/// Builds a `cdylib` of rocsys on which the calling crate depends. Returns its directory, which
/// cargo does not tell, but puts beside the caller's.
pub fn build_dependency(package: &str, name: &str) -> PathBuf {
    let own = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    let root = [format!("{package}-{}", variable("CARGO_PKG_VERSION")), package.into()]
        .into_iter()
        .map(|name| own.with_file_name(name))
        .find(|root| root.exists())
        .unwrap_or_else(|| panic!("the sources of {package} must be beside {}", own.display()));
    build_at(&root, name, &[], &[]);
    root
}

fn build_at(root: &Path, name: &str, flags: &[&str], variables: &[(&str, &str)]) {
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    // Clippy runs nothing, and has a directory of its own, so it need not wait for the real one.
    if env::var_os("CLIPPY_ARGS").is_some() {
        return println!("cargo::rustc-env=IMAGE={}", root.join("build.rs").display());
    }
    println!("cargo::rustc-env=IMAGE={}", compile(root, name, flags, variables).display());
}

/// Has the build script run again when one of the sources in this file of cargo's changes.
fn watch_sources(root: &Path, dependency_file: &Path) {
    let rule = std::fs::read_to_string(dependency_file).expect("cargo has written it");
    let sources = rule.split_once(": ").map_or("", |it| it.1).trim().replace("\\ ", "\0");
    let sources = sources.split(' ').map(|path| PathBuf::from(path.replace('\0', " ")));
    let lock_file = root.ancestors().map(|it| it.join("Cargo.lock")).find(|it| it.exists());
    for path in sources.chain(lock_file) {
        println!("cargo::rerun-if-changed={}", path.display());
    }
}

fn compile(root: &Path, name: &str, flags: &[&str], variables: &[(&str, &str)]) -> PathBuf {
    let own = PathBuf::from(variable("OUT_DIR"));
    let (target, file) = (variable("TARGET"), format!("lib{name}.so"));
    // Above PROFILE/build/CRATE/out, so that all profiles and all such crates share the work.
    let shared = own.ancestors().nth(4).filter(|it| it.join("CACHEDIR.TAG").exists());
    let directory = shared.unwrap_or(&own).join("images");
    let mut command = Command::new(variable("CARGO"));
    command
        .args(["rustc", "--lib", "--crate-type=cdylib", "--profile=image", "--quiet"])
        .args(["--target", &target])
        .args(flags)
        .envs(variables.iter().copied())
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
    let (built, copy) = (directory.join(target).join("image").join(&file), own.join(&file));
    std::fs::copy(&built, &copy).expect("cargo has made it");
    watch_sources(root, &built.with_extension("d"));
    copy
}
