//! Compiles this crate a second time, as the module that `IMAGE` holds.

fn main() {
    if std::env::var_os("CARGO_FEATURE_EXTENSION").is_some() {
        return println!("cargo::rerun-if-changed=build.rs");
    }
    let variables = [("PYO3_NO_PYTHON", "1"), ("PYO3_BUILD_EXTENSION_MODULE", "1")];
    rocsys_image::build("_rocsys", &["--features=extension"], &variables);
}
