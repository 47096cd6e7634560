//! Carries out the collector's commands: map stubs, and patch code that has not run yet.

use core::slice;

use rocsys_abi::handshake::CODE_DIFFERS;
use rocsys_abi::patch::{Patch, RegionHeader};
use rocsys_abi::ring::PAGE;

use crate::sys::{self, Descriptor, EXECUTE, Errno, READ, WRITE};
use crate::{thread, unwind, x86_64};

x86_64::probe::define_slow_path!(crate::measure::event);

/// The result to reply with. The outer error means that the handshake is over.
pub type Outcome = Result<Result<usize, Errno>, Errno>;

/// Maps `size` bytes between `lowest` and `highest`. Above the module is the last choice, because
/// the heap of an executable grows there.
pub fn reserve(size: usize, lowest: usize, highest: usize, module: usize) -> Result<usize, Errno> {
    let stride = size.max(1 << 20);
    let downwards = |from: usize, to: usize| {
        let first = from.checked_sub(size);
        core::iter::successors(first, move |address| address.checked_sub(stride))
            .take_while(move |&address| address >= to)
            .map(Some)
    };
    core::iter::once(None)
        .chain(downwards(module, lowest))
        .chain(downwards(highest, module))
        .find_map(|wish| {
            let address = sys::map_private(wish, size).ok()?;
            if address >= lowest && address + size <= highest {
                return Some(address);
            }
            // SAFETY: it was mapped just now.
            unsafe { sys::unmap(address, size) };
            None
        })
        .ok_or(sys::ENOMEM)
}

/// Receives a stub region and makes it executable.
///
/// # Safety
/// `address` must come from [`reserve`], for at least `size` bytes, or be that of the stubs in a
/// rewritten file which has not run yet.
pub unsafe fn stubs(socket: &Descriptor, address: usize, size: usize, lasts: bool) -> Outcome {
    // SAFETY: the memory is ours, and the region that arrives starts with its header.
    unsafe {
        if let Err(refusal) = sys::protect(address, size, READ | WRITE) {
            return (0..size).try_for_each(|_| socket.receive(&mut [0])).map(|()| Err(refusal));
        }
        sys::prefault(address, size);
        socket.receive(slice::from_raw_parts_mut(address as *mut u8, size))?;
        let header = &mut *(address as *mut RegionHeader);
        x86_64::copy_routine(&mut header.routine, &thread::current().fast_ring, slow_path);
        if lasts {
            unwind::add_region(header);
        } else {
            unwind::add_transient_region(header);
        }
        Ok(sys::protect(address, size, READ | EXECUTE).map(|()| 0))
    }
}

/// Receives patches and applies them.
///
/// # Safety
/// They must be sorted and lie in one code segment of the module at `bias`, which no thread runs.
pub unsafe fn patches(socket: &Descriptor, bias: usize, count: usize) -> Outcome {
    let size = count * size_of::<Patch>();
    let buffer = sys::map_private(None, size)?;
    // SAFETY: the buffer is ours and large enough, and any bytes make a valid patch.
    unsafe {
        let outcome = socket
            .receive(slice::from_raw_parts_mut(buffer as *mut u8, size))
            .map(|()| apply(bias, slice::from_raw_parts(buffer as *const Patch, count)));
        sys::unmap(buffer, size);
        outcome
    }
}

/// # Safety
/// As for [`patches`].
unsafe fn apply(bias: usize, patches: &[Patch]) -> Result<usize, Errno> {
    let start = |patch: &Patch| bias + patch.address as usize;
    let code = |patch: &Patch| (start(patch)..).take(patch.len.into()).map(|at| at as *mut u8);
    let first_page =
        |patches: &[Patch]| patches.first().map_or(0, |patch| start(patch) & !(PAGE - 1));
    let end =
        |patches: &[Patch]| patches.last().map_or(0, |patch| start(patch) + patch.len as usize);
    let (pages, size) = (first_page(patches), end(patches) - first_page(patches));

    // SAFETY: the caller vouches for the addresses.
    unsafe {
        // The code stays executable throughout: a security policy that forbids changing it then
        // refuses now, and not once it is too late.
        sys::protect(pages, size, READ | WRITE | EXECUTE)?;
        for dense in patches.chunk_by(|a, b| start(b) / PAGE <= start(a) / PAGE + 1) {
            sys::prefault(first_page(dense), end(dense) - first_page(dense));
        }
        let as_planned = patches
            .iter()
            .all(|patch| code(patch).zip(patch.before).all(|(at, byte)| at.read() == byte));
        if as_planned {
            for patch in patches {
                code(patch).zip(patch.after).for_each(|(at, byte)| at.write(byte));
            }
        }
        let _ = sys::protect(pages, size, READ | EXECUTE);
        if as_planned { Ok(0) } else { Err(Errno(-CODE_DIFFERS)) }
    }
}
