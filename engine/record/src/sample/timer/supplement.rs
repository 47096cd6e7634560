//! The timer beside perf. perf takes no sample in the kernel for an ordinary user, and copies only
//! the top of a stack. The timer's signal comes as the thread leaves the kernel, and its handler can
//! copy any stack. But it comes only at the kernel's ticks, with which a program may be in step, so
//! it is used for no other samples.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use std::{io, thread};

use nix::sys::eventfd::{EfdFlags, EventFd};
use rocsys_abi::timer::clock;
use rocsys_format::recording::TriggerKind;

use super::messages::Messages;
use crate::sample::mailbox::SharedMailbox;
use crate::sample::perf::Rings;
use crate::sample::plan::Plan;
use crate::sample::thread_event::{ThreadEvent, ThreadEventKind};
use crate::sys;

/// Before Linux 5.9 the tick itself sends the signal, which then interrupts a system call that goes
/// on to block. Since then it is sent on the way back to user mode.
pub fn signals_after_system_calls() -> bool {
    let release = nix::sys::utsname::uname().map(|it| it.release().to_string_lossy().into_owned());
    let release = release.unwrap_or_default();
    let numbers =
        release.split(|it: char| !it.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
    numbers.take(2).ge([5, 9])
}

pub struct Supplement {
    messages: Messages,
    /// Readable while a thread waits for its stack to be read.
    requests: Arc<EventFd>,
    sees_kernel: bool,
}

impl Supplement {
    pub fn new(plan: &Plan, rings: &Rings, signal: i32) -> io::Result<Self> {
        let (trigger, period_ns) =
            plan.find(TriggerKind::Running).ok_or(io::ErrorKind::InvalidInput)?;
        let (mailbox, sees_kernel) =
            (SharedMailbox::hidden(period_ns, signal)?, signals_after_system_calls());
        // A count of ticks gives a long call just the ticks that fell into it. The exact time would
        // add the part of a tick before the call.
        mailbox
            .clock
            .store(if sees_kernel { clock::ALL_TICKS } else { clock::USER_TICKS }, Relaxed);
        mailbox.perf_stack_bytes.store(rings.stack_bytes() as u32, Relaxed);
        mailbox.perf_sees_kernel.store(rings.sees_kernel().into(), Relaxed);
        let requests = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?.into();
        let messages = Messages { mailbox: mailbox.into(), trigger, period_ns };
        Ok(Self { messages, requests, sees_kernel })
    }

    /// Whether it takes samples in the kernel.
    pub fn sees_kernel(&self) -> bool {
        self.sees_kernel
    }

    pub fn mailbox(&self) -> &SharedMailbox {
        &self.messages.mailbox
    }

    /// No call waits for a futex and for perf's rings at once, so a thread passes the doorbell on.
    pub fn listen(&self) -> io::Result<()> {
        let (mailbox, requests) = (self.messages.mailbox.clone(), Arc::downgrade(&self.requests));
        let listen = move || {
            sys::ask_for_short_turns();
            let mut heard = 0;
            loop {
                sys::futex_wait(&mailbox.doorbell, heard, Duration::from_millis(999));
                let Some(requests) = requests.upgrade() else { return };
                let rung = mailbox.doorbell.load(Acquire);
                if std::mem::replace(&mut heard, rung) != rung {
                    let _ = requests.write(1);
                }
            }
        };
        thread::Builder::new().name("doorbell".into()).spawn(listen).map(drop)
    }

    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.requests.as_fd()
    }

    /// For when [`Supplement::doorbell`] is readable.
    pub fn clear_doorbell(&self) {
        let _ = self.requests.read();
    }

    /// The times are the program's, so they may be anything.
    pub fn take(&self, is_last: bool) -> Vec<ThreadEvent> {
        let messages = self.messages.take(u64::MAX).into_iter();
        self.messages.mailbox.closed.store(is_last.into(), Release);
        Vec::from_iter(messages.map(|(thread_event, _)| match thread_event.what {
            // perf has told of the new thread or program itself.
            ThreadEventKind::Seen(_) => {
                ThreadEvent { what: ThreadEventKind::Timed, ..thread_event }
            }
            _ => thread_event,
        }))
    }

    pub fn expect_large_stacks(&self, outgrown: u32) {
        self.messages.mailbox.outgrown_copies.fetch_or(outgrown, Relaxed);
    }
}
