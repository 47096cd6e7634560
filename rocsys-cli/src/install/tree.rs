//! The files and links of an installation, and their writing.

use std::borrow::Cow;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::Error;

enum Entry {
    File {
        bytes: Cow<'static, [u8]>,
        mode: u32,
    },
    /// To this name in the same directory.
    Link(String),
}

/// Entries by their paths below the prefix, in the order of writing.
#[derive(Default)]
pub struct Tree(Vec<(String, Entry)>);

impl Tree {
    pub fn file(&mut self, path: impl Into<String>, bytes: impl Into<Vec<u8>>) {
        self.0.push((path.into(), Entry::File { bytes: bytes.into().into(), mode: 0o666 }));
    }

    pub fn executable(&mut self, path: impl Into<String>, bytes: impl Into<Cow<'static, [u8]>>) {
        self.0.push((path.into(), Entry::File { bytes: bytes.into(), mode: 0o777 }));
    }

    pub fn link(&mut self, path: impl Into<String>, target: impl Into<String>) {
        self.0.push((path.into(), Entry::Link(target.into())));
    }

    /// Replaces an earlier installation of rocsys, and refuses one of upstream.
    pub fn write(&self, prefix: &Path) -> Result<(), Error> {
        if let Some((path, _)) = self.0.iter().find(|(path, it)| it.is_taken(&prefix.join(path))) {
            return Err(Error::Occupied(prefix.join(path)));
        }
        self.0.iter().try_for_each(|(path, entry)| {
            let path = prefix.join(path);
            entry.write(&path).map_err(|error| Error::UnwritablePrefix(path, error))
        })
    }
}

impl Entry {
    /// Only links have the names of upstream's commands and libraries.
    fn is_taken(&self, path: &Path) -> bool {
        let Self::Link(target) = self else { return false };
        let is_own_name =
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"rocsys"));
        !is_own_name
            && path.symlink_metadata().is_ok()
            && fs::read_link(path).ok().as_deref() != Some(Path::new(target))
    }

    /// By renaming, so that running programs keep the file that they have mapped.
    fn write(&self, path: &Path) -> io::Result<()> {
        let directory = path.parent().unwrap_or(path);
        fs::create_dir_all(directory)?;
        let mut builder = tempfile::Builder::new();
        let written = match self {
            Self::File { bytes, mode } => {
                builder.permissions(Permissions::from_mode(*mode));
                let mut file = builder.tempfile_in(directory)?;
                file.as_file_mut().write_all(bytes)?;
                file.into_temp_path()
            }
            Self::Link(target) => {
                builder.make_in(directory, |link| symlink(target, link))?.into_temp_path()
            }
        };
        Ok(written.persist(path)?)
    }
}
