//! Stable cargo cannot depend on a `cdylib`, so a crate that holds its own as bytes has its build
//! script run a second cargo.

use std::env;
use std::path::Path;
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

/// Builds the calling crate as `libNAME.so`, and puts the path of that into the variable `IMAGE` for
/// its ordinary build. `sources` are what it is made of.
pub fn build(name: &str, flags: &[&str], variables: &[(&str, &str)], sources: &[&str]) {
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    // Clippy runs nothing, and has a directory of its own, so it need not wait for the real one.
    if env::var_os("CLIPPY_ARGS").is_some() {
        return println!("cargo::rustc-env=IMAGE=../build.rs");
    }
    let (own, target, file) = (variable("OUT_DIR"), variable("TARGET"), format!("lib{name}.so"));
    // Above PROFILE/build/CRATE/out, so that all profiles and all such crates share the work.
    let shared = Path::new(&own).ancestors().nth(4).filter(|it| it.join("CACHEDIR.TAG").exists());
    let directory = shared.unwrap_or(Path::new(&own)).join("images");
    let mut command = Command::new(variable("CARGO"));
    command
        .args([
            "rustc",
            "--lib",
            "--crate-type=cdylib",
            "--profile=image",
            "--quiet",
            "--target",
            &target,
        ])
        .args(flags)
        .envs(variables.iter().copied())
        .envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, &directory)));
    // They would apply a wrapper, or flags that are meant for the command.
    for name in ["RUSTC_WORKSPACE_WRAPPER", "CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS"] {
        command.env_remove(name);
    }
    assert!(command.status().expect("cargo runs").success(), "{command:?} failed");
    let copy = Path::new(&own).join(&file);
    std::fs::copy(directory.join(target).join("image").join(file), &copy)
        .expect("cargo has made it");

    println!("cargo::rustc-env=IMAGE={}", copy.display());
    sources
        .iter()
        .chain(&["../Cargo.lock"])
        .for_each(|path| println!("cargo::rerun-if-changed={path}"));
}
