//! Finds the headers of `librocsys.so`, for the command to carry.

fn main() {
    let headers = std::env::var("DEP_ROCSYS_INCLUDE").expect("rocsys-capi sets it");
    println!("cargo::rustc-env=HEADERS={headers}");
    println!("cargo::rerun-if-changed=build.rs");
}
