//! What programs link and import: `librocsys.so`, its headers and the Python package.

use super::{Tree, UPSTREAM};

/// As deep as in a virtual environment, which is how the package finds the command.
pub const PYTHON_DIRECTORY: &str = "lib/python3/site-packages";

static LIBRARY: &[u8] = rocsys_image::include_library!(rocsys);

macro_rules! headers {
    ($($path:literal)*) => {
        &[$(($path, include_str!(concat!(env!("HEADERS"), "/", $path)))),*]
    };
}

static HEADERS: &[(&str, &str)] = headers!(
    "rocsys.h" "rocsys.f90" "rocprofiler-systems/categories.h" "rocprofiler-systems/causal.h"
    "rocprofiler-systems/types.h" "rocprofiler-systems/user.h" "rocprofiler-systems/dl/dl.hpp"
);

pub fn add(tree: &mut Tree) {
    // The loader knows a file by its inode, so a program that needs several names gets one library.
    tree.executable("lib/librocsys.so", LIBRARY);
    for product in &UPSTREAM {
        for role in ["", "-user", "-dl", "-rt"] {
            let name = format!("lib/lib{}{role}.so", product.stem);
            for version in product.soversions {
                tree.link(format!("{name}.{version}"), "librocsys.so");
            }
            tree.link(name, "librocsys.so");
        }
    }

    for &(path, text) in HEADERS {
        tree.file(format!("include/{path}"), text);
        if let Some(name) = path.strip_prefix("rocprofiler-systems/") {
            let older = text.replace("rocprofsys", "omnitrace").replace("ROCPROFSYS", "OMNITRACE");
            tree.file(format!("include/omnitrace/{name}"), older);
        }
    }

    tree.executable(format!("{PYTHON_DIRECTORY}/rocsys/_rocsys.abi3.so"), _rocsys::IMAGE);
    for &(path, text) in _rocsys::FILES.iter().chain(_rocsys::INSTALLED_FILES) {
        tree.file(format!("{PYTHON_DIRECTORY}/{path}"), text);
    }
}
