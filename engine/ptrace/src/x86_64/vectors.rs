//! The floating-point and vector registers of a stopped thread.

use std::arch::x86_64::__cpuid_count;
use std::sync::LazyLock;

use nix::unistd::Pid;

use crate::{Error, sys};

const NT_X86_XSTATE: usize = 0x202;
/// What `fxsave` writes, which is all on a CPU without `xsave`.
const LEGACY_BYTES: usize = 512;
const HEADER_BYTES: usize = 64;
/// Where the kernel describes the area. Through ptrace, it gives the enabled components there.
const DESCRIPTION: usize = 464;
const FIRST_MAGIC: u32 = 0x4650_5853;
const LAST_MAGIC: u32 = 0x4650_5845;
/// AMX tiles, for which a signal frame has room only if the thread has used them.
const TILE_DATA: u64 = 1 << 18;

/// Where each component after SSE ends. Asking is slow in a virtual machine.
static COMPONENT_ENDS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    // SAFETY: every x86-64 processor has the instruction.
    #[allow(unused_unsafe, reason = "newer compilers know it")]
    let leaf = |component| unsafe { __cpuid_count(0xd, component) };
    let count = u32::BITS - leaf(0).eax.leading_zeros();
    (2..count).map(leaf).map(|it| (it.ebx + it.eax) as usize).collect()
});

pub struct VectorState {
    note: usize,
    bytes: Vec<u8>,
}

impl VectorState {
    pub fn of(thread: Pid) -> Result<Self, Error> {
        let read = |note| sys::register_set(thread, note).map(|bytes| Self { note, bytes });
        (read(NT_X86_XSTATE).or_else(|_| read(libc::NT_PRFPREG as usize)))
            .map_err(Error::system("ptrace(GETREGSET)"))
    }

    pub fn give_to(&self, thread: Pid) -> nix::Result<()> {
        sys::set_register_set(thread, self.note, &self.bytes)
    }

    /// As `rt_sigreturn` reads it. Without the magic numbers, it would restore only SSE.
    pub(super) fn for_signal_frame(&self) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        if bytes.len() < LEGACY_BYTES + HEADER_BYTES {
            return bytes;
        }
        let word = |at: usize| bytemuck::pod_read_unaligned::<u64>(&self.bytes[at..at + 8]);
        let components = word(DESCRIPTION) & (word(LEGACY_BYTES) | !TILE_DATA);
        let ends = (2..).zip(&*COMPONENT_ENDS).filter(|(bit, _)| components >> bit & 1 != 0);
        let size = ends.map(|(_, &end)| end).fold(LEGACY_BYTES + HEADER_BYTES, usize::max);
        bytes.resize(size, 0);
        bytes.extend(LAST_MAGIC.to_le_bytes());
        // `struct _fpx_sw_bytes`
        let (low, high) = (components as u32, (components >> 32) as u32);
        let description = [FIRST_MAGIC, bytes.len() as u32, low, high, size as u32];
        bytes[DESCRIPTION..][..size_of_val(&description)]
            .copy_from_slice(bytemuck::bytes_of(&description));
        bytes
    }
}
