//! Lets one rank of a host plan a file or measure its roofs, while the others wait for the cache to have it.
//!
//! A claim is an abstract socket, so it needs no file and ends with its holder.

use std::fs::File;
use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Uid;
use rocsys_config::Settings;

use super::Choice;
use super::cache::CacheEntry;
use crate::loaded::LoadedModule;

/// After so long, the holder is taken to be stopped.
const TIMEOUT: Duration = Duration::from_secs(120);

pub enum Claim {
    /// It lasts until this is dropped.
    Own {
        _listener: UnixListener,
    },
    Others(UnixStream),
}

impl Claim {
    /// `None` if the plan is cached, or cannot be.
    pub fn on(loaded: &LoadedModule, choice: &Choice, settings: &Settings) -> Option<Self> {
        let file = File::open(&loaded.source).ok()?;
        let entry = CacheEntry::new(&file, choice.selector.options, settings);
        Self::named(&format!("plan-{}", entry.missing(&file)?))
    }

    /// `None` if it can be neither taken nor waited for.
    pub fn named(task: &str) -> Option<Self> {
        let user = Uid::effective();
        let address = SocketAddr::from_abstract_name(format!("rocsys-{user}-{task}")).ok()?;
        if let Ok(listener) = UnixListener::bind_addr(&address) {
            return Some(Self::Own { _listener: listener });
        }
        let stream = UnixStream::connect_addr(&address).ok()?;
        let holder = getsockopt(&stream, sockopt::PeerCredentials).ok()?;
        (holder.uid() == user.as_raw()).then_some(Self::Others(stream))
    }
}

/// Returns when the holder of a claim has let it go.
pub fn await_release(mut stream: UnixStream) {
    let _ = stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| stream.read(&mut [0]));
}
