//! Compiles this crate a second time, as the shared libraries that its constants hold.
//!
//! Cargo would make only one, and with `std`, so this runs rustc itself. That also keeps the user's
//! `RUSTFLAGS` out: the probe saves only the registers that baseline x86-64 code can touch.

use std::process::Command;
use std::{env, fs};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn rustc(arguments: &[&str]) {
    let mut command = Command::new(variable("RUSTC"));
    command
        .args(["--edition=2024", "--cfg=guest_image", "--cap-lints=allow"])
        .args(["-Copt-level=3", "-Cpanic=abort", "-Ccodegen-units=1"])
        .args(["--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(arguments);
    let status = command.status().expect("rustc runs");
    assert!(status.success(), "{command:?} failed");
}

fn main() {
    let abi_source = variable("DEP_ROCSYS_ABI_SOURCE");
    println!(
        "cargo::rustc-check-cfg=cfg(guest_image, counts_allocations, exports_mappings, causal_image)"
    );
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed={abi_source}");

    // Clippy runs nothing, and has a directory of its own, so it need not wait for the real ones.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CLIPPY_ARGS").is_some() {
        for name in ["guest", "mapping", "counting", "timer", "causal", "kokkos", "gpu"] {
            fs::write(format!("{}/librocsys_{name}.so", variable("OUT_DIR")), [])
                .expect("it is writable");
        }
        return;
    }
    rustc(&["--crate-type=rlib", "--crate-name=rocsys_abi", &format!("{abi_source}/lib.rs")]);
    // Patching must be over before the constructor of any other library starts a thread.
    let guest = |variant: &[&str]| {
        image(&[variant, &["-Clink-arg=-Wl,-z,initfirst", "src/lib.rs"]].concat())
    };
    guest(&["--crate-name=rocsys_guest"]);
    guest(&["--crate-name=rocsys_mapping", "--cfg=exports_mappings"]);
    guest(&["--crate-name=rocsys_counting", "--cfg=counts_allocations", "--cfg=exports_mappings"]);
    image(&["--crate-name=rocsys_timer", "src/timer/mod.rs"]);
    image(&["--crate-name=rocsys_causal", "--cfg=causal_image", "src/timer/mod.rs"]);
    image(&["--crate-name=rocsys_kokkos", "src/kokkos_tool.rs"]);
    image(&[
        "--crate-name=rocsys_gpu",
        "-Cstrip=symbols",
        "-Clink-arg=-Wl,-soname,librocsys-gpu.so",
        "src/gpu_tool/mod.rs",
    ]);
}

fn image(variant: &[&str]) {
    let abi = format!("--extern=rocsys_abi={}/librocsys_abi.rlib", variable("OUT_DIR"));
    let common = [
        "--crate-type=cdylib",
        &abi,
        "-Clto=fat",
        "-Cforce-unwind-tables=yes",
        "-Cstrip=debuginfo",
        "-Clink-arg=-nostartfiles",
        "-Clink-arg=-Wl,-z,now,-z,nodelete,-z,defs",
        // It has `dlsym` before glibc 2.34.
        "-ldl",
        "-lc",
    ];
    rustc(&[&common, variant].concat());
}
