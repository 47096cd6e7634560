//! Attends to guests while their programs run. One connects for each `dlopen` and each `exec`, and
//! waits until the new code is patched.

mod exec;
mod listener;

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use rocsys_abi::handshake::Message;
use rocsys_abi::ring::Control;
use rocsys_config::Settings;
use rocsys_format::recording::Program;

pub use self::listener::Listener;
use crate::instrument::guest::Guest;
use crate::instrument::{Image, Installer, PatchReason};
use crate::memory::Memory;
use crate::preloads::Preloads;
use crate::sys::{self, Shared};
use crate::{LoadedModule, lock};

/// A guest says at once what it wants, unless it is stopped.
const GREETING_WAIT: Duration = Duration::from_secs(600);

/// Where guests find the shared memory and the libraries.
#[derive(Clone, Copy)]
pub struct Descriptors {
    pub holder: u32,
    pub memory: u64,
    pub guest: u64,
    /// These are 0 if there is none.
    pub meter: u32,
    pub timer: u32,
}

impl Descriptors {
    pub fn own(memory: &Memory, preloads: &Preloads) -> Self {
        let number = |file: &Option<File>| file.as_ref().map_or(0, |it| it.as_raw_fd() as u32);
        Self {
            holder: std::process::id(),
            memory: memory.descriptor() as u64,
            guest: preloads.guest.as_raw_fd() as u64,
            meter: number(&preloads.meter),
            timer: number(&preloads.timer),
        }
    }
}

struct GuestHandler {
    installer: Arc<Installer>,
    control: Arc<Shared<Control>>,
    descriptors: Descriptors,
    settings: Settings,
    relaunch: Vec<OsString>,
    token: u64,
    under_way: AtomicUsize,
    /// What processes have become without a guest.
    untraced: Mutex<Vec<Program>>,
}

/// Its threads last until rocsys ends.
pub struct Server(Arc<GuestHandler>);

impl Server {
    /// Tells guests where to connect.
    pub fn start(
        installer: Arc<Installer>,
        control: Arc<Shared<Control>>,
        descriptors: Descriptors,
        settings: &Settings,
        relaunch: &[OsString],
    ) -> io::Result<Self> {
        let (listener, token, settings) =
            (Listener::new()?, listener::random_number(), settings.clone());
        let (number, (under_way, untraced)) = (listener.number, Default::default());
        let handler = Arc::new(GuestHandler {
            installer,
            control,
            descriptors,
            settings,
            relaunch: relaunch.into(),
            token,
            under_way,
            untraced,
        });
        let this = Self(handler.clone());
        thread::Builder::new().name("server".into()).spawn(move || handler.serve(&listener))?;
        let control = &this.0.control;
        control.holder_pid.store(descriptors.holder, Relaxed);
        let preloads = [descriptors.guest as u32, descriptors.meter, descriptors.timer];
        control.preloads.iter().zip(preloads).for_each(|(place, it)| place.store(it, Relaxed));
        control.socket_number.store(number, Relaxed);
        control.token.store(token, Relaxed);
        control.watches_libraries.store(1, Relaxed);
        control.follows_children.store(this.0.settings.tracing.follow_children.into(), Relaxed);
        Ok(this)
    }

    /// Whether new code is being patched, or an `exec` is under way.
    pub fn is_busy(&self) -> bool {
        self.0.under_way.load(SeqCst) > 0
    }

    /// For once the recording is closed: no guest gets a patch after this.
    pub fn wait_until_idle(&self, patience: Duration) {
        let start = Instant::now();
        while self.is_busy() && start.elapsed() < patience {
            thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn take_untraced(&self) -> Vec<Program> {
        std::mem::take(&mut lock(&self.0.untraced))
    }
}

impl GuestHandler {
    /// If this ends, the socket closes, and guests only count what they miss.
    fn serve(self: Arc<Self>, listener: &Listener) {
        while let Ok((socket, pid)) = listener.accept() {
            let (handler, socket) = (self.clone(), Arc::new(Mutex::new(Some(socket))));
            // An error means that the process is gone.
            let join_at =
                move || _ = lock(&socket).take().map(|socket| handler.join_at(socket, pid));
            if thread::Builder::new().name("guest".into()).spawn(join_at.clone()).is_err() {
                join_at();
            }
        }
    }

    fn join_at(&self, socket: UnixStream, pid: u32) -> io::Result<()> {
        socket.set_read_timeout(Some(GREETING_WAIT))?;
        let mut guest = Guest::new(socket, pid);
        let greeting = guest.receive()?;
        self.under_way.fetch_add(1, SeqCst);
        let result = match greeting {
            _ if self.control.closed.load(SeqCst) != 0 => Ok(()),
            Message::Opened { token, image } if token == self.token => {
                self.opened(guest, image as u32)
            }
            Message::Exec { token, parent, path_len } if token == self.token => {
                guest.receive_path(path_len).and_then(|path| self.exec(guest, parent as u32, &path))
            }
            _ => Ok(()),
        };
        self.under_way.fetch_sub(1, SeqCst);
        sys::ring_doorbell(&self.control);
        result
    }

    fn opened(&self, mut guest: Guest, image: u32) -> io::Result<()> {
        let modules = guest.modules(None)?;
        let Some(image) = self.installer.image(image) else { return Ok(()) };
        self.install(&mut guest, &image, &modules, PatchReason::Opening)?;
        guest.start(&image, false, 0)
    }

    fn install(
        &self,
        guest: &mut Guest,
        image: &Image,
        modules: &[LoadedModule],
        patch_reason: PatchReason,
    ) -> io::Result<()> {
        let installer = &self.installer;
        image.add_modules(modules);
        let found = installer.instrumentation.find(modules, patch_reason, &());
        installer.install((guest, image), (&found, patch_reason), &(), &mut |outcome| {
            installer.account(&outcome, false)
        })
    }
}
