//! The files by which shells, module systems, CMake and pkg-config find the installation.

use super::libraries::PYTHON_DIRECTORY;
use super::{Tree, UPSTREAM};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn fill(template: &str, package: &str) -> String {
    template
        .replace("@PACKAGE@", package)
        .replace("@VARIABLE@", &package.replace('-', "_"))
        .replace("@VERSION@", VERSION)
        .replace("@PYTHON@", PYTHON_DIRECTORY)
}

pub fn add(tree: &mut Tree) {
    for package in UPSTREAM.iter().map(|product| product.package).chain(["rocsys"]) {
        let cmake = format!("share/cmake/{package}/{package}-config");
        let module = format!("share/modulefiles/{package}/{VERSION}");
        for (path, template) in [
            (format!("share/{package}/setup-env.sh"), include_str!("templates/setup-env.sh")),
            (format!("{module}.lua"), include_str!("templates/modulefile.lua")),
            (module, include_str!("templates/modulefile.tcl")),
            (format!("{cmake}.cmake"), include_str!("templates/config.cmake")),
            (format!("{cmake}-version.cmake"), include_str!("templates/version.cmake")),
        ] {
            tree.file(path, fill(template, package));
        }
    }
    tree.file("lib/pkgconfig/rocsys.pc", fill(include_str!("templates/rocsys.pc"), "rocsys"));
}
