//! Builds `librocsys.so` and finds its headers, for the command to carry.

fn main() {
    let sources = [
        "src",
        "build.rs",
        "../rocsys-core/src",
        "../rocsys-hw/src",
        "../rocsys-hw/sys",
        "../rocsys-format/src",
    ];
    let library = rocsys_image::build_dependency("rocsys-capi", "rocsys", &sources);
    println!("cargo::rustc-env=HEADERS={}", library.join("include").display());
}
