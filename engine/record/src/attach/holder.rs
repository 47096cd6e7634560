//! A process of another user that only holds two descriptors open, for that user's programs to find.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::serve::Descriptors;

pub struct Holder(Child);

impl Holder {
    /// `cat` waits for input that never comes, and so ends with rocsys.
    pub fn start((user, group): (u32, u32), memory: &File, guest: &File) -> io::Result<Self> {
        let mut cat = Command::new("cat");
        cat.uid(user).gid(group).process_group(0).env_clear().current_dir("/");
        cat.stdin(Stdio::piped())
            .stdout(memory.try_clone()?)
            .stderr(guest.try_clone()?)
            .spawn()
            .map(Self)
    }

    pub fn descriptors(&self) -> Descriptors {
        Descriptors { holder: self.0.id(), memory: 1, guest: 2, meter: 0, timer: 0 }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
