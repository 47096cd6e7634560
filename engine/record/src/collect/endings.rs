//! Notes when processes end that are not children of this one.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::thread;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use rocsys_abi::ring::Control;
use rustc_hash::FxHashMap;

use crate::sys::{self, Shared};
use crate::{lock, procfs};

struct Watcher {
    epoll: Epoll,
    /// Tickets, each with the time.
    ended: Mutex<Vec<(u64, u64)>>,
}

pub struct Endings {
    control: Arc<Shared<Control>>,
    /// Started for the first process.
    watcher: Option<Option<Arc<Watcher>>>,
    /// By their tickets. Those without a descriptor are looked for in `/proc`.
    watched: FxHashMap<u64, (u32, Option<OwnedFd>)>,
}

impl Watcher {
    fn start(control: Arc<Shared<Control>>) -> Option<Arc<Self>> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).ok()?;
        let (this, mut events) =
            (Arc::new(Self { epoll, ended: Mutex::default() }), [EpollEvent::empty(); 64]);
        let own = this.clone();
        let watch = move || loop {
            let count = own.epoll.wait(&mut events, EpollTimeout::NONE).unwrap_or(0);
            let now_ns = sys::monotonic_ns();
            lock(&own.ended).extend(events[..count].iter().map(|event| (event.data(), now_ns)));
            sys::ring_doorbell(&control);
        };
        thread::Builder::new().name("endings".into()).spawn(watch).ok().map(|_| this)
    }
}

impl Endings {
    pub fn new(control: Arc<Shared<Control>>) -> Self {
        Self { control, watcher: None, watched: FxHashMap::default() }
    }

    pub fn watch(&mut self, ticket: u64, pid: u32) {
        let watcher = self.watcher.get_or_insert_with(|| Watcher::start(self.control.clone()));
        let event = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, ticket);
        let is_added = |it: &OwnedFd| {
            watcher.as_ref().is_some_and(|watcher| watcher.epoll.add(it, event).is_ok())
        };
        let descriptor = sys::open_process(pid).ok().filter(is_added);
        // It may be gone already.
        descriptor.is_none().then(|| sys::ring_doorbell(&self.control));
        self.watched.insert(ticket, (pid, descriptor));
    }

    pub fn forget(&mut self, ticket: u64) {
        self.watched.remove(&ticket);
    }

    /// The process id, ticket and time of each that has ended since the last call.
    pub fn take(&mut self, now_ns: u64) -> Vec<(u32, u64, u64)> {
        let watcher = self.watcher.iter().flatten();
        let mut ended =
            Vec::from_iter(watcher.flat_map(|watcher| std::mem::take(&mut *lock(&watcher.ended))));
        let polled = self
            .watched
            .iter()
            .filter(|(_, (pid, descriptor))| descriptor.is_none() && procfs::has_ended(*pid));
        ended.extend(polled.map(|(&ticket, _)| (ticket, now_ns)));
        let take = |(ticket, time_ns)| Some((self.watched.remove(&ticket)?.0, ticket, time_ns));
        ended.into_iter().filter_map(take).collect()
    }
}
