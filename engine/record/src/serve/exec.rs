//! Follows a process into the program that it is about to run.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rocsys_abi::handshake::Message;
use rocsys_format::recording;

use super::{Descriptors, GuestHandler};
use crate::instrument::guest::Guest;
use crate::instrument::{Launched, PatchReason};
use crate::job::Launcher;
use crate::loaded::as_seen_by;
use crate::procfs::{self, Stat};
use crate::{Error, LoadedModule, Program, lock, program, sys};

const NOT_LOADED: &str = "it ended or went on without loading rocsys";
const DELEGATED: &str = "it launches a parallel job, whose ranks have outputs of their own";

impl GuestHandler {
    /// `parent` is 0 for a process that has been traced itself.
    pub(super) fn exec(&self, mut guest: Guest, parent: u32, path: &Path) -> io::Result<()> {
        let pid = guest.pid;
        let of_kernel = || Stat::read(format!("/proc/{pid}/stat")).map_or(0, |stat| stat.parent);
        let parent_pid = if parent == 0 { of_kernel() } else { parent };
        log::debug!("pid {pid} is about to run {}", path.display());
        let file = as_seen_by(pid, path);
        let program = Program::find(vec![file.clone().into()])
            .and_then(|it| it.check_preloadable().map(|()| it));
        let (start_ns, Descriptors { memory, guest: library, meter, timer, .. }) =
            (sys::monotonic_ns(), self.descriptors);
        let mut obstacle = match program {
            _ if !self.relaunch.is_empty() && Launcher::of(&[path.into()]).is_some() => {
                let words = self
                    .relaunch
                    .iter()
                    .flat_map(|word| word.as_bytes().iter().copied().chain([0]));
                let words = Vec::from_iter(words);
                guest.send(Message::Delegate { len: words.len() as u64 }, &words)?;
                Some(DELEGATED.into())
            }
            Ok(program) => {
                let first = program.must_come_first().map_or(&[][..], |name| name.as_bytes());
                guest.send(
                    Message::Preload {
                        memory,
                        guest: library,
                        meter,
                        timer,
                        first_len: first.len() as u64,
                    },
                    first,
                )?;
                None
            }
            Err(error) => {
                guest.send(Message::Reply(0), &[])?;
                Some(if let Error::Untraceable { cause, .. } = error {
                    cause
                } else {
                    error.to_string()
                })
            }
        };
        // A name such as `/proc/self/exe` says nothing.
        let named = Some(path).filter(|_| !file.starts_with("/proc"));
        loop {
            match guest.receive() {
                Ok(Message::ExecFailed) => return Ok(()),
                Ok(Message::Reply(error)) => {
                    let error = io::Error::from_raw_os_error(error.wrapping_neg() as i32);
                    obstacle.get_or_insert_with(|| {
                        format!("rocsys could not be passed on to it ({error})")
                    });
                }
                Ok(first) => {
                    return self.begin(
                        guest,
                        first,
                        Launched::new(pid, parent_pid, procfs::command(pid), named),
                    );
                }
                Err(_) => break,
            }
        }
        let Launched { command, name, .. } =
            Launched::new(pid, parent_pid, vec![path.display().to_string()], named);
        let left_out = obstacle.or_else(|| Some(NOT_LOADED.into()));
        log::info!("{name} (pid {pid}) is not traced: {}", left_out.as_deref().unwrap_or_default());
        self.installer.stubs.iter().for_each(|stubs| stubs.forget(|own, _| own == pid));
        lock(&self.untraced).push(recording::Program {
            pid,
            parent_pid,
            command,
            name,
            start_ns,
            left_out,
        });
        Ok(())
    }

    fn begin(&self, mut guest: Guest, first: Message, launched: Launched) -> io::Result<()> {
        let mut modules = guest.modules(Some(first))?;
        LoadedModule::spare_running_libraries(&mut modules, guest.pid);
        log::info!(
            "following pid {} into {}, with {} modules",
            guest.pid,
            launched.name,
            modules.len()
        );
        let image = self.installer.add_image(launched, &guest, false);
        self.install(&mut guest, &image, &modules, PatchReason::Exec)?;
        guest.start(&image, program::starts_muted(&image, &modules, &self.settings), 0)?;
        guest.take_hooks(&image)
    }
}
