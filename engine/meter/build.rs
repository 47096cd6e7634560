//! Compiles this crate a second time, as the shared library that `IMAGE` holds.

/// Set for that second build.
const MARK: &str = "ROCSYS_BUILDS_METER_IMAGE";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(meter_image)");
    if std::env::var_os(MARK).is_some() {
        return println!("cargo::rustc-cfg=meter_image\ncargo::rerun-if-changed=build.rs");
    }
    rocsys_image::build("rocsys_meter", &[], &[(MARK, "1")]);
}
