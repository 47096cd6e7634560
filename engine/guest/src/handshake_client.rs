//! Tells the collector of the modules, and has its commands carried out.

use core::sync::atomic::AtomicU64;

use rocsys_abi::handshake::{MESSAGE_BYTES, Message};

use crate::module::{Module, for_each_module};
use crate::switches::TRACING;
use crate::sys::{self, Descriptor, Errno};
use crate::{install, thread, x86_64};

/// Lists the modules, then obeys until the collector says to start.
pub fn converse(socket: &Descriptor) -> Result<Message, Errno> {
    let mut listed = Ok(());
    for_each_module(&mut |module| listed = listed.and_then(|()| describe(socket, module)));
    listed.and_then(|()| obey(socket))
}

pub fn receive(socket: &Descriptor) -> Result<Message, Errno> {
    let mut bytes = [0; MESSAGE_BYTES];
    socket.receive(&mut bytes)?;
    Message::decode(&bytes).ok_or(sys::EPIPE)
}

/// For when the modules are listed. Returns the first message that is no command.
pub fn obey(socket: &Descriptor) -> Result<Message, Errno> {
    let thread = thread::current();
    let offset =
        |field: *const AtomicU64| (field as usize).wrapping_sub(x86_64::thread_pointer()) as u64;
    let (running, counts, ring) =
        (TRACING.running.as_ptr() as u64, offset(&thread.counts), offset(&thread.fast_ring));
    let counters = x86_64::counters_offset() as u64;
    socket.send(&Message::Ready { running, counts, ring, counters }.encode())?;
    loop {
        let result = match receive(socket)? {
            Message::Reserve { size, lowest, highest, module } => {
                install::reserve(size as usize, lowest as usize, highest as usize, module as usize)
            }
            // SAFETY: the collector names memory that it reserved, or the stubs of a rewritten file.
            Message::Stubs { address, size, lasts } => unsafe {
                install::stubs(socket, address as usize, size as usize, lasts)?
            },
            // SAFETY: the collector patches only modules listed above, and none that is running.
            Message::Patch { bias, count } => unsafe {
                install::patches(socket, bias as usize, count as usize)?
            },
            last => return Ok(last),
        };
        socket
            .send(&Message::Reply(result.map_or_else(|error| -error.0, |ok| ok as i64)).encode())?;
    }
}

fn describe(socket: &Descriptor, module: &Module) -> Result<(), Errno> {
    announce(
        socket,
        module.bias as u64,
        module.dynamic_address().unwrap_or(0) as u64,
        module.path(),
    )
}

pub fn announce(socket: &Descriptor, bias: u64, dynamic: u64, name: &[u8]) -> Result<(), Errno> {
    socket.send(&Message::Module { bias, dynamic, name_len: name.len() as u64 }.encode())?;
    socket.send(name)
}
