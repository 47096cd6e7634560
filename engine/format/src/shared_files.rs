//! Files through which processes on different hosts signal one another.
//!
//! NFS remembers for up to a minute that a name was missing, and a file that is replaced goes stale
//! for other hosts. So nothing here looks a name up without creating it, and nothing is replaced.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

/// Whether this call has made the file.
pub fn create_new(path: &Path) -> io::Result<bool> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        result => result.map(|_| true),
    }
}

/// Makes a directory with its parents, unless it is there.
pub fn create_directory(path: &Path) -> io::Result<()> {
    let create = || match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    };
    match (create(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            create_directory(parent).and_then(|()| create())
        }
        (result, _) => result,
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Leaves a message in a file, which takes only one.
pub fn post(path: &Path, message: &[u8]) -> io::Result<()> {
    open(path)?.write_all(&[message, &(!crc32fast::hash(message)).to_le_bytes()].concat())
}

/// The message in a file, once it is whole.
pub fn fetch(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes)?;
    let whole = bytes
        .split_last_chunk()
        .filter(|&(message, &sum)| !crc32fast::hash(message) == u32::from_le_bytes(sum));
    Ok(whole.map(|(message, _)| message.to_vec()))
}
