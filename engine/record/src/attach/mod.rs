//! Puts the guest into running processes, and takes their patches out again at the end.
//!
//! A borrowed thread loads the guest and takes in the stubs while the others run. All stand still
//! only while the patches are written or undone.

mod detach;
mod holder;
mod leftovers;
mod modules;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use nix::sys::socket::{Shutdown, shutdown};
use rocsys_abi::handshake::ATTACH_SYMBOL;
use rocsys_config::Settings;
use rocsys_patch::Reason;
use rocsys_profile::Progress;
use rocsys_ptrace::{Installed, Target};

use self::holder::Holder;
use crate::instrument::guest::Guest;
use crate::instrument::{Installer, Launched, Outcome, PatchReason};
use crate::memory::Memory;
use crate::preloads::Preloads;
use crate::serve::{Descriptors, Listener};
use crate::supervise::requests::Requests;
use crate::{Error, LoadedModule, limited, no_thread, procfs, sys};

const BUSY: &str = "is being recorded by another rocsys; end that first";

/// What to attach to, and how.
#[derive(Clone, Debug)]
pub struct Attaching {
    /// The processes. There is at least one.
    pub pids: Vec<u32>,
    /// How long to record them at most.
    pub duration: Option<Duration>,
    /// Without this they are only watched from outside.
    pub traces: bool,
}

/// A process that has its stubs.
struct Entered {
    image: u32,
    /// The words of each thread that may still lead to the rings of an earlier attach.
    thread_words: [i64; 2],
    outcomes: Vec<Outcome>,
}

/// Dropping it detaches.
pub struct Attachment {
    pub pids: Vec<u32>,
    pub requests: Option<Arc<Requests>>,
    /// None if the processes are not traced.
    targets: Vec<Target>,
    entered: Vec<Entered>,
    duration: Option<Duration>,
    deadline_ns: u64,
    installer: Option<Arc<Installer>>,
    holder: Option<Holder>,
}

fn unattachable(pid: u32, cause: impl Into<String>) -> Error {
    Error::Unattachable { pid, cause: cause.into() }
}

impl Attachment {
    pub fn open(&Attaching { ref pids, duration, traces }: &Attaching) -> Result<Self, Error> {
        let mut distinct = Vec::new();
        pids.iter().for_each(|pid| distinct.extend((!distinct.contains(pid)).then_some(*pid)));
        let targets = distinct
            .iter()
            .filter(|_| traces)
            .map(|&pid| Target::open(pid))
            .collect::<Result<_, _>>()?;
        if let Some(&pid) =
            distinct.iter().find(|&&pid| procfs::has_ended(pid)).or(pids.is_empty().then_some(&0))
        {
            return Err(rocsys_ptrace::Error::NoProcess(pid).into());
        }
        let (requests, entered, installer, holder) = Default::default();
        Ok(Self {
            pids: distinct,
            requests,
            targets,
            entered,
            duration,
            deadline_ns: u64::MAX,
            installer,
            holder,
        })
    }

    pub fn first_modules(&self) -> Result<Vec<LoadedModule>, Error> {
        self.targets.first().map_or(Ok(Vec::new()), modules::of)
    }

    /// Another user's process cannot open our descriptors, so a process of that user holds them.
    pub fn hold(
        &mut self,
        memory: &Memory,
        preloads: &Preloads,
    ) -> Result<Option<Descriptors>, Error> {
        let owner =
            |pid: u32| fs::metadata(format!("/proc/{pid}")).map(|it| (it.uid(), it.gid())).ok();
        let (first, own) = (owner(self.pids[0]), owner(std::process::id()));
        let Some(user) = first.filter(|_| !self.targets.is_empty() && first != own) else {
            return Ok(None);
        };
        let holder = Holder::start(user, memory.file(), &preloads.guest);
        Ok(Some(
            self.holder
                .insert(holder.map_err(limited("start `cat` as the program's user"))?)
                .descriptors(),
        ))
    }

    /// Loads the guest and the stubs into each process.
    pub fn enter(
        &mut self,
        installer: &Arc<Installer>,
        descriptors: Descriptors,
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        self.installer = Some(installer.clone());
        for target in &self.targets {
            let pid = target.pid();
            // No thread is borrowed for as long as an analysis takes.
            let (modules, earlier) = (modules::of(target)?, modules::guest_in(target)?);
            installer.instrumentation.find(&modules, PatchReason::Attach, progress);
            earlier.iter().try_for_each(|guest| leftovers::remove(target, guest, &modules))?;
            let listener = Listener::new().map_err(limited("create a socket"))?;
            let Descriptors { holder, memory, guest, .. } = descriptors;
            let library =
                earlier.unwrap_or_else(|| PathBuf::from(format!("/proc/{holder}/fd/{guest}")));
            let arguments = [listener.number, std::process::id().into(), holder.into(), memory];
            let (called, entered) = thread::scope(|scope| {
                let host = || converse(pid, &listener, installer, settings);
                let host = thread::Builder::new().spawn_scoped(scope, host).map_err(no_thread)?;
                let called = target.load_and_call(&library, ATTACH_SYMBOL, arguments);
                // The guest may never have come.
                let _ = shutdown(std::os::fd::AsRawFd::as_raw_fd(&listener.socket), Shutdown::Both);
                Ok::<_, Error>((called, host.join().ok().flatten()))
            })?;
            self.entered.extend(entered);
            match called? as i32 {
                0 => {}
                libc::EBUSY => return Err(unattachable(pid, BUSY)),
                error => {
                    let error = io::Error::from_raw_os_error(error);
                    let remedy = "it must share its user, /proc and network namespace with rocsys";
                    return Err(unattachable(
                        pid,
                        format!("cannot reach rocsys ({error}); {remedy}"),
                    ));
                }
            }
        }
        Ok(())
    }

    /// Stops each process, and leads its functions to their stubs.
    pub fn patch(&mut self, start_ns: u64) -> Result<(), Error> {
        self.deadline_ns = self.duration.map_or(u64::MAX, |it| {
            start_ns.saturating_add(it.as_nanos().min(u64::MAX.into()) as u64)
        });
        let Some(installer) = &self.installer else { return Ok(()) };
        for (index, (target, entered)) in self.targets.iter().zip(&mut self.entered).enumerate() {
            let mut outcomes = std::mem::take(&mut entered.outcomes);
            let placed = outcomes.iter().filter_map(|it| it.installed.as_ref().ok());
            let modules = Vec::from_iter(placed.map(|(placement, linked)| Installed {
                bias: placement.bias,
                region_address: placement.address,
                region: &linked.region,
                patches: &linked.patches,
            }));
            let stopped = target.stop()?;
            stopped.clear_thread_words(&entered.thread_words)?;
            let results = stopped.install(&modules);
            drop(stopped);
            for (outcome, result) in
                outcomes.iter_mut().filter(|it| it.installed.is_ok()).zip(results)
            {
                use rocsys_ptrace::Error::{CodeDiffers, Read};
                match result {
                    Ok(()) => {}
                    // The program may have closed the library meanwhile.
                    Err(CodeDiffers { .. } | Read { .. }) => {
                        outcome.installed = Err(Reason::CodeDiffers)
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            outcomes.iter().for_each(|outcome| installer.account(outcome, index == 0));
        }
        Ok(())
    }

    /// Whether the time is up, the user has had enough, or the processes have ended.
    pub fn is_over(&self) -> bool {
        let Some(requests) = &self.requests else { return true };
        if sys::monotonic_ns() >= self.deadline_ns {
            requests.stop();
        }
        requests.wants_stop() || self.pids.iter().all(|&pid| procfs::has_ended(pid))
    }

    /// Undoes the patches of the attached processes and of `others`, each of which comes with its
    /// image. Returns what went wrong.
    pub fn detach(&mut self, others: &[(u32, u32)]) -> Vec<String> {
        let Some(installer) = self.installer.take() else { return Vec::new() };
        let first = self.pids.iter().zip(&self.entered).map(|(&pid, entered)| (pid, entered.image));
        let first = first.filter(|(pid, _)| others.iter().all(|(other, _)| other != pid));
        let restore = |(pid, image)| {
            let error = detach::restore(pid, &*installer.image(image)?)
                .err()
                .filter(|_| !procfs::has_ended(pid))?;
            Some(format!("process {pid} keeps its probes, which cost it a little time: {error}"))
        };
        first.chain(others.iter().copied()).filter_map(restore).collect()
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if let Some(requests) = &self.requests {
            requests.control.closed.store(1, std::sync::atomic::Ordering::SeqCst);
        }
        self.detach(&[]);
    }
}

/// `None` if the guest has not come or has hung up. The borrowed thread's call tells why.
fn converse(
    pid: u32,
    listener: &Listener,
    installer: &Installer,
    settings: &Settings,
) -> Option<Entered> {
    let (socket, _) =
        std::iter::from_fn(|| listener.accept().ok()).find(|&(_, peer)| peer == pid)?;
    let mut guest = Guest::new(socket, pid);
    let modules = modules::located(pid, guest.modules(None).ok()?);
    let found = installer.instrumentation.find(&modules, PatchReason::Attach, &());
    let parent = procfs::Stat::read(format!("/proc/{pid}/stat")).map_or(0, |stat| stat.parent);
    let image =
        installer.add_image(Launched::new(pid, parent, procfs::command(pid), None), &guest, true);
    let (mut outcomes, thread_words) =
        (Vec::new(), [guest.ring_offset, guest.anchors.counts.into()]);
    installer
        .install((&mut guest, &image), (&found, PatchReason::Attach), &(), &mut |it| {
            outcomes.push(it)
        })
        .ok()?;
    guest
        .start(&image, settings.tracing.starts_enabled.0 == Some(false), procfs::stack_top(pid))
        .ok()?;
    guest.take_hooks(&image).ok()?;
    Some(Entered { image: image.number, thread_words, outcomes })
}
