//! Identifies the call path on which a thread opens a parallel region.

use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::timer::kind;

use super::call_paths::{BUCKETS, CallPaths};
use super::libc;
use super::thread::Thread;

/// The guest calls this as a thread opens a parallel region, whose code is at `site`.
#[cfg_attr(all(guest_image, not(causal_image)), unsafe(no_mangle))]
extern "C" fn rocsys_timer_call_path(site: usize) -> u32 {
    let registers = libc::own_registers();
    let sp = registers[libc::Context::STACK_POINTER];
    let identify = || {
        let mailbox = super::mailbox().filter(|mailbox| mailbox.closed.load(Relaxed) == 0)?;
        let thread = Thread::current().filter(|thread| thread.stack.contains(&sp))?;
        let (paths, words) = (&thread.call_paths, thread.call_paths.words()?);
        let hash = (sp ^ (site as u64).rotate_left(20)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bucket = (hash >> 32) as usize % BUCKETS;
        CallPaths::find(words, bucket, sp).or_else(|| {
            paths.has_room().then_some(())?;
            thread.wait_budget.request(
                mailbox,
                |slot| thread.describe(slot, kind::CALL_PATH, 0, registers),
                |answer| paths.add(words, bucket, [sp, thread.stack.end], answer),
            )
        })
    };
    let _errno = libc::KeptErrno::new();
    let id = identify().unwrap_or(0);
    // The registers describe this frame, so no tail call may have replaced it.
    core::hint::black_box(id)
}
