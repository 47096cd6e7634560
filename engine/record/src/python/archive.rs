//! The package as an archive in memory, so that an interpreter needs no installation and no file.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_abi::ring::Control;
use rocsys_config::{Settings, TABLE};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::memory::anonymous_file;

/// Returns the archive and the native module, which must stay open.
pub fn offer(control: &Control, settings: &Settings) -> io::Result<[File; 2]> {
    let mut extension = anonymous_file(c"rocsys-python")?;
    extension.write_all(_rocsys::IMAGE)?;
    let is_wanted =
        |name: &str| name.starts_with("python_") || ["verbose", "defaults"].contains(&name);
    let wanted = TABLE.iter().filter(|it| is_wanted(it.name));
    let mut values =
        String::from_iter(wanted.map(|it| format!("{}\0{}\0", it.name, it.value_in(settings))));
    values += &format!("extension\0/proc/{}/fd/{}", std::process::id(), extension.as_raw_fd());

    let mut archive = ZipWriter::new(io::Cursor::new(Vec::new()));
    for (path, text) in _rocsys::FILES
        .iter()
        .copied()
        .chain([("sitecustomize.py", _rocsys::STARTER), ("settings", &values)])
    {
        archive.start_file(path, SimpleFileOptions::default())?;
        archive.write_all(text.as_bytes())?;
    }
    let mut file = anonymous_file(c"rocsys-package")?;
    file.write_all(archive.finish()?.get_ref())?;
    control.python_tool.store(file.as_raw_fd() as u32, Relaxed);
    Ok([file, extension])
}
