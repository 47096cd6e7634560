//! The collector's side of a conversation with a guest.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rocsys_abi::handshake::{MESSAGE_BYTES, Message};
use rocsys_abi::patch::Patch;
use rocsys_patch::counting::Anchors;

use crate::LoadedModule;
use crate::instrument::Image;
use crate::loaded::is_in_image;

const JUMP: u8 = 0xe9;

/// An error means that it is gone.
pub struct Guest {
    socket: UnixStream,
    pub pid: u32,
    /// These are known once it has listed its modules.
    pub anchors: Anchors,
    /// How far from the thread pointer the address of a thread's ring is.
    pub ring_offset: i64,
    /// The same for its counters of basic blocks.
    pub counters_offset: i32,
}

fn nonsense<T>() -> io::Result<T> {
    Err(io::ErrorKind::InvalidData.into())
}

impl Guest {
    pub fn new(socket: UnixStream, pid: u32) -> Self {
        Self { socket, pid, anchors: Anchors::default(), ring_offset: 0, counters_offset: 0 }
    }

    /// Takes its list of modules, which starts with `first` if that has been received.
    pub fn modules(&mut self, mut first: Option<Message>) -> io::Result<Vec<LoadedModule>> {
        let mut modules = Vec::new();
        loop {
            match first.take().map_or_else(|| self.receive(), Ok)? {
                Message::Module { bias, dynamic, name_len } => {
                    let name = self.receive_path(name_len)?;
                    modules.extend(
                        is_in_image(&name)
                            .then(|| LoadedModule::in_process(self.pid, &name, bias, dynamic)),
                    );
                }
                Message::Ready { running, counts, ring, counters } => {
                    self.anchors = Anchors { running, counts: counts as i32 };
                    (self.ring_offset, self.counters_offset) = (ring as i64, counters as i32);
                    return Ok(modules);
                }
                _ => return nonsense(),
            }
        }
    }

    pub fn receive(&mut self) -> io::Result<Message> {
        let mut bytes = [0; MESSAGE_BYTES];
        self.socket.read_exact(&mut bytes)?;
        Message::decode(&bytes).map_or_else(nonsense, Ok)
    }

    pub fn receive_path(&mut self, length: u64) -> io::Result<PathBuf> {
        let mut name =
            if length <= libc::PATH_MAX as u64 { vec![0; length as usize] } else { nonsense()? };
        self.socket.read_exact(&mut name)?;
        Ok(OsString::from_vec(name).into())
    }

    /// `payload` is the bytes that follow the message.
    pub fn send(&mut self, message: Message, payload: &[u8]) -> io::Result<()> {
        self.socket.write_all(&message.encode())?;
        self.socket.write_all(payload)
    }

    /// Sends a command, and returns the reply.
    pub fn ask(&mut self, command: Message, payload: &[u8]) -> io::Result<i64> {
        self.send(command, payload)?;
        if let Message::Reply(value) = self.receive()? { Ok(value) } else { nonsense() }
    }

    /// Lets it go on. `stack_top` is for one that came after its program's start.
    pub fn start(&mut self, image: &Image, is_muted: bool, stack_top: u64) -> io::Result<()> {
        self.send(Message::Start { image: image.number.into(), is_muted, stack_top }, &[])
    }

    /// For after the start of a program, which has its first ring when this returns.
    pub fn take_hooks(mut self, image: &Image) -> io::Result<()> {
        let Message::Hooks(hooks) = self.receive()? else { return nonsense() };
        let patch = |[address, before]: [u64; 2]| {
            let before = *before.to_le_bytes().first_chunk()?;
            (address != 0).then_some((
                address,
                Patch { address: 0, len: 5, before, after: [JUMP, 0, 0, 0, 0] },
            ))
        };
        image.hooks.get_or_init(|| hooks.into_iter().filter_map(patch).collect());
        self.socket.read(&mut [0]).map(drop)
    }
}
