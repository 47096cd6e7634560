//! A socket for guests, which has no file and so leaves nothing behind.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Uid;
use rocsys_abi::handshake::socket_name;

/// Never 0, and not to be guessed.
pub fn random_number() -> u64 {
    RandomState::new().hash_one(0).max(1)
}

pub struct Listener {
    pub number: u64,
    pub socket: UnixListener,
}

impl Listener {
    pub fn new() -> io::Result<Self> {
        let number = random_number();
        let socket =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(socket_name(number))?)?;
        Ok(Self { number, socket })
    }

    /// Waits for a process of this user, or of any if that is root. Also gives its id.
    pub fn accept(&self) -> io::Result<(UnixStream, u32)> {
        loop {
            let (socket, _) = self.socket.accept()?;
            let (peer, own) = (getsockopt(&socket, sockopt::PeerCredentials)?, Uid::effective());
            if peer.uid() == own.as_raw() || own.is_root() {
                return Ok((socket, peer.pid() as u32));
            }
        }
    }
}
