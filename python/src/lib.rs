//! The Python package of rocsys. With the feature `extension` this is its native module, and otherwise
//! the bytes of the whole package, for the command to carry.

#[cfg(feature = "extension")]
mod extension;
pub mod protocol;

/// The native module, as the bytes of a shared library.
#[cfg(not(feature = "extension"))]
pub static IMAGE: &[u8] = include_bytes!(env!("IMAGE"));

macro_rules! files {
    ($($path:literal)*) => { &[$(($path, include_str!(concat!("../", $path)))),*] };
}

/// The path and the text of each file of the package.
pub static FILES: &[(&str, &str)] = files!(
    "rocsys/__init__.py" "rocsys/__main__.py" "rocsys/_blocks.py" "rocsys/_config.py" "rocsys/_cost.py"
    "rocsys/_launched.py" "rocsys/_session.py" "rocsys/coverage.py" "rocsys/outputs.py" "rocsys/profiler.py" "rocsys/user.py"
);

/// What only an installation needs: the package's other names, and its types.
pub static INSTALLED_FILES: &[(&str, &str)] = files!(
    "rocsys/_rocsys.pyi" "rocsys/py.typed"
    "rocprofsys/__init__.py" "rocprofsys/__main__.py" "rocprofsys/py.typed"
    "omnitrace/__init__.py" "omnitrace/__main__.py" "omnitrace/py.typed"
);

/// What an interpreter finds as `sitecustomize` under the launcher.
pub static STARTER: &str = include_str!("../starter.py");
