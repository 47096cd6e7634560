//! Gives a crate that `cargo package` has taken out of the workspace what the second cargo needs.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::variable;

/// The profile is that of the workspace's manifest, which a package does not keep.
const WORKSPACE: &str = r#"
[workspace]

[profile.image]
inherits = "release"
opt-level = 3
lto = "fat"
strip = "debuginfo"

[patch.crates-io]
"#;

pub fn is_package(root: &Path) -> bool {
    root.join("Cargo.toml.orig").exists()
}

/// Cargo unpacks packages side by side. Before they are published, no registry has them.
fn patches(root: &Path) -> io::Result<String> {
    let ending = format!("-{}", variable("CARGO_PKG_VERSION"));
    let mut lines = String::new();
    for entry in fs::read_dir(root.parent().unwrap_or(root))? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(&ending));
        if let Some(name) = name.filter(|name| name.starts_with("rocsys-") && path != root) {
            lines += &format!("{name} = {{ path = {path:?} }}\n");
        }
    }
    Ok(lines)
}

/// Makes a workspace of the package in `place`, since its own files must not change. Returns the
/// manifest.
pub fn as_workspace(root: &Path, place: &Path) -> io::Result<PathBuf> {
    if place.exists() {
        fs::remove_dir_all(place)?;
    }
    fs::create_dir(place)?;
    for entry in fs::read_dir(root)? {
        let name = entry?.file_name();
        let (from, to) = (root.join(&name), place.join(&name));
        match name.to_str() {
            Some("Cargo.toml") => {
                fs::write(to, fs::read_to_string(from)? + WORKSPACE + &patches(root)?)?
            }
            Some("Cargo.lock") => fs::write(to, fs::read(from)?)?,
            _ => symlink(from, to)?,
        }
    }
    Ok(place.join("Cargo.toml"))
}
