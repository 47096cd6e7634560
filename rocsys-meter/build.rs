//! Compiles this crate a second time, as the shared library that `IMAGE` holds.
//!
//! Stable cargo cannot depend on a `cdylib`. Unlike the guest, this one has dependencies, so it
//! takes a cargo of its own.

use std::env;
use std::process::Command;

/// Set for that second build.
const MARK: &str = "ROCSYS_BUILDS_METER_IMAGE";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    println!("cargo::rustc-check-cfg=cfg(meter_image)");
    if env::var_os(MARK).is_some() {
        return println!("cargo::rustc-cfg=meter_image\ncargo::rerun-if-changed=build.rs");
    }
    let (directory, target) = (variable("OUT_DIR"), variable("TARGET"));
    // Clippy runs nothing, and has a directory of its own, so it need not wait for the real one.
    if env::var_os("CLIPPY_ARGS").is_some() {
        return println!(
            "cargo::rustc-env=METER_IMAGE=../build.rs\ncargo::rerun-if-env-changed=CLIPPY_ARGS"
        );
    }
    let mut command = Command::new(variable("CARGO"));
    command
        .args(["rustc", "--lib", "--crate-type=cdylib", "--profile=meter", "--quiet"])
        .args(["--target", &target, "--target-dir", &directory])
        .env(MARK, "1");
    // They would apply a wrapper, or flags that are meant for the command, or the outer build's lock.
    for name in ["RUSTC_WORKSPACE_WRAPPER", "CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS"] {
        command.env_remove(name);
    }
    command.env("CARGO_BUILD_BUILD_DIR", &directory);
    assert!(command.status().expect("cargo runs").success(), "{command:?} failed");

    println!("cargo::rustc-env=METER_IMAGE={directory}/{target}/meter/librocsys_meter.so");
    for sources in [
        "src",
        "../rocsys-core/src",
        "../rocsys-hw/src",
        "../rocsys-hw/sys",
        "../rocsys-format/src/meter.rs",
        "../Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed={sources}");
    }
}
