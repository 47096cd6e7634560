//! Tells dependants where these sources are: the guest image compiles them without `std`.

fn main() {
    let root = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
    println!("cargo::metadata=source={root}/src");
    println!("cargo::rustc-check-cfg=cfg(guest_image)");
    println!("cargo::rerun-if-changed=build.rs");
}
