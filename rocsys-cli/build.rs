//! Builds `librocsys.so` and finds its headers, for the command to carry.

fn main() {
    let library = rocsys_image::build_dependency("rocsys-capi", "rocsys");
    println!("cargo::rustc-env=HEADERS={}", library.join("include").display());
}
